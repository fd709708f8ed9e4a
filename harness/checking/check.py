"""Checking one variant on every test and benchmark that it serves, and what that returns."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from harness.errors import UserError
from harness.kernelbot.client import Upload
from harness.kernelbot.gpus import is_model_of, spell_gpu
from harness.kernelbot.rules import Diagnostic
from harness.machine import local_devices
from harness.problems.folder import select_cases
from harness.project import Project
from harness.public import Record
from harness.records import MODAL, Arguments, Config, Device, Job, Measurement, Problem, Shape, fresh_seed
from harness.results.ranking import best_of
from harness.search.selection import breach, cannot_run, refusal
from harness.submit.checks import quick_checks
from harness.targets import emulated
from harness.targets.held import HeldTarget
from harness.targets.table import open_target
from harness.targets.target import Target
from harness.variants.settings import read_config
from harness.variants.source_map import SourceMap
from harness.variants.variant import Variant


@dataclass(frozen=True)
class CheckedCase:
    case: str
    args: Arguments
    config: Config
    status: str
    message: str
    # The rest is filled in only without the card.
    kernels: list[dict[str, Any]]  # what each takes of the GPU
    notes: list[str]  # what was not compiled, and the like
    stood_in: list[str]  # the calls that the problem's equivalents answered
    printed: str  # by the kernels


@dataclass(frozen=True)
class CheckResult(Record):
    variant: str
    device: str
    passed: bool  # every answer was verified
    failed: bool  # it is neither where something could not be checked
    cases: list[CheckedCase]
    not_served: list[str]
    objections: list[Diagnostic]


def check(
    project: Project,
    wanted: str,
    held: HeldTarget,
    shapes: str | None,
    given: Mapping[str, object],
    gpu: str | None = None,
) -> CheckResult:
    variant, problem = project.variant(wanted), project.problem
    cases, chosen = select_cases(problem, shapes), read_config(variant, given)
    measurements, not_served = [], list[str]()
    gpu = gpu and spell_gpu(gpu)
    with _target_for(gpu, project, held) as target:
        if reason := _skip_reason(variant, problem, target.device):
            raise cannot_run(variant, target.device, reason)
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
    upload = Upload(problem.leaderboard, gpu or "", "leaderboard", variant.text, variant.path.name)
    diagnostics = quick_checks(project, upload, [variant])
    found = [found for found in diagnostics if found.rule != "gpu"]  # any GPU may be asked about
    checked = [_checked(measured, measurements, variant, target.device) for measured in measurements]
    statuses = {case.status for case in checked}
    failed = any(objection.blocks for objection in found) or bool(statuses - {"ok", *emulated.UNCHECKED})
    passed = statuses == {"ok"} and not failed
    return CheckResult(variant.label, target.device.name, passed, failed, checked, not_served, found)


def _target_for(gpu: str | None, project: Project, held: HeldTarget) -> AbstractContextManager[Target]:
    """The card itself if this machine has it, and else what can be done without it."""
    options = held.options
    if gpu is None or options.target == MODAL:
        return held.use(project, for_timing=False)
    if options.target not in ("auto", emulated.EMULATE):
        raise UserError(f"--gpu chooses the target itself, so leave out --target {options.target}")
    here = (
        local_devices("auto", project.workspace.cache(), options.devices) if options.target == "auto" else []
    )
    if cards := tuple(str(card.index) for card in here if card.kind != "cpu" and is_model_of(card.name, gpu)):
        return open_target(project, replace(options, devices=cards))
    return open_target(project, replace(options, target=emulated.EMULATE, devices=(), gpu=gpu))


def _checked(
    measured: Measurement, others: list[Measurement], variant: Variant, device: Device
) -> CheckedCase:
    job, extra = measured.job, measured.extra
    translated = SourceMap.of(job.candidate.source, [variant]).translated
    return CheckedCase(
        case=job.shape.name,
        args=job.shape.args,
        config=job.candidate.config,
        status=emulated.status_of(measured) if device.kind == emulated.EMULATE else measured.status,
        message=translated(measured.message),
        kernels=list(emulated.kernels(measured)),
        notes=[translated(note) for note in emulated.notes(measured, others)],
        stood_in=list(extra.get("stood_in", ())),
        printed=extra.get("printed", ""),
    )


def _skip_reason(variant: Variant, problem: Problem, device: Device) -> str | None:
    if device.kind == emulated.EMULATE:
        return emulated.skip_reason(variant, device)
    if device.kind == "cpu" and problem.evaluator and variant.requirements.is_plain_torch:
        return variant.requirements.missing(device)  # the worker redirects its `cuda`
    return variant.skip_reason(device)


def _configs(project: Project, variant: Variant, case: Shape, device: str) -> Iterator[Config]:
    """The file as written, or any configuration that serves the case; and its tuned best there."""
    if (first := variant.space(case).default_or_any()) is not None:
        yield first
    if (tuned := best_of(project.index, device, case, variant)) and tuned.config != first:
        yield tuned.config
