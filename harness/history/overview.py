"""Every variant's place in the lineage, its figures on one device, and what came of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from harness.floors.headroom import Headroom
from harness.history.dead_ends import dead_ends
from harness.history.figures import Basis, Change, Figure, Figures, changes, labels_for, scores_of
from harness.history.kept import tallies_and_bests
from harness.history.latencies import Latencies, latencies
from harness.history.lineage import Position, lineage
from harness.history.notes import Notes, notes_of
from harness.history.origins import origins_of
from harness.history.period import Period, PeriodIndex
from harness.history.steps import Copies, Edit, edits_from_bases, groups_of_copies
from harness.history.tallies import Failures, Tally, tally
from harness.public import Record, computed
from harness.records import Problem, Shape
from harness.results.archive import Archive
from harness.results.rows import UNLINKED, Row
from harness.results.score import ranked_shapes
from harness.results.table import Mask
from harness.variants.bases import written_base
from harness.variants.registry import short_names
from harness.variants.variant import Variant

_MOST_RECENT = 3
SCORE = "score"  # stands beside the shapes' names
_FILE_REMARKS = {"unreadable": "unreadable", "deleted": "deleted", "unlinked": "linked to no variant"}
Fate = Literal[
    "holder", "ancestor", "duplicate", "dead end", "undecided", "failed", "scored", "tested", "untried"
]


@dataclass(frozen=True)
class VariantSummary(Record):
    name: str
    notes: Notes = field(repr=False)
    place: Position = field(repr=False)
    base: str | None  # None if it has none, or names one that is not known
    likeness: float | None  # to its base, if that is inferred
    edit: Edit | None  # from its base
    statuses: dict[str, int]
    failure_counts: list[Failures] = field(repr=False)
    figures: Mapping[str, Figures] = field(repr=False)  # by column
    changes: Mapping[str, Mapping[Basis, Change]] = field(repr=False)  # against its base, by column
    holds: list[str]  # the shapes on which it is the best
    outcome: Fate

    file = computed[str](lambda self: self.notes.file)
    technique = computed[str](lambda self: self.notes.technique)
    hypothesis = computed[str](lambda self: self.notes.header.get("hypothesis"))
    retired = computed[bool](lambda self: self.notes.is_retired)
    generation = computed[int](lambda self: self.place.generation)
    base_inferred = computed[bool](lambda self: self.likeness is not None)

    @computed
    def score(self) -> Latencies | None:
        return latencies(self.figures[SCORE], self.changes.get(SCORE, {}))

    @computed
    def shapes(self) -> dict[str, Latencies | None]:
        names = (name for name in self.figures if name != SCORE)
        return {name: latencies(self.figures[name], self.changes.get(name, {})) for name in names}

    def change_in(self, column: str) -> Change | None:
        """By the strongest evidence that it shares with its base."""
        return next(iter(self.changes.get(column, {}).values()), None)

    @property
    def fate(self) -> str:
        """The outcome, in words."""
        held = f"the best of {', '.join(self.holds)}" if self.holds else "another version is a best"
        return {"holder": held, "ancestor": "led to a best"}.get(self.outcome, self.outcome)

    @computed
    def missing_base(self) -> str | None:
        return None if self.base else written_base(self.notes.header)

    @computed
    def closes_cycle(self) -> bool:
        return self.base != self.place.parent

    @property
    def remarks(self) -> list[str]:
        """What is amiss with its file or its base."""
        return [
            *(["retired"] if self.notes.is_retired else []),
            *([_FILE_REMARKS[self.notes.file]] if self.notes.file != "present" else []),
            *([f"base {self.missing_base} not found"] if self.missing_base else []),
            *([f"base {self.base} forms a cycle"] if self.closes_cycle else []),
        ]

    @property
    def searchable(self) -> str:
        written = [field.value for field in self.notes.header.fields]
        failures = (f"{count.status} {count.message}" for count in self.failure_counts)
        parts = [
            self.name,
            self.outcome,
            self.notes.file,
            *self.remarks,
            *written,
            self.notes.docstring,
            *failures,
            *(constant.name for constant in (self.edit and self.edit.constants) or ()),
        ]
        return "\n".join(parts)


@dataclass(frozen=True)
class Overview:
    archive: Archive
    period: Period
    device: str
    shapes: Sequence[Shape]
    entries: list[VariantSummary]  # in the lineage's order
    bests: Mapping[str, Figure]  # by shape
    recent: list[str]  # the variants that the user worked on last, the latest first
    floors: Mapping[str, Headroom] = field(default_factory=dict)  # by shape

    def is_below_floor(self, column: str, figure: Figure) -> bool:
        return column in self.floors and self.floors[column].is_far_above(figure.latency_us)

    @property
    def problem(self) -> Problem:
        return self.archive.problem

    def index(self, wanted: Mask) -> PeriodIndex:
        return PeriodIndex(self.archive.index(wanted), self.period)

    def index_of(self, name: str) -> PeriodIndex:
        return PeriodIndex(self.archive.index_of([name]), self.period)

    def shown_rows(self, index: PeriodIndex, name: str) -> list[Row]:
        keys = {shape.key for shape in self.shapes}
        return [row for row in index.of_variant(name) if row.device == self.device and row.shape_args in keys]

    @cached_property
    def copies(self) -> list[Copies]:
        return groups_of_copies((entry.name, entry.place.parent, entry.edit) for entry in self.entries)

    @cached_property
    def columns(self) -> list[str]:
        scored = _covers_score(self.problem, self.shapes)
        return [*([SCORE] if scored else []), *(shape.name for shape in self.shapes)]

    @cached_property
    def labels(self) -> dict[Basis, str]:
        shown = {basis for entry in self.entries for figures in entry.figures.values() for basis in figures}
        return labels_for(shown | {figure.basis for figure in self.bests.values()})

    @cached_property
    def titles(self) -> dict[str, str]:
        """For each variant, no more of its name than tells it from the others."""
        short = short_names([entry.name for entry in self.entries])
        return {name: display_name(name) if name.startswith(UNLINKED) else short[name] for name in short}

    def caveats(self, shown: Figure | Change, column: str = "") -> str:
        """The words to put after it. The strongest evidence on show goes without saying."""
        words = [self.labels[shown.basis]] if shown.basis != next(iter(self.labels)) else []
        words += [] if shown.current else ["outdated"]
        words += ["below floor"] if isinstance(shown, Figure) and self.is_below_floor(column, shown) else []
        return " ".join(words)

    @property
    def score(self) -> Figure | None:
        """Of the bests together, if their figures are alike."""
        by_shape = {name: {figure.basis: figure} for name, figure in self.bests.items()}
        return next(iter(scores_of(self.problem, by_shape).values()), None)


def display_name(name: str) -> str:
    """The store's names for what is no variant, in words."""
    if not name.startswith(UNLINKED):
        return name
    own = name.removeprefix(UNLINKED)
    return {"assembled": "the assembled file", "trials": "the tuning uploads"}.get(own, own)


def overview(
    archive: Archive,
    period: Period,
    device: str,
    shapes: Sequence[Shape],
    notes: Mapping[str, Notes],
    worked_on: Mapping[str, int],
) -> Overview:
    problem, with_score = archive.problem, _covers_score(archive.problem, shapes)
    found, bests = tallies_and_bests(archive, device, shapes, period, notes)
    # Every upload leaves a row, and one that is no variant's is worth a line only for its results.
    notes = {
        name: noted
        for name, noted in notes.items()
        if noted.file != "unlinked" or found[name].statuses or (with_score and found[name].ranked)
    }
    bases, likeness = origins_of(archive, notes)
    places, edits = lineage(bases, worked_on), edits_from_bases(archive.registry, notes, bases)
    held: dict[str, dict[str, Figure]] = {}
    for shape, figure in bests.items():
        held.setdefault(figure.rows[0].variant, {})[shape] = figure
    fruitful: set[str | None] = set(held)
    for place in reversed(places):
        if place.name in fruitful:
            fruitful.add(place.parent)

    figures = {name: _figures(problem, found[name], held.get(name, {}), with_score) for name in notes}
    texts = (
        archive.registry.version(best.rows[0].variant, best.rows[0].details.get("source", ""))
        for best in bests.values()
    )
    best_families, entries = {text.family for text in texts if text}, []
    fruitless = {name: bases[name] for name in notes if name not in fruitful}
    beaten = dead_ends(archive, device, shapes, period, fruitless, figures, bests)
    for place in places:
        name, base, own = place.name, bases[place.name], found[place.name]
        outcome: Fate = "holder" if name in held else "ancestor"
        if name not in fruitful:
            is_duplicate = (outline := notes[name].outline) and outline.family in best_families
            timed: Fate = "duplicate" if is_duplicate else "dead end" if name in beaten else "undecided"
            outcome = timed if any(own.by_shape.values()) else own.untimed
        against = (
            {column: changes(figures[name][column], old) for column, old in figures[base].items()}
            if base
            else {}
        )
        entries.append(
            VariantSummary(
                name=name,
                notes=notes[name],
                place=place,
                base=base,
                likeness=likeness.get(name),
                edit=edits.get(name),
                statuses=own.statuses,
                failure_counts=own.failures,
                figures=figures[name],
                changes=against,
                holds=list(held.get(name, ())),
                outcome=outcome,
            )
        )
    # Files that came all at once, as with an import, say nothing of which was last.
    latest = sorted((name for name in worked_on if name in notes), key=lambda name: -worked_on[name])
    beyond = worked_on[latest[_MOST_RECENT]] if latest[_MOST_RECENT:] else None
    recent = [name for name in latest[:_MOST_RECENT] if worked_on[name] != beyond]
    return Overview(archive, period, device, shapes, entries, bests, recent)


def narrowed(
    found: Overview, entry: VariantSummary, version: Variant, index: PeriodIndex, rows: list[Row]
) -> VariantSummary:
    """The entry with the figures of one stored version alone, given that version's rows."""
    bests = {shape: best for shape, best in found.bests.items() if best.rows[0] in rows}
    own = tally(index, found.device, found.shapes, entry.name, rows)
    entry = replace(entry, notes=notes_of(found.archive, version), edit=None, changes={}, holds=list(bests))
    figures = _figures(found.problem, own, bests, with_score=False)
    return replace(entry, statuses=own.statuses, failure_counts=own.failures, figures=figures)


def _figures(
    problem: Problem, own: Tally, held: Mapping[str, Figure], with_score: bool
) -> dict[str, Figures]:
    by_shape = dict(own.by_shape)
    # Among all the variants, another run may decide than among one variant's rows.
    for shape, current_best in held.items():
        others = {basis: latency for basis, latency in by_shape[shape].items() if basis != current_best.basis}
        by_shape[shape] = {current_best.basis: current_best, **others}
    together = scores_of(problem, by_shape) if held else own.together
    scores = {**own.ranked, **together} if with_score else together
    order = sorted(scores, key=lambda basis: (not scores[basis].current, basis.rank))
    return {SCORE: {basis: scores[basis] for basis in order}, **by_shape}


def _covers_score(problem: Problem, shapes: Sequence[Shape]) -> bool:
    return all(shape in shapes for shape in ranked_shapes(problem))
