"""Chooses the next point: the most promising, by the surrogate, of a pool of candidates."""

import random
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from harness.search.axis import Floats, Indices
from harness.search.lattice import Lattice, Point
from harness.search.surrogate import GaussianProcess

_STARTUP = 8  # observations before the surrogate takes over from chance
_MOST_MODELLED = 192  # the surrogate's cost is cubic in this
_MOST_PENDING = 64
_SETTLED = 64  # observations after which the surrogate's weights move slowly, and are updated less often
_RANDOM_CANDIDATES = 150
_FEWEST_RANDOM = 4
_LEADERS = 3  # the best points, all of whose one-knob changes are candidates
_PARENTS = 10
_MUTANTS = 150
_KNOBS_PER_MUTATION = 2.5
_RUNNERS_UP = 30
_LONG_SEARCH = 256  # observations, after which one more says little, and one fit serves several proposals
_PROPOSALS_PER_FIT = 8


def _scores(latencies: Floats) -> Floats:
    """Standardised log ranks: they spread out the fast end, and ignore how slow the slow end is."""
    ordered = np.sort(latencies)
    ranks = (ordered.searchsorted(latencies, "left") + ordered.searchsorted(latencies, "right") + 1) / 2
    scores = -np.log(ranks)
    standardised: Floats = (scores - scores.mean()) / scores.std()
    return standardised


def _modelled(latencies: Floats) -> Indices:
    """Which observations to model, fastest first: of too many, the fastest and an even spread of the rest."""
    order = np.argsort(latencies, kind="stable")
    if len(order) <= _MOST_MODELLED:
        return order
    half = _MOST_MODELLED // 2
    return np.concatenate([order[:half], order[np.linspace(half, len(order) - 1, half).astype(int)]])


class Proposer:
    def __init__(self, lattice: Lattice, rng: random.Random) -> None:
        self._lattice = lattice
        self._axes = list(lattice.axes.values())
        self._rng = rng
        self._generator = np.random.default_rng(rng.getrandbits(64))
        self._runners_up: list[Point] = []  # kept and mutated, so that the pool improves from call to call
        self._spares: list[Point] = []

    def spare(self) -> Point | None:
        """In a long search, the next best of the last proposal's pool."""
        while self._spares:
            if self._lattice.is_open(point := self._spares.pop(0)):
                return point
        return None

    def propose(self, latencies: Mapping[Point, float], pending: Sequence[Point]) -> Point | None:
        """A failure has infinite latency. None means that the pool came up empty."""
        values = np.fromiter(latencies.values(), float)
        if len(values) < _STARTUP or values.min() == values.max():
            return next(iter(self._random_points()), None)
        points, modelled = list(latencies), _modelled(values)
        ranked, scores = [points[i] for i in modelled], _scores(values)[modelled]
        pool = self._pool(ranked)
        if not pool:
            return None
        known = [*ranked, *pending[-_MOST_PENDING:]]
        seen, waiting, candidates = np.split(self._features(known + pool), [len(ranked), len(known)])
        if len(points) < _SETTLED or len(points) % 3 == 0 or len(points) >= _LONG_SEARCH:
            self._model.learn(seen, scores)
        gain = self._model.expected_improvement(seen, scores, waiting, candidates)
        best: list[Point] = [pool[i] for i in np.argsort(-gain, kind="stable")[: 1 + _RUNNERS_UP]]
        self._runners_up = best[1:]
        self._spares = best[1:_PROPOSALS_PER_FIT] if len(points) >= _LONG_SEARCH else []
        return best[0]

    @cached_property
    def _model(self) -> GaussianProcess:
        widths = [aspect.shape[1] for axis in self._axes for aspect in axis.features(np.array([0]))]
        return GaussianProcess(np.repeat(np.arange(len(widths)), widths))

    def _features(self, points: Sequence[Point]) -> Floats:
        columns = np.array(points).T
        return np.hstack([a for axis, c in zip(self._axes, columns, strict=True) for a in axis.features(c)])

    def _pool(self, ranked: Sequence[Point]) -> list[Point]:
        near = [self._neighbours(point) for point in ranked[:_LEADERS]]
        near.append(self._mutants([*ranked[:_PARENTS], *self._runners_up[:_PARENTS]]))
        carried = filter(self._lattice.is_open, self._runners_up)
        return list(dict.fromkeys([*self._open(np.concatenate(near)), *carried, *self._random_points()]))

    def _draw(self, count: int) -> Indices:
        return np.column_stack([axis.draw(self._generator, count) for axis in self._axes])

    def _random_points(self) -> list[Point]:
        points = self._open(self._draw(_RANDOM_CANDIDATES))
        # Under tight rules, blind draws are all invalid.
        while len(points) < _FEWEST_RANDOM and (point := self._lattice.sample(self._rng)) is not None:
            points.append(point)
        return points

    def _neighbours(self, point: Point) -> Indices:
        blocks = []
        for knob, axis in enumerate(self._axes):
            alternatives = axis.alternatives(self._generator, point[knob])
            block = np.full((len(alternatives), len(point)), point)
            block[:, knob] = alternatives
            blocks.append(block)
        return np.concatenate(blocks)

    def _mutants(self, parents: Sequence[Point]) -> Indices:
        chosen = self._generator.choice(np.array(parents), _MUTANTS)
        changed = self._generator.random(chosen.shape) < min(0.5, _KNOBS_PER_MUTATION / len(self._axes))
        return np.where(changed, self._draw(_MUTANTS), chosen)

    def _open(self, rows: Indices) -> list[Point]:
        return list(filter(self._lattice.is_open, map(tuple, rows.tolist())))
