"""Every variant of a problem on one device, and the best of each shape."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from harness.floors.headroom import Headroom
from harness.history.dead_ends import dead_ends
from harness.history.figures import Basis, Change, Figure, Figures, labels_for, scores_of
from harness.history.latencies import Best, Latency
from harness.history.lineage import lineage
from harness.history.notes import Notes
from harness.history.origins import origins_of
from harness.history.scope import Scope
from harness.history.searching import NotedTry
from harness.history.steps import Copies, edits_from_bases, groups_of_copies
from harness.history.summary import SCORE, Fate, VariantSummary
from harness.history.tallies import Tally
from harness.public import Record, computed
from harness.results.rows import UNLINKED
from harness.variants.registry import short_names


@dataclass(frozen=True)
class OnOneDevice(Record):
    scope: Scope = field(repr=False)
    note: str | None  # why the device is not this machine's
    other_devices: list[str]

    problem = computed[str](lambda self: self.scope.problem.name)
    ranking_by = computed[str](lambda self: self.scope.problem.ranking_by)
    device = computed[str](lambda self: self.scope.device)


@dataclass(frozen=True)
class History(OnOneDevice):
    entries: list[VariantSummary] = field(repr=False)  # all of them, in the lineage's order
    bests: Mapping[str, Figure] = field(repr=False)  # by shape
    floors: Mapping[str, Headroom]  # by shape
    recent: list[str]  # the variants that the user worked on last, the latest first
    variants: list[VariantSummary]  # those asked for
    tries: list[NotedTry]  # those whose notes a search found

    @computed
    def score(self) -> Latency | None:
        """Of the bests together, if their figures are alike."""
        by_shape = {name: {figure.basis: figure} for name, figure in self.bests.items()}
        return next(map(Latency.of, scores_of(self.scope.problem, by_shape).values()), None)

    @computed
    def holders(self) -> dict[str, Best]:
        return {
            shape: Best.of(best, best.variant, best.version or None) for shape, best in self.bests.items()
        }

    @computed
    def copies(self) -> list[Copies]:
        return groups_of_copies((entry.name, entry.place.parent, entry.edit) for entry in self.entries)

    @cached_property
    def columns(self) -> list[str]:
        return [*([SCORE] if self.scope.has_score else []), *(shape.name for shape in self.scope.shapes)]

    @cached_property
    def labels(self) -> dict[Basis, str]:
        shown = {basis for entry in self.entries for figures in entry.figures.values() for basis in figures}
        return labels_for(shown | {figure.basis for figure in self.bests.values()})

    @cached_property
    def titles(self) -> dict[str, str]:
        """For each variant, no more of its name than tells it from the others."""
        short = short_names([entry.name for entry in self.entries])
        return {name: display_name(name) if name.startswith(UNLINKED) else short[name] for name in short}

    def is_below_floor(self, column: str, figure: Figure) -> bool:
        return column in self.floors and self.floors[column].is_far_above(figure.latency_us)

    def caveats(self, shown: Figure | Change, column: str = "") -> str:
        """The words to put after it. The strongest evidence on show goes without saying."""
        words = [self.labels[shown.basis]] if shown.basis != next(iter(self.labels)) else []
        words += [] if shown.current else ["outdated"]
        words += ["below floor"] if isinstance(shown, Figure) and self.is_below_floor(column, shown) else []
        return " ".join(words)


def display_name(name: str) -> str:
    """The store's names for what is no variant, in words."""
    if not name.startswith(UNLINKED):
        return name
    own = name.removeprefix(UNLINKED)
    return {"assembled": "the assembled file", "trials": "the tuning uploads"}.get(own, own)


def summaries(
    scope: Scope,
    notes: Mapping[str, Notes],
    tallies: Mapping[str, Tally],
    bests: Mapping[str, Figure],
    worked_on: Mapping[str, int],
) -> list[VariantSummary]:
    """In the lineage's order."""
    registry = scope.archive.registry
    bases, likeness = origins_of(scope.archive, notes)
    places, edits = lineage(bases, worked_on), edits_from_bases(registry, notes, bases)
    held = {name: {shape: best for shape, best in bests.items() if best.variant == name} for name in notes}
    fruitful: set[str | None] = {best.variant for best in bests.values()}
    for place in reversed(places):
        if place.name in fruitful:
            fruitful.add(place.parent)
    figures = {name: by_column(scope, tallies[name], held[name]) for name in notes}
    texts = (
        registry.version(best.variant, best.rows[0].details.get("source", "")) for best in bests.values()
    )
    best_families = {text.family for text in texts if text}
    beaten = dead_ends(scope, {name: bases[name] for name in notes if name not in fruitful}, figures, bests)

    def outcome(name: str) -> Fate:
        if name in fruitful:
            return "holder" if held[name] else "ancestor"
        if not any(tallies[name].by_shape.values()):
            return tallies[name].untimed
        if (outline := notes[name].outline) and outline.family in best_families:
            return "duplicate"
        return "dead end" if name in beaten else "undecided"

    return [
        VariantSummary(
            name=(name := place.name),
            notes=notes[name],
            place=place,
            tally=tallies[name],
            figures=figures[name],
            figures_of_base=figures.get(bases[name] or "", {}),
            base=bases[name],
            likeness=likeness.get(name),
            edit=edits.get(name),
            holds=list(held[name]),
            outcome=outcome(name),
        )
        for place in places
    ]


def by_column(scope: Scope, own: Tally, held: Mapping[str, Figure]) -> dict[str, Figures]:
    by_shape = dict(own.by_shape)
    # Among all the variants, another run may decide than among one variant's rows.
    for shape, current_best in held.items():
        others = {basis: latency for basis, latency in by_shape[shape].items() if basis != current_best.basis}
        by_shape[shape] = {current_best.basis: current_best, **others}
    together = scores_of(scope.problem, by_shape) if held else own.together
    scores = {**own.ranked, **together} if scope.has_score else together
    order = sorted(scores, key=lambda basis: (not scores[basis].current, basis.rank))
    return {SCORE: {basis: scores[basis] for basis in order}, **by_shape}
