"""Reading the history of a problem's variants, on the device that the user means."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from harness.files import write_output
from harness.floors.headroom import floors_of, headroom
from harness.history.devices import choose_device
from harness.history.export import figures_csv
from harness.history.notes import Notes, all_notes
from harness.history.origins import last_worked_on, own_rows
from harness.history.overview import History, summaries
from harness.history.scope import Period, Scope
from harness.history.searching import matching_tries, matching_variants
from harness.history.tallies import tallies_and_bests
from harness.kernelbot.gpus import spell_gpu
from harness.problems.folder import select_shapes
from harness.project import Project
from harness.public import Record
from harness.records import Problem

_MOST_RECENT = 3


class Filters(NamedTuple):
    device: str | None
    shapes: str | None
    since: datetime | None
    until: datetime | None


@dataclass(frozen=True)
class ReportResult(Record):
    output: Path
    device: str
    other_devices: list[str]
    variants: int


def history(project: Project, filters: Filters, search: str = "", csv: Path | None = None) -> History:
    """Of the variants that mention every word of `search`."""
    found = read_history(project, filters)
    if search.strip():
        variants = matching_variants(project.archive, found.entries, search)
        found = replace(found, variants=variants, tries=matching_tries(found.scope, found.bests, search))
    if csv:
        write_output(csv, figures_csv(found))
    return found


def read_history(project: Project, filters: Filters, name: str | None = None) -> History:
    """On a device that has rows which pass the filters: the named variant's, if there is one."""
    shapes, archive = select_shapes(project.problem, filters.shapes), project.archive
    period, table, notes = Period.of(filters.since, filters.until), archive.table, all_notes(archive, name)
    every = period.covers(table) & (archive.variants.among([name]) if name else True)
    uploads, scored = every & table.labels("shape").among([""]), ~table.everything
    scored[uploads] = [bool(row.score_us) for row in table.rows(uploads)]
    rows = scored | (every & table.labels("shape_args").among({shape.key for shape in shapes}))
    rows = rows if rows.any() else uploads
    devices, own, worked_on = table.labels("device"), own_rows(archive), last_worked_on(archive, notes)
    with_data = list(devices.last_places(rows))
    # A failure alone, such as one that a check on the CPU found, does not move the history there.
    used = [*devices.last_places(rows & own & (table.timed | scored)), *devices.last_places(rows & own)]
    own_files = [notes[worked] for worked in worked_on if name in (None, worked)]
    meant = [] if used else _meant_for(project.problem, own_files)
    known = list(dict.fromkeys([*devices.last_places(table.everything), *meant]))
    last = next(iter(used or ([] if name and with_data else meant)), None)
    device, note = choose_device(project, filters.device, known, with_data, last)

    scope = Scope(archive, device, shapes, period)
    tallies, bests = tallies_and_bests(scope, notes)
    # Every upload leaves a row, and one that is no variant's is worth a line only for its results.
    with_results = {name for name, own in tallies.items() if own.statuses or (scope.has_score and own.ranked)}
    notes = {name: noted for name, noted in notes.items() if noted.file != "unlinked" or name in with_results}
    entries = summaries(scope, notes, tallies, bests, worked_on)
    best_rows = {shape: figure.rows for shape, figure in bests.items()}
    floors = headroom(project.problem, floors_of(project, device, shapes), best_rows)
    recent = _recent({name: moment for name, moment in worked_on.items() if name in notes})
    others = [other for other in with_data if other != device]
    return History(scope, note or None, others, entries, bests, floors, recent, variants=entries, tries=[])


def _recent(worked_on: Mapping[str, int]) -> list[str]:
    """Files that came all at once, as with an import, say nothing of which was last."""
    latest = sorted(worked_on, key=lambda name: -worked_on[name])
    beyond = worked_on[latest[_MOST_RECENT]] if latest[_MOST_RECENT:] else None
    return [name for name in latest[:_MOST_RECENT] if worked_on[name] != beyond]


def _meant_for(problem: Problem, own: list[Notes]) -> list[str]:
    """The GPU that most of the user's files name. A copy of one of ours has only inherited its directive."""
    directives = (variant.header.directives for variant in own if not variant.header.get("base"))
    names = (word for given in directives for word in (given.get("gpu") or given.get("gpus", "")).split()[:1])
    return [spell_gpu(name, problem.gpus) for name, _ in Counter(names).most_common(1)]
