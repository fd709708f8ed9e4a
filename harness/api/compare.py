"""What `compare` returns."""

from dataclasses import dataclass, field
from typing import Any

from harness.public import Record
from harness.records import Config, Value
from harness.results.comparison import Comparison
from harness.search.compare import VariantComparison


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


@dataclass(frozen=True)
class CompareResult(Record):
    problem: str
    device: str
    a: str
    b: str
    shapes: dict[str, ComparedShape]
    overall: Difference
    diff: str | None
    interrupted: bool
    submissions: list[int]  # the judge's ids
    error: str | None  # why the judge was given up on
    detail: VariantComparison = field(repr=False, compare=False, kw_only=True)


def compare_result(found: VariantComparison, diff: bool) -> CompareResult:
    shapes = {
        one.shape.name: ComparedShape(
            **_difference(one.evidence),
            protocol=one.evidence.protocol or None,
            a=Side(one.a.config, one.evidence.a_us),
            b=Side(one.b.config, one.evidence.b_us),
            knobs=one.differing_knobs,
        )
        for one in found.shapes
    }
    names = found.problem.name, found.device, found.a.label, found.b.label
    overall, text = Difference(**_difference(found.overall)), found.source_diff() if diff else None
    ending = found.interrupted, found.submissions, found.error
    return CompareResult(*names, shapes, overall, text, *ending, detail=found)


def _difference(comparison: Comparison) -> dict[str, Any]:
    return {
        "verdict": comparison.verdict,
        "change": comparison.change,
        "interval": comparison.estimate and comparison.estimate.interval,
        "basis": comparison.basis or None,
        "missing": comparison.missing or None,
    }
