"""Profiling candidates in two passes: the target times and traces each, and then ncu replays its kernels."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from harness.files import write_atomically
from harness.floors.floor import floor_of
from harness.machine import default_jobs
from harness.profiler.advice import advised
from harness.profiler.counters import kernel_of
from harness.profiler.ncu import MOST_LAUNCHES, REPORTS, NcuRun, NoCounters, read_report, ready_ncu
from harness.profiler.records import Profile
from harness.profiler.timeline import traced, with_counters
from harness.project import Project
from harness.records import ELSEWHERE, Config, Job, digest
from harness.search.floors import measure_floors
from harness.targets.recorder import Observer
from harness.targets.table import TargetOptions
from harness.targets.target import Target
from harness.toolchains.torch_api.sources import names_torch_in_cpp
from harness.variants.source_map import SourceMap
from harness.variants.variant import Variant
from harness.worker.process.messages import Setup

SUMMARY = "profile.json"
NO_COUNTERS = "No throughputs, stalls, bank conflicts, uncoalesced access or hot lines: "


@dataclass(frozen=True)
class ProfiledVariant:
    variant: str
    config: Config
    status: str
    message: str
    profile: Profile | None  # None unless it passed
    folder: Path | None  # where it is kept, with ncu's report


def profile_all(
    project: Project,
    plan: Sequence[tuple[Variant, Job]],
    target: Target,
    options: TargetOptions,
    observer: Observer,
) -> list[ProfiledVariant]:
    """In the order of the plan."""
    device, jobs = target.device, [job for _, job in plan]
    measure_floors(project, target, list({job.shape.key: job.shape for job in jobs}.values()), observer.note)
    observer.begin("timing and tracing")
    measurements = {jobs.index(measured.job): measured for measured in target.evaluate(jobs)}
    passed = [index for index in sorted(measurements) if measurements[index].status == "ok"]
    found = []
    with tempfile.TemporaryDirectory(prefix="kernel-harness-") as scratch:
        reports: dict[int, Path | NoCounters] = {}
        if passed and device.kind != "cpu":
            observer.begin("reading the counters")
            wrapped = [replace(jobs[index], samples=0) for index in passed]
            reports = dict(zip(passed, _reports(project, target, options, wrapped, scratch), strict=True))
        for index, (variant, job) in enumerate(plan):
            measured, report, profile, folder = measurements[index], reports.get(index), None, None
            source_map = SourceMap.of(job.candidate.source, [variant], project.workspace.root)
            if index in passed:
                floor = floor_of(project, device.name, job.shape)
                profile = replace(traced(measured, device.arch, source_map), floor=floor)
                profile = advised(_completed(profile, report, source_map))
                folder = _keep(project, device.name, job, profile, report)
            outcome = measured.status, source_map.translated(measured.message)
            found.append(ProfiledVariant(variant.label, job.candidate.config, *outcome, profile, folder))
    return found


def counted(profile: Profile, report: Path, source_map: SourceMap) -> Profile:
    """With what an ncu report adds, or else with why it adds nothing."""
    try:
        launches = read_report(report)
    except NoCounters as error:
        return lacking(profile, f"{NO_COUNTERS}{error}")
    kernels = [kernel_of(launch, source_map) for launch in launches]
    sms = profile.multiprocessors or launches[0]["values"].get("multiprocessors")
    profile = with_counters(replace(profile, multiprocessors=sms), kernels)
    if without := sum(kernel.kind == "kernel" and not kernel.counters for kernel in profile.kernels):
        cause = (
            f"only the first {MOST_LAUNCHES} are replayed"
            if len(kernels) == MOST_LAUNCHES
            else "ncu saw others, or gave no numbers"
        )
        profile = lacking(profile, f"No counters for {without} of the launches: {cause}.")
    if (longest := profile.longest) and longest.counters and not longest.counters.lines:
        cause = "it is a library's, or was built without -lineinfo"
        profile = lacking(profile, f"No hot lines for {longest.short_name}: {cause}.")
    return profile


def lacking(profile: Profile, what: str) -> Profile:
    return replace(profile, missing=[*profile.missing, what])


def _completed(profile: Profile, report: Path | NoCounters | None, source_map: SourceMap) -> Profile:
    if report is None:
        return lacking(
            profile, "On the CPU, only torch's operators are seen, and not Python or your own C++."
        )
    if not profile.kernels:
        profile = lacking(profile, "No timeline: torch's profiler saw nothing run on the GPU.")
    if isinstance(report, NoCounters):
        profile = lacking(profile, f"{NO_COUNTERS}{report}")
    else:
        profile = counted(profile, report, source_map)
    if (longest := profile.longest) and not longest.counters and longest.stack_bytes is None:
        cause = "without counters, they are known only for Triton, and for CUDA if cuobjdump is found"
        profile = lacking(profile, f"No spills for {longest.short_name}: {cause}.")
    return profile


def _reports(
    project: Project, target: Target, options: TargetOptions, jobs: Sequence[Job], scratch: str
) -> list[Path | NoCounters]:
    try:
        if target.device.kind != "cuda":
            raise NoCounters("they come from ncu, which is for NVIDIA's GPUs")
        if options.target in ELSEWHERE:
            raise NoCounters("ncu runs only on this machine; run `harness profile` on the one with the GPU")
        ncu = ready_ncu()
    except NoCounters as error:
        return [error] * len(jobs)
    setup = Setup(project.problem, target.device, project.workspace.cache(), options.limits)

    def start(index: int, with_real_headers: bool = False) -> NcuRun:
        folder = Path(scratch, f"{index}{'-again' * with_real_headers}")
        run = NcuRun(ncu, setup, replace(jobs[index], with_real_headers=with_real_headers), folder)
        return running.enter_context(closing(run))

    def outcome(run: NcuRun) -> Path | NoCounters:
        try:
            return run.report()
        except NoCounters as error:
            return error

    reports, width = [], options.jobs or default_jobs()
    with ExitStack() as running:
        for first in range(0, len(jobs), width):
            for index, run in [(index, start(index)) for index in range(len(jobs))[first : first + width]]:
                reports.append(outcome(run))
                # It has passed with torch's own headers, so the stand-in for them may be at fault.
                if run.has_failed_in_the_kernel and names_torch_in_cpp(jobs[index].candidate.source):
                    reports[-1] = outcome(start(index, with_real_headers=True))
    return reports


def _keep(project: Project, device: str, job: Job, profile: Profile, report: object) -> Path:
    """The latest profile of some code, on a shape and a device, replaces the one before."""
    profiles, candidate = project.workspace.results / "profiles", job.candidate
    write_atomically(profiles / ".gitignore", b"*\n")  # reports run to megabytes
    name = f"{candidate.variant.replace(os.sep, '_')}-{job.shape.name}-{digest(candidate.code + device)[:8]}"
    folder = profiles / project.problem.name / name
    what = {"variant": candidate.label, "shape": job.shape.name, "config": candidate.config, "device": device}
    write_atomically(folder / SUMMARY, json.dumps({**what, "profile": asdict(profile)}, indent=1).encode())
    for earlier in folder.glob(REPORTS):
        earlier.unlink()
    if isinstance(report, Path):
        shutil.move(report, folder / report.name)
    return folder
