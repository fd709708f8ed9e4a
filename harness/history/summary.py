"""One variant's line in a history: its place in the lineage, its figures, and what came of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from harness.history.figures import Basis, Change, Figures
from harness.history.latencies import Latencies, latencies
from harness.history.lineage import Position
from harness.history.notes import Notes
from harness.history.steps import Edit
from harness.history.tallies import Tally, Untimed
from harness.public import Record, computed
from harness.variants.bases import written_base

SCORE = "score"  # stands beside the shapes' names
Fate = Literal["holder", "ancestor", "duplicate", "dead end", "undecided", Untimed]


@dataclass(frozen=True)
class VariantSummary(Record):
    name: str
    notes: Notes = field(repr=False)
    place: Position = field(repr=False)
    tally: Tally = field(repr=False)
    figures: Mapping[str, Figures] = field(repr=False)  # by column
    figures_of_base: Mapping[str, Figures] = field(repr=False)
    base: str | None  # None if it has none, or names one that is not known
    likeness: float | None  # to its base, if that is inferred
    edit: Edit | None  # from its base
    holds: list[str]  # the shapes on which it is the best
    outcome: Fate

    file = computed[str](lambda self: self.notes.file)
    technique = computed[str](lambda self: self.notes.technique)
    hypothesis = computed[str](lambda self: self.notes.header.get("hypothesis"))
    retired = computed[bool](lambda self: self.notes.is_retired)
    statuses = computed[dict[str, int]](lambda self: self.tally.statuses)
    generation = computed[int](lambda self: self.place.generation)
    base_inferred = computed[bool](lambda self: self.likeness is not None)
    missing_base = computed[str | None](lambda self: None if self.base else written_base(self.notes.header))
    closes_cycle = computed[bool](lambda self: self.base != self.place.parent)
    score = computed[Latencies | None](lambda self: latencies(self.figures[SCORE], self.changes(SCORE)))

    @computed
    def shapes(self) -> dict[str, Latencies | None]:
        names = (name for name in self.figures if name != SCORE)
        return {name: latencies(self.figures[name], self.changes(name)) for name in names}

    def changes(self, column: str) -> dict[Basis, Change]:
        """Against its base, on each basis that both have, the strongest first."""
        old = self.figures_of_base.get(column, {})
        return {basis: new.against(old[basis]) for basis, new in self.figures[column].items() if basis in old}

    @property
    def fate(self) -> str:
        """The outcome and the remarks, in words."""
        held = f"the best of {', '.join(self.holds)}" if self.holds else "another version is a best"
        outcome = {"holder": held, "ancestor": "led to a best"}.get(self.outcome, self.outcome)
        return "; ".join([outcome, *self.remarks])

    @property
    def remarks(self) -> list[str]:
        """What is amiss with its file or its base."""
        remarks = (
            self.retired and "retired",
            {"present": "", "unlinked": "linked to no variant"}.get(self.file, self.file),
            self.missing_base and f"base {self.missing_base} not found",
            self.closes_cycle and f"base {self.base} forms a cycle",
        )
        return [remark for remark in remarks if remark]
