"""Chooses the next point: the most promising, by the surrogate, of a pool of candidates."""

import random
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from harness.search.axis import Floats, Indices
from harness.search.lattice import Lattice, Point
from harness.search.surrogate import GaussianProcess

_STARTUP = 8
_MOST_MODELLED = 256  # the surrogate's cost is cubic in this
_RANDOM_CANDIDATES = 150
_MUTANTS = 150
_LEADERS = 3
_PARENTS = 10
_CARRIED_OVER = 30
_LOCAL_EVERY = 0
_LOCAL_LEADERS = 1


def _scores(latencies: Floats) -> Floats:
    scores = -ndtri(rankdata(latencies) / (len(latencies) + 1))
    return (scores - scores.mean()) / (scores.std() or 1.0)


class Proposer:
    def __init__(self, lattice: Lattice, rng: random.Random) -> None:
        self._lattice = lattice
        self._axes = list(lattice.axes.values())
        self._rng = rng
        self._generator = np.random.default_rng(rng.getrandbits(64))
        self._runners_up: list[Point] = []
        self._model: GaussianProcess | None = None

    def propose(self, latencies: Mapping[Point, float], pending: Sequence[Point]) -> Point | None:
        """A failure has infinite latency. None means that the pool came up empty."""
        if len(latencies) < _STARTUP:
            return next(iter(self._random_points()), None)
        points = list(latencies)
        values = np.fromiter(latencies.values(), float)
        order = np.argsort(values, kind="stable")
        scores = _scores(values)
        if len(order) > _MOST_MODELLED:
            half = _MOST_MODELLED // 2
            order = order[np.r_[:half, np.linspace(half, len(order) - 1, half).astype(int)]]
        ranked, scores = [points[i] for i in order], scores[order]
        pool = []
        if _LOCAL_EVERY and (len(points) + len(pending)) % _LOCAL_EVERY == 0:
            for leader in ranked[:10]:
                pool = self._open(self._neighbours(leader))
                if pool:
                    break
        local = bool(pool)
        if not pool:
            pool = self._pool(ranked)
        if not pool:
            return None
        if self._model is None:
            widths = [a.shape[1] for axis in self._axes for a in axis.features(np.zeros(1, dtype=np.int64))]
            self._model = GaussianProcess(np.repeat(np.arange(len(widths)), widths))
        features = self._features([*ranked, *pending, *pool])
        seen, waiting, candidates = np.split(features, [len(ranked), len(ranked) + len(pending)])
        if len(ranked) < 64 or len(points) % 3 == 0:
            self._model.learn(seen, scores)
        gain = self._model.expected_improvement(seen, scores, waiting, candidates)
        best = [pool[i] for i in np.argsort(-gain)[: _CARRIED_OVER + 1]]
        if not local:
            self._runners_up = best[1:]
        return best[0]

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
        while len(points) < 4 and (point := self._lattice.sample(self._rng)) is not None:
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
        changed = self._generator.random(chosen.shape) < min(0.5, 2.5 / len(self._axes))
        return np.where(changed, self._draw(_MUTANTS), chosen)

    def _open(self, rows: Indices) -> list[Point]:
        return list(filter(self._lattice.is_open, map(tuple, rows.tolist())))
