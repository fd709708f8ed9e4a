"""Checking one variant: does it pass every test and benchmark that it serves?"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from harness.errors import UserError
from harness.kernelbot.client import Upload
from harness.kernelbot.rules import Diagnostic
from harness.project import Project
from harness.records import Config, Device, Job, Measurement, Problem, Shape, Value, fresh_seed
from harness.results.ranking import best_of
from harness.search.selection import refusal
from harness.submit.checks import preflight
from harness.targets import emulated
from harness.targets.table import TargetOptions, open_target
from harness.toolchains.gfx950.source_places import with_places
from harness.variants.knobs import Knob
from harness.variants.variant import Variant


@dataclass
class Check:
    variant: Variant
    device: str
    measurements: list[Measurement] = field(default_factory=list)
    not_served: list[Shape] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)  # by the judge's rules

    @property
    def passed(self) -> bool:
        return not self.failed and all(measurement.status == "ok" for measurement in self.measurements)

    @property
    def failed(self) -> bool:
        """It can be neither, where the emulator lacks something that the file uses."""
        refused = any(diagnostic.blocks for diagnostic in self.diagnostics)
        return refused or any(one.status != "ok" and emulated.was_emulated(one) for one in self.measurements)


def check(
    project: Project,
    wanted: str,
    where: TargetOptions,
    shapes: str | None = None,
    settings: Sequence[str] = (),
) -> Check:
    """With `settings` (`KNOB=VALUE`), only that configuration is checked."""
    variant, problem = project.variant(wanted), project.problem
    cases, chosen = select_cases(problem, shapes), read_settings(variant, settings)
    with open_target(project, where) as target:
        if reason := _skip_reason(variant, problem, target.device):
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
                project.index.record(measurement, target.name, target.device)
    result.measurements.sort(key=lambda measurement: cases.index(measurement.job.shape))
    upload = Upload(problem.leaderboard, "", "leaderboard", variant.source, variant.path.name)
    result.diagnostics = preflight(project, upload, [variant], dry_run=True)
    return result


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


def select_cases(problem: Problem, wanted: str | None) -> list[Shape]:
    """The tests and benchmarks in a list such as `T1,S2`, or all of them."""
    cases = {case.name: case for case in (*problem.tests, *problem.shapes)}
    if wanted is None or wanted.strip().lower() == "all":
        return list(cases.values())
    names = dict.fromkeys(name.strip() for name in wanted.upper().strip(", ").split(","))
    if unknown := [name for name in names if name not in cases]:
        known = ", ".join(map(str, cases.values()))
        raise UserError(f"{problem.name} has no shape {unknown[0]!r}; choose `all` or from: {known}")
    return [cases[name] for name in names]


def read_settings(variant: Variant, settings: Sequence[str]) -> Config:
    """From `KNOB=VALUE`. A value need not be in the knob's list, so a new one can be tried first."""
    knobs = {knob.name: knob for knob in variant.knobs}
    config = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise UserError(f"--set takes KNOB=VALUE, not {setting!r}")
        if name not in knobs:
            raise UserError(f"has no knob {name!r}; it has {', '.join(knobs) or 'none'}", variant.path)
        config[name] = _value(knobs[name], text)
    return config


def _value(knob: Knob, text: str) -> Value:
    for listed in () if isinstance(knob.values, range) else knob.values:
        if str(listed) == text or (isinstance(listed, bool) and str(listed).lower() == text.lower()):
            return listed
    try:
        if not isinstance(knob.default, bool):
            return type(knob.default)(text)
    except ValueError:
        pass
    cause = f"the knob {knob.name} takes values like {knob.written}, not {text!r}"
    raise UserError(cause, knob.path, knob.line)


def breach(variant: Variant, case: Shape, config: Config) -> UserError | None:
    """The first constraint that the configuration breaks on this case."""
    for constraint in variant.constraints_for(case):
        if not constraint.holds({**case.args, **config}):
            cause = f"these knobs break the constraint `{constraint.text}` on {case}"
            return UserError(cause, constraint.path, constraint.line)
    return None
