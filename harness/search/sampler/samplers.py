"""Optuna samplers that choose all knobs at once, so that every proposal is valid and new.

A trial's parameters are indices into the lattice's axes, and a failure is an infinite value.
"""

import functools
import random
from abc import abstractmethod
from collections.abc import Callable

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState
from threadpoolctl import ThreadpoolController

from harness.search.sampler.knob_model import KnobModel
from harness.search.sampler.lattice import Lattice, Point
from harness.search.sampler.proposer import Proposer


class ExhaustedError(Exception):
    """No open point could be found."""


def distributions(lattice: Lattice) -> dict[str, BaseDistribution]:
    return {
        name: IntDistribution(0, axis.size - 1) if axis.is_wide else CategoricalDistribution(range(axis.size))
        for name, axis in lattice.axes.items()
    }


class LatticeSampler(BaseSampler):
    def __init__(self, lattice: Lattice, seed: int) -> None:
        self._lattice = lattice
        self._rng = random.Random(seed)
        self._distributions = distributions(lattice)

    @abstractmethod
    def _choose(self, study: optuna.Study) -> Point | None: ...

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._distributions

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, int]:
        point = self._choose(study)
        if point is None:
            raise ExhaustedError
        return dict(zip(self._lattice.axes, point, strict=True))

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> int:
        raise ValueError(f"{param_name} is not a knob of this space")


class RandomSampler(LatticeSampler):
    def _choose(self, study: optuna.Study) -> Point | None:
        return self._lattice.random_open(self._rng)


class GridSampler(LatticeSampler):
    def _choose(self, study: optuna.Study) -> Point | None:
        point = self._lattice.next_open()
        # In a huge space the walk can be lost among broken rules while valid points lie further on.
        return self._lattice.random_open(self._rng) if point is None else point


_thread_pools = functools.cache(ThreadpoolController)  # it looks through every loaded library


class SurrogateSampler(LatticeSampler):
    def __init__(self, lattice: Lattice, seed: int, knob_model: Callable[[], KnobModel]) -> None:
        super().__init__(lattice, seed)
        self._knob_model = knob_model
        self._proposer = Proposer(lattice, self._rng)

    def _choose(self, study: optuna.Study) -> Point | None:
        if (spare := self._proposer.spare()) is not None:
            return spare
        running = map(self._point, study.get_trials(deepcopy=False, states=(TrialState.RUNNING,)))
        pending = [point for point in running if point is not None]
        # While compilers fill the cores, BLAS threads spend far longer waiting for each other than working.
        with _thread_pools().limit(limits=1, user_api="blas"):
            point = self._proposer.propose(self._knob_model(), pending)
        return self._lattice.random_open(self._rng) if point is None else point

    def _point(self, trial: FrozenTrial) -> Point | None:
        """None for the trial that is being sampled."""
        axes = self._lattice.axes
        return tuple(trial.params[name] for name in axes) if len(trial.params) == len(axes) else None
