"""A variant's latency on a shape, once for each way in which it was measured."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from harness.grouping import grouped
from harness.records import Config, Problem, Shape, Stage, digest
from harness.results.index import ResultsIndex
from harness.results.ranking import best, results
from harness.results.result import EVIDENCE, Result, mean_latency, strength, strongest_first
from harness.results.rows import Row
from harness.results.score import ranked_shapes, score_us

T = TypeVar("T")


class Basis(NamedTuple):
    """Figures of one device may be pooled or divided only if they share this."""

    stage: Stage
    protocol: str

    @property
    def evidence(self) -> str:
        return EVIDENCE[self.stage]

    @property
    def rank(self) -> tuple[int, bool]:
        """Lower is stronger, in the order that `best` follows."""
        return strength(self.stage, self.protocol)

    def __str__(self) -> str:
        if self.protocol.startswith("judge/"):
            return f"{self.evidence}, {self.protocol.removeprefix('judge/')} mode"
        return f"{self.evidence}, {self.protocol}" if self.protocol else self.evidence


class Figure(NamedTuple):
    latency_us: float
    basis: Basis
    current: bool  # today's file is the code that was measured, on today's problem
    config: Config
    rows: tuple[Row, ...] = ()  # none for a score, or if it comes from a tally
    variant: str = ""  # this and the code are those of its rows
    code: str = ""
    version: str = ""  # of a best that is not today's text

    @classmethod
    def of(cls, rows: Sequence[Row], config: Config, current: bool, version: str = "") -> "Figure":
        row = rows[0]
        basis = Basis(row.stage, row.protocol)
        return cls(mean_latency(rows), basis, current, config, tuple(rows), row.variant, row.code, version)

    def against(self, old: "Figure") -> "Change":
        return Change(self.latency_us / old.latency_us - 1, self.basis, self.current and old.current)


class Change(NamedTuple):
    fraction: float  # negative is faster
    basis: Basis
    current: bool


Figures = Mapping[Basis, Figure]  # the strongest first


def microseconds(figure: float) -> str:
    return f"{figure:,.{2 if figure < 100 else 1 if figure < 1000 else 0}f}"


def strongest(figures: Mapping[Basis, T]) -> T | None:
    return next(iter(figures.values()), None)


def timed_by_basis(rows: Iterable[Row]) -> dict[Basis, list[Row]]:
    """The strongest first, and among equals the one used last."""
    timed = (row for row in rows if row.latency_us and row.stage in EVIDENCE)
    groups = grouped(timed, lambda row: (row.stage, row.protocol))
    return {Basis(rows[0].stage, rows[0].protocol): rows for rows in strongest_first(groups.values())}


def figures_of(index: ResultsIndex, device: str, shape: Shape, rows: list[Row]) -> Figures:
    """From one variant's rows on the shape: its best today, or failing that, the best that it ever had."""
    in_scope = list(filter(index.applies, rows))
    figures: dict[Basis, Figure] = {}
    for basis, timed in timed_by_basis(in_scope).items():
        result = None
        if basis.stage == "confirm" and not figures and timed[0].run != timed[-1].run:
            result = best(index, device, shape, [timed[0].variant], _is_todays)  # not the luckiest run
        if not result or (result.rows[0].stage, result.rows[0].protocol) != basis:
            result = next(results(index, device, shape, timed, _is_todays), None)
        if result:
            figures[basis] = Figure.of(result.rows, result.config, current=True)
    return figures or _former_figures(index, shape, in_scope or rows)


def _is_todays(result: Result) -> bool:
    return not result.variant.version


def _former_figures(index: ResultsIndex, shape: Shape, rows: list[Row]) -> Figures:
    figures = {}
    for basis, timed in timed_by_basis(row for row in rows if row.code not in index.wrong_codes).items():
        for group in sorted(grouped(timed, lambda row: (row.reference, row.code)).values(), key=mean_latency):
            row = group[-1]
            # Today's code that gave no figure above is barred by a failure.
            if not index.applies(row) or not (found := index.contender(row, shape)) or found[0].version:
                figures[basis] = Figure.of(group, row.knobs, current=False)
                break
    return figures


def scores_of(problem: Problem, by_shape: Mapping[str, Figures]) -> Figures:
    """A score for each basis on which every ranked shape has a figure."""
    ranked = {shape.name: by_shape.get(shape.name, {}) for shape in ranked_shapes(problem)}
    scores = {}
    for basis in next(iter(ranked.values())):
        parts = {name: figures[basis] for name, figures in ranked.items() if basis in figures}
        if score := score_us(problem, {name: part.latency_us for name, part in parts.items()}):
            scores[basis] = Figure(score, basis, all(part.current for part in parts.values()), {})
    return scores


def ranked_scores(index: ResultsIndex, name: str, rows: Iterable[Row]) -> Figures:
    """From its rows of whole submissions: the score of today's file, or failing that, the best it had."""
    scores: dict[tuple[Basis, str, str], list[float]] = defaultdict(list)
    for row in rows:
        if score := row.score_us:
            scores[Basis(row.stage, row.protocol), row.reference, row.details.get("source", "")].append(score)
    if not scores:
        return {}
    wrong = (row for row in index.of_variant(name) if row.code in index.wrong_codes)
    as_sent = (row for row in wrong if not row.details.get("edits"))
    barred = {text for row in as_sent for text in (row.details.get("source"), row.candidate)}
    texts = (variant.source, variant.text) if (variant := index.registry.get(name)) else ()
    today = [(index.problem.reference, digest(text)) for text in texts]
    found = [
        Figure(statistics.fmean(group), basis, (reference, source) in today, {})
        for (basis, reference, source), group in scores.items()
        if source not in barred
    ]
    figures: dict[Basis, Figure] = {}
    for figure in sorted(found, key=lambda figure: (not figure.current, figure.latency_us)):
        figures.setdefault(figure.basis, figure)
    return figures


def labels_for(bases: Iterable[Basis]) -> dict[Basis, str]:
    """The strongest first. A label is the evidence, and the protocol too where that has several."""
    ordered = sorted(set(bases), key=lambda basis: (basis.rank, basis.protocol))
    alike = Counter(basis.stage for basis in ordered)
    return {basis: str(basis) if alike[basis.stage] > 1 else basis.evidence for basis in ordered}
