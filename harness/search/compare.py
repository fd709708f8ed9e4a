"""Comparing B against A, each at its best configuration: from the store, or by measuring both."""

import difflib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harness.history.devices import choose_device
from harness.problems.folder import select_shapes
from harness.project import Project
from harness.records import Problem, Shape, Value
from harness.results.comparison import Comparison, weigh
from harness.results.index import ResultsIndex
from harness.results.ranking import best_of
from harness.results.result import STRENGTH, Result
from harness.results.retry import is_final
from harness.results.rows import Row
from harness.results.score import ranked_shapes
from harness.results.verdict import FEWEST_PAIRS, Estimate, combined
from harness.search.confirming import short_round
from harness.search.reverifying import reverifying
from harness.search.selection import cannot_run
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer, Recorder
from harness.variants.variant import Variant

DEFAULT_SECONDS = 60.0  # for each shape
_MOST_ROUNDS = 200


@dataclass(frozen=True)
class ShapeComparison:
    """The two on one shape."""

    shape: Shape
    a: Result
    b: Result
    evidence: Comparison = field(default_factory=Comparison)
    served: bool = True  # by both
    failure: Row | None = None

    @property
    def names(self) -> tuple[str, str]:
        return self.a.variant.label, self.b.variant.label

    @property
    def codes(self) -> tuple[str, str]:
        return self.a.variant.code(self.shape, self.a.config), self.b.variant.code(self.shape, self.b.config)

    @property
    def differing_knobs(self) -> dict[str, tuple[Value | None, Value | None]]:
        pairs = {
            name: (self.a.config.get(name), self.b.config.get(name))
            for name in {**self.a.config, **self.b.config}
        }
        return {name: (a, b) for name, (a, b) in pairs.items() if a != b}


@dataclass
class VariantComparison:
    problem: Problem
    a: Variant
    b: Variant
    device: str
    note: str = ""
    shapes: list[ShapeComparison] = field(default_factory=list)
    interrupted: bool = False
    submissions: list[int] = field(default_factory=list)  # the judge's ids
    error: str | None = None  # why the judge was given up on

    @property
    def ranked(self) -> list[ShapeComparison]:
        """Those that the score counts, of the shapes that both serve."""
        served = [pair for pair in self.shapes if pair.served]
        return [pair for pair in served if pair.shape in ranked_shapes(self.problem)] or served

    @property
    def overall(self) -> Comparison:
        """The change in the score over those shapes."""
        shapes = self.ranked
        if not shapes:
            return Comparison(missing="a shape that both serve")
        if lacking := [pair.shape.name for pair in shapes if not pair.evidence.estimate]:
            return Comparison(missing=f"an interval on {', '.join(lacking)}")
        if len(protocols := {pair.evidence.protocol for pair in shapes} - {""}) > 1:
            return Comparison(missing=f"one protocol on every shape, not {' and '.join(sorted(protocols))}")
        weights = [pair.evidence.a_us or 0.0 for pair in shapes]
        if self.problem.ranking_by == "geom" or not all(weights):
            weights = [1.0] * len(shapes)
        estimates = [pair.evidence.estimate for pair in shapes if pair.evidence.estimate]
        return Comparison(
            estimate=combined(estimates, weights), basis=", ".join(pair.shape.name for pair in shapes)
        )

    def source_diff(self) -> str:
        lines = (variant.source.splitlines() for variant in (self.a, self.b))
        return "\n".join(
            difflib.unified_diff(next(lines), next(lines), self.a.label, self.b.label, lineterm="")
        )


def compare(
    project: Project, names: Sequence[str], shapes: str | None, device: str | None
) -> VariantComparison:
    a, b = map(project.variant, names)
    chosen, index = select_shapes(project.problem, shapes), project.index
    rows = sorted([*index.of_variant(a.name), *index.of_variant(b.name)], key=lambda row: row.order)
    comparison = VariantComparison(project.problem, a, b, *choose_device(project, device, rows))
    for shape in chosen:
        pair = line_up(index, comparison, shape)
        if pair.evidence == Comparison():
            sides = (_rows_of(index, comparison.device, shape, one) for one in (pair.a, pair.b))
            pair = replace(pair, evidence=weigh(next(sides), next(sides), pair.names))
        comparison.shapes.append(pair)
    return comparison


def compare_by_running(
    project: Project,
    names: Sequence[str],
    shapes: str | None,
    seconds: float,
    held: HeldTarget,
    observer: Observer,
) -> VariantComparison:
    """The verdicts rest on this run alone: stored rows chose the configurations, and so flatter them."""
    a, b = map(project.variant, names)
    chosen = select_shapes(project.problem, shapes)
    with held.use(project) as target:
        for variant in (a, b):
            if reason := variant.skip_reason(target.device):
                raise cannot_run(variant, target.device, reason)
        comparison = VariantComparison(project.problem, a, b, target.device.name)
        try:
            for shape in chosen:
                comparison.shapes.append(pair := line_up(project.index, comparison, shape, may_retry=True))
                if pair.evidence == Comparison():
                    observer.begin("comparing", shape)
                    _race(project, Recorder(target, project.index, observer), comparison.shapes, seconds)
        except KeyboardInterrupt:
            comparison.interrupted = True
    return comparison


def strongest_of(index: ResultsIndex, devices: Sequence[str], shape: Shape, variant: Variant) -> Result:
    """Its best on the device with the strongest evidence, or else as it is written."""
    bests = filter(None, (best_of(index, device, shape, variant) for device in devices))
    as_written = Result(variant, variant.complete(shape, {}))
    return min(bests, key=lambda one: STRENGTH[one.rows[0].stage], default=as_written)


def line_up(
    index: ResultsIndex,
    comparison: VariantComparison,
    shape: Shape,
    may_retry: bool = False,
    histories: Sequence[str] = (),
) -> ShapeComparison:
    """Its evidence is left blank unless the matter is settled without any figure.

    With `may_retry`, code that failed gets another run, unless it was wrong. `histories` are the devices
    whose results choose the configurations, if the comparison's own is not the only one.
    """
    device = comparison.device
    a, b = (strongest_of(index, histories or [device], shape, one) for one in (comparison.a, comparison.b))
    for one in (a, b):
        if not one.variant.serves(shape, one.config):
            missing = f"a configuration of {one.variant.name} that serves {shape.name}"
            return ShapeComparison(shape, a, b, Comparison(missing=missing), served=False)
    for one in (a, b):
        failure = index.blocking_failure(one.variant, shape, one.config, device)
        if failure and (is_final(failure) or not may_retry):
            return with_failure(ShapeComparison(shape, a, b), failure)
    if a.variant.code(shape, a.config) == b.variant.code(shape, b.config):
        return ShapeComparison(
            shape, a, b, Comparison("", a.latency_us, a.latency_us, Estimate(0, 0), "identical code")
        )
    return ShapeComparison(shape, a, b)


def _race(project: Project, recorder: Recorder, shapes: list[ShapeComparison], seconds: float) -> None:
    """Keeps the last shape up to date, so that an interruption loses no round."""
    pair, deadline = shapes[-1], time.monotonic() + seconds
    device = recorder.target.device.name
    measure = reverifying(project, device, pair.shape, recorder.measure)
    rows: list[Row] = []
    for done in range(_MOST_ROUNDS):
        if shapes[-1].evidence.verdict != "undecided" or (
            done >= FEWEST_PAIRS and time.monotonic() > deadline
        ):
            return
        rows += measure(short_round(recorder.index, device, pair.shape, (pair.a, pair.b), done))
        if failure := next((row for row in rows if row.status != "ok"), None):
            shapes[-1] = with_failure(pair, failure)
            return
        a, b = ([row for row in rows if row.code == code] for code in pair.codes)
        shapes[-1] = replace(pair, evidence=weigh(a, b, pair.names))


def with_failure(pair: ShapeComparison, row: Row) -> ShapeComparison:
    cause = row.message.partition("\n")[0]
    missing = f"a pass by {row.variant}, which ended as {row.status} on {row.shape}: {cause}"
    return replace(pair, evidence=Comparison(missing=missing), failure=row)


def _rows_of(index: ResultsIndex, device: str, shape: Shape, result: Result) -> list[Row]:
    code = result.variant.code(shape, result.config)
    return [row for row in index.in_scope(device, shape).get(result.variant.name, ()) if row.code == code]
