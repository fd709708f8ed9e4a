"""What the rows of two candidates, on one shape and device, say about their difference."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.results.result import mean_latency, strongest_first
from harness.results.rows import Row, timed_by_protocol
from harness.results.verdict import (
    FEWEST_PAIRS,
    FEWEST_RUNS,
    NOISY,
    Estimate,
    Verdict,
    paired,
    undisturbed,
    unpaired,
)

_WIDEST = math.log(2)  # an undecided interval that runs from half to double says nothing


@dataclass(frozen=True)
class Comparison:
    """Its two figures, its change and its interval all come from the same rounds."""

    protocol: str = ""
    a_us: float | None = None
    b_us: float | None = None
    estimate: Estimate | None = None
    basis: str = ""  # what the estimate rests on
    missing: str = ""  # what would give one, or narrow it
    is_disturbed: bool = False  # a side has no two quiet rounds that agree, so a ratio would mislead

    @property
    def verdict(self) -> Verdict:
        return self.estimate.verdict if self.estimate else "undecided"

    @property
    def change(self) -> float | None:
        if self.estimate:
            return self.estimate.change
        return self.b_us / self.a_us - 1 if self.a_us and self.b_us and not self.is_disturbed else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.estimate.interval if self.estimate else None

    @classmethod
    def of_identical_code(cls, protocol: str, latency_us: float | None) -> "Comparison":
        return cls(protocol, latency_us, latency_us, Estimate(0, 0), "identical code")


def weigh(a: Sequence[Row], b: Sequence[Row], names: tuple[str, str]) -> Comparison:
    """By the strongest protocol that gives an interval. Rows of unlike protocols never meet."""
    sides = timed_by_protocol(a), timed_by_protocol(b)
    shared = strongest_first(rows for protocol, rows in sides[0].items() if protocol in sides[1])
    found = [_within_protocol(rows, sides[1][rows[0].protocol], names) for rows in shared]
    if found:
        return next((evidence for evidence in found if evidence.basis), found[0])
    if unmeasured := [name for name, side in zip(names, sides, strict=True) if not side]:
        return Comparison(missing=f"a measurement of {' and of '.join(unmeasured)}")
    ways = (f"{name} by {', '.join(side)}" for name, side in zip(names, sides, strict=True))
    return Comparison(missing=f"a measurement of both by one protocol ({'; '.join(ways)})")


def difference(a: Sequence[Row], b: Sequence[Row]) -> Estimate | None:
    """From rows of one protocol: by their rounds side by side, or else by their runs."""
    estimate = paired(side_by_side(a, b)) or unpaired(_runs(a), _runs(b))
    return estimate and replace(estimate, half_width=estimate.half_width + _rounding(a) + _rounding(b))


def compared(a: Sequence[Row], b: Sequence[Row], estimate: Estimate | None, basis: str) -> Comparison:
    """Without an interval that says something, a disturbed round must not set the figures either."""
    if estimate and (estimate.verdict != "undecided" or estimate.half_width < _WIDEST):
        return Comparison(a[0].protocol, estimate.a_us, estimate.b_us, estimate, basis)
    calm = [undisturbed([row.latency_us or 0.0 for row in side]) for side in (a, b)]
    is_disturbed = a[0].stage == "confirm" and any(max(side) > NOISY * min(side) for side in calm)
    a_us, b_us = (min(side) if is_disturbed else statistics.fmean(side) for side in calm)
    return Comparison(a[0].protocol, a_us, b_us, None, basis, is_disturbed=is_disturbed)


def side_by_side(a: Sequence[Row], b: Sequence[Row]) -> list[tuple[float, float]]:
    """The figures of each round that both took part in. A row without a number has its place in its run."""

    def by_round(rows: Sequence[Row]) -> dict[tuple[str, int], float]:
        figures: dict[tuple[str, int], float] = {}
        places: dict[str, int] = {}
        for row in rows:
            places[row.run] = place = places.get(row.run, -1) + 1
            figures[row.run, row.details.get("round", place)] = row.latency_us or 0.0
        return figures

    of_b = by_round(b) if _take_turns(b) else {}
    return [(figure, of_b[key]) for key, figure in by_round(a).items() if key in of_b]


def shared_rounds(a: Sequence[Row], b: Sequence[Row]) -> int:
    """On the judge, the runs of the one that has fewer."""
    return len(side_by_side(a, b)) if _take_turns(a) else min(len(a), len(b))


def _take_turns(rows: Sequence[Row]) -> bool:
    """Only a local run takes turns on one card. Each upload to the judge is a run of its own."""
    return rows[0].stage in ("screen", "confirm")


def _within_protocol(a: list[Row], b: list[Row], names: tuple[str, str]) -> Comparison:
    if a[0].stage == "screen":
        missing = "a confirmed measurement of both, as a search's are partly luck"
        return Comparison(a[0].protocol, mean_latency(a), mean_latency(b), missing=missing)
    runs = len(_runs(a)), len(_runs(b))
    if (estimate := difference(a, b)) is None:
        short = (name for name, count in zip(names, runs, strict=True) if count < FEWEST_RUNS)
        together = f", or {FEWEST_PAIRS} rounds side by side" if _take_turns(a) else ""
        return replace(
            compared(a, b, None, ""), missing=f"a second run of {' and of '.join(short)}{together}"
        )
    if (rounds := len(side_by_side(a, b))) >= FEWEST_PAIRS:
        basis, missing = f"{rounds} rounds side by side", "more rounds side by side"
    else:
        basis, missing = f"{runs[0]} and {runs[1]} runs", "more runs of both"
    evidence = compared(a, b, estimate, basis)
    return replace(evidence, missing=missing) if evidence.verdict == "undecided" else evidence


def _runs(rows: Sequence[Row]) -> list[float]:
    """One figure for each."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.submission_id or row.run].append(row.latency_us or 0.0)
    return [statistics.fmean(undisturbed(figures)) for figures in groups.values()]


def _rounding(rows: Sequence[Row]) -> float:
    """Printed figures are rounded, and more runs do not average that away."""
    printed = (row for row in rows if "rounding_us" in row.extra)
    return max((float(row.details.get("rounding_us", 0)) for row in printed), default=0) / mean_latency(rows)
