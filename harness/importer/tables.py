"""The figures in a user's own table: for each a variant, a shape or the score, and a time."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.errors import UserError
from harness.importer.columns import OTHER_FIGURES, Layout, TimeColumn, layout_of, shapes_called
from harness.importer.durations import (
    decimal_marks,
    has_unit,
    looks_like_duration,
    read_duration,
    stated_power,
)
from harness.importer.outcomes import NOTHING, Remark, failure_in, status_of
from harness.importer.rows import Finding
from harness.importer.sheets import (
    CSV_SUFFIXES,
    MARKDOWN_SUFFIXES,
    Sheet,
    csv_sheets,
    markdown_sheets,
    stray_rules,
)
from harness.kernelbot.replies import parse_time
from harness.records import Problem, Shape, Status
from harness.results.rows import WHOLE

_OTHER_UNIT = 200  # times lower than the rows above, where a thousand is the step between units


class NoResultsError(UserError):
    """A table of something else, which is worth a message only if the user named its file."""


class TableFigure(NamedTuple):
    line: int
    finding: Finding
    fields: dict[str, str]  # its row's other cells, by role


@dataclass
class Table:
    figures: list[TableFigure] = field(default_factory=list)
    flaws: list[UserError] = field(default_factory=list)
    names_variant: bool = False

    @contextmanager
    def flaws_at(self, line: int) -> Iterator[None]:
        """What cannot be read is listed, and reading goes on."""
        try:
            yield
        except UserError as error:
            self.flaws.append(type(error)(error.cause, line=line))


def read_tables(
    text: str, suffix: str, problem: Problem, needs_variant: bool, is_variant: Callable[[str], object] = bool
) -> list[Table]:
    """A doubt about a column leaves its table without figures, and one about a cell costs only that cell."""
    sheets, tables = [], []
    if suffix in CSV_SUFFIXES:
        try:
            sheets = csv_sheets(text, lambda headings: layout_of(headings, problem).recognised)
        except UserError as error:
            return [Table(flaws=[error])]
    elif suffix in MARKDOWN_SUFFIXES:
        sheets = list(markdown_sheets(text))
        cause = "is no Markdown table; it needs one `---` for each heading, and must not be in a code block"
        tables = [Table(flaws=[NoResultsError(cause, line=line)]) for line in stray_rules(text, sheets)]
    for sheet in sheets:
        is_of_times = not re.match(rf"#+\W*(?:{OTHER_FIGURES})\b", sheet.context.lower())  # by its title
        layout = layout_of(sheet.headings, problem, stated_power(sheet.context) if is_of_times else None)
        tables.append(table := Table(names_variant=_choose_names(sheet, layout, is_variant)))
        with table.flaws_at(sheet.line):
            _check_layout(sheet, layout, needs_variant)
            _SheetReader(sheet, layout, problem).read_into(table)
    return tables


def _choose_names(sheet: Sheet, layout: Layout, is_variant: Callable[[str], object]) -> bool:
    """Of several columns such as `ID` and `Experiment`, keeps the one that names most. False if none does."""
    ranks = {}
    for number in layout.roles.pop("variant", ()):
        heading, count = sheet.headings[number].lower(), len(list(filter(is_variant, sheet.column(number))))
        if count or heading != "id":  # which may as well number the runs
            ranks[number] = heading == "variant", count, heading != "id"
    if ranks:
        layout.roles["variant"] = [number for number in ranks if ranks[number] == max(ranks.values())]
    return any(count for _, count, _ in ranks.values())


def _check_layout(sheet: Sheet, layout: Layout, needs_variant: bool) -> None:
    headings, listed = sheet.headings, ", ".join(filter(None, sheet.headings))[:200]
    # `time` may as well hold dates, as it does in our own export.
    for column in list(layout.times):
        written = sheet.column(column.number)
        if written and all(parse_time(text) and not looks_like_duration(text) for text in written):
            layout.times.remove(column)
            layout.roles.setdefault("date", []).append(column.number)
    if layout.doubts:
        raise UserError(f"the column {layout.doubts[0]}")
    if not layout.times:
        raise NoResultsError(f"has no column of times, such as `time (µs)` or `score (µs)`; it has: {listed}")
    if needs_variant and "variant" not in layout.roles:
        raise NoResultsError(f"has no column `variant`; add one, or pass --variant. It has: {listed}")
    if not ("shape" in layout.roles or layout.arguments):
        if not (placed := [column for column in layout.times if column.shape]):
            heading = layout.times[0].heading
            raise UserError(
                f"nothing says which shape `{heading}` is of; add a column `shape`, or call it `score`"
            )
        layout.others.update({column.number: "note" for column in layout.times if not column.shape})
        layout.times[:] = placed
    rivals: dict[object, list[int]] = dict(layout.roles.items())
    for column in layout.times:
        rivals.setdefault((column.shape and column.shape.key, column.is_ranked), []).append(column.number)
    for role, numbers in rivals.items():
        if len(numbers) > 1 and role != "date":
            both = " and ".join(f"`{headings[number]}`" for number in numbers)
            what = role if isinstance(role, str) else "time"
            raise UserError(f"the columns {both} could each be the {what}; keep one, and rename the rest")
    for column in layout.times:
        figures = list(filter(looks_like_duration, sheet.column(column.number)))
        if column.power is None and figures and not any(map(has_unit, figures)):
            remedy = f"write it like `{column.heading} (µs)`, or write `Times in µs` above the table"
            raise UserError(f"the column `{column.heading}` has no unit; {remedy}")


class _SheetReader:
    def __init__(self, sheet: Sheet, layout: Layout, problem: Problem) -> None:
        self._sheet, self._layout, self._problem = sheet, layout, problem
        self._marks = decimal_marks(text for column in layout.times for text in sheet.column(column.number))
        self._above: dict[tuple[str, str], list[float]] = defaultdict(list)  # times, by shape and device

    def read_into(self, table: Table) -> None:
        width = len(self._sheet.headings)
        for line, written in self._sheet.rows.items():
            with table.flaws_at(line):
                if any(written[width:]):
                    remedy = "put quotes around a cell that holds a comma"
                    raise UserError(f"has more cells than the {width} headings; {remedy}")
                cells = written + [""] * (width - len(written))
                fields = {role: cells[numbers[0]] for role, numbers in self._layout.roles.items()}
                outcome, findings, bare = self._outcome(cells, fields), [], []
                for column in self._layout.times:
                    with table.flaws_at(line):
                        findings += (own := self._findings(cells, fields, column, *outcome))
                        bare += [] if has_unit(cells[column.number]) or "protocol" in fields else own
                if outcome[0] != "ok":  # which each column of times has said again
                    findings = list({found.shape.key: found for found in reversed(findings)}.values())[::-1]
                self._check_unit(fields.get("device", ""), findings, bare)
                table.figures += [TableFigure(line, finding, fields) for finding in findings]
        if not (table.figures or table.flaws):
            raise NoResultsError("has no time under its headings")

    def _check_unit(self, device: str, findings: list[Finding], bare: list[Finding]) -> None:
        """A log that goes over from µs to ms half way down would make its later rows the bests."""
        pairs = ((self._above[found.shape.key, device], found.time_us) for found in bare)
        drops = [statistics.median(above[-5:]) / time_us for above, time_us in pairs if time_us and above[1:]]
        if drops and min(drops) > _OTHER_UNIT:
            raise UserError(
                "is hundreds of times lower than the rows above, as if in another unit; "
                "write the unit in its cells, as in `4.26 ms`"
            )
        for found in findings:
            self._above[found.shape.key, device] += [found.time_us] if found.time_us else []

    def _outcome(self, cells: list[str], fields: dict[str, str]) -> tuple[Status, str]:
        sheet, layout = self._sheet, self._layout
        said = [Remark(sheet.headings[number], kind, cells[number]) for number, kind in layout.others.items()]
        if "protocol" in fields:  # our own export, whose other words are of the variant's whole history
            said = [cell for cell in said if cell.kind != "note" and cell.heading != "outcome"]
        elif remark := fields.get("variant", "").partition(" (")[2]:
            said.append(Remark("variant", "note", remark.removesuffix(")")))
        if any(text.startswith("~~") for text in fields.values()):
            raise UserError("is struck out, so it is left out")
        outcome = status_of(said, any(looks_like_duration(cells[column.number]) for column in layout.times))
        if outcome[0] == "ok" and failure_in(" ".join(sheet.title.split()[:1])):
            raise UserError(f"is under the heading {sheet.title!r:.60}, so it is left out")
        return outcome

    def _findings(
        self, cells: list[str], fields: dict[str, str], column: TimeColumn, status: Status, message: str
    ) -> list[Finding]:
        cell, mode = cells[column.number], fields.get("mode", "").lower()
        if status == "ok" and not looks_like_duration(cell) and (failure := failure_in(cell)):
            status, message = failure, f"{column.heading}: {cell}"

        def protocol(shape: Shape) -> str:
            is_ranked = column.is_ranked or mode in ("leaderboard", "ranked") or (shape is WHOLE and not mode)
            return fields.get("protocol", "judge/leaderboard" if is_ranked else "judge/benchmark")

        if status != "ok":
            shapes = [WHOLE]
            with suppress(UserError):
                shapes = [column.shape or self._shape(cells, fields)]
            if shapes == [WHOLE] and "protocol" not in fields:  # of no one shape, so of each
                shapes = list({shape.key: shape for shape in self._problem.shapes}.values())
            return [Finding(shape, protocol(shape), status, None, message, {}) for shape in shapes]
        if cell.lower() in (*NOTHING, "nan") or cell.startswith("~~"):
            return []
        try:
            time_us, rounding_us = read_duration(cell, column.power, self._marks, self._sheet.dot_is_decimal)
        except UserError as error:
            raise UserError(f"in the column `{column.heading}`, {error.cause}") from None
        shape = column.shape or self._shape(cells, fields)
        if mode not in ("", "benchmark", "leaderboard", "ranked"):
            raise UserError(f"the mode {mode!r:.40} gives no times; write benchmark or leaderboard")
        if shape is WHOLE:
            return [Finding(shape, protocol(shape), "ok", None, "", {"score_us": time_us, "ranked": True})]
        return [Finding(shape, protocol(shape), "ok", time_us, "", {"rounding_us": rounding_us})]

    def _shape(self, cells: list[str], fields: dict[str, str]) -> Shape:
        problem, arguments = self._problem, self._layout.arguments
        given = ", ".join(f"{name}={cells[number]}" for name, number in arguments.items() if cells[number])
        written = given or fields.get("shape", "")
        if len(shapes := shapes_called(written, problem)) == 1:
            return shapes[0]
        if shapes:
            raise UserError(f"the shape {written!r} could be {' or '.join(map(str, shapes))}; write its name")
        known = ", ".join(map(str, problem.shapes))
        raise UserError(f"{written[:80]!r} is no shape of {problem.name}; it has {known}")
