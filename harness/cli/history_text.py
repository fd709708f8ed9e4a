"""What `harness history` prints: the lineage as a table, and one variant's details."""

from collections.abc import Iterator
from datetime import datetime
from itertools import zip_longest
from textwrap import indent

from harness.cli.output import Cell, Output, change, counted, knobs, latency, minute, text, versioned
from harness.floors.card import published_card
from harness.floors.headroom import summary
from harness.history.detail import VariantHistory, Version
from harness.history.figures import microseconds, strongest, timed_by_basis
from harness.history.lineage import Position, lineage
from harness.history.overview import History, display_name
from harness.history.steps import Copies
from harness.history.summary import SCORE, VariantSummary
from harness.history.tallies import FailureKind
from harness.history.trends import best_over_time

_RANKINGS = {"geom": "the geometric mean", "mean": "the mean", "last": "the last shape"}
_STYLES = {"holder": "bold green", "failed": "red", "untried": "dim"}
_FEWEST_FOLDED = 3
_MOST_NAMED = 3  # constants, in a line of the table
_MOST_FAILURES, _MOST_MESSAGE_LINES, _MOST_CONSTANTS = 10, 12, 20


def show_history(output: Output, history: History) -> None:
    searched = bool(output.args.search.strip())
    output.line(
        f"{history.problem} on {history.device}; latency in µs, and under it the change against the base",
        "bold",
    )
    if not history.variants:
        output.line("No variant matches." if searched else "There are no variants yet.")
        return
    if history.recent and not searched:
        output.line(f"You last worked on {', '.join(map(display_name, history.recent))}.")
    folded = set() if searched or output.args.all else _untried_copies(history)
    places, groups = _places(history, folded), {group.original: group for group in history.copies}
    entries = {entry.name: entry for entry in history.variants}
    lines = [
        line
        for place in places
        if (entry := entries.get(place.name))
        for line in _lines(history, entry, place, searched, None if searched else groups.get(place.name))
    ]
    output.table(("variant", *(f">{name}" for name in history.columns), "technique"), lines, wrap=False)
    for entry in history.variants if searched else ():
        if entry.hypothesis:
            output.line(f"{entry.name}: {entry.hypothesis}")
    for noted in history.tries:
        standing = f"the best of {', '.join(noted.holds)}" if noted.holds else "no best"
        output.line(f"{noted.variant}@{noted.version} ({standing}): {noted.note}")
    output.line()
    if history.holders and not searched:
        bests = (
            (
                shape,
                latency(best.latency_us),
                best.evidence,
                versioned(best.variant, best.version),
                knobs(best.config),
            )
            for shape, best in history.holders.items()
        )
        output.table(("shape", ">best", "evidence", "variant", "knobs"), bests)
        if score := history.score:
            ranking = _RANKINGS[history.ranking_by]
            output.line(f"Together they score {latency(score.latency_us)}, by {ranking}.", "bold green")
        output.line()
    if not searched:
        _show_floors(output, history)
    for footnote in _footnotes(history, lines, len(folded)):
        output.line(footnote, "dim")
    _show_other_devices(output, history)


def _footnotes(history: History, lines: list[list[Cell]], folded: int) -> Iterator[str]:
    if labels := history.labels:
        yield f"Unless a word after it says otherwise, a figure's evidence is: {next(iter(labels))}."
        if any("outdated" in str(cell) for line in lines for cell in line[1:-1]):
            yield "An outdated figure is not of today's file, or is of a marked copy of a file since edited."
    else:
        yield "Nothing was timed; `harness tune` measures, and the import command reads old logs."
    if any(entry.base_inferred for entry in history.variants):
        yield "An inferred base is the earlier file that a variant is most like."
    if any(entry.outcome == "undecided" for entry in history.variants):
        yield "An undecided variant has too few runs to be shown slower; `harness compare --run` adds some."
    if folded:
        yield f"--all also lists {folded:,} untried copies that differ only in constants."


def _show_floors(output: Output, history: History) -> None:
    if floors := history.floors:
        lines = (
            [
                shape,
                latency(floor.floor_us),
                f"{floor.ratio:.2f}×" if floor.ratio else "-",
                "-" if floor.score_gain is None else f"{floor.score_gain:.1%}",
                f"{floor.bytes / 1e6:,.2f}",
                f"{floor.operations / 1e9:,.2f}" if floor.operations else "-",
                floor.bound,
            ]
            for shape, floor in floors.items()
        )
        output.table(("shape", ">floor", ">best/floor", ">score to gain", ">MB", ">GFLOP", "bound by"), lines)
        for shape, floor in floors.items():
            if floor.far_below:
                output.line(f"{shape}: {floor.warning}", "bold red")
        output.line("\n".join([*summary(floors), ""]))
    if history.bests.keys() - floors.keys() and (floors or published_card(history.device)):
        output.line("`harness history --floors` works out the floors that are missing.", "dim")


def _untried_copies(history: History) -> set[str]:
    """Those that the line of their original can stand for."""
    untried = {
        entry.name
        for entry in history.entries
        if entry.outcome == "untried" and not entry.remarks and entry.name not in history.recent
    }
    groups = (untried.intersection(group.copies) for group in history.copies)
    return {name for group in groups if len(group) >= _FEWEST_FOLDED for name in group}


def _places(history: History, folded: set[str]) -> list[Position]:
    """What came from a folded variant hangs from the nearest one above that is shown."""
    if not folded:
        return [entry.place for entry in history.entries]
    parents: dict[str, str | None] = {}
    for name, parent, *_ in (entry.place for entry in history.entries):
        parents[name] = parents[parent] if parent and parent in folded else parent
    return lineage({name: parent for name, parent in parents.items() if name not in folded})


def _lines(
    history: History, entry: VariantSummary, place: Position, flat: bool, group: Copies | None
) -> Iterator[list[Cell]]:
    cells: list[Cell] = []
    trunk = "" if flat else "│ " * (place.indent - place.forks) + "├─" * place.forks
    for column in history.columns:
        figure, holds = strongest(entry.figures[column]), column in entry.holds
        if figure and (entry.retired or entry.file == "unlinked"):
            figure = figure._replace(current=True)  # its remark says why the figure does not count
        cell = (
            f"{'best ' * holds}{microseconds(figure.latency_us)} {history.caveats(figure, column)}".strip()
            if figure
            else "-"
        )
        cells.append(text(cell, "bold green" if holds else "" if figure and figure.current else "dim"))
    remarks = [*([entry.outcome] if entry.outcome not in ("holder", "ancestor") else []), *entry.remarks]
    about = f"[{'; '.join(remarks)}] {entry.technique}" if remarks else entry.technique
    name = f"{trunk}{'●' if place.parent else '○'} {history.titles[entry.name]}"
    yield [text(name, _STYLES.get(entry.outcome, "")), *cells, about]

    trunk = "  " if flat else "│ " * place.indent + ("│ " if place.has_children else "  ")
    if entry.base:
        base = history.titles[entry.base]
        edit = entry.edit.describe(_MOST_NAMED) if entry.edit else ""
        changes = (strongest(entry.changes(column)) for column in history.columns)
        sizes = (f"{change(by.fraction)} {history.caveats(by)}".strip() if by else "" for by in changes)
        line = (f"{trunk} vs {base}", *sizes, edit if entry.likeness is None else f"[inferred] {edit}")
        yield [text(cell, "dim") for cell in line]
    if group and len(group.copies) >= _FEWEST_FOLDED:
        knobs_of_group = text(group.describe(_MOST_NAMED), "cyan")
        yield [text(f"{trunk} + {len(group.copies):,} copies", "cyan"), *[""] * len(cells), knobs_of_group]


def _show_other_devices(output: Output, history: History) -> None:
    if history.other_devices:
        output.line(f"--device shows the results on: {', '.join(history.other_devices)}", "dim")


def show_detail(output: Output, entry: VariantHistory) -> None:
    history, diffs = entry.history, output.args.diff
    output.line(f"{display_name(entry.name)} on {entry.device}: {entry.fate}", "bold")
    about = {
        "Technique": entry.notes.header.get("technique"),
        "Hypothesis": entry.hypothesis or entry.docstring,
        "Base": entry.base
        if entry.likeness is None
        else f"{entry.base} (inferred, {entry.likeness:.0%} alike)",
        "Changed": entry.edit and entry.edit.describe(_MOST_CONSTANTS),
        "Base of": ", ".join(entry.children),
    }
    for key, value in [*about.items(), *entry.header.items()]:
        if value:
            output.line(f"{key}: {value}")
    for group in (group for group in history.copies if entry.name in (group.original, *group.copies)):
        among = f"{group.original} and {len(group.copies):,} more"
        output.line(f"Copies ({among}): {group.describe(_MOST_CONSTANTS)}")
    if diffs and entry.diff:
        _show_diff(output, f"{entry.base} -> {entry.name}", entry.diff)
    if figures := list(_figure_lines(history, entry)):
        output.line("\nBest figures", "bold")
        output.table(("shape", ">latency", ">vs base", "evidence", "knobs"), figures)
    if entry.versions:
        output.line("\nVersions", "bold")
        lines = (_version_line(history, version, entry.wrong_codes) for version in entry.versions)
        output.table(("first run (UTC)", "source", "lines", ">trials", ">failed", "lowest µs"), lines)
        _show_edits(output, entry.versions, diffs)
    if not diffs and (entry.diff or any(version.diff for version in entry.versions)):
        output.line("--diff shows the edits", "dim")
    if entry.failures:
        output.line("\nFailures", "bold")
    for failure in entry.failures[:_MOST_FAILURES]:
        _show_failure(output, failure)
    if len(entry.failures) > _MOST_FAILURES:
        output.line(f"--json has {counted(len(entry.failures) - _MOST_FAILURES, 'more kind')}", "dim")
    _show_other_devices(output, history)


def _figure_lines(history: History, entry: VariantSummary) -> Iterator[list[Cell]]:
    for column in sorted(history.columns, key=lambda column: column == SCORE):
        for basis, figure in entry.figures[column].items():
            against, holds = entry.changes(column).get(basis), figure is history.bests.get(column)
            label = f"{basis}{'; the best' if holds else '' if figure.current else '; outdated'}"
            label += "; far below the floor" * history.is_below_floor(column, figure)
            size = change(against.fraction) + " outdated" * (not against.current) if against else ""
            cells = (column, latency(figure.latency_us), size, label, knobs(figure.config))
            yield [text(cell, "green" if holds else "") for cell in cells]


def _version_line(history: History, version: Version, wrong_codes: set[str]) -> list[Cell]:
    lowest, passed = [], [row for row in version.rows if row.code not in wrong_codes]
    for shape in history.scope.shapes:
        key = shape.key
        if by_basis := timed_by_basis(row for row in passed if row.shape_args == key):
            basis, rows = next(iter(by_basis.items()))
            figure = best_over_time(rows)[-1].latency_us
            lowest.append(f"{shape.name} {figure:.2f} ({history.labels.get(basis, basis)})")
    return [
        minute(version.rows[0].time) if version.rows else "never",
        f"{version.source}{' (today)' if version.today else ''}",
        "" if version.diff is None else f"+{version.lines('+')} -{version.lines('-')}",
        f"{len(version.rows):,}",
        f"{sum(row.status != 'ok' for row in version.rows):,}",
        "  ".join(lowest),
    ]


def _show_edits(output: Output, versions: list[Version], diffs: bool) -> None:
    for version, after in zip_longest(versions, versions[1:]):
        # Without a note, the last one's is in the header, which is shown above.
        is_news = version.has_note or (after and version.hypothesis != after.hypothesis)
        if version.hypothesis and is_news:
            output.line(f"The hypothesis of {version.source} was: {version.hypothesis}")
        if diffs and after and after.diff:
            _show_diff(output, f"{version.source} -> {after.source}", after.diff)


def _show_diff(output: Output, title: str, diff: str) -> None:
    output.line(f"\n{title}", "bold")
    output.diff(diff.split("\n"))


def _show_failure(output: Output, failure: FailureKind) -> None:
    last = minute(datetime.fromisoformat(failure.last))
    when = f"{counted(failure.count, 'time')} on {', '.join(failure.shapes)}, last at {last}"
    output.line(
        f"{failure.status}, {when}{f' with {knobs(failure.config)}' if failure.config else ''}", "red"
    )
    lines = failure.message.strip().splitlines()
    if len(lines) > _MOST_MESSAGE_LINES:  # a compiler's cause comes first, and a traceback's last
        half = _MOST_MESSAGE_LINES // 2
        lines[half:-half] = ["..."]
    if lines:
        output.line(indent("\n".join(lines), "    "))
