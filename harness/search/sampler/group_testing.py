"""Group testing: which causes are at work, when each test shows only whether any of its group is."""

import numpy as np
from scipy.special import expit

from harness.search.sampler.axis import Floats, Indices

_ROUNDS = 12
_DAMPING = 0.5
_SUREST = 12.0  # log odds
_MOST_DOUBT = 4.5  # whatever hid a cause from one test may hide it from many, so their evidence is capped


def posterior(priors: Floats, tests: Indices, causes: Indices, ratios: Floats, hidden: float = 0.0) -> Floats:
    """The chance that each cause is at work, by loopy belief propagation on a noisy-OR network.

    Test `tests[i]` has `causes[i]` in its group. `ratios` says, for each test, how much likelier its
    outcome is if some cause in its group shows than if none does. A cause that is at work stays `hidden` in
    that share of its tests, which weakens only those that speak against it.
    """
    prior_odds, ratio = np.log(priors / (1 - priors)), ratios[tests]
    hiding = np.where(ratio < 1, hidden, 0)
    messages, odds = np.zeros(len(tests)), prior_odds
    for _ in range(_ROUNDS):
        # The logarithm of each cause's chance of not showing, by all the evidence but this test's.
        own = np.log1p(-(1 - hiding) * expit(np.minimum(odds[causes] - messages, _SUREST)))
        no_other = (1 - ratio) * np.exp(np.bincount(tests, own, len(ratios))[tests] - own)
        messages += _DAMPING * (np.log((ratio + hiding * no_other) / (ratio + no_other)) - messages)
        pro, contra = (
            np.bincount(causes, side(messages, 0), len(priors)) for side in (np.maximum, np.minimum)
        )
        odds = prior_odds + pro + np.maximum(contra, -_MOST_DOUBT)
    chances: Floats = expit(np.clip(odds, -_SUREST, _SUREST))
    return chances
