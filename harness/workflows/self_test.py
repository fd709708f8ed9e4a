"""Building, verifying and timing every variant that runs here. It is a diagnosis, and records nothing."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from harness.errors import UserError
from harness.records import Device, Job, Measurement, Problem, Shape, fresh_seed
from harness.variants.variant import NotAVariantError, Variant
from harness.workflows.project import Project
from harness.workflows.running import Observer, Where, open_target

_SAMPLES = 10
_SAMPLING_S = 3.0


@dataclass
class SelfTest:
    problem: Problem
    device: Device
    results: dict[str, list[Measurement]] = field(default_factory=dict)  # by variant, in the order of cases
    skipped: dict[str, str] = field(default_factory=dict)  # variant -> why

    @property
    def failures(self) -> list[Measurement]:
        return [one for results in self.results.values() for one in results if one.status != "ok"]

    @property
    def passed(self) -> bool:
        return bool(self.results) and not self.failures


def self_test(project: Project, where: Where, observer: Observer) -> SelfTest:
    problem, registry = project.problem, project.registry
    with open_target(project, where) as target:
        report, plan = SelfTest(problem, target.device), []
        for name, error in registry.unreadable().items():
            if not isinstance(error, NotAVariantError):
                report.skipped[name] = error.cause
        for variant in registry.variants():
            try:
                plan += _jobs(variant, problem, target.device)
                report.results[variant.name] = []
            except UserError as error:
                report.skipped[variant.name] = error.cause
        for measurement in target.evaluate(_announced(plan, observer)):
            report.results[measurement.job.candidate.variant].append(measurement)
    cases = (*problem.tests, *problem.shapes)
    for results in report.results.values():
        results.sort(key=lambda measurement: cases.index(measurement.job.shape))
    return report


def _jobs(variant: Variant, problem: Problem, device: Device) -> list[Job]:
    """Tests are checked, and benchmarks are also timed, each in a fresh process as at the judge."""
    if reason := variant.obstacle(device):
        raise UserError(reason)
    timed = (
        replace(job, stage="confirm", samples=_SAMPLES, seconds=_SAMPLING_S)
        for job in _checks(variant, problem.shapes)
    )
    if jobs := [*_checks(variant, problem.tests), *timed]:
        return jobs
    raise UserError("its constraints leave no test or benchmark")


def _checks(variant: Variant, cases: Sequence[Shape]) -> Iterator[Job]:
    """The file as written, so that any two machines run the same; else a configuration that serves."""
    for case in cases:
        space = variant.space(case)
        config = space.default if space.allows(space.default) else space.sample(random.Random(0))
        if config is not None:
            yield Job(variant.render(case, config), case, "check", fresh_seed(), stress=True)


def _announced(jobs: Sequence[Job], observer: Observer) -> Iterator[Job]:
    for number, job in enumerate(jobs, 1):
        observer.begin(f"{number}/{len(jobs)}: {job.candidate.variant} on", job.shape)
        yield job
