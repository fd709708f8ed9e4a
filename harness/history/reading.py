"""Reading the history of a problem's variants, or of one of them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from harness.errors import UserError
from harness.files import write_output
from harness.history.detail import Version, failure_groups, versions
from harness.history.devices import choose_device, devices_of
from harness.history.export import figures_csv, trials_csv
from harness.history.notes import former_words
from harness.history.overview import Overview, VariantSummary, narrowed, overview
from harness.history.period import Period, PeriodIndex
from harness.problems.folder import select_shapes
from harness.project import Project
from harness.results.index import ResultsIndex
from harness.results.rows import Row


@dataclass(frozen=True)
class Filters:
    device: str | None
    shapes: str | None
    period: Period

    @classmethod
    def of(cls, device: str | None, shapes: str | None, *times: datetime | None) -> "Filters":
        return cls(device, shapes, Period(*(one and one.replace(tzinfo=one.tzinfo or UTC) for one in times)))


@dataclass(frozen=True)
class History:
    overview: Overview
    entries: list[VariantSummary]  # those asked for
    note: str  # why the device is not this machine's
    other_devices: list[str]


@dataclass(frozen=True)
class VariantDetail:
    history: History
    entry: VariantSummary
    children: list[str]
    versions: list[Version]
    failures: list[list[Row]]


def history(project: Project, filters: Filters, search: str = "", csv: Path | None = None) -> History:
    """Of the variants that mention every word of `search`."""
    found = read_history(project, project.index, filters)
    if words := search.lower().split():
        texts = {
            entry.name: f"{entry.searchable}\n{former_words(project.index, entry.name)}"
            for entry in found.entries
        }
        matches = [entry for entry in found.entries if all(word in texts[entry.name] for word in words)]
        found = History(found.overview, matches, found.note, found.other_devices)
    if csv:
        write_output(csv, figures_csv(found.overview, found.entries))
    return found


def detail(project: Project, wanted: str, filters: Filters, csv: Path | None = None) -> VariantDetail:
    name, version = project.name_and_version(wanted)
    if not project.index.of_variant(name):
        project.variant(wanted)  # says why, if the file is no variant
    found = read_history(project, project.index, filters, name)
    entry = next((entry for entry in found.entries if entry.name == name), None)
    if entry is None:
        raise UserError(f"{name} has no file, and no results for this device, these shapes and these dates")
    every_row = entry.rows
    if version:
        entry = narrowed(found.overview, entry, version)
    if csv:
        write_output(csv, trials_csv(found.overview, entry))
    index, children = found.overview.index, [other.name for other in found.entries if other.base == name]
    shown = [
        one for one in versions(index, name, every_row) if not version or one.source == version.source_hash
    ]
    return VariantDetail(found, entry, children, shown, failure_groups(entry.rows))


def read_history(project: Project, whole: ResultsIndex, filters: Filters, name: str | None = None) -> History:
    """On a device that has rows which pass the filters: the named variant's, if there is one."""
    since, until = filters.period
    if since and until and since >= until:
        raise UserError("--since is not before --until, so no result could be shown")
    shapes, index = select_shapes(project.problem, filters.shapes), PeriodIndex(whole, filters.period)
    keys = {shape.key for shape in shapes}
    every = index.of_variant(name) if name else index.rows
    rows = [row for row in every if row.shape_args in keys or row.score_us]
    rows = rows or [row for row in every if not row.shape]
    device = choose_device(project, filters.device, rows)
    found = overview(index, device.name, shapes, name)
    others = [other for other in devices_of(rows) if other != device.name]
    return History(found, found.entries, device.note, others)
