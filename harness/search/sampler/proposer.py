"""Chooses the next point: the most promising, by the surrogate, of a pool of candidates.

The surrogate sees only trials that passed. A candidate's promise is discounted by its chance of failing,
and by its chance of repeating a trial in all the knobs that matter.
"""

import random
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from harness.search.sampler.axis import Floats, Indices
from harness.search.sampler.knob_model import KnobModel
from harness.search.sampler.lattice import Lattice, Point
from harness.search.sampler.surrogate import GaussianProcess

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
_CATCHING_UP = 30  # steps of learning, for a surrogate that starts with a history
_CAUTION = 5  # the power to which the chance of passing is raised
_NOVELTY = 4  # likewise, the chance of being new
_SURE_TO_FAIL = 0.05  # as a chance of passing
_OPENING_RISK = 0.6  # the failing values to expect in a candidate of the opening
_ALREADY_RUNNING = 0.6  # the discount for an untried value that a running trial will test
_CYCLE = 12  # proposals, of which one looks again at idle knobs, and one at values that failed
_FEW_IDLE = 2
_UNTRIED_WORTH = 3  # in a second look, over a value that has been tried


def _scores(latencies: Floats) -> Floats:
    """Standardised log ranks: they spread out the fast end, and ignore how slow the slow end is."""
    ordered = np.sort(latencies)
    ranks = (ordered.searchsorted(latencies, "left") + ordered.searchsorted(latencies, "right") + 1) / 2
    scores = -np.log(ranks)
    standardised: Floats = (scores - scores.mean()) / scores.std()
    return standardised


def _safety(knob_model: KnobModel, pool: Sequence[Point], pending: Sequence[Point]) -> Floats:
    """The chance of passing, less where one bad value could fail several trials at once."""
    points = np.array(pool)
    chances = knob_model.chance_of_passing(points)
    if pending:
        is_running = (points[:, None] == np.array(pending[-_MOST_PENDING:])).any(axis=1)
        untried = knob_model.on_the_shape.untried_values(points)
        chances *= _ALREADY_RUNNING ** (is_running & untried).sum(axis=1)
    return chances


def _resting(idle: Indices, turn: int) -> Indices:
    """Now and then one is varied, since it may matter elsewhere. The more there are, the more seldom."""
    if not len(idle):
        return idle
    number, phase = divmod(turn, 2 * len(idle))
    return np.delete(idle, number % len(idle)) if phase == 1 else idle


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
        self._has_learnt = False

    def spare(self) -> Point | None:
        """In a long search, the next best of the last proposal's pool."""
        while self._spares:
            if self._lattice.is_open(point := self._spares.pop(0)):
                return point
        return None

    def propose(self, knob_model: KnobModel, pending: Sequence[Point]) -> Point | None:
        """None means that the pool came up empty."""
        if not self._axes:
            return None
        values = np.fromiter(knob_model.latencies.values(), float)
        if len(values) < _STARTUP or values.min() == values.max():
            return self._opening(knob_model, pending)
        points, modelled = list(knob_model.latencies), _modelled(values)
        ranked, scores = [points[i] for i in modelled], _scores(values)[modelled]
        # Counted from the trials, since a search through the judge is rebuilt for each proposal.
        turn = len(knob_model.tried) + len(pending)
        if len(points) >= _SETTLED and (knob_model.mattering < 0.5).sum() <= _FEW_IDLE:
            # Resting so few saves little, and once the leaders are settled they may open another region.
            knob_model = knob_model.with_every_knob_mattering()
        if turn % _CYCLE == 0 and (point := self._second_look(knob_model, ranked[0], pending)) is not None:
            return point
        is_retry = knob_model.has_failures and turn % _CYCLE == _CYCLE // 2
        done = [*(points if is_retry else knob_model.tried), *pending]
        resting = _resting(knob_model.idle, turn)
        pool = self._pool(ranked, len(self._axes) - len(resting))
        if pool and len(resting):
            pool = self._at_rest(pool, done, resting, knob_model.home, is_retry) or pool
        if not pool:
            return None
        known = [*ranked, *pending[-_MOST_PENDING:]]
        relevance = np.minimum(2 * knob_model.mattering, 1)
        relevance[knob_model.idle], relevance[resting] = 1, 0
        features = self._features(known + pool, relevance**0.5)
        seen, waiting, candidates = np.split(features, [len(ranked), len(known)])
        self._learn(seen, scores, len(points))
        gain = self._model.expected_improvement(seen, scores, waiting, candidates)
        gain *= knob_model.chance_of_being_new(np.array(pool), np.array(done[-_LONG_SEARCH:])) ** _NOVELTY
        if knob_model.has_failures:
            safety = _safety(knob_model, pool, pending)
            gain *= safety ** (1 if is_retry else _CAUTION)
            if not is_retry:  # slow points promise nothing, so any discount would leave these ahead of them
                gain = np.where(safety < _SURE_TO_FAIL, safety - 1, gain)
        best: list[Point] = [pool[i] for i in np.argsort(-gain, kind="stable")[: 1 + _RUNNERS_UP]]
        self._runners_up = best[1:]
        self._spares = best[1:_PROPOSALS_PER_FIT] if len(points) >= _LONG_SEARCH and not is_retry else []
        return best[0]

    def _opening(self, knob_model: KnobModel, pending: Sequence[Point]) -> Point | None:
        """A random step from the best so far, or from the file as written, that will probably pass.

        Among many guessed knobs nearly every random point fails. Steps lengthen while values keep passing.
        """
        latencies, written = knob_model.latencies, self._lattice.written
        pool = self._random_points()
        if written in latencies or written in pending or knob_model.has_failures:
            if (start := min(latencies, key=latencies.__getitem__, default=written)) is not None:
                share = _OPENING_RISK / knob_model.on_the_shape.value_risk / len(self._axes)
                pool = self._open(self._mutants([start], share)) + pool
            if pool:
                news = knob_model.on_the_shape.untried_values(np.array(pool)).sum(axis=1)
                return pool[int(np.argmax((1 + news) * _safety(knob_model, pool, pending) ** 2))]
        return next(iter(pool), None)

    def _second_look(self, knob_model: KnobModel, leader: Point, pending: Sequence[Point]) -> Point | None:
        """The leader with many idle knobs changed at once. They may matter here, or at other values."""
        if not len(idle := knob_model.idle):
            return None
        rows, written = np.full((_MUTANTS, len(leader)), leader), self._lattice.written
        if written and any(knob_model.home[knob] != written[knob] for knob in idle):
            plain = rows[:1].copy()
            plain[:, idle] = np.array(written)[idle]
            if (found := self._open(plain)) and knob_model.chance_of_passing(plain)[0] > 0.5:
                return found[0]
        if not (pool := self._open(self._redrawn(rows, idle, self._generator.random((_MUTANTS, 1))))):
            return None
        rows = np.array(pool)
        worth = ((rows != leader) + _UNTRIED_WORTH * knob_model.on_the_shape.untried_values(rows)).sum(axis=1)
        return pool[int(np.argmax(worth * _safety(knob_model, pool, pending) ** _CAUTION))]

    def _at_rest(
        self, pool: list[Point], done: list[Point], resting: Indices, home: Point, is_retry: bool
    ) -> list[Point]:
        """The pool with the resting knobs at home, less what then repeats a trial."""
        rows, others = np.array(pool), np.array(done)
        rows[:, resting] = others[:, resting] = np.array(home)[resting]
        repeats = set(map(tuple, others.tolist()))
        new = [point for point in dict.fromkeys(map(tuple, rows.tolist())) if point not in repeats]
        if is_retry and new:  # a value may have failed only because of where one of these rests
            new += map(tuple, self._redrawn(np.array(new), resting, 0.5).tolist())
        return list(filter(self._lattice.is_open, new))

    def _redrawn(self, rows: Indices, knobs: Indices, share: float | Floats) -> Indices:
        changed = np.zeros(rows.shape, bool)
        changed[:, knobs] = self._generator.random((len(rows), len(knobs))) < share
        return np.where(changed, self._draw(len(rows)), rows)

    def _learn(self, seen: Floats, scores: Floats, observations: int) -> None:
        steps = int(observations < _SETTLED or observations % 3 == 0 or observations >= _LONG_SEARCH)
        if not self._has_learnt:
            steps += min(observations - _STARTUP, _CATCHING_UP)
        for _ in range(steps):
            self._model.learn(seen, scores)
        self._has_learnt = True

    @cached_property
    def _model(self) -> GaussianProcess:
        widths = [aspect.shape[1] for axis in self._axes for aspect in axis.features(np.array([0]))]
        return GaussianProcess(np.repeat(np.arange(len(widths)), widths))

    def _features(self, points: Sequence[Point], scales: Floats) -> Floats:
        knobs = zip(self._axes, np.array(points).T, scales, strict=True)
        return np.hstack(
            [aspect * scale for axis, column, scale in knobs for aspect in axis.features(column)]
        )

    def _pool(self, ranked: Sequence[Point], varied: int) -> list[Point]:
        near = [self._neighbours(point) for point in ranked[:_LEADERS]]
        share = min(0.5, _KNOBS_PER_MUTATION / max(varied, 1))
        near.append(self._mutants([*ranked[:_PARENTS], *self._runners_up[:_PARENTS]], share))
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

    def _mutants(self, parents: Sequence[Point], share: float) -> Indices:
        chosen = self._generator.choice(np.array(parents), _MUTANTS)
        changed = self._generator.random(chosen.shape) < share
        return np.where(changed, self._draw(_MUTANTS), chosen)

    def _open(self, rows: Indices) -> list[Point]:
        return list(filter(self._lattice.is_open, map(tuple, rows.tolist())))
