"""Every variant's place in the lineage, its figures on one device, and what came of it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from harness.history.figures import (
    Basis,
    Change,
    Figure,
    Figures,
    changes,
    figures_of,
    labels_for,
    ranked_scores,
    scores_of,
)
from harness.history.lineage import Position, lineage
from harness.history.notes import Notes, notes_of, notes_on
from harness.history.period import PeriodIndex
from harness.records import Shape
from harness.results.ranking import best
from harness.results.result import mean_latency
from harness.results.rows import UNLINKED, Row
from harness.results.score import ranked_shapes
from harness.variants.bases import find_base, written_base
from harness.variants.registry import natural_order
from harness.variants.variant import NotAVariantError, Variant

SCORE = "score"  # stands beside the shapes' names
_FILE_REMARKS = {"unreadable": "unreadable", "deleted": "deleted", "unlinked": "linked to no variant"}
Fate = Literal["holder", "ancestor", "dead end", "failed", "scored", "tested", "untried"]


@dataclass(frozen=True)
class VariantSummary:
    name: str
    notes: Notes
    place: Position
    base: str | None  # None if it names none, or one that is not known
    rows: list[Row]
    figures: Mapping[str, Figures]  # by column
    changes: Mapping[str, Mapping[Basis, Change]]  # against its base, by column
    holds: list[str]
    outcome: Fate

    @property
    def title(self) -> str:
        return display_name(self.name)

    @property
    def fate(self) -> str:
        """The outcome, in words."""
        return {"holder": f"the best of {', '.join(self.holds)}", "ancestor": "led to a best"}.get(
            self.outcome, self.outcome
        )

    @property
    def missing_base(self) -> str | None:
        return None if self.base else written_base(self.notes.header)

    @property
    def closes_cycle(self) -> bool:
        return self.base != self.place.parent

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row.status != "ok"]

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
        failures = dict.fromkeys(f"{row.status} {row.message}" for row in self.failures)
        parts = [
            self.name,
            self.outcome,
            self.notes.file,
            *self.remarks,
            *written,
            self.notes.docstring,
            *failures,
        ]
        return "\n".join(parts).lower()


@dataclass(frozen=True)
class Overview:
    index: PeriodIndex
    device: str
    shapes: Sequence[Shape]
    entries: list[VariantSummary]  # in the lineage's order
    bests: Mapping[str, Figure]  # by shape

    @cached_property
    def columns(self) -> list[str]:
        scored = _covers_score(self.index, self.shapes)
        return [*([SCORE] if scored else []), *(shape.name for shape in self.shapes)]

    @cached_property
    def labels(self) -> dict[Basis, str]:
        shown = {basis for entry in self.entries for figures in entry.figures.values() for basis in figures}
        return labels_for(shown | {figure.basis for figure in self.bests.values()})

    @property
    def score(self) -> Figure | None:
        """Of the bests together, if their figures are alike."""
        by_shape = {name: {figure.basis: figure} for name, figure in self.bests.items()}
        return next(iter(scores_of(self.index.problem, by_shape).values()), None)


def display_name(name: str) -> str:
    """The store's names for what is no variant, in words."""
    if not name.startswith(UNLINKED):
        return name
    own = name.removeprefix(UNLINKED)
    return {"assembled": "the assembled file", "trials": "the tuning uploads"}.get(own, own)


def overview(index: PeriodIndex, device: str, shapes: Sequence[Shape], only: str | None = None) -> Overview:
    """`only` limits the entries to that variant and its children, which spares most of the work."""
    notes, keys = _all_notes(index, only), {shape.key for shape in shapes}
    here = {name: [row for row in index.of_variant(name) if row.device == device] for name in notes}
    rows = {name: [row for row in here[name] if row.shape_args in keys] for name in notes}
    uploads = {name: [row for row in here[name] if not row.shape] for name in notes}
    scores = {name: ranked_scores(index, name, uploads[name]) for name in notes}
    with_score = _covers_score(index, shapes)
    # Every upload leaves a row, and one that is no variant's is worth a line only for its results.
    shown = {name for name in notes if rows[name] or (with_score and scores[name])}
    notes = {name: one for name, one in notes.items() if one.file != "unlinked" or name in shown}
    sorted_names = sorted(notes)
    bases = {name: find_base(name, notes[name].header, sorted_names) for name in notes}
    places, bests = lineage(bases), _bests(index, device, shapes)
    fruitful: set[str | None] = {figure.rows[0].variant for figure in bests.values()}
    for place in reversed(places):
        if place.name in fruitful:
            fruitful.add(place.parent)

    places = [place for place in places if only is None or only in (place.name, bases[place.name])]
    needed = {name for place in places for name in (place.name, bases[place.name]) if name}
    figures = {name: _figures(index, device, shapes, rows[name], bests) for name in needed}
    if with_score:
        for name, own in figures.items():
            own[SCORE] = _strongest_first({**scores[name], **own[SCORE]})
    entries = []
    for place in places:
        name, base = place.name, bases[place.name]
        own, old = figures[name], figures[base] if base else {}
        holds = [shape for shape, figure in bests.items() if figure.rows[0].variant == name]
        outcome: Fate = "holder" if holds else "ancestor"
        if name not in fruitful:
            timed = any(own[shape.name] for shape in shapes)
            outcome = "dead end" if timed else _untimed(rows[name], uploads[name], scores[name])
        against = {column: changes(own[column], old[column]) for column in old}
        entries.append(
            VariantSummary(name, notes[name], place, base, rows[name], own, against, holds, outcome)
        )
    return Overview(index, device, shapes, entries, bests)


def narrowed(found: Overview, entry: VariantSummary, version: Variant) -> VariantSummary:
    """The entry with the rows and figures of one stored version alone."""
    index = found.index
    rows = [row for row in entry.rows if row.details.get("source") == version.source_hash]
    bests = {shape: one for shape, one in found.bests.items() if one.rows[0] in rows}
    figures = _figures(index, found.device, found.shapes, rows, bests)
    return replace(
        entry, notes=notes_of(index, version), rows=rows, figures=figures, changes={}, holds=list(bests)
    )


def _all_notes(index: PeriodIndex, wanted: str | None) -> dict[str, Notes]:
    """Of every variant that has a file or a row."""
    helpers = {
        name for name, error in index.registry.unreadable().items() if isinstance(error, NotAVariantError)
    }
    files = set(index.registry.names)
    names = sorted((files - helpers) | {row.variant for row in index.rows} | ({wanted} if wanted else set()))
    return {name: notes_on(index, name, name in files) for name in sorted(names, key=natural_order)}


def _bests(index: PeriodIndex, device: str, shapes: Sequence[Shape]) -> dict[str, Figure]:
    bests = {}
    for shape in shapes:
        if current_best := best(index, device, shape):
            basis = Basis(current_best.rows[0].stage, current_best.rows[0].protocol)
            version = current_best.variant.version
            bests[shape.name] = Figure(
                mean_latency(current_best.rows),
                basis,
                not version,
                current_best.config,
                current_best.rows,
                version,
            )
    return bests


def _figures(
    index: PeriodIndex, device: str, shapes: Sequence[Shape], rows: list[Row], bests: Mapping[str, Figure]
) -> dict[str, Figures]:
    by_key: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_key[row.shape_args].append(row)
    by_shape = {shape.name: figures_of(index, device, shape, by_key[shape.key]) for shape in shapes}
    for shape, current_best in bests.items():
        # Among all the variants, another run may decide than among one variant's rows.
        if rows and current_best.rows[0].variant == rows[0].variant:
            others = {basis: one for basis, one in by_shape[shape].items() if basis != current_best.basis}
            by_shape[shape] = {current_best.basis: current_best, **others}
    return {SCORE: scores_of(index.problem, by_shape), **by_shape}


def _covers_score(index: PeriodIndex, shapes: Sequence[Shape]) -> bool:
    return all(shape in shapes for shape in ranked_shapes(index.problem))


def _strongest_first(figures: Figures) -> Figures:
    order = sorted(figures, key=lambda basis: (not figures[basis].current, basis.rank))
    return {basis: figures[basis] for basis in order}


def _untimed(rows: list[Row], uploads: list[Row], scores: Figures) -> Fate:
    """What came of a variant that has no figure for any shape."""
    if scores:
        return "scored"
    if any(row.status != "ok" or row.latency_us for row in rows):  # a time without a figure is barred
        return "failed"
    return "tested" if any(row.status == "ok" for row in (*rows, *uploads)) else "untried"
