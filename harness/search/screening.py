"""The search on one shape: a study for each variant, rebuilt from the store, and who goes next."""

import math
from collections.abc import Callable, Sequence

from harness.records import Config, Job, Shape, fresh_seed
from harness.results.index import ResultsIndex, config_of
from harness.results.rows import Row
from harness.search.budget import promise
from harness.search.study import Study
from harness.search.warm_start import leads
from harness.variants.variant import Variant

HOPELESS = 1.25  # times the best so far


class _Arm:
    def __init__(self, variant: Variant, study: Study) -> None:
        self.variant, self.study = variant, study
        self.best_us = math.inf
        self.measured = 0  # in any run
        self.asked = 0  # in this one

    def tell(self, config: Config, latency_us: float | None) -> None:
        self.study.tell(config, latency_us)
        self.best_us = min(self.best_us, latency_us or math.inf)
        self.measured += 1


class Screening:
    def __init__(
        self,
        index: ResultsIndex,
        device: str,
        shape: Shape,
        variants: Sequence[Variant],
        make_study: Callable[[Variant], Study],
        is_settled: Callable[[Row], bool],
    ) -> None:
        """`is_settled` is false of a failure that deserves another try."""
        self.shape = shape
        self._arms = {variant.label: _Arm(variant, make_study(variant)) for variant in variants}
        for arm in self._arms.values():
            rows = index.in_scope(device, shape).get(arm.variant.name, ())
            latest = {row.code: row for row in rows if row.stage in ("screen", "judge") and is_settled(row)}
            for row in latest.values():
                if (config := config_of(arm.variant, row, shape)) is not None:
                    barred = index.blocking_failure(arm.variant, shape, config, device)
                    if barred is None or is_settled(barred):
                        arm.tell(config, None if barred else row.latency_us)
            for config in (arm.variant.complete(shape, {}), *leads(index, arm.variant, shape, device)):
                arm.study.suggest(config)
        self._open = list(self._arms.values())
        self.resumed = sum(arm.measured for arm in self._open)

    def count_earlier_turns(self) -> None:
        """Share the trials over all runs. Otherwise runs of one trial would give each to the leader."""
        for arm in self._arms.values():
            arm.asked = arm.measured

    def withdraw(self, variant: str) -> None:
        self._open.remove(self._arms[variant])

    def propose(self) -> Job | None:
        """None once every variant's space is exhausted."""
        while self._open:
            best_us = min(arm.best_us for arm in self._arms.values())
            arm = min(self._open, key=lambda arm: _turn(arm, best_us))
            if (config := arm.study.ask()) is None:
                self._open.remove(arm)
                continue
            arm.asked += 1
            hopeless_us = HOPELESS * best_us if math.isfinite(best_us) else None
            return Job(
                arm.variant.render(self.shape, config), self.shape, "screen", fresh_seed(), hopeless_us
            )
        return None

    def tell(self, job: Job, latency_us: float | None) -> None:
        self._arms[job.candidate.label].tell(job.candidate.config, latency_us)


def _turn(arm: _Arm, best_us: float) -> tuple[bool, float, int]:
    """The least goes next. Every variant's first trial comes before any variant's second."""
    share = promise(arm.best_us, best_us, arm.measured)
    return bool(arm.measured or arm.asked), (arm.asked + 1) / share, arm.measured
