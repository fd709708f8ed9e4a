"""Verifying an assembled file as a whole where its hardware is present, and racing it against its parts."""

import importlib.util
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from harness.assemble.assembly import Assembly, ShapeChoice
from harness.kernelbot.gpus import is_model_of
from harness.machine import local_devices
from harness.project import Project
from harness.public import Record, computed
from harness.records import Candidate, Job, Measurement, Shape, digest, fresh_seed
from harness.results.comparison import difference
from harness.results.result import Result
from harness.results.rows import Row, build_row, code_columns
from harness.search.race import Entrant, Round, race
from harness.search.stopping import until_it_keeps_up
from harness.targets.recorder import Observer
from harness.targets.table import TargetOptions, open_target
from harness.targets.target import Target
from harness.variants.source_map import SourceMap

_SECONDS_PER_JOB = 1.5
# What a shape may lose to the if-chain, and to where its tensors happen to lie.
_SLACK, _SLACK_US, _SLACK_ON_CPU_US = 1.05, 0.5, 25.0


@dataclass(frozen=True)
class FailedCase(Record):
    shape: Shape = field(repr=False)
    status: str  # a measurement's, `slower` or `not_served`
    message: str

    @computed
    def case(self) -> str:
        return self.shape.name


@dataclass(frozen=True)
class Validation:
    latencies_us: dict[str, float | None] = field(default_factory=dict)  # of the whole file, by case
    failures: list[FailedCase] = field(default_factory=list)
    skipped: str = ""  # why nothing ran


def validate(project: Project, assembly: Assembly, options: TargetOptions, observer: Observer) -> Validation:
    """Nothing is recorded: the parts have their own rows."""
    problem, destination = project.problem, assembly.destination
    if sys.platform != "linux" or importlib.util.find_spec("torch") is None:
        return Validation(skipped="running kernels needs Linux and torch")
    kind = "cpu" if destination.device.kind == "cpu" else "auto"
    here = local_devices(kind, project.workspace.cache())[0]
    if destination.device.name != here.name and not is_model_of(here.name, destination.device.name):
        return Validation(skipped=f"this machine has no {destination.device.name}")
    for part in assembly.parts:
        if reason := part.skip_reason(here):
            return Validation(skipped=f"{part.name} {reason}")
    whole = Candidate("assembled", {}, assembly.source, digest(assembly.source))
    # The judge runs the cases in order in one process, so each meets whatever the earlier ones left there.
    jobs = [
        Job(whole, test, "check", fresh_seed(), earlier=problem.tests[:index])
        for index, test in enumerate(problem.tests)
    ]
    for index, shape in enumerate(problem.shapes):
        earlier = problem.shapes[: 0 if problem.ranking_by == "last" else index]
        jobs.append(Job(whole, shape, "confirm", fresh_seed(), seconds=_SECONDS_PER_JOB, earlier=earlier))
    observer.begin("verifying and timing the whole file")
    with open_target(project, TargetOptions(here.kind, options.jobs, options.limits)) as target:
        in_order = sorted(target.evaluate(jobs), key=lambda measured: jobs.index(measured.job))
        done = {measured.job.shape.name: measured for measured in in_order}
        failures = [FailedCase(it.job.shape, it.status, it.message) for it in in_order if it.status != "ok"]
        latencies_us = {name: measured.latency_us for name, measured in done.items()}
        for origin in () if failures else assembly.origins:
            if not _matches_its_figure(origin, done[origin.shape.name], target):
                observer.begin("racing the whole file against its part", origin.shape)
                failures += _race(origin, done[origin.shape.name].job, target, latencies_us)
    translated = SourceMap.of(assembly.source, assembly.parts).translated
    return Validation(latencies_us, [replace(case, message=translated(case.message)) for case in failures])


def _matches_its_figure(origin: ShapeChoice, whole: Measurement, target: Target) -> bool:
    rows, alone_us = origin.result.rows, origin.result.latency_us
    is_comparable = bool(rows) and (rows[0].device, rows[0].protocol) == (target.device.name, whole.protocol)
    return is_comparable and (whole.latency_us or 0) <= _allowed_us(alone_us or 0, target)


def _race(
    origin: ShapeChoice, whole: Job, target: Target, latencies_us: dict[str, float | None]
) -> Iterator[FailedCase]:
    """Until the file keeps up with the part once, or is shown to be slower."""
    part = Entrant.of(origin.result, origin.shape)
    jobs = [replace(whole, candidate=part.candidate, earlier=()), whole]

    def measure(round: Round) -> Iterator[Row]:
        for done in target.evaluate(jobs):
            outcome = {"status": done.status, "latency_us": done.latency_us, "message": done.message}
            where = {"stage": "confirm", "extra": {"round": round.number}}
            yield build_row(**code_columns(done.job.candidate), **outcome, **where)

    def quietest_us(*sides: Result) -> list[float]:
        """Of the part, and of the file."""
        in_order = sorted(sides, key=lambda side: side.rows[0].code == whole.candidate.code)
        return [min(row.latency_us or 0 for row in side.rows) for side in in_order]

    def is_behind(*sides: Result) -> bool:
        alone_us, whole_us = quietest_us(*sides)
        return whole_us > _allowed_us(alone_us, target)

    entrants = [part, replace(part, candidate=whole.candidate)]
    alone, merged = race(entrants, [], measure, until_it_keeps_up(is_behind)).entrants
    if failures := [*alone.failures, *merged.failures]:
        yield FailedCase(origin.shape, failures[0].status, failures[0].message)
        return
    alone_us, whole_us = quietest_us(alone, merged)
    latencies_us[origin.shape.name], estimate = whole_us, difference(alone.rows, merged.rows)
    if estimate and estimate.verdict == "slower" and is_behind(alone, merged):
        cause = f"it takes {whole_us:.2f} µs in the file, but {alone_us:.2f} µs as {part.variant.label} alone"
        yield FailedCase(origin.shape, "slower", cause)


def _allowed_us(alone_us: float, target: Target) -> float:
    return alone_us * _SLACK + (_SLACK_ON_CPU_US if target.device.kind == "cpu" else _SLACK_US)
