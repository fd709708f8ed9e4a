"""Why trials fail, and so how likely an untried point is to pass.

A cause is a condition on one knob, such as BLOCK=48 or STAGES>=5, or on two. A point that passes clears
every cause that it meets. The others share the blame for each failure, so a value that has failed once is
only suspected, and its company may yet turn out to be at fault.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from harness.search.sampler.axis import Axis, Floats, Indices
from harness.search.sampler.group_testing import posterior

_VALUE_PRIOR = 0.08
_BOUND_PRIOR = 0.03
_PAIR_PRIOR = 0.03  # that two knobs have a failing pair is this, over the number of knobs
_UNEXPLAINED = 0.005  # the chance of failing for no cause that can be stated here
_GUESS_RATE, _GUESSES = 0.1, 8  # the share of values that fail, before there is evidence, and its weight
_MOST_FAILURES = 192
_MOST_NEIGHBOURS = 256
_NEGLIGIBLE = 1e-3
_SURE = 0.6


class Condition(NamedTuple):
    knob: int
    relation: Literal["=", ">=", "<=", "odd"]  # the last means that it is no power of two
    value: int = 0  # as an index into its axis


Cause = tuple[Condition, ...]


class FailureModel:
    def __init__(self, axes: Sequence[Axis], passed: Indices, failed: Indices) -> None:
        """Each row is a point. The model does not depend on their order."""
        self._axes, self._passed = axes, np.unique(passed, axis=0)
        self._neighbours = _spread(self._passed, _MOST_NEIGHBOURS)
        failed = np.unique(failed, axis=0)
        # Those nearest to a pass say most about their cause.
        failed = failed[np.argsort(self._distances(failed), kind="stable")[:_MOST_FAILURES]]
        self._tried = [np.unique(column) for column in np.concatenate([passed, failed]).T]
        self._conditions = list(_conditions(axes, failed))
        met = self._met(failed)
        self._pairs = self._suspects(met)  # a cause of one condition has it twice
        # Causes that explain the same failures cannot be told apart. They form a group, and share its chance.
        self._explains, self._groups = _distinct_rows(met[self._pairs[0]] & met[self._pairs[1]])
        priors = self._priors()
        totals = np.bincount(self._groups, priors, len(self._explains))
        groups, failures = np.nonzero(self._explains)
        ratios = np.full(len(failed), 1 / _UNEXPLAINED)
        chances = posterior(totals / (1 + totals), failures, groups, ratios)
        self._chances: Floats = priors * (chances / totals)[self._groups]
        is_single = self._pairs[0] == self._pairs[1]
        values = sum(len(column) - 1 for column in self._tried)
        self.value_risk = float(
            (self._chances[is_single].sum() + _GUESS_RATE * _GUESSES) / (values + _GUESSES)
        )
        # Each step away from what has passed makes new pairs.
        steps = len(passed) + len(failed) + values + _GUESSES
        self._step_risk = min(float(self._chances[~is_single].sum()), len(failed)) / steps

    def chance_of_passing(self, points: Indices) -> Floats:
        causes = np.flatnonzero(self._chances > _NEGLIGIBLE)
        met, (left, right) = self._met(points), self._pairs[:, causes]
        shape = len(self._explains), len(causes)
        members = csr_array((self._chances[causes], (self._groups[causes], np.arange(len(causes)))), shape)
        hazard = -np.log1p(-(members @ (met[left] & met[right]))).sum(axis=0)
        hazard += self.value_risk * self.untried_values(points).sum(axis=1)
        chances: Floats = np.exp(-hazard - self._step_risk * self._distances(points))
        return chances

    def untried_values(self, points: Indices) -> NDArray[np.bool_]:
        """On a wide axis nearly all are, so none counts."""
        return np.column_stack(
            [
                np.zeros(len(column), bool) if axis.is_wide else (column[:, None] != tried).all(axis=1)
                for axis, column, tried in zip(self._axes, points.T, self._tried, strict=True)
            ]
        )

    def causes(self) -> list[Cause]:
        """The surest first, as long as each explains a failure that those before it do not."""
        found, explained = [], np.zeros(self._explains.shape[1], bool)
        for cause in sorted(np.flatnonzero(self._chances > _SURE), key=lambda number: -self._chances[number]):
            if ((failures := self._explains[self._groups[cause]]) & ~explained).any():
                explained |= failures
                found.append(
                    tuple(self._conditions[number] for number in dict.fromkeys(self._pairs[:, cause]))
                )
        return found

    def _distances(self, points: Indices) -> Floats:
        """In how many knobs each differs from the nearest pass."""
        if not len(self._neighbours):
            return np.zeros(len(points))
        distances: Floats = cdist(points, self._neighbours, "hamming").min(axis=1) * len(self._axes)
        return distances

    def _met(self, points: Indices) -> NDArray[np.bool_]:
        """A row for each condition, and a column for each point."""
        met = np.empty((len(self._conditions), len(points)), bool)
        columns = np.ascontiguousarray(points.T)
        for number, (knob, relation, index) in enumerate(self._conditions):
            column, axis = columns[knob], self._axes[knob]
            if relation == "=":
                met[number] = column == index
            elif relation == ">=":
                met[number] = (column >= index) & (column < axis.number_count)
            elif relation == "<=":
                met[number] = column <= index
            else:
                met[number] = ~np.isin(column, axis.powers_of_two) & (column < axis.number_count)
        return met

    def _suspects(self, met_by_failures: NDArray[np.bool_]) -> Indices:
        """The conditions and pairs of them that some failure meets, and no pass does."""
        guilty, cleared = (
            (met := table.astype(np.float32)) @ met.T > 0
            for table in (met_by_failures, self._met(self._passed))
        )
        knobs = np.array([condition.knob for condition in self._conditions])
        is_cause = (knobs[:, None] < knobs) | np.eye(len(knobs), dtype=bool)
        return np.array(np.nonzero(guilty & ~cleared & is_cause))

    def _priors(self) -> Floats:
        alone = np.array(
            [_VALUE_PRIOR if condition.relation == "=" else _BOUND_PRIOR for condition in self._conditions]
        )
        left, right = self._pairs
        together = _PAIR_PRIOR / max(len(self._axes), 4)
        return np.where(left == right, alone[left], together)


def _conditions(axes: Sequence[Axis], failed: Indices) -> Iterator[Condition]:
    for knob, axis in enumerate(axes):
        indices = np.unique(failed[:, knob]).tolist() if axis.size > 1 else []
        numbers = [index for index in indices if index < axis.number_count]
        yield from (Condition(knob, "=", index) for index in indices)
        for index in (index for index in numbers if 0 < index < axis.number_count - 1):
            yield from (Condition(knob, ">=", index), Condition(knob, "<=", index))
        if 1 < len(axis.powers_of_two) < axis.number_count - 1 and set(numbers) - set(axis.powers_of_two):
            yield Condition(knob, "odd")


def _spread(points: Indices, most: int) -> Indices:
    return points[:: len(points) // most + 1]


def _distinct_rows(rows: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], Indices]:
    """And each row's number among them. np.unique is far slower at this."""
    numbers: dict[bytes, int] = {}
    inverse = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows], np.int64)
    return rows[np.unique(inverse, return_index=True)[1]], inverse
