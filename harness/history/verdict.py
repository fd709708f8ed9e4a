"""How sure a difference between two latencies is. Everything here works on logarithms of ratios."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from scipy.special import stdtrit

Verdict = Literal["faster", "slower", "same", "undecided"]

RISK = 0.05  # that an interval misses the truth, over all the looks that anyone ever takes
MARGIN = 0.01  # a smaller change is not worth a name
FEWEST_PAIRS = 3
FEWEST_RUNS = 2  # of each side
_LEAST_SPREAD = 0.001  # a few figures may agree by chance, or by rounding


@dataclass(frozen=True)
class Estimate:
    """The logarithm of B's latency over A's, give or take."""

    centre: float
    half_width: float

    @property
    def change(self) -> float:
        return math.expm1(self.centre)

    @property
    def interval(self) -> tuple[float, float]:
        return math.expm1(self.centre - self.half_width), math.expm1(self.centre + self.half_width)

    @property
    def verdict(self) -> Verdict:
        low, high = self.interval
        if low >= -MARGIN and high <= MARGIN:
            return "same"
        if high < 0 and self.change < -MARGIN:
            return "faster"
        return "slower" if low > 0 and self.change > MARGIN else "undecided"


def paired(pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """From (A, B) measured side by side, where the drift that they share cancels."""
    if len(pairs) < FEWEST_PAIRS:
        return None
    ratios = [math.log(b / a) for a, b in pairs]
    error = max(statistics.stdev(ratios), _LEAST_SPREAD) / math.sqrt(len(ratios))
    return Estimate(statistics.fmean(ratios), error * _quantile(len(ratios) - 1))


def unpaired(a: Sequence[float], b: Sequence[float]) -> Estimate | None:
    """From one figure for each independent run. Drift is the machine's, so both sides tell its size."""
    if min(len(a), len(b)) < FEWEST_RUNS:
        return None
    logs_a, logs_b = [math.log(figure) for figure in a], [math.log(figure) for figure in b]
    freedom = len(a) + len(b) - 2
    variance = sum((len(logs) - 1) * statistics.variance(logs) for logs in (logs_a, logs_b)) / freedom
    error = max(math.sqrt(variance), _LEAST_SPREAD) * math.sqrt(1 / len(a) + 1 / len(b))
    return Estimate(statistics.fmean(logs_b) - statistics.fmean(logs_a), error * _quantile(freedom))


def combined(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """Shapes that were measured in one run drift together, so their errors are added and not averaged out."""
    return Estimate(
        statistics.fmean([one.centre for one in estimates], weights),
        statistics.fmean([one.half_width for one in estimates], weights),
    )


def _quantile(freedom: int) -> float:
    """Student's t. Each amount of data gets a share of the risk, and the shares add up to 1.

    So one may look after every run, and stop at the first verdict, without raising the risk.
    """
    share = 4 / ((freedom + 2) * (freedom + 3))
    return float(stdtrit(freedom, 1 - RISK * share / 2))
