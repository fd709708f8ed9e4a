"""How sure a difference between two latencies is. Everything here works on logarithms of ratios."""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["faster", "slower", "same", "undecided"]

RISK = 0.05  # that an interval misses the truth, over all the looks that anyone ever takes
MARGIN = 0.01  # a smaller change is not worth a name
FEWEST_PAIRS = 3
FEWEST_RUNS = 2  # of each side
NOISY = 1.1  # rounds of one candidate that differ by more than this were disturbed by a busy host
# Processes differ by about this much, so a few figures that agree better do so by chance, or by rounding.
_LEAST_SPREAD = 0.01
_FEWEST_PAIRS_WHEN_DISTURBED = 5  # so that it is unlikely that every round of one side was
_MOST_DISTURBED_ALONE = 0.25  # beyond this share of one side's rounds and none of the other's, it is the code


@dataclass(frozen=True)
class Estimate:
    """The logarithm of B's latency over A's, give or take."""

    centre: float
    half_width: float
    a_us: float = math.nan  # A's latency in the very rounds that it rests on

    @property
    def b_us(self) -> float:
        return self.a_us * math.exp(self.centre)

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

    @property
    def is_decided(self) -> bool:
        """Whichever of the two is called A."""
        return "undecided" not in (self.verdict, Estimate(-self.centre, self.half_width).verdict)


def undisturbed(figures: Sequence[float]) -> list[float]:
    """Without the slow ones beyond a gap. A busy host only ever adds time, and to a whole process at once."""
    ordered = sorted(figures)
    for count in range(2, len(ordered)):
        top = ordered[count - 1]
        if ordered[count] > top * max(NOISY, (top / ordered[0]) ** 2):
            return [figure for figure in figures if figure <= top]
    return list(figures)


def uncertainty(figures: Sequence[float]) -> float | None:
    """Half of the 95% interval of their mean."""
    if len(figures) < 2:
        return None
    return statistics.stdev(figures) / math.sqrt(len(figures)) * student(len(figures) - 1, RISK)


def paired(pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """From (A, B) measured side by side, where the drift that they share cancels.

    If some processes were disturbed, the others are compared, where that gives the narrower interval.
    """
    if len(pairs) < FEWEST_PAIRS:
        return None
    ratios = [math.log(b / a) for a, b in pairs]
    a, b = zip(*pairs, strict=True)
    whole = _estimate(a, b, statistics.stdev(ratios), 1 / len(ratios), len(ratios) - 1)
    calm_a, calm_b = undisturbed(a), undisturbed(b)
    fewer, more = sorted(len(pairs) - len(calm) for calm in (calm_a, calm_b))
    is_the_hosts = more and (fewer or more <= _MOST_DISTURBED_ALONE * len(pairs))
    if is_the_hosts and len(pairs) >= max(_FEWEST_PAIRS_WHEN_DISTURBED, more + FEWEST_PAIRS):
        return min(whole, unpaired(calm_a, calm_b) or whole, key=lambda estimate: estimate.half_width)
    return whole


def unpaired(a: Sequence[float], b: Sequence[float]) -> Estimate | None:
    """From one figure for each independent run. Drift is the machine's, so both sides tell its size."""
    if min(len(a), len(b)) < FEWEST_RUNS:
        return None
    logs, freedom = [list(map(math.log, side)) for side in (a, b)], len(a) + len(b) - 2
    variance = sum((len(side) - 1) * statistics.variance(side) for side in logs) / freedom
    return _estimate(a, b, math.sqrt(variance), 1 / len(a) + 1 / len(b), freedom)


def combined(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """Shapes that were measured in one run drift together, so their errors are added and not averaged out."""
    return Estimate(
        statistics.fmean([estimate.centre for estimate in estimates], weights),
        statistics.fmean([estimate.half_width for estimate in estimates], weights),
    )


def _estimate(a: Sequence[float], b: Sequence[float], spread: float, weight: float, freedom: int) -> Estimate:
    """Each amount of data gets a share of the risk, and the shares add up to 1.

    So one may look after every run, and stop at the first verdict, without raising the risk.
    """
    share = 4 / ((freedom + 2) * (freedom + 3))
    spread = max(spread, _LEAST_SPREAD / math.sqrt(freedom))
    a_us, b_us = statistics.geometric_mean(a), statistics.geometric_mean(b)
    return Estimate(math.log(b_us / a_us), spread * math.sqrt(weight) * student(freedom, RISK * share), a_us)


@functools.cache
def student(freedom: int, risk: float) -> float:
    from scipy.special import stdtrit  # most commands never need it, and it is slow to import

    return float(stdtrit(freedom, 1 - risk / 2))
