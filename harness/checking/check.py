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
from harness.records import (
    DRAW,
    MODAL,
    SCALE,
    Arguments,
    Config,
    Device,
    Job,
    Measurement,
    Problem,
    Shape,
    Sweep,
    fresh_seed,
)
from harness.results.ranking import best_of
from harness.results.result import Result
from harness.search.selection import baseline_of, breach, cannot_run, refusal
from harness.search.sweeping import Accuracy, Referee, refused, repeat_command
from harness.submit.checks import quick_checks
from harness.targets import emulated
from harness.targets.held import HeldTarget
from harness.targets.table import open_target
from harness.targets.target import Target
from harness.variants.settings import read_config
from harness.variants.source_map import SourceMap
from harness.variants.variant import Variant

_SWEEP_S = 20.0  # for each case, unless the number of seeds is given


@dataclass(frozen=True)
class CheckedCase:
    case: str
    args: Arguments
    config: Config
    status: str
    message: str
    repeat: str | None  # the command that repeats a failure
    tolerance_used: float | None  # on its own family of inputs; 0.5 is half of what the checker allows
    accuracy: Accuracy
    # The rest is filled in only without the card.
    kernels: list[dict[str, Any]]  # each one's `Resources`, with `spills` and the path of its `isa`
    notes: list[str]  # what was not compiled, and the like
    unseen: list[str]  # the kernels that no case compiled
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
    seeds: int | None = None,
) -> CheckResult:
    variant, problem = project.variant(wanted), project.problem
    cases, chosen = select_cases(problem, shapes), read_config(variant, given)
    listed = {case.name: case for case in (*problem.tests, *problem.shapes)}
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
                configs = list(_configs(project, variant, case, listed[case.name], target.device.name))
            sweep = _sweep(problem, case, target.device, seeds)
            jobs += [
                Job(variant.render(case, config), case, "check", fresh_seed(), stress=True, sweep=sweep)
                for config in configs
            ]
            not_served += [] if configs else [case.name]
        if not jobs:
            case = cases[0] if shapes else problem.shapes[0]
            error = (
                breach(variant, case, variant.complete(case, chosen)) if chosen else refusal(variant, case)
            )
            raise error or UserError("serves no case", variant.path)
        referee, baseline = Referee(target), baseline_of(project.registry, lambda _: None)
        is_control = baseline and baseline.name != variant.name and not baseline.skip_reason(target.device)
        for done in target.evaluate(jobs):
            case = listed[done.job.shape.name]
            controls = [Result(baseline, baseline.complete(case, {}))] if baseline and is_control else []
            done = referee.review(done, variant, wanted, controls, case)
            failures = Accuracy.of(case, done.extra).failures
            measurements.append(done := refused(done, failures[0]) if failures else done)
            # So that it cannot become a best. A failure on other arguments than task.yml's is for a race.
            last = Shape(case.name, done.extra.get("input", done.job.shape.args))
            if done.status == "wrong" and last.family == case:
                project.index.record(
                    replace(done, job=replace(done.job, shape=case)), target.name, target.device
                )
    measurements.sort(key=lambda measurement: cases.index(measurement.job.shape))
    upload = Upload(problem.leaderboard, gpu or "", "leaderboard", variant.text, variant.path.name)
    diagnostics = quick_checks(project, upload, [variant])
    found = [found for found in diagnostics if found.rule != "gpu"]  # any GPU may be asked about
    checked = [
        _checked(done, measurements, variant, wanted, listed[done.job.shape.name], target.device)
        for done in measurements
    ]
    if gpu or target.device.kind == emulated.EMULATE:
        where = f"--gpu {gpu}" if gpu else f"--target {emulated.EMULATE}"
        checked = [replace(it, repeat=it.repeat and f"{it.repeat} {where}") for it in checked]
    statuses = {case.status for case in checked}
    failed = any(objection.blocks for objection in found) or bool(statuses - {"ok", *emulated.UNCHECKED})
    passed = statuses == {"ok"} and not failed and not any(case.unseen for case in checked)
    return CheckResult(variant.label, target.device.name, passed, failed, checked, not_served, found)


def _sweep(problem: Problem, case: Shape, device: Device, seeds: int | None) -> Sweep:
    """A benchmark gets other families at any size, unless one was asked for. The emulator is too slow."""
    is_emulated = device.kind == emulated.EMULATE
    benchmark = next((shape for shape in problem.shapes if shape.name == case.name), None)
    changed = benchmark.changes(case.args) if benchmark else {}
    is_sized = all(type(it) in (int, list) and name not in (DRAW, SCALE) for name, it in changed.items())
    is_wide = bool(benchmark) and is_sized and not is_emulated
    return (
        Sweep(seeds=seeds, is_wide=is_wide) if seeds else Sweep(_SWEEP_S, 1 if is_emulated else None, is_wide)
    )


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
    measured: Measurement,
    others: list[Measurement],
    variant: Variant,
    name: str,
    listed: Shape,
    device: Device,
) -> CheckedCase:
    job, extra, cardless = measured.job, measured.extra, emulated.CardlessResult.of(measured, others)
    translated = SourceMap.of(job.candidate.source, [variant]).translated
    accuracy, args = Accuracy.of(job.shape, extra), extra.get("input", job.shape.args)
    is_repeatable = "input" in extra and "unchecked" not in extra
    return CheckedCase(
        case=job.shape.name,
        args=job.shape.args,
        config=job.candidate.config,
        status=cardless.status if device.kind == emulated.EMULATE else measured.status,
        message=translated(measured.message),
        repeat=repeat_command(name, listed, job.candidate.config, args) if is_repeatable else None,
        tolerance_used=accuracy.families[0].tolerance_used if accuracy.families else None,
        accuracy=accuracy,
        kernels=list(extra.get("kernels", ())),
        notes=[translated(note) for note in cardless.notes],
        unseen=list(cardless.unseen),
        stood_in=list(cardless.stood_in),
        printed=extra.get("printed", ""),
    )


def _skip_reason(variant: Variant, problem: Problem, device: Device) -> str | None:
    if device.kind == emulated.EMULATE:
        return emulated.skip_reason(variant, device)
    if device.kind == "cpu" and problem.evaluator and variant.requirements.is_plain_torch:
        return variant.requirements.missing(device)  # the worker redirects its `cuda`
    return variant.skip_reason(device)


def _configs(project: Project, variant: Variant, case: Shape, listed: Shape, device: str) -> Iterator[Config]:
    """The file as written, or any configuration that serves the case; and its tuned best there."""
    if (first := variant.space(case).default_or_any()) is not None:
        yield first
    tuned = best_of(project.index, device, listed, variant)
    if tuned and tuned.config != first and variant.serves(case, tuned.config):
        yield tuned.config
