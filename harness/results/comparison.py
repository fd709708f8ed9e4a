"""What the rows of two candidates, on one shape and device, say about their difference."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.results.ranking import side_by_side
from harness.results.result import mean_latency, strongest_first
from harness.results.rows import Row, timed_by_protocol
from harness.results.verdict import (
    FEWEST_PAIRS,
    FEWEST_RUNS,
    Estimate,
    Verdict,
    paired,
    undisturbed,
    unpaired,
)


@dataclass(frozen=True)
class Comparison:
    protocol: str = ""
    a_us: float | None = None
    b_us: float | None = None
    estimate: Estimate | None = None
    basis: str = ""  # what the estimate rests on
    missing: str = ""  # what would give one, or narrow it

    @property
    def verdict(self) -> Verdict:
        return self.estimate.verdict if self.estimate else "undecided"

    @property
    def change(self) -> float | None:
        if self.estimate:
            return self.estimate.change
        return self.b_us / self.a_us - 1 if self.a_us and self.b_us else None


def weigh(a: Sequence[Row], b: Sequence[Row], names: tuple[str, str]) -> Comparison:
    """By the strongest protocol that gives an interval. Rows of unlike protocols never meet."""
    sides = timed_by_protocol(a), timed_by_protocol(b)
    shared = strongest_first(rows for protocol, rows in sides[0].items() if protocol in sides[1])
    found = [_within_protocol(rows, sides[1][rows[0].protocol], names) for rows in shared]
    if found:
        return next((one for one in found if one.estimate), found[0])
    if unmeasured := [name for name, side in zip(names, sides, strict=True) if not side]:
        return Comparison(missing=f"a measurement of {' and of '.join(unmeasured)}")
    ways = (f"{name} by {', '.join(side)}" for name, side in zip(names, sides, strict=True))
    return Comparison(missing=f"a measurement of both by one protocol ({'; '.join(ways)})")


def _within_protocol(a: list[Row], b: list[Row], names: tuple[str, str]) -> Comparison:
    evidence = Comparison(a[0].protocol, mean_latency(a), mean_latency(b))
    if a[0].stage == "screen":
        return replace(evidence, missing="a confirmed measurement of both, as a search's are partly luck")
    runs_a, runs_b = _by_run(a), _by_run(b)
    # Only a local run takes turns on one card. Each upload to the judge is a run of its own.
    pairs = side_by_side(a, b) if a[0].stage == "confirm" else []
    if estimate := paired(pairs):
        a_us, b_us = (statistics.geometric_mean(undisturbed(side)) for side in zip(*pairs, strict=True))
        basis, missing = f"{len(pairs)} rounds side by side", "more rounds side by side"
    else:
        means = [
            [statistics.fmean(undisturbed(figures)) for figures in runs.values()] for runs in (runs_a, runs_b)
        ]
        if (estimate := unpaired(*means)) is None:
            short = (name for name, side in zip(names, means, strict=True) if len(side) < FEWEST_RUNS)
            together = f", or {FEWEST_PAIRS} rounds side by side" if a[0].stage == "confirm" else ""
            return replace(evidence, missing=f"a second run of {' and of '.join(short)}{together}")
        a_us, b_us = map(statistics.geometric_mean, means)
        basis, missing = f"{len(runs_a)} and {len(runs_b)} runs", "more runs of both"
    estimate = replace(estimate, half_width=estimate.half_width + _rounding(a) + _rounding(b))
    return Comparison(
        a[0].protocol, a_us, b_us, estimate, basis, missing if estimate.verdict == "undecided" else ""
    )


def _by_run(rows: list[Row]) -> dict[str | int, list[float]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.submission_id or row.run].append(row.latency_us or 0.0)
    return groups


def _rounding(rows: list[Row]) -> float:
    """Printed figures are rounded, and more runs do not average that away."""
    return max(float(row.details.get("rounding_us", 0)) for row in rows) / mean_latency(rows)
