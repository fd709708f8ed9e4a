"""The figures in a user's own table: for each a variant, a shape or the score, and a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.errors import UserError
from harness.importer.columns import SCORE, Layout, TimeColumn, layout_of, shapes_called
from harness.importer.durations import decimal_marks, has_unit, looks_like_duration, read_duration
from harness.importer.outcomes import NOTHING, failure_in, status_of
from harness.importer.sheets import (
    CSV_SUFFIXES,
    MARKDOWN_SUFFIXES,
    Cells,
    Sheet,
    csv_sheet,
    lines_of_dashes,
    markdown_sheets,
)
from harness.kernelbot.replies import parse_time
from harness.records import Problem, Shape, Status


class NoResultsError(UserError):
    """A table of something else, which is worth a message only if the user named its file."""


class TableFigure(NamedTuple):
    line: int
    shape: Shape
    status: Status
    message: str  # what says that it failed
    latency_us: float | None
    rounding_us: float
    is_ranked: bool
    fields: dict[str, str]  # its row's other cells, by role


@dataclass
class Table:
    line: int
    figures: list[TableFigure] = field(default_factory=list)
    flaws: list[UserError] = field(default_factory=list)


def read_tables(text: str, path: Path, problem: Problem, needs_variant: bool) -> list[Table]:
    """A doubt about a column leaves its table without figures, and one about a cell costs only that cell."""
    sheets: Sequence[Sheet | None] = ()
    tables = []
    if path.suffix.lower() in CSV_SUFFIXES:
        try:
            sheets = [csv_sheet(text, path, lambda headings: layout_of(headings, problem).recognised)]
        except UserError as error:
            return [Table(1, flaws=[error])]
    elif path.suffix.lower() in MARKDOWN_SUFFIXES:
        sheets = whole = list(markdown_sheets(text))
        within = {row.line + step for one in whole for row in (one.headings, *one.rows) for step in (0, 1)}
        cause = "is no Markdown table; it needs one `---` for each heading, and must not be in a code block"
        tables += [
            Table(line, flaws=[NoResultsError(cause, path, line)])
            for line in lines_of_dashes(text)
            if line not in within
        ]
    for sheet in filter(None, sheets):
        tables.append(table := Table(sheet.headings.line))
        try:
            _read(sheet, _checked_layout(sheet, problem, needs_variant), problem, path, table)
            if not (table.figures or table.flaws):
                raise NoResultsError("has no time under its headings")
        except UserError as error:
            table.flaws.append(type(error)(error.cause, path, table.line))
    return tables


def _checked_layout(sheet: Sheet, problem: Problem, needs_variant: bool) -> Layout:
    headings = sheet.headings.texts
    layout, listed = layout_of(headings, problem), ", ".join(filter(None, headings))[:200]

    def cells(number: int) -> list[str]:
        return [text for row in sheet.rows for text in row.texts[number : number + 1]]

    # `time` may as well hold dates, as it does in our own export.
    for column in list(layout.times):
        written = [text for text in cells(column.number) if text]
        if written and all(parse_time(text) and not looks_like_duration(text) for text in written):
            layout.times.remove(column)
            layout.roles.setdefault("date", []).append(column.number)
    if len(names := layout.roles.get("variant", [])) > 1:  # the plainest word wins
        names = [number for number in names if headings[number].lower() == "variant"] or names
        layout.roles["variant"] = names
    if layout.doubts:
        raise UserError(f"the column {layout.doubts[0]}")
    if not layout.times:
        raise NoResultsError(f"has no column of times, such as `time (µs)` or `score (µs)`; it has: {listed}")
    if needs_variant and not names:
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
        figures = list(filter(looks_like_duration, cells(column.number)))
        if column.power is None and figures and not any(map(has_unit, figures)):
            example = f"`{column.heading} (µs)`"
            raise UserError(
                f"the column `{column.heading}` has no unit; write it like {example}, with ns, µs, ms or s"
            )
    return layout


def _read(sheet: Sheet, layout: Layout, problem: Problem, path: Path, table: Table) -> None:
    width = len(sheet.headings.texts)
    rows = [row for row in sheet.rows if row.texts != sheet.headings.texts]  # as when two files are joined
    marks = decimal_marks(
        text for row in rows for one in layout.times for text in row.texts[one.number :][:1]
    )
    for row in rows:
        if any(row.texts[width:]):
            cause = f"has more cells than the {width} headings; put quotes around a cell that holds a comma"
            table.flaws.append(UserError(cause, path, row.line))
            continue
        row = Cells(row.line, row.texts + [""] * (width - len(row.texts)))
        try:
            outcome = _outcome(row, sheet, layout)
        except UserError as error:
            table.flaws.append(UserError(error.cause, path, row.line))
            continue
        for column in layout.times:
            try:
                table.figures += _figures(row, column, outcome, layout, problem, marks, sheet.dot_is_decimal)
            except UserError as error:
                table.flaws.append(UserError(error.cause, path, row.line))


def _outcome(row: Cells, sheet: Sheet, layout: Layout) -> tuple[Status, str]:
    cells = [
        (sheet.headings.texts[number], kind, row.texts[number]) for number, kind in layout.others.items()
    ]
    if "protocol" in layout.roles:  # our own export, whose other words are of the variant's whole history
        cells = [
            (heading, kind, text) for heading, kind, text in cells if kind != "note" and heading != "outcome"
        ]
    if any(row.texts[numbers[0]].startswith("~~") for numbers in layout.roles.values()):
        raise UserError("is struck out, so it is left out")
    outcome = status_of(cells, any(looks_like_duration(row.texts[it.number]) for it in layout.times))
    if outcome[0] == "ok" and failure_in(" ".join(sheet.title.split()[:1])):
        raise UserError(f"is under the heading {sheet.title!r:.60}, so it is left out")
    return outcome


def _figures(
    row: Cells,
    column: TimeColumn,
    outcome: tuple[Status, str],
    layout: Layout,
    problem: Problem,
    marks: set[str],
    dot_is_decimal: bool,
) -> Iterator[TableFigure]:
    """None for an empty cell. A failure that names no one shape counts against each."""
    fields = {role: row.texts[numbers[0]] for role, numbers in layout.roles.items()}
    cell, (status, message) = row.texts[column.number], outcome
    if status == "ok" and not looks_like_duration(cell) and (failure := failure_in(cell)):
        status, message = failure, f"{column.heading}: {cell}"
    if status == "ok" and (cell.lower() in (*NOTHING, "nan") or cell.startswith("~~")):
        return
    latency_us, rounding_us = None, 0.0
    if status == "ok":
        try:
            latency_us, rounding_us = read_duration(cell, column.power, marks, dot_is_decimal)
        except UserError as error:
            raise UserError(f"in the column `{column.heading}`, {error.cause}") from None
    try:
        shapes = [column.shape or _shape(row, fields, layout, problem)]
    except UserError:
        if status == "ok":
            raise
        shapes = [SCORE]
    if status != "ok" and shapes == [SCORE] and "protocol" not in fields:
        shapes = list({shape.key: shape for shape in problem.shapes}.values())
    mode = fields.get("mode", "").lower()
    if status == "ok" and mode not in ("", "benchmark", "leaderboard", "ranked"):
        raise UserError(f"the mode {mode!r:.40} gives no times; write benchmark or leaderboard")
    for shape in shapes:
        is_ranked = column.is_ranked or mode in ("leaderboard", "ranked") or (shape is SCORE and not mode)
        yield TableFigure(row.line, shape, status, message, latency_us, rounding_us, is_ranked, fields)


def _shape(row: Cells, fields: dict[str, str], layout: Layout, problem: Problem) -> Shape:
    arguments = ", ".join(
        f"{name}={row.texts[one]}" for name, one in layout.arguments.items() if row.texts[one]
    )
    written = arguments or fields.get("shape", "")
    if len(shapes := shapes_called(written, problem)) == 1:
        return shapes[0]
    if shapes:
        raise UserError(f"the shape {written!r} could be {' or '.join(map(str, shapes))}; write its name")
    raise UserError(
        f"{written!r:.80} is no shape of {problem.name}; it has {', '.join(map(str, problem.shapes))}"
    )
