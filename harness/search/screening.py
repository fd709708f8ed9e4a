"""The search on one shape: a study for each variant, rebuilt from the store, and who goes next."""

import math
from collections.abc import Callable, Iterator, Sequence

from harness.records import Config, Job, Shape, canonical_json, fresh_seed
from harness.results.index import ResultsIndex, config_of
from harness.results.rows import Row
from harness.search.budget import HOPELESS, promise
from harness.search.sampler.study import Study
from harness.search.warm_start import builds_elsewhere, leads
from harness.variants.variant import Variant


class _Arm:
    def __init__(self, variant: Variant, study: Study) -> None:
        self.variant, self.study = variant, study
        self.best_us = math.inf
        self.measured = 0  # in any run
        self.asked = 0  # in this one
        self.failed_tests: set[str] = set()  # by key. Every later trial must pass these
        self.failure_as_written: Row | None = None

    def tell(self, config: Config, row: Row | None) -> None:
        """Without a row, it was refused before it ran."""
        details = row.details if row else {}
        failed_test = canonical_json(details["failed_case"]) if "failed_case" in details else ""
        passed = map(canonical_json, details.get("tests", ()) if row and row.status == "ok" else ())
        latency_us = row.latency_us if row else None
        self.study.tell(config, latency_us, passed, failed_test)
        self.best_us = min(self.best_us, latency_us or math.inf)
        self.measured += 1
        if row and failed_test and not row.ran_short:
            self.failed_tests.add(failed_test)
            if details.get("edits") == []:
                self.failure_as_written = row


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
        self.shape, self._tests = shape, index.problem.tests
        self._arms = {variant.label: _Arm(variant, make_study(variant)) for variant in variants}
        for arm in self._arms.values():
            rows = index.in_scope(device, shape).get(arm.variant.name, ())
            latest = {row.code: row for row in rows if row.stage in ("screen", "judge") and is_settled(row)}
            for row in latest.values():
                config = config_of(arm.variant, row, shape)
                # A `Constraint` may have come to disown the test that it failed.
                if config is not None and arm.variant.serves(Shape(row.shape, row.case), config):
                    barred = index.blocking_failure(arm.variant, shape, config, device)
                    if barred is None or is_settled(barred):
                        arm.tell(config, barred or row)
            for config, compiled in builds_elsewhere(index, arm.variant, shape, device):
                arm.study.tell_build(config, compiled)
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
            return self._job(arm, config, best_us)
        return None

    def tell(self, job: Job, row: Row | None) -> None:
        self._arms[job.candidate.label].tell(job.candidate.config, row)

    def findings(self) -> Iterator[str]:
        """A line for each variant of which something was learnt."""
        for label, arm in self._arms.items():
            if row := arm.failure_as_written:
                test = next((case for case in self._tests if case.args == row.case), "of an earlier task.yml")
                yield (
                    f"{label} as written fails the test {test}, and no setting that does can be a best. "
                    "If the file is not meant for that input, exclude it with a `# Constraint:` line."
                )
            elif summary := arm.study.knob_model().summary():
                yield f"Learnt of {label} on {self.shape.name}: {summary}."

    def _job(self, arm: _Arm, config: Config, best_us: float) -> Job:
        served = [test for test in self._tests if arm.variant.serves(test, config)]
        return Job(
            arm.variant.render(self.shape, config),
            self.shape,
            "screen",
            fresh_seed(),
            hopeless_us=HOPELESS * best_us if math.isfinite(best_us) else None,
            tests=tuple(sorted(served, key=lambda test: test.key not in arm.failed_tests)),
            required_tests=sum(test.key in arm.failed_tests for test in served),
            leader_us=best_us if math.isfinite(best_us) else None,
        )


def _turn(arm: _Arm, best_us: float) -> tuple[bool, float, int]:
    """The least goes next. Every variant's first trial comes before any variant's second."""
    share = promise(arm.best_us, best_us, arm.measured)
    return bool(arm.measured or arm.asked), (arm.asked + 1) / share, arm.measured
