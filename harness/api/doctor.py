"""What this machine can do, and a self-test of every variant that runs here, which records nothing."""

import os
import random
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.errors import UserError
from harness.machine import AMD_DRIVER, default_jobs, local_devices
from harness.project import Project
from harness.records import Device, Job, Measurement, Problem, Shape, fresh_seed
from harness.targets.recorder import Observer
from harness.targets.table import TargetOptions, open_target
from harness.variants.variant import NotAVariantError, Variant

_LITTLE_SPACE_GIB = 2
_SAMPLES = 10
_SAMPLING_S = 3.0


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    found: str
    remedy: str = ""  # set when something is missing


def examine(cache: Path | None, target: str = "auto") -> list[Diagnosis]:
    with tempfile.TemporaryDirectory() as spare:
        devices = local_devices(target, cache or Path(spare))
    kind, versions = devices[0].kind, devices[0].environment
    findings = [Diagnosis(f"{one.kind} {one.index}", f"{one.name} ({one.arch})") for one in devices]
    if target == "auto" and kind == "cpu" and os.path.exists(AMD_DRIVER):
        findings.append(Diagnosis("AMD driver", f"{AMD_DRIVER}, but torch sees no GPU", _amd_remedy()))
    if sys.platform != "linux":
        findings.append(Diagnosis("system", sys.platform, "running kernels here needs Linux"))
    ninja = shutil.which("ninja") or shutil.which("ninja", path=sysconfig.get_path("scripts"))
    tools = {
        "python": "",
        "torch": "install the build for your GPU (see pytorch.org)",
        "c++": "install g++, or point CXX at a C++ compiler",
        "nvcc": "install the CUDA toolkit, or point CUDA_HOME at it" if kind == "cuda" else "",
        "hipcc": "install ROCm, or point ROCM_HOME at it" if kind == "rocm" else "",
        "triton": "",
    }
    for tool, remedy in tools.items():
        findings.append(Diagnosis(tool, versions.get(tool, "not found"), "" if tool in versions else remedy))
    findings.append(Diagnosis("ninja", ninja or "not found", "" if ninja else "pip install ninja"))
    findings.append(Diagnosis("parallel builds", f"{default_jobs()}, on {os.cpu_count()} cores"))
    if cache:
        free_gib = shutil.disk_usage(cache).free / 2**30
        remedy = "free some space, or set HARNESS_CACHE" if free_gib < _LITTLE_SPACE_GIB else ""
        findings.append(Diagnosis("build cache", f"{cache} ({free_gib:.0f} GiB free)", remedy))
    return findings


def _amd_remedy() -> str:
    if not os.access(AMD_DRIVER, os.R_OK | os.W_OK):
        return "join the group that owns it (usually render), and log in again"
    return "install a ROCm build of torch, and check HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES"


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


def self_test(project: Project, where: TargetOptions, observer: Observer) -> SelfTest:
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
        space = variant.space(case)
        config = space.default if space.allows(space.default) else space.sample(random.Random(0))
        if config is not None:
            yield Job(variant.render(case, config), case, "check", fresh_seed(), stress=True)


def _announced(jobs: Sequence[Job], observer: Observer) -> Iterator[Job]:
    for number, job in enumerate(jobs, 1):
        observer.begin(f"{number}/{len(jobs)}: {job.candidate.variant} on", job.shape)
        yield job
