"""What the trials so far say about the knobs: what fails, and what changes nothing.

It follows from the set of outcomes alone, so a search that is rebuilt from the store knows the same.
"""

import copy
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from harness.search.sampler.axis import Floats, Indices
from harness.search.sampler.effects import MOST_COMPARED, chances_of_mattering
from harness.search.sampler.failures import Condition, FailureModel
from harness.search.sampler.lattice import Lattice, Point

LOCAL_NOISE = 0.01  # the relative standard deviation of a screened latency
JUDGE_NOISE = 0.03
_IDLE = 0.1  # the chance of mattering, below which a knob is no longer varied
_UNEXPLORED = 0.2  # the least chance, until a knob's extremes have been tried
_TIE = 3  # standard deviations
_MOST_NAMED = 8


class Outcome(NamedTuple):
    latency_us: float  # infinite if it failed
    passed_tests: frozenset[str] = frozenset()  # by their keys
    failed_test: str = ""


class KnobModel:
    def __init__(
        self, lattice: Lattice, outcomes: Mapping[Point, Outcome], builds: Mapping[Point, bool], noise: float
    ) -> None:
        """`builds` says which points compiled on other shapes."""
        self._lattice, self._noise = lattice, noise
        self._axes = list(lattice.axes.values())
        self._outcomes, self._builds = outcomes, builds
        self.tried = list(outcomes)
        self.has_failures = not all(builds.values()) or len(self.latencies) < len(outcomes)

    @cached_property
    def latencies(self) -> dict[Point, float]:
        """Of the points that passed."""
        return {
            point: outcome.latency_us
            for point, outcome in self._outcomes.items()
            if outcome.latency_us < math.inf
        }

    @cached_property
    def on_the_shape(self) -> FailureModel:
        """Of the failures that came before any test."""
        outcomes = self._outcomes.items()
        failed = [
            point for point, outcome in outcomes if point not in self.latencies and not outcome.failed_test
        ]
        return self._model(self._outcomes.keys() - set(failed), failed)

    def chance_of_passing(self, points: Indices) -> Floats:
        chances: Floats = np.prod([model.chance_of_passing(points) for model in self._models], axis=0)
        return chances

    @cached_property
    def mattering(self) -> Floats:
        """Each knob's chance of changing the latency."""
        fastest = sorted(self.latencies, key=lambda point: (self.latencies[point], point))[:MOST_COMPARED]
        if len(fastest) < 2:
            return np.ones(len(self._axes))
        latencies = np.array([self.latencies[point] for point in fastest])
        chances = chances_of_mattering(self._array(fastest), latencies, self._noise)
        tried = map(set, self._array(self.tried).T.tolist())
        doubts = [
            0 if axis.extremes <= own else _UNEXPLORED for axis, own in zip(self._axes, tried, strict=True)
        ]
        return np.maximum(chances, doubts)

    @cached_property
    def idle(self) -> Indices:
        """The knobs that seem to change nothing."""
        return np.flatnonzero(self.mattering < _IDLE)

    @cached_property
    def home(self) -> Point:
        """Where idle knobs rest: as written, if that was as fast as the leader, and else as in the leader."""
        best_us, leader = min((latency_us, point) for point, latency_us in self.latencies.items())
        as_fast = [point for point, us in self.latencies.items() if us <= best_us * (1 + _TIE * self._noise)]
        written = self._lattice.written or leader
        return tuple(
            written[knob] if any(point[knob] == written[knob] for point in as_fast) else index
            for knob, index in enumerate(leader)
        )

    def with_every_knob_mattering(self) -> "KnobModel":
        other = copy.copy(self)
        other.mattering, other.idle = np.ones(len(self._axes)), np.empty(0, np.int64)
        return other

    def chance_of_being_new(self, points: Indices, known: Indices) -> Floats:
        """That a point differs in a knob that matters from whichever known point is most like it."""
        if self.mattering.min() > 1 - _IDLE / 10:
            return np.ones(len(points))
        weights = -np.log1p(-np.minimum(self.mattering, 1 - 1e-6))
        chances: Floats = -np.expm1(-cdist(points, known, "hamming", w=weights).min(axis=1) * weights.sum())
        return chances

    def summary(self) -> str:
        """In a line, which is empty if nothing was learnt."""
        names = list(self._lattice.axes)
        causes = dict.fromkeys(cause for model in self._models for cause in model.causes())
        if len(names) == 1:
            causes.clear()  # each failure has named its value already
        found = {
            "fails with": [" and ".join(map(self._words, cause)) for cause in sorted(causes, key=len)],
            "little effect from": [names[knob] for knob in self.idle],
        }
        return "; ".join(f"{label} {listed(items)}" for label, items in found.items() if items)

    @cached_property
    def _models(self) -> list[FailureModel]:
        """One for each way of failing, since a pass clears a value only of what it was put to."""
        models, outcomes = [self.on_the_shape], self._outcomes.items()
        for test in sorted({outcome.failed_test for _, outcome in outcomes} - {""}):
            passed = [point for point, outcome in outcomes if test in outcome.passed_tests]
            models.append(
                self._model(passed, [point for point, outcome in outcomes if outcome.failed_test == test])
            )
        if unbuilt := [point for point, built in self._builds.items() if not built]:
            models.append(self._model({*self.latencies, *self._builds.keys() - set(unbuilt)}, unbuilt))
        return models

    def _model(self, passed: Iterable[Point], failed: list[Point]) -> FailureModel:
        """The file as written is taken to pass until it is seen to fail."""
        written = self._lattice.written
        trusted = [written] if written is not None and written not in failed else []
        return FailureModel(self._axes, self._array([*passed, *trusted]), self._array(failed))

    def _array(self, points: list[Point]) -> Indices:
        return np.array(points, np.int64).reshape(len(points), len(self._axes))

    def _words(self, condition: Condition) -> str:
        name = list(self._lattice.axes)[condition.knob]
        if condition.relation == "odd":
            return f"{name} not a power of two"
        return f"{name}{condition.relation}{self._axes[condition.knob].values[condition.value]}"


def listed(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(items[:_MOST_NAMED]) + more
