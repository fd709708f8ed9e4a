"""Checking one variant: does it pass every test and benchmark that it serves?"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from harness.errors import UserError
from harness.history.best import best_of
from harness.kernelbot.client import Upload
from harness.kernelbot.rules import Objection
from harness.records import Config, Device, Job, Measurement, Problem, Shape, fresh_seed
from harness.targets import emulated
from harness.variants.variant import Variant
from harness.workflows.preflight import preflight
from harness.workflows.project import Project
from harness.workflows.running import Where, open_target
from harness.workflows.selection import refusal
from harness.workflows.settings import breach, read_settings, select_cases
from harness.workflows.source_places import with_places


@dataclass
class Check:
    variant: Variant
    device: str
    measurements: list[Measurement] = field(default_factory=list)
    not_served: list[Shape] = field(default_factory=list)
    objections: list[Objection] = field(default_factory=list)  # by the judge's rules

    @property
    def passed(self) -> bool:
        return not self.failed and all(measurement.status == "ok" for measurement in self.measurements)

    @property
    def failed(self) -> bool:
        """It can be neither, where the emulator lacks something that the file uses."""
        refused = any(objection.blocks for objection in self.objections)
        return refused or any(one.status != "ok" and emulated.was_emulated(one) for one in self.measurements)


def check(
    project: Project, wanted: str, where: Where, shapes: str | None = None, settings: Sequence[str] = ()
) -> Check:
    """With `settings` (`KNOB=VALUE`), only that configuration is checked."""
    variant, problem = project.variant(wanted), project.problem
    cases, chosen = select_cases(problem, shapes), read_settings(variant, settings)
    with open_target(project, where) as target:
        if reason := _obstacle(variant, problem, target.device):
            raise UserError(reason, variant.path)
        result = Check(variant, target.device.name)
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
            result.not_served += [] if configs else [case]
        if not jobs:
            case = cases[0] if shapes else problem.shapes[0]
            error = (
                breach(variant, case, variant.complete(case, chosen)) if chosen else refusal(variant, case)
            )
            raise error or UserError("serves no case", variant.path)
        for measurement in target.evaluate(jobs):
            result.measurements.append(
                replace(measurement, message=with_places(measurement.message, [variant]))
            )
            if measurement.status == "wrong":  # so that it can never become a best
                project.ledger.record(measurement, target.name, target.device)
    result.measurements.sort(key=lambda measurement: cases.index(measurement.job.shape))
    upload = Upload(problem.leaderboard, "", "leaderboard", variant.source, variant.path.name)
    result.objections = preflight(project, upload, [variant], dry_run=True)
    return result


def _obstacle(variant: Variant, problem: Problem, device: Device) -> str | None:
    if device.kind == emulated.EMULATE:
        return emulated.obstacle(variant)
    if device.kind == "cpu" and problem.evaluator and variant.requirements.is_plain_torch:
        return variant.requirements.missing(device)  # the worker redirects its `cuda`
    return variant.obstacle(device)


def _configs(project: Project, variant: Variant, case: Shape, device: str) -> Iterator[Config]:
    """The file as written, or any configuration that serves the case; and its tuned best there."""
    space = variant.space(case)
    first = space.default if space.allows(space.default) else space.sample(random.Random(0))
    if first is not None:
        yield first
    if (tuned := best_of(project.ledger, device, case, variant)) and tuned.config != first:
        yield tuned.config
