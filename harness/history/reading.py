"""Reading the history of a problem's variants, or of one of them."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from pathlib import Path

from harness.errors import UserError
from harness.files import write_output
from harness.floors.headroom import Headroom, floors_of, headroom
from harness.history.detail import FailureKind, Version, failure_groups, versions
from harness.history.devices import named_device, usual_device
from harness.history.export import figures_csv, trials_csv
from harness.history.latencies import Best, Latency
from harness.history.notes import Notes, all_notes, former_words, text_of
from harness.history.origins import last_worked_on, own_rows
from harness.history.overview import Overview, VariantSummary, narrowed, overview
from harness.history.period import Period
from harness.history.steps import Copies, unified_diff
from harness.kernelbot.gpus import spell_gpu
from harness.problems.folder import select_shapes
from harness.project import Project
from harness.public import Record, computed
from harness.records import Problem


@dataclass(frozen=True)
class Filters:
    device: str | None
    shapes: str | None
    period: Period

    @classmethod
    def of(cls, device: str | None, shapes: str | None, *times: datetime | None) -> "Filters":
        return cls(
            device,
            shapes,
            Period(*(moment and moment.replace(tzinfo=moment.tzinfo or UTC) for moment in times)),
        )


@dataclass(frozen=True)
class NotedTry:
    variant: str
    version: str
    note: str
    holds: list[str]  # the shapes on which that version is the best


@dataclass(frozen=True)
class _OnOneDevice(Record):
    overview: Overview = field(repr=False)
    note: str | None  # why the device is not this machine's
    other_devices: list[str]

    problem = computed[str](lambda self: self.overview.problem.name)
    ranking_by = computed[str](lambda self: self.overview.problem.ranking_by)
    device = computed[str](lambda self: self.overview.device)


@dataclass(frozen=True)
class History(_OnOneDevice):
    variants: list[VariantSummary]  # those asked for
    tries: list[NotedTry]  # those whose notes a search found

    floors = computed[Mapping[str, Headroom]](lambda self: self.overview.floors)
    recent = computed[list[str]](lambda self: self.overview.recent)
    copies = computed[list[Copies]](lambda self: self.overview.copies)

    @computed
    def score(self) -> Latency | None:
        return Latency.of(figure) if (figure := self.overview.score) else None

    @computed
    def holders(self) -> dict[str, Best]:
        bests = self.overview.bests.items()
        return {shape: Best.of(best, best.rows[0].variant, best.version or None) for shape, best in bests}


@dataclass(frozen=True)
class VariantHistory(VariantSummary, _OnOneDevice):
    header: Mapping[str, str]
    docstring: str
    children: list[str]
    diff: str | None  # from its base
    versions: list[Version]
    failures: list[FailureKind]
    wrong_codes: set[str] = field(repr=False)


@dataclass(frozen=True)
class ReportResult(Record):
    output: Path
    device: str
    other_devices: list[str]
    variants: int


def history(project: Project, filters: Filters, search: str = "", csv: Path | None = None) -> History:
    """Of the variants that mention every word of `search`."""
    found = read_history(project, filters)
    if words := search.casefold().split():
        former = former_words(project.archive)

        def matches(entry: VariantSummary) -> bool:
            text = f"{entry.searchable}\n{former.get(entry.name, '')}".casefold()
            return all(word in text for word in words)

        entries = list(filter(matches, found.variants))
        found = replace(found, variants=entries, tries=_noted_tries(found.overview, words))
    if csv:
        write_output(csv, figures_csv(found.overview, found.variants))
    return found


def _noted_tries(found: Overview, words: list[str]) -> list[NotedTry]:
    table = found.archive.table

    def matches(note: str) -> bool:
        return all(word in json.loads(f'"{note}"').casefold() for word in words)

    wanted = table.labels("note").where(matches) & found.period.covers(table)
    wanted &= found.archive.on(found.device, found.shapes)
    codes: dict[tuple[str, str, str], set[str]] = {}
    for row in table.rows(wanted):
        codes.setdefault((row.variant, row.details["source"], row.details["note"]), set()).add(row.code)
    return [
        NotedTry(*key, holds=[shape for shape, best in found.bests.items() if best.rows[0].code in own])
        for key, own in codes.items()
    ]


def detail(project: Project, wanted: str, filters: Filters, csv: Path | None = None) -> VariantHistory:
    name, version = project.name_and_version(wanted)
    if name not in project.archive.names:
        project.variant(wanted)  # says why, if the file is no variant
    found = read_history(project, filters, name)
    entry = next((entry for entry in found.variants if entry.name == name), None)
    if entry is None:
        raise UserError(f"{name} has no file, and no results for this device, these shapes and these dates")
    index = found.overview.index_of(name)
    rows = every_row = found.overview.shown_rows(index, name)
    if version:
        rows = [row for row in rows if row.details.get("source") == version.source_hash]
        entry = narrowed(found.overview, entry, version, index, rows)
    if csv:
        write_output(csv, trials_csv(found.overview, rows))
    children = [other.name for other in found.variants if other.base == name]
    shown = [
        stored
        for stored in versions(index, name, every_row)
        if not version or stored.source == version.source_hash
    ]
    before = text_of(project.archive, entry.base) if entry.base else ""
    after = version.source if version else text_of(project.archive, name)
    return VariantHistory(
        found.overview,
        found.note,
        found.other_devices,
        **{part.name: getattr(entry, part.name) for part in fields(entry)},
        header=entry.notes.header.other,
        docstring=entry.notes.docstring,
        children=children,
        diff=unified_diff(before, after) if before and after else None,
        versions=shown,
        failures=list(map(FailureKind.of, failure_groups(rows))),
        wrong_codes=index.wrong_codes,
    )


def read_history(project: Project, filters: Filters, name: str | None = None) -> History:
    """On a device that has rows which pass the filters: the named variant's, if there is one."""
    since, until = filters.period
    if since and until and since >= until:
        raise UserError("--since is not before --until, so no result could be shown")
    shapes, archive = select_shapes(project.problem, filters.shapes), project.archive
    table, notes = archive.table, all_notes(archive, name)
    every = filters.period.covers(table) & (archive.variants.among([name]) if name else True)
    uploads, scored = every & table.labels("shape").among([""]), ~table.everything
    scored[uploads] = [bool(row.score_us) for row in table.rows(uploads)]
    rows = scored | (every & table.labels("shape_args").among({shape.key for shape in shapes}))
    rows = rows if rows.any() else uploads
    devices, own, worked_on = table.labels("device"), own_rows(archive), last_worked_on(archive, notes)
    with_data = list(devices.last_places(rows))
    # A failure alone, such as one that a check on the CPU found, does not move the history there.
    used = [*devices.last_places(rows & own & (table.timed | scored)), *devices.last_places(rows & own)]
    meant = _meant_for(project.problem, [notes[worked] for worked in worked_on if name in (None, worked)])
    if filters.device:
        known = dict.fromkeys([*devices.last_places(table.everything), *([] if used else meant)])
        device = named_device(project, filters.device, list(known))
    else:
        device = usual_device(
            project, with_data, next(iter(used or ([] if name and with_data else meant)), None)
        )
    found = overview(archive, filters.period, device.name, shapes, notes, worked_on)
    bests = {shape: figure.rows for shape, figure in found.bests.items()}
    found = replace(found, floors=headroom(project.problem, floors_of(project, device.name, shapes), bests))
    others = [other for other in with_data if other != device.name]
    return History(found, device.note or None, others, found.entries, tries=[])


def _meant_for(problem: Problem, own: list[Notes]) -> list[str]:
    """The GPU that most of the user's files name. A copy of one of ours has only inherited its directive."""
    directives = (variant.header.directives for variant in own if not variant.header.get("base"))
    names = (
        word for written in directives for word in (written.get("gpu") or written.get("gpus", "")).split()[:1]
    )
    return [spell_gpu(name, problem.gpus) for name, _ in Counter(names).most_common(1)]
