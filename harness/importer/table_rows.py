"""Putting a table's figures into the store, each once."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from harness.errors import UserError
from harness.grouping import grouped
from harness.importer.files import Found
from harness.importer.linking import Link
from harness.importer.reports import TABLE_RUN, ReportImporter, TakenReport
from harness.importer.rows import Attribution, row_of
from harness.importer.sheets import CSV_SUFFIXES
from harness.importer.tables import Table, TableFigure, read_tables
from harness.kernelbot.replies import parse_time
from harness.records import Shape, canonical_json, digest
from harness.results.rows import UNLINKED, WHOLE, Row
from harness.variants.variant import Variant

# A remark beside a name that speaks of other settings, or of no run at all.
_OTHER_RUN = re.compile(r"=|\(.*\b(?:est\b|estimat|project|plan|expect|predict|target|theor)", re.IGNORECASE)


class _Group(NamedTuple):
    variant: Variant | None
    rows: list[Row]
    summaries: list[Row]
    notes: dict[str, None]  # each once, in order


class TableImporter:
    def __init__(self, reports: ReportImporter) -> None:
        self._reports, self._index = reports, reports.index
        others = (row for row in self._index.rows if not row.run.startswith(TABLE_RUN))
        self._measured = grouped(others, _subject)

    def take(self, file: Found, text: str) -> tuple[list[TakenReport], list[UserError]]:
        linker, suffix = self._reports.linker, file.path.suffix.lower()
        needs_variant = not (linker.chosen and file.named)
        meant_by = partial(linker.meant_by, folder=file.path.parent)
        taken, flaws = list[TakenReport](), []
        for table in read_tables(text, suffix, self._index.problem, needs_variant, meant_by):
            taken += self._take(file, table)
            # Notes in a folder are full of tables, and one is a table of results only if it names a variant.
            if file.named or suffix in CSV_SUFFIXES or table.names_variant:
                flaws += sorted(table.flaws, key=lambda flaw: flaw.line or 0)
        return taken, flaws

    def _take(self, file: Found, table: Table) -> Iterator[TakenReport]:
        """One report for each variant and device in it."""
        groups: dict[tuple[str, str], _Group] = {}
        repeats: Counter[str] = Counter()
        # `v3 (tiled)` is v3, unless the table has another v3 that the remark tells it from.
        written = {figure.fields.get("variant", "") for figure in table.figures}
        uses = Counter(name.partition(" (")[0] for name in written)
        for figure in _without_derived_scores(table.figures):
            with table.flaws_at(figure.line):
                variant, notes = self._variant(file, figure, uses), list[str]()
                row = self._row(file, figure, variant, notes)
                group = groups.setdefault((row.variant, row.device), _Group(variant, [], [], {}))
                group.notes.update(dict.fromkeys(notes))
                # A line of our own export only sums up rows, and adds nothing where those rows are.
                if "protocol" in figure.fields and self._sums_up(row):
                    group.summaries.append(row)
                else:
                    repeats[row.id] += 1  # two runs may well give the same rounded figure
                    group.rows.append(row._replace(id=digest(f"{row.id} {repeats[row.id]}")))
        for variant, rows, summaries, said in groups.values():
            if rows:
                run = f"{TABLE_RUN}{digest(canonical_json(sorted(row.id for row in rows)))}"
                rows = [row._replace(run=run) for row in rows]
                yield self._reports.keep(file.path, rows, Link(variant, "table"), list(said))
            else:
                line = summaries[0].details["line"]
                yield TakenReport(file.path, line, "present", summaries, 0, "table", [])

    def _sums_up(self, row: Row) -> bool:
        figures = list(map(_figure, self._measured[_subject(row)]))
        slack = row.details.get("rounding_us", 0) + _figure(row) * 1e-6
        return bool(figures and min(figures) - slack <= _figure(row) <= max(figures) + slack)

    def _variant(self, file: Found, figure: TableFigure, uses: Counter[str]) -> Variant | None:
        if (written := figure.fields.get("variant")) is None:
            return self._reports.linker.chosen
        if not written:
            raise UserError("names no variant")
        linker, folder, bare = self._reports.linker, file.path.parent, written.partition(" (")[0]
        if uses[bare] == 1 and not _OTHER_RUN.search(written) and not linker.meant_by(written, folder):
            written = bare
        return None if written.startswith(UNLINKED) else linker.named(written, folder)

    def _row(self, file: Found, figure: TableFigure, variant: Variant | None, notes: list[str]) -> Row:
        fields, finding = {role: text for role, text in figure.fields.items() if text}, figure.finding
        if not ({"protocol", "mode"} & figure.fields.keys()):
            what, mode = "a score" if finding.shape is WHOLE else "times", finding.protocol.partition("/")[2]
            notes.append(f"no column gives the mode; read {what} as {mode}")
        on_judge, device = finding.protocol.startswith("judge/"), fields.get("device", "")
        if on_judge or not device:
            device = self._reports.device(device, "", variant, notes)
        time = parse_time(fields.get("date", ""))
        if "date" in fields and not time:
            notes.append("its dates are not like 2026-03-01 or 2026-03-01T14:00; took the file's date")
        code = _code(fields, variant, finding.shape)
        is_screened = fields.get("evidence", fields.get("stage", "")).lower().startswith("screen")
        subject = self._index.problem.name, code.columns["variant"], code.columns.get("config"), device
        result = finding.protocol, finding.status, finding.time_us
        log = self._reports.short(file.path)
        message = finding.message and f"{log}:{figure.line} says {finding.message:.200}"
        return row_of(
            self._index,
            finding._replace(message=message),
            code,
            {"log": log, "line": figure.line},
            id=digest(canonical_json([*subject, finding.shape.key, *result])),
            time=time or self._reports.saved_at(file.path),
            target="kernelbot" if on_judge else "",
            device=device,
            stage="screen" if is_screened else "imported",  # a trip through a file makes it no stronger
        )


def _figure(row: Row) -> float:
    return row.latency_us or row.score_us or 0.0


def _subject(row: Row) -> tuple[str, ...]:
    return row.variant, row.code if row.shape else "", row.device, row.shape_args, row.protocol, row.status


def _without_derived_scores(figures: list[TableFigure]) -> list[TableFigure]:
    """Our export works a score out from the shapes' lines, and only the judge's own stands by itself."""

    def basis(figure: TableFigure) -> tuple[str | None, ...]:
        return tuple(map(figure.fields.get, ("variant", "device", "evidence", "protocol")))

    of_shapes = (figure for figure in figures if figure.finding.shape is not WHOLE)
    derived = {basis(figure) for figure in of_shapes if figure.fields.get("protocol")}
    return [figure for figure in figures if figure.finding.shape is not WHOLE or basis(figure) not in derived]


def _code(fields: dict[str, str], variant: Variant | None, shape: Shape) -> Attribution:
    """A figure of other settings, or of other code, must not pass for that of the file as written."""
    if variant is None:
        return Attribution({"variant": fields["variant"]})
    written = fields.get("config", "{}")
    try:
        config = dict(json.loads(written))
    except (ValueError, TypeError, RecursionError):
        raise UserError(
            f'the config {written!r:.60} is not JSON such as {{"TILE": 64}}; or rename the column'
        ) from None
    knobs = variant.knobs_for(shape)
    for name, value in config.items():
        if name not in knobs or not isinstance(value, str | int | float) or value not in knobs[name].values:
            raise UserError(f"{variant.name} has no knob {name} that can be {value!r:.40}")
    code = Attribution.to(variant, shape, config)
    if fields.get("current", "").lower() == "false" or fields.get("code") not in (None, code.columns["code"]):
        raise UserError(
            f"is not of today's {variant.name}; copy the workspace's results/ to keep such figures"
        )
    return code
