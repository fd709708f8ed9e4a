"""Putting a table's figures into the store, each once."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from harness.errors import UserError
from harness.importer.columns import SCORE
from harness.importer.files import Found
from harness.importer.linking import Linker
from harness.importer.reports import TABLE_RUN, ReportImporter, TakenReport
from harness.importer.tables import Table, TableFigure
from harness.kernelbot.replies import parse_time
from harness.kernelbot.report import Report
from harness.records import Config, canonical_json, digest
from harness.results.rows import UNLINKED, Row, code_columns
from harness.variants.variant import Variant


class TableImporter:
    def __init__(self, reports: ReportImporter, linker: Linker) -> None:
        self._reports, self._linker, self._index = reports, linker, reports.index
        self.problem, self.has_choice = reports.project.problem, linker.has_choice
        self._measured: dict[tuple[str, ...], list[float]] = defaultdict(list)
        for row in self._index.rows:
            if not row.run.startswith(TABLE_RUN):
                self._measured[_subject(row)].append(_figure(row))

    def take(self, file: Found, table: Table, refuse: Callable[[UserError], None]) -> Iterator[TakenReport]:
        """One report for each variant and device in it."""
        groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
        notes: dict[tuple[str, str], list[str]] = defaultdict(list)
        variants: dict[str, Variant] = {}
        known: dict[tuple[str, str], list[Row]] = defaultdict(list)
        repeats: Counter[str] = Counter()
        for figure in _without_derived_scores(table.figures):
            try:
                variant, said = self._variant(file, figure), list[str]()
                row = self._row(file, figure, variant, said)
            except UserError as error:
                refuse(UserError(error.cause, file.path, figure.line))
                continue
            key = row.variant, row.device
            notes[key] += [note for note in said if note not in notes[key]]
            if variant:
                variants[row.variant] = variant
            # A line of our own export only sums up rows, and adds nothing where those rows are.
            if "protocol" in figure.fields and self._sums_up(row):
                known[key].append(row)
                continue
            repeats[row.id] += 1  # two runs may well give the same rounded figure
            groups[key].append(row._replace(id=digest(f"{row.id} {repeats[row.id]}")))
        for key, rows in groups.items():
            run = f"{TABLE_RUN}{digest(canonical_json(sorted(row.id for row in rows)))}"
            rows = [row._replace(run=run) for row in rows]
            yield self._reports.keep_table(file.path, rows, variants.get(key[0]), notes[key])
        for key in known.keys() - groups.keys():
            yield TakenReport(file.path, known[key][0].details["line"], "present", known[key], 0, "table", [])

    def _sums_up(self, row: Row) -> bool:
        figures, slack = (
            self._measured.get(_subject(row)),
            row.details.get("rounding_us", 0) + _figure(row) * 1e-6,
        )
        return bool(figures and min(figures) - slack <= _figure(row) <= max(figures) + slack)

    def _variant(self, file: Found, figure: TableFigure) -> Variant | None:
        written = figure.fields.get("variant")
        if written == "":
            raise UserError("names no variant")
        return None if (written or "").startswith(UNLINKED) else self._linker.named(written, file)

    def _row(self, file: Found, figure: TableFigure, variant: Variant | None, notes: list[str]) -> Row:
        fields, shape = {role: text for role, text in figure.fields.items() if text}, figure.shape
        mode = "leaderboard" if figure.is_ranked else "benchmark"
        protocol = fields.get("protocol", "" if "protocol" in figure.fields else f"judge/{mode}")
        if not ({"protocol", "mode"} & figure.fields.keys()):
            notes.append(
                f"no column gives the mode; read {'a score' if shape is SCORE else 'times'} as {mode}"
            )
        on_judge = protocol.startswith("judge/")
        device = fields.get("device", "")
        if on_judge or not device:
            device = self._reports.device(file, Report(figure.line, gpu=device), variant, notes)
        time = parse_time(fields.get("date", ""))
        if "date" in fields and not time:
            notes.append("its dates are not like 2026-03-01 or 2026-03-01T14:00; took the file's date")
        extra: dict[str, Any] = {"log": self._reports.short(file.path), "line": figure.line}
        if shape is SCORE and figure.latency_us:
            extra |= {"score_us": figure.latency_us, "ranked": True}
        elif figure.latency_us:
            extra["rounding_us"] = figure.rounding_us
        columns = {"variant": fields.get("variant", "")}
        if variant:
            candidate = variant.render(shape, config := _config(fields, variant, figure))
            columns = code_columns(candidate)
            if (
                fields.get("current", "").lower() == "false"
                or fields.get("code", candidate.code) != candidate.code
            ):
                raise UserError(
                    f"is not of today's {variant.name}; copy the workspace's results/ to keep such figures"
                )
            extra |= {"source": variant.source_hash, "edits": variant.edits(shape, config)}
        is_screened = fields.get("evidence", fields.get("stage", "")).lower().startswith("screen")
        facts = (
            columns["variant"],
            columns.get("config"),
            device,
            shape.key,
            protocol,
            figure.status,
            figure.latency_us,
        )
        return self._index.new_row(
            shape,
            **columns,
            id=digest(canonical_json([self._index.problem.name, *facts])),
            time=time or self._reports.saved_at(file.path),
            target="kernelbot" if on_judge else "",
            device=device,
            protocol=protocol,
            stage="screen" if is_screened else "imported",  # a trip through a file makes it no stronger
            status=figure.status,
            message=figure.message and f"{extra['log']}:{figure.line} says {figure.message:.200}",
            latency_us=None if shape is SCORE else figure.latency_us,
            extra=extra,
        )


def _figure(row: Row) -> float:
    return row.latency_us or row.score_us or 0.0


def _subject(row: Row) -> tuple[str, ...]:
    return row.variant, row.code if row.shape else "", row.device, row.shape_args, row.protocol, row.status


def _without_derived_scores(figures: list[TableFigure]) -> list[TableFigure]:
    """Our export works a score out from the shapes' lines, and only the judge's own stands by itself."""

    def basis(figure: TableFigure) -> tuple[str | None, ...]:
        return tuple(map(figure.fields.get, ("variant", "device", "evidence", "protocol")))

    with_shapes = {basis(one) for one in figures if one.shape is not SCORE and one.fields.get("protocol")}
    return [one for one in figures if one.shape is not SCORE or basis(one) not in with_shapes]


def _config(fields: dict[str, str], variant: Variant, figure: TableFigure) -> Config:
    """A figure that was taken at other settings must not pass for that of the file as written."""
    written = fields.get("config", "{}")
    try:
        config = dict(json.loads(written))
    except (ValueError, TypeError, RecursionError):
        raise UserError(
            f'the config {written!r:.60} is not JSON such as {{"TILE": 64}}; or rename the column'
        ) from None
    knobs = variant.knobs_for(figure.shape)
    for name, value in config.items():
        if name not in knobs or not isinstance(value, str | int | float) or value not in knobs[name].values:
            raise UserError(f"{variant.name} has no knob {name} that can be {value!r:.40}")
    return config
