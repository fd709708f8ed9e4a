"""What a search is asked to do, and what it returns. Local and remote tuning share these."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.floors.headroom import Headroom, floors_of, headroom
from harness.project import Project
from harness.public import Record
from harness.records import Arguments, Config, Shape
from harness.results.comparison import Comparison, side_by_side, weigh
from harness.results.index import ResultsIndex
from harness.results.ranking import best
from harness.results.result import Result
from harness.results.rows import Row
from harness.results.verdict import NOISY
from harness.search.budget import Budget
from harness.search.finalists import Final
from harness.search.stopping import TUNE, StoppingRule
from harness.search.sweeping import Accuracy, stored_accuracy
from harness.variants.literals import Setting

LEADERS_SHOWN = 5


@dataclass(frozen=True)
class Search:
    shapes: str | None = None
    variants: Sequence[str] = ()
    budget: Budget = field(default_factory=Budget)
    sampler: str = "auto"
    seed: int = 0
    final: Final = field(default_factory=Final)
    stopping: StoppingRule = TUNE


@dataclass
class ShapeProgress:
    """What the search of one shape has found so far."""

    shape: Shape
    variants: Sequence[str]  # the chosen ones that serve it
    is_extra: bool = False  # it was not asked for, but an upload to the judge runs every shape
    trials: list[Row] = field(default_factory=list)  # new in this run
    resumed: int = 0
    screening_s: float = 0.0
    exhausted: bool = False
    held: dict[str, Config] = field(default_factory=dict)  # unreached knobs, by each variant's label
    screened: Sequence[Result] = ()
    confirmed: Sequence[Result] = ()  # in this run, fastest first
    cut_short: bool = False
    best: Result | None = None  # of the chosen variants
    as_written: Result | None = None
    baseline: Result | None = None


@dataclass(frozen=True)
class Measured:
    """One configuration of one variant, and its latency."""

    variant: str
    version: str | None  # the hash of a stored text, if it is not today's
    config: dict[str, Setting]
    latency_us: float | None
    error_us: float | None  # half of the 95% interval
    rounds: int
    evidence: str
    protocol: str
    speedup: float | None  # over the problem's baseline
    label: str = field(repr=False)
    knobs: Config = field(repr=False)  # as they are spelt in the file
    is_as_written: bool = field(repr=False)


@dataclass(frozen=True)
class Gain:
    verdict: str
    change: float  # in time, so -0.1 is 10% faster
    interval: tuple[float, float]
    figures_us: tuple[float | None, float | None] = field(repr=False)  # before and after, in the same rounds


@dataclass(frozen=True)
class TunedShape:
    args: Arguments
    trials: int  # new in this run
    statuses: dict[str, int]
    resumed: int
    screening_s: float
    exhausted: bool
    best: Measured | None
    as_written: Measured | None  # the best's file with the values that it has today
    gain: Gain | None  # of the best over that
    baseline: Measured | None
    confirmed: list[Measured]
    screened: list[Measured]
    accuracy: Accuracy | None  # of the best
    floor: Headroom | None  # against the best of all the variants
    shape: Shape = field(repr=False)
    is_served: bool = field(repr=False)
    cut_short: bool = field(repr=False)  # time ran out while the finalists' order was still open
    noise: float = field(repr=False)  # the most that one finalist's rounds differ, as a factor
    shapes_best: Measured | None = field(repr=False)  # of all the variants
    failure: Row | None = field(repr=False)  # the latest, of the chosen variants
    published_us: dict[str, float] = field(repr=False)


@dataclass(frozen=True)
class TuneResult(Record):
    problem: str
    run: str
    target: str
    device: str
    shapes: dict[str, TunedShape]
    floors: dict[str, Headroom] = field(repr=False)  # of every shape that has one
    is_complete: bool = field(repr=False)  # every shape that was asked for, and is served, has a best
    interrupted: bool = False
    submissions: list[int] = field(default_factory=list)  # KernelBot's ids
    error: str | None = None  # why the judge or the cluster was given up on


def tune_result(
    project: Project, run: str, target: str, device: str, searched: Sequence[ShapeProgress]
) -> TuneResult:
    """The floors of shapes that were not tuned count too, since the score may have more to gain there."""
    problem, index, gaps = project.problem, project.index, {}
    if floors := floors_of(project, device, problem.shapes):
        bests = {shape.name: found.rows for shape in problem.shapes if (found := best(index, device, shape))}
        gaps = headroom(problem, floors, bests)
    shapes = {found.shape.name: _tuned_shape(index, device, found, gaps) for found in searched}
    is_complete = all(found.best for found in searched if found.variants and not found.is_extra)
    return TuneResult(problem.name, run, target, device, shapes, gaps, is_complete)


def _tuned_shape(
    index: ResultsIndex, device: str, found: ShapeProgress, gaps: dict[str, Headroom]
) -> TunedShape:
    shape, published = found.shape, index.problem.published_us

    def measured(result: Result) -> Measured:
        return Measured(
            variant=result.variant.name,
            version=result.variant.version or None,
            config=result.variant.settings(shape, result.config),
            latency_us=result.latency_us,
            error_us=result.error_us,
            rounds=len(result.rows),
            evidence=result.evidence,
            protocol=result.rows[0].protocol,
            speedup=_speedup(found.baseline, result),
            label=result.variant.label,
            knobs=result.config,
            is_as_written=result.is_as_written,
        )

    rows, shapes_best = index.in_scope(device, shape), best(index, device, shape)
    failures = (row for name in found.variants for row in rows.get(name, ()) if row.status != "ok")
    return TunedShape(
        args=shape.args,
        trials=len(found.trials),
        statuses=dict(Counter(row.status for row in found.trials).most_common()),
        resumed=found.resumed,
        screening_s=found.screening_s,
        exhausted=found.exhausted,
        best=measured(found.best) if found.best else None,
        as_written=measured(found.as_written) if found.as_written else None,
        gain=_gain(found.as_written, found.best) if found.as_written and found.best else None,
        baseline=measured(found.baseline) if found.baseline else None,
        confirmed=list(map(measured, found.confirmed)),
        screened=list(map(measured, found.screened)),
        accuracy=stored_accuracy(index, device, shape, found.best) if found.best else None,
        floor=gaps.get(shape.name),
        shape=shape,
        is_served=bool(found.variants),
        cut_short=found.cut_short,
        noise=max((finalist.noise for finalist in found.confirmed), default=1.0),
        shapes_best=measured(shapes_best) if shapes_best else None,
        failure=max(failures, key=lambda row: row.order, default=None),
        published_us={label: us[shape.name] for label, us in published.items() if shape.name in us},
    )


def _speedup(baseline: Result | None, result: Result) -> float | None:
    """If both were measured in the same way."""
    if not baseline or result.evidence != baseline.evidence:
        return None
    ratio = (baseline.latency_us or 0) / (result.latency_us or 1)
    by_round = statistics.median([a / b for a, b in side_by_side(baseline.rows, result.rows)] or [ratio])
    # On a busy host, one of the two may have had all the quiet rounds.
    return ratio if 1 / NOISY < ratio / by_round < NOISY else by_round


def _gain(written: Result, tuned: Result) -> Gain | None:
    same = Comparison.of_identical_code("", tuned.latency_us)
    found = same if tuned is written else weigh(written.rows, tuned.rows, ("", ""))
    estimate, figures_us = found.estimate, (found.a_us, found.b_us)
    return Gain(estimate.verdict, estimate.change, estimate.interval, figures_us) if estimate else None
