"""Comparing B against A, each at its best configuration: from the store, or by racing the two."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harness.history.devices import choose_device, devices_of
from harness.problems.folder import select_shapes
from harness.project import Project
from harness.public import Record
from harness.records import Config, Problem, Shape, Value
from harness.results.comparison import Comparison, weigh
from harness.results.index import ResultsIndex
from harness.results.ranking import best_of
from harness.results.result import STRENGTH, Result
from harness.results.retry import is_final
from harness.results.rows import Row
from harness.results.score import ranked_shapes
from harness.results.verdict import combined
from harness.search.confirming import Confirmer
from harness.search.selection import cannot_run
from harness.search.stopping import StoppingRule
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer, Recorder
from harness.variants.variant import Variant


@dataclass(frozen=True)
class Difference:
    """Of B against A."""

    verdict: str  # faster, slower, same or undecided
    change: float | None  # in time, so -0.1 is 10% faster
    interval: tuple[float, float] | None
    basis: str | None  # what the interval rests on
    missing: str | None  # what would give one, or narrow it


@dataclass(frozen=True)
class Side:
    config: Config
    latency_us: float | None


@dataclass(frozen=True)
class ComparedShape(Difference):
    protocol: str | None
    a: Side
    b: Side
    knobs: dict[str, tuple[Value | None, Value | None]]  # those that differ
    is_served: bool = field(repr=False)  # by both
    has_failed: bool = field(repr=False)


@dataclass(frozen=True)
class CompareResult(Record):
    problem: str
    device: str
    a: str
    b: str
    shapes: dict[str, ComparedShape]
    overall: Difference
    diff: str | None
    interrupted: bool = False
    submissions: list[int] = field(default_factory=list)  # the judge's ids
    error: str | None = None  # why the judge was given up on
    note: str = field(default="", repr=False)  # on the choice of the device


@dataclass(frozen=True)
class Pair:
    """The two on one shape."""

    shape: Shape
    a: Result
    b: Result
    evidence: Comparison = field(default_factory=Comparison)
    is_served: bool = True
    failure: Row | None = None

    @property
    def names(self) -> tuple[str, str]:
        return self.a.variant.label, self.b.variant.label

    @property
    def codes(self) -> tuple[str, str]:
        return self.a.variant.code(self.shape, self.a.config), self.b.variant.code(self.shape, self.b.config)

    @property
    def needs_figures(self) -> bool:
        return self.evidence == Comparison()

    def weighed(self, rows: Sequence[Row]) -> "Pair":
        a, b = ([row for row in rows if row.code == code] for code in self.codes)
        return replace(self, evidence=weigh(a, b, self.names))

    def failed(self, row: Row) -> "Pair":
        cause = row.message.partition("\n")[0]
        missing = f"a pass by {row.variant}, which ended as {row.status} on {row.shape}: {cause}"
        return replace(self, evidence=Comparison(missing=missing), failure=row)


class Comparer:
    def __init__(self, project: Project, names: Sequence[str], shapes: str | None, diff: bool) -> None:
        self._a, self._b = map(project.variant, names)  # first, so that the results know any outside file
        self.project, self._index, self._diff = project, project.index, diff
        self.shapes = select_shapes(project.problem, shapes)

    def from_store(self, wanted_device: str | None) -> CompareResult:
        names = dict.fromkeys((self._a.name, self._b.name))
        rows = sorted(
            (row for name in names for row in self._index.of_variant(name)), key=lambda row: row.order
        )
        known = devices_of(self._index.rows)
        device, note = choose_device(self.project, wanted_device, known, devices_of(rows))
        pairs = []
        for shape in self.shapes:
            pair, scope = self.line_up(shape, device), self._index.in_scope(device, shape)
            sides = zip((self._a, self._b), pair.codes, strict=True)
            own = [row for side, code in sides for row in scope.get(side.name, ()) if row.code == code]
            pairs.append(pair.weighed(own) if pair.needs_figures else pair)
        return replace(self.result(device, pairs), note=note)

    def by_racing(self, rule: StoppingRule, held: HeldTarget, observer: Observer) -> CompareResult:
        """The verdicts rest on this run alone: stored rows chose the configurations, and so flatter them."""
        with held.use(self.project) as target:
            for variant in (self._a, self._b):
                if reason := variant.skip_reason(target.device):
                    raise cannot_run(variant, target.device, reason)
            recorder, device = Recorder(target, self._index, observer), target.device.name
            pairs: list[Pair] = []
            try:
                for shape in self.shapes:
                    pairs.append(self.line_up(shape, device, may_retry=True))
                    if pairs[-1].needs_figures:
                        observer.begin("comparing", shape)
                        self._race_last(pairs, recorder, rule)
            except KeyboardInterrupt:
                return replace(self.result(device, pairs), interrupted=True)
        return self.result(device, pairs)

    def _race_last(self, pairs: list[Pair], recorder: Recorder, rule: StoppingRule) -> None:
        pair, known = pairs[-1], len(self._index.rows)
        try:
            confirmer = Confirmer(self.project, recorder, pair.shape, [self._a.name, self._b.name])
            confirmer.race_briefly((pair.a, pair.b), rule)
        finally:  # so that an interruption loses no round
            rows = self._index.rows[known:]
            pairs[-1] = next((pair.failed(row) for row in rows if row.status != "ok"), pair.weighed(rows))

    def line_up(
        self, shape: Shape, device: str, may_retry: bool = False, histories: Sequence[str] = ()
    ) -> Pair:
        """Its evidence is left blank unless the matter is settled without any figure.

        With `may_retry`, code that failed gets another run, unless it was wrong. `histories` are the devices
        whose results choose the configurations, if the comparison's own is not the only one.
        """
        a, b = (strongest_of(self._index, histories or [device], shape, side) for side in (self._a, self._b))
        pair = Pair(shape, a, b)
        for side in (a, b):
            if not side.variant.serves(shape, side.config):
                missing = f"a configuration of {side.variant.name} that serves {shape.name}"
                return replace(pair, evidence=Comparison(missing=missing), is_served=False)
        for side in (a, b):
            failure = self._index.blocking_failure(side.variant, shape, side.config, device)
            if failure and (is_final(failure) or not may_retry):
                return pair.failed(failure)
        is_identical = pair.codes[0] == pair.codes[1]
        return (
            replace(pair, evidence=Comparison.of_identical_code("", a.latency_us)) if is_identical else pair
        )

    def result(self, device: str, pairs: Sequence[Pair]) -> CompareResult:
        problem, labels = self.project.problem, (self._a.label, self._b.label)
        lines = difflib.unified_diff(
            self._a.source.splitlines(), self._b.source.splitlines(), *labels, lineterm=""
        )
        shapes = {pair.shape.name: _compared_shape(pair) for pair in pairs}
        overall, diff = _difference(_overall(problem, pairs)), "\n".join(lines) if self._diff else None
        return CompareResult(problem.name, device, *labels, shapes, overall, diff)


def strongest_of(index: ResultsIndex, devices: Sequence[str], shape: Shape, variant: Variant) -> Result:
    """Its best on the device with the strongest evidence, or else as it is written."""
    bests = filter(None, (best_of(index, device, shape, variant) for device in devices))
    as_written = Result(variant, variant.complete(shape, {}))
    return min(bests, key=lambda found: STRENGTH[found.rows[0].stage], default=as_written)


def _overall(problem: Problem, pairs: Sequence[Pair]) -> Comparison:
    """The change in the score, over the shapes that both serve."""
    if not (served := [pair for pair in pairs if pair.is_served]):
        return Comparison(missing="a shape that both serve")
    pairs = [pair for pair in served if pair.shape in ranked_shapes(problem)] or served
    if lacking := [pair.shape.name for pair in pairs if not pair.evidence.estimate]:
        return Comparison(missing=f"an interval on {', '.join(lacking)}")
    if len(protocols := {pair.evidence.protocol for pair in pairs} - {""}) > 1:
        return Comparison(missing=f"one protocol on every shape, not {' and '.join(sorted(protocols))}")
    weights = [pair.evidence.a_us or 0.0 for pair in pairs]
    if problem.ranking_by == "geom" or not all(weights):
        weights = [1.0] * len(pairs)
    estimates = [pair.evidence.estimate for pair in pairs if pair.evidence.estimate]
    return Comparison(
        estimate=combined(estimates, weights), basis=", ".join(pair.shape.name for pair in pairs)
    )


def _difference(found: Comparison) -> Difference:
    return Difference(found.verdict, found.change, found.interval, found.basis or None, found.missing or None)


def _compared_shape(pair: Pair) -> ComparedShape:
    a, b, evidence = pair.a.config, pair.b.config, pair.evidence
    return ComparedShape(
        **vars(_difference(evidence)),
        protocol=evidence.protocol or None,
        a=Side(a, evidence.a_us),
        b=Side(b, evidence.b_us),
        knobs={name: (a.get(name), b.get(name)) for name in {**a, **b} if a.get(name) != b.get(name)},
        is_served=pair.is_served,
        has_failed=pair.failure is not None,
    )
