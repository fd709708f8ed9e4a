"""One variant over time: the versions of its file that were measured, and the ways in which it failed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from harness.errors import UserError
from harness.files import write_output
from harness.grouping import grouped
from harness.history.export import trials_csv
from harness.history.notes import notes_of, text_of
from harness.history.overview import History, OnOneDevice, by_column
from harness.history.reading import Filters, read_history
from harness.history.steps import unified_diff
from harness.history.summary import VariantSummary
from harness.history.tallies import FailureKind, tally
from harness.project import Project
from harness.public import computed
from harness.records import digest
from harness.results.index import ResultsIndex
from harness.results.rows import Row
from harness.variants.header import parse_header


@dataclass(frozen=True)
class Version:
    source: str  # its hash, which names its file in the store
    today: bool
    first: str | None  # when it was measured
    last: str | None
    statuses: dict[str, int]
    hypothesis: str
    diff: str | None  # from the version before; None for the first, or if either text is lost
    rows: list[Row] = field(repr=False)  # none if it is today's file, not yet measured

    @property
    def has_note(self) -> bool:
        return any("note" in row.details for row in self.rows)

    def lines(self, sign: str) -> int:
        """How many were added (`+`) or removed (`-`)."""
        return sum(line.startswith(sign) for line in (self.diff or "").split("\n"))


@dataclass(frozen=True)
class VariantHistory(VariantSummary, OnOneDevice):
    history: History = field(repr=False)
    wrong_codes: set[str] = field(repr=False)
    diff: str | None  # from its base
    versions: list[Version]

    header = computed[Mapping[str, str]](lambda self: self.notes.header.other)
    docstring = computed[str](lambda self: self.notes.docstring)
    failures = computed[list[FailureKind]](lambda self: self.tally.failures)

    @computed
    def children(self) -> list[str]:
        return [entry.name for entry in self.history.entries if entry.base == self.name]


def detail(project: Project, wanted: str, filters: Filters, csv: Path | None = None) -> VariantHistory:
    name, version = project.name_and_version(wanted)
    if name not in project.archive.names:
        project.variant(wanted)  # says why, if the file is no variant
    found = read_history(project, filters, name)
    if (entry := next((entry for entry in found.entries if entry.name == name), None)) is None:
        raise UserError(f"{name} has no file, and no results for this device, these shapes and these dates")
    scope, index = found.scope, found.scope.index_of([name])
    rows = [row for row in index.shown(name) if row.shape]
    versions = list(_versions(index, name, rows))
    if version:  # then it has the figures of that version alone
        versions = [stored for stored in versions if stored.source == version.source_hash]
        rows = [row for row in rows if row.details.get("source") == version.source_hash]
        held = {shape: best for shape, best in found.bests.items() if best.rows[0] in rows}
        entry = replace(
            entry, notes=notes_of(project.archive, version), tally=tally(scope, index, name, rows)
        )
        figures = by_column(scope, entry.tally, held)
        entry = replace(entry, figures=figures, figures_of_base={}, edit=None, holds=list(held))
    if csv:
        write_output(csv, trials_csv(scope.shapes, rows))
    before = text_of(project.archive, entry.base) if entry.base else ""
    after = version.source if version else text_of(project.archive, name)
    return VariantHistory(
        scope,
        found.note,
        found.other_devices,
        **{part.name: getattr(entry, part.name) for part in fields(entry)},
        history=found,
        wrong_codes=index.wrong_codes,
        diff=unified_diff(before, after) if before and after else None,
        versions=versions,
    )


def _versions(index: ResultsIndex, name: str, rows: Sequence[Row]) -> Iterator[Version]:
    """In the order of their first rows."""
    with_code = (row for row in rows if row.code)
    by_source = grouped(with_code, lambda row: row.details.get("source", row.candidate))
    texts = {source: index.store.source(source) for source in by_source}
    today = {digest(variant.source): variant.source} if (variant := index.registry.get(name)) else {}
    before: str | None = None
    for source, text in (texts | today).items():
        own = by_source[source]
        diff = None if before is None or text is None else unified_diff(before, text)
        notes = dict.fromkeys(filter(None, (row.details.get("note") for row in own)))
        hypothesis = "; ".join(notes) or parse_header(text or "").get("hypothesis")
        first, last = (own[0].time.isoformat(), own[-1].time.isoformat()) if own else (None, None)
        statuses = dict(Counter(str(row.status) for row in own))
        yield Version(source, source in today, first, last, statuses, hypothesis, diff, own)
        before = text
