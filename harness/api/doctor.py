"""What this machine can do, and a self-test of every variant that runs here, which records nothing."""

import os
import random
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.errors import UserError
from harness.kernelbot.runners import aiter_commit, triton_versions
from harness.machine import AMD_DRIVER, default_jobs, local_devices, search_path
from harness.profiler.ncu import find_ncu
from harness.project import Project
from harness.public import Record
from harness.records import Arguments, Config, Device, Job, Measurement, Problem, Shape, fresh_seed
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer
from harness.toolchains.cuda.nvcc import find_nvcc
from harness.toolchains.gfx950.toolchain import find_clang
from harness.toolchains.libraries import SETTING, find_aiter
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
    ninja = shutil.which("ninja", path=search_path())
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
    if kind == "cuda":
        ncu, remedy = find_ncu(), "install Nsight Compute, so that `harness profile` can read the counters"
        findings.append(Diagnosis("ncu", str(ncu or "not found"), "" if ncu else remedy))
    findings += _without_the_card(versions.get("triton"))
    findings.append(Diagnosis("parallel builds", f"{default_jobs()}, on {os.cpu_count()} cores"))
    if cache:
        free_gib = shutil.disk_usage(cache).free / 2**30
        remedy = "free some space, or set HARNESS_CACHE" if free_gib < _LITTLE_SPACE_GIB else ""
        findings.append(Diagnosis("build cache", f"{cache} ({free_gib:.0f} GiB free)", remedy))
    return findings


def _without_the_card(triton: str | None) -> Iterator[Diagnosis]:
    """What `check --gpu` compiles with."""
    finders: dict[str, Callable[[], str]] = {
        "HIP without the card": lambda: find_clang().version,
        "CUDA without the card": lambda: f"nvcc {find_nvcc().version}",
        "aiter without the card": lambda: str(find_aiter() or ""),
    }
    for subject, find in finders.items():
        try:
            found, remedy = (
                find(),
                f"clone github.com/ROCm/aiter at commit {aiter_commit()}, and set {SETTING} to it",
            )
        except UserError as error:
            found, remedy = "", error.cause
        yield Diagnosis(subject, found or "not found", "" if found else remedy)
    wanted = ", or ".join(f"triton=={version} for the {gpu}" for gpu, version in triton_versions().items())
    yield Diagnosis(
        "Triton without the card", triton or "not found", "" if triton else f"pip install {wanted}"
    )


def _amd_remedy() -> str:
    if not os.access(AMD_DRIVER, os.R_OK | os.W_OK):
        return "join the group that owns it (usually render), and log in again"
    return "install a ROCm build of torch, and check HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES"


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


@dataclass(frozen=True)
class DoctorResult(Record):
    findings: list[Diagnosis]
    self_test: SelfTest | None


def self_test(project: Project, held: HeldTarget, observer: Observer) -> SelfTest:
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
        measurements = sorted(
            target.evaluate(_announced(plan, observer)), key=lambda one: plan.index(one.job)
        )
    passed = bool(measurements) and all(one.status == "ok" for one in measurements)
    device = target.device
    return SelfTest(problem.name, device.name, device.arch, passed, list(map(_tested, measurements)), skipped)


def _tested(one: Measurement) -> TestedCase:
    what = one.job.candidate.variant, one.job.shape.name, one.job.shape.args, one.job.candidate.config
    return TestedCase(*what, one.status, one.latency_us, one.protocol, one.build_s, one.message)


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
