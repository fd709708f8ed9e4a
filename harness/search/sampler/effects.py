"""Which knobs change the latency at all.

Two trials that took the same time speak against every knob in which they differ, and two that did not
show that one of those knobs matters. Each trial is compared with its nearest faster neighbours.
"""

import numpy as np

from harness.search.sampler.axis import Floats, Indices
from harness.search.sampler.group_testing import posterior

MOST_COMPARED = 96  # trials, since the cost is quadratic
_USUAL_EFFECT = 0.25  # of a knob that matters, on the logarithm of the latency
_HIDDEN = 0.15  # the share of its changes that show nothing, in some company
_DISTURBED = 0.005  # the share of comparisons that something else upsets
_PASSES = 3  # after the first, knobs that seem idle no longer keep neighbours apart
_LEAST_DISTANCE = 0.02  # for each knob that differs


def chances_of_mattering(points: Indices, latencies: Floats, noise: float) -> Floats:
    """One for each knob. The fastest point is first. `noise` is a latency's relative standard deviation."""
    count, knobs = points.shape
    differs = (points[:, None] != points).astype(np.float32)
    ratios = _evidence(latencies, noise)
    not_faster = np.triu(np.full((count, count), np.inf))
    chances, prior = np.full(knobs, 0.5), 0.5
    for _ in range(_PASSES):
        distances = differs @ (chances + _LEAST_DISTANCE).astype(np.float32) + not_faster
        is_compared = np.zeros((count, count), bool)
        # A tie says more than a difference, so one is looked for a knob further off.
        for costs in (distances, distances + (ratios > 1)):
            is_compared[np.arange(1, count), costs[1:].argmin(axis=1)] = True
        comparisons, suspects = np.nonzero(differs[is_compared])
        chances = posterior(np.full(knobs, prior), comparisons, suspects, ratios[is_compared], _HIDDEN)
        prior = (chances.sum() + 1) / (knobs + 2)
    return chances


def _evidence(latencies: Floats, noise: float) -> Floats:
    """For each two trials, how much likelier their difference is to come from a knob than from noise."""
    change, spread = np.abs(np.log(latencies[:, None] / latencies)), noise * 2**0.5
    by_noise = np.exp(-(np.minimum(change / spread, 10) ** 2) / 2) / spread * (2 / np.pi) ** 0.5
    by_knob = 1 / _USUAL_EFFECT / (1 + change / _USUAL_EFFECT) ** 2
    ratios: Floats = by_knob / ((1 - _DISTURBED) * by_noise + _DISTURBED * by_knob)
    # Far from the best, one bottleneck may hide every other knob, so a tie counts for less.
    ratios **= np.where(ratios < 1, (latencies.min() / latencies) ** 0.5, 1)
    return ratios
