"""Ask for configurations and tell their latencies. An in-memory Optuna study keeps the trials."""

import math
import random
from collections import deque
from collections.abc import Callable, Iterable

import optuna
from optuna.samplers import BaseSampler, TPESampler
from optuna.trial import TrialState

from harness.errors import UserError
from harness.records import Config
from harness.search.sampler.by_kernel import KernelTimes, best_of_each
from harness.search.sampler.knob_model import LOCAL_NOISE, KnobModel, Outcome
from harness.search.sampler.lattice import Lattice, Point
from harness.search.sampler.samplers import (
    ExhaustedError,
    GridSampler,
    RandomSampler,
    SurrogateSampler,
    distributions,
)
from harness.variants.space import Space

_FACTORIES: dict[str, Callable[[Lattice, int, Callable[[], KnobModel]], BaseSampler]] = {
    "auto": SurrogateSampler,
    "tpe": lambda _, seed, __: TPESampler(seed=seed % 2**32),
    "random": lambda lattice, seed, _: RandomSampler(lattice, seed),
    "grid": lambda lattice, seed, _: GridSampler(lattice, seed),
}
SAMPLERS: tuple[str, ...] = tuple(_FACTORIES)

_TRIALS_PER_COMBINATION = 4
_PROPOSALS_PER_ASK = 10  # only TPE needs more than one: it knows neither the rules nor what was tried


class Study:
    def __init__(
        self, space: Space, sampler: str = "auto", seed: int = 0, noise: float = LOCAL_NOISE
    ) -> None:
        if sampler not in SAMPLERS:
            raise UserError(f"unknown sampler {sampler!r}: choose from {', '.join(SAMPLERS)}")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._lattice = Lattice(space)
        self.knobs = len(self._lattice.axes)
        self._distributions = distributions(self._lattice)
        self._study = optuna.create_study(sampler=_FACTORIES[sampler](self._lattice, seed, self.knob_model))
        self._rng = random.Random(seed)
        self._suggested: deque[Config] = deque()
        self._pending: dict[Point, optuna.Trial] = {}
        self._told: dict[Point, Outcome] = {}
        self._builds: dict[Point, bool] = {}
        self._traced: list[tuple[Config, KernelTimes]] = []
        self._combined_at = 1  # how many were traced then
        self._noise = noise
        self._knob_model: KnobModel | None = None

    def ask(self) -> Config | None:
        """A valid configuration never asked or told before, or None if a bounded search finds none."""
        if len(self._traced) >= self._combined_at + _TRIALS_PER_COMBINATION:
            self._combined_at = len(self._traced)
            self.suggest(best_of_each(self._traced))
        while self._suggested:
            if (config := self.ask_for(self._suggested.popleft())) is not None:
                return config
        for _ in range(_PROPOSALS_PER_ASK):
            trial = self._study.ask()
            try:
                point = self._sample(trial)
            except ExhaustedError:
                self._study.tell(trial, state=TrialState.FAIL)
                return None
            if self._lattice.is_open(point):
                return self._start(trial, point)
            if point in self._pending:
                self._study.tell(trial, state=TrialState.FAIL)
            else:
                self._study.tell(trial, self._told.get(point, Outcome(math.inf)).latency_us)
        fallback = self._lattice.random_open(self._rng)
        return None if fallback is None else self._start_at(fallback)

    def ask_for(self, config: Config) -> Config | None:
        """This very configuration, if it is valid and new."""
        point = self._lattice.point(config)
        return self._start_at(point) if point is not None and self._lattice.is_open(point) else None

    def tell(
        self,
        config: Config,
        latency_us: float | None,
        passed_tests: Iterable[str] = (),
        failed_test: str = "",
        kernels_us: KernelTimes | None = None,
    ) -> None:
        """None means that it failed. It need not have been asked; outside the domains, it is ignored.

        Tests are given by their keys. One that failed a test had passed on the shape itself.
        """
        point = self._lattice.point(config)
        if point is None:
            return
        value = math.inf if latency_us is None or math.isnan(latency_us) else latency_us
        if kernels_us:
            self._traced.append((config, kernels_us))
        self._lattice.take(point)
        self._told[point], self._knob_model = Outcome(value, frozenset(passed_tests), failed_test), None
        if point in self._pending:
            self._study.tell(self._pending.pop(point), value)
        else:
            self._study.add_trial(
                optuna.create_trial(
                    params=self._params(point), distributions=self._distributions, value=value
                )
            )

    def tell_build(self, config: Config, compiled: bool) -> None:
        """What happened on another shape. It is only a warning, and the configuration stays open."""
        if (point := self._lattice.point(config)) is not None:
            self._builds[point], self._knob_model = compiled or self._builds.get(point, False), None

    def knob_model(self) -> KnobModel:
        if self._knob_model is None:
            self._knob_model = KnobModel(self._lattice, dict(self._told), dict(self._builds), self._noise)
        return self._knob_model

    def suggest(self, config: Config) -> None:
        """Try this before the sampler's own choices, unless it is outside the space or seen by then."""
        self._suggested.append(config)

    def _params(self, point: Point) -> dict[str, int]:
        return dict(zip(self._lattice.axes, point, strict=True))

    def _sample(self, trial: optuna.Trial) -> Point:
        return tuple(
            trial.suggest_int(name, 0, axis.size - 1)
            if axis.is_wide
            else trial.suggest_categorical(name, range(axis.size))
            for name, axis in self._lattice.axes.items()
        )

    def _start_at(self, point: Point) -> Config:
        self._study.enqueue_trial(self._params(point))
        return self._start(self._study.ask(self._distributions), point)

    def _start(self, trial: optuna.Trial, point: Point) -> Config:
        self._lattice.take(point)
        self._pending[point] = trial
        return self._lattice.config(point)
