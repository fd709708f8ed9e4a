"""Checking one variant on every test and benchmark that it serves, and what that returns."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from harness.api.record import Objection, Record, objections
from harness.errors import UserError
from harness.kernelbot.client import Upload
from harness.problems.folder import select_cases
from harness.project import Project
from harness.records import Arguments, Config, Device, Job, Measurement, Problem, Shape, fresh_seed
from harness.results.ranking import best_of
from harness.search.selection import refusal
from harness.submit.checks import quick_checks
from harness.targets import emulated
from harness.targets.held import HeldTarget
from harness.toolchains.gfx950.source_places import with_places
from harness.variants.settings import read_config
from harness.variants.variant import Variant


@dataclass(frozen=True)
class CheckedCase:
    case: str
    args: Arguments
    config: Config
    status: str
    message: str
    kernels: list[dict[str, Any]]  # what each takes of a gfx950, if it was compiled for one


@dataclass(frozen=True)
class CheckResult(Record):
    variant: str
    device: str
    passed: bool
    cases: list[CheckedCase]
    not_served: list[str]
    objections: list[Objection]

    @property
    def failed(self) -> bool:
        """It can be neither this nor `passed`, where the emulator lacks something that the file uses."""
        refused = any(one.blocks for one in self.objections)
        return refused or any(one.status not in ("ok", "not_emulated") for one in self.cases)


def check(
    project: Project, wanted: str, held: HeldTarget, shapes: str | None, given: Mapping[str, object]
) -> CheckResult:
    variant, problem = project.variant(wanted), project.problem
    cases, chosen = select_cases(problem, shapes), read_config(variant, given)
    measurements, not_served = [], list[str]()
    with held.use(project, for_timing=False) as target:
        if reason := _skip_reason(variant, problem, target.device):
            raise UserError(reason, variant.path)
        jobs = []
        for case in cases:
            if chosen:
                configs = list(filter(variant.space(case).allows, [variant.complete(case, chosen)]))
            else:
                configs = list(_configs(project, variant, case, target.device.name))
            jobs += [
                Job(variant.render(case, config), case, "check", fresh_seed(), stress=True)
                for config in configs
            ]
            not_served += [] if configs else [case.name]
        if not jobs:
            case = cases[0] if shapes else problem.shapes[0]
            error = (
                breach(variant, case, variant.complete(case, chosen)) if chosen else refusal(variant, case)
            )
            raise error or UserError("serves no case", variant.path)
        for measurement in target.evaluate(jobs):
            measurements.append(measurement)
            if measurement.status == "wrong":  # so that it can never become a best
                project.index.record(measurement, target.name, target.device)
    measurements.sort(key=lambda measurement: cases.index(measurement.job.shape))
    upload = Upload(problem.leaderboard, "", "leaderboard", variant.source, variant.path.name)
    found = objections(quick_checks(project, upload, [variant], dry_run=True))
    passed = all(one.status == "ok" for one in measurements) and not any(one.blocks for one in found)
    checked = [_checked(one, variant) for one in measurements]
    return CheckResult(variant.label, target.device.name, passed, checked, not_served, found)


def _checked(measured: Measurement, variant: Variant) -> CheckedCase:
    job, status = measured.job, measured.status if emulated.was_emulated(measured) else "not_emulated"
    message, kernels = with_places(measured.message, [variant]), list(emulated.kernels(measured))
    return CheckedCase(job.shape.name, job.shape.args, job.candidate.config, status, message, kernels)


def _skip_reason(variant: Variant, problem: Problem, device: Device) -> str | None:
    if device.kind == emulated.EMULATE:
        return emulated.skip_reason(variant)
    if device.kind == "cpu" and problem.evaluator and variant.requirements.is_plain_torch:
        return variant.requirements.missing(device)  # the worker redirects its `cuda`
    return variant.skip_reason(device)


def _configs(project: Project, variant: Variant, case: Shape, device: str) -> Iterator[Config]:
    """The file as written, or any configuration that serves the case; and its tuned best there."""
    space = variant.space(case)
    first = space.default if space.allows(space.default) else space.sample(random.Random(0))
    if first is not None:
        yield first
    if (tuned := best_of(project.index, device, case, variant)) and tuned.config != first:
        yield tuned.config


def breach(variant: Variant, case: Shape, config: Config) -> UserError | None:
    """The first constraint that the configuration breaks on this case."""
    for constraint in variant.constraints_for(case):
        if not constraint.holds({**case.args, **config}):
            cause = f"these knobs break the constraint `{constraint.text}` on {case}"
            return UserError(cause, constraint.path, constraint.line)
    return None
