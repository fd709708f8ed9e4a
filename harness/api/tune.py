"""What `tune` returns."""

from collections import Counter
from dataclasses import dataclass, field

from harness.floors.headroom import Headroom
from harness.public import Record
from harness.records import Arguments
from harness.results.result import Result
from harness.search.tuning import ShapeResult, Tuning
from harness.variants.literals import Setting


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


@dataclass(frozen=True)
class Gain:
    verdict: str
    change: float  # in time, so -0.1 is 10% faster
    interval: tuple[float, float]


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
    floor: Headroom | None  # against the best of all the variants


@dataclass(frozen=True)
class TuneResult(Record):
    problem: str
    run: str
    target: str
    device: str
    interrupted: bool
    submissions: list[int]
    error: str | None
    shapes: dict[str, TunedShape]
    detail: Tuning = field(repr=False, compare=False, kw_only=True)


def tune_result(tuning: Tuning) -> TuneResult:
    where = tuning.problem.name, tuning.run, tuning.target, tuning.device.name
    shapes = {one.shape.name: _shape(one, tuning.floors.get(one.shape.name)) for one in tuning.shapes}
    return TuneResult(*where, tuning.interrupted, tuning.submissions, tuning.error, shapes, detail=tuning)


def _shape(found: ShapeResult, floor: Headroom | None) -> TunedShape:
    def measured(one: Result) -> Measured:
        return Measured(
            variant=one.variant.name,
            version=one.variant.version or None,
            config=one.variant.settings(found.shape, one.config),
            latency_us=one.latency_us,
            error_us=one.error_us,
            rounds=len(one.rows),
            evidence=one.evidence,
            protocol=one.rows[0].protocol,
            speedup=found.speedup(one),
        )

    gain = found.gain
    return TunedShape(
        args=found.shape.args,
        trials=len(found.trials),
        statuses=dict(Counter(row.status for row in found.trials)),
        resumed=found.resumed,
        screening_s=found.screening_s,
        exhausted=found.exhausted,
        best=measured(found.best) if found.best else None,
        as_written=measured(found.as_written) if found.as_written else None,
        gain=Gain(gain.verdict, gain.change, gain.interval) if gain else None,
        baseline=measured(found.baseline) if found.baseline else None,
        confirmed=list(map(measured, found.confirmed)),
        screened=list(map(measured, found.screened)),
        floor=floor,
    )
