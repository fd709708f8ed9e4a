"""Putting together each kernel's best knobs. One trial times them all, so each is a search of its own."""

from collections.abc import Mapping, Sequence

import numpy as np

from harness.records import Config
from harness.search.sampler.effects import MOST_COMPARED, chances_of_mattering

KernelTimes = Mapping[str, float]  # in microseconds, by name
_WORTH_TUNING = 0.05  # of a call's time
_NOISE = 0.02  # of one kernel's time in a trace


def worth_tuning(times: KernelTimes) -> list[str]:
    """The longest first."""
    names = sorted(times, key=times.__getitem__, reverse=True)
    return [name for name in names if times[name] > _WORTH_TUNING * sum(times.values())]


def best_of_each(trials: Sequence[tuple[Config, KernelTimes]]) -> Config:
    """The fastest trial, with the knobs that move each kernel's time set as in that kernel's fastest."""
    leader, leaders_times = min(trials, key=lambda trial: sum(trial[1].values()))
    config, strongest = dict(leader), dict.fromkeys(leader, 0.5)
    for kernel in worth_tuning(leaders_times):
        timed = (trial for trial in trials if trial[1].get(kernel))
        ranked = sorted(timed, key=lambda trial: trial[1][kernel])[:MOST_COMPARED]
        if len(ranked) < 2:
            continue
        points = np.array([[hash(tried[name]) for name in leader] for tried, _ in ranked])
        chances = chances_of_mattering(points, np.array([times[kernel] for _, times in ranked]), _NOISE)
        for name, chance in zip(leader, chances, strict=True):
            if chance > strongest[name]:
                config[name], strongest[name] = ranked[0][0][name], chance
    return config
