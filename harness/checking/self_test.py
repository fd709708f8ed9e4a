"""Building, verifying and timing every variant that runs here. It records nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness.errors import UserError
from harness.project import Project
from harness.records import Arguments, Config, Device, Job, Measurement, Problem, Shape, fresh_seed
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer
from harness.variants.variant import NotAVariantError, Variant

_SAMPLES = 10
_SAMPLING_S = 3.0


@dataclass(frozen=True)
class TestedCase:
    variant: str
    case: str
    args: Arguments
    config: Config
    status: str
    latency_us: float | None
    protocol: str
    build_s: float
    message: str


@dataclass(frozen=True)
class SelfTest:
    problem: str
    device: str
    arch: str
    passed: bool
    cases: list[TestedCase]  # by variant, the tests first
    skipped: dict[str, str]  # why, by variant


def run_self_test(project: Project, held: HeldTarget, observer: Observer) -> SelfTest:
    problem, registry = project.problem, project.registry
    with held.use(project) as target:
        plan, skipped = [], {}
        for name, error in registry.unreadable().items():
            if not isinstance(error, NotAVariantError):
                skipped[name] = error.cause
        for variant in registry.variants():
            try:
                plan += _jobs(variant, problem, target.device)
            except UserError as error:
                skipped[variant.name] = error.cause
        measurements = list(target.evaluate(_announced(plan, observer)))
    measurements.sort(key=lambda measured: plan.index(measured.job))
    cases, device = list(map(_tested, measurements)), target.device
    passed = {case.status for case in cases} == {"ok"}
    return SelfTest(problem.name, device.name, device.arch, passed, cases, skipped)


def _tested(measured: Measurement) -> TestedCase:
    candidate, shape = measured.job.candidate, measured.job.shape
    outcome = measured.status, measured.latency_us, measured.protocol, measured.build_s, measured.message
    return TestedCase(candidate.variant, shape.name, shape.args, candidate.config, *outcome)


def _jobs(variant: Variant, problem: Problem, device: Device) -> list[Job]:
    """Tests are checked, and benchmarks are also timed, each in a fresh process as at the judge."""
    if reason := variant.skip_reason(device):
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
        if (config := variant.space(case).default_or_any()) is not None:
            yield Job(variant.render(case, config), case, "check", fresh_seed(), stress=True)


def _announced(jobs: Sequence[Job], observer: Observer) -> Iterator[Job]:
    for number, job in enumerate(jobs, 1):
        observer.begin(f"{number}/{len(jobs)}: {job.candidate.variant} on", job.shape)
        yield job
