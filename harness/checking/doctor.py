"""What this machine can do, and how to mend what it lacks."""

import importlib.metadata
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.checking.self_test import SelfTest
from harness.errors import UserError
from harness.kernelbot.runners import aiter_commit, triton_versions
from harness.languages import LANGUAGES, Language
from harness.machine import AMD_DRIVER, default_jobs, local_devices, search_path
from harness.profiler.ncu import find_ncu
from harness.public import Record
from harness.toolchains.cuda.nvcc import find_nvcc
from harness.toolchains.gfx950.toolchain import find_clang
from harness.toolchains.libraries import CUTLASS_REMEDY, SETTING, find_aiter, find_cutlass

_LITTLE_SPACE_GIB = 2


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    remedy: str = ""  # set when something is missing


@dataclass(frozen=True)
class DoctorResult(Record):
    findings: list[Finding]
    self_test: SelfTest | None


def examine(cache: Path | None, target: str = "auto") -> list[Finding]:
    with tempfile.TemporaryDirectory() as spare:
        devices = local_devices(target, cache or Path(spare))
    kind, versions = devices[0].kind, devices[0].environment
    findings = [Finding(f"{card.kind} {card.index}", f"{card.name} ({card.arch})") for card in devices]
    if target == "auto" and kind == "cpu" and os.path.exists(AMD_DRIVER):
        findings.append(Finding("AMD driver", f"{AMD_DRIVER}, but torch sees no GPU", _amd_remedy()))
    if sys.platform != "linux":
        findings.append(Finding("system", sys.platform, "running kernels here needs Linux"))
    tools = {
        "python": "",
        "torch": "install the build for your GPU (see pytorch.org)",
        "c++": "install g++, or point CXX at a C++ compiler",
        "nvcc": "install the CUDA toolkit, or point CUDA_HOME at it" if kind == "cuda" else "",
        "hipcc": "install ROCm, or point ROCM_HOME at it" if kind == "rocm" else "",
        "triton": "",
    }
    findings += [_tool(name, versions.get(name), remedy) for name, remedy in tools.items()]
    findings.append(_tool("ninja", shutil.which("ninja", path=search_path()), "pip install ninja"))
    if kind == "cuda":
        remedy = "install Nsight Compute, so that `harness profile` can read the counters"
        findings.append(_tool("ncu", find_ncu(), remedy))
    findings += _without_the_card(versions.get("triton"))
    findings.append(Finding("parallel builds", f"{default_jobs()}, on {os.cpu_count()} cores"))
    if cache:
        free_gib = shutil.disk_usage(cache).free / 2**30
        remedy = "free some space, or set HARNESS_CACHE" if free_gib < _LITTLE_SPACE_GIB else ""
        findings.append(Finding("build cache", f"{cache} ({free_gib:.0f} GiB free)", remedy))
    return findings


def _without_the_card(triton: str | None) -> Iterator[Finding]:
    """What `check --gpu` compiles with."""
    finders: dict[str, Callable[[], object]] = {
        "HIP without the card": lambda: find_clang().version,
        "CUDA without the card": lambda: f"nvcc {find_nvcc().version}",
        "aiter without the card": find_aiter,
        "CUTLASS's headers": find_cutlass,
    }
    clone = f"clone github.com/ROCm/aiter at commit {aiter_commit()}, and set {SETTING} to it"
    for subject, find in finders.items():
        try:
            yield _tool(subject, find(), clone if find is find_aiter else CUTLASS_REMEDY)
        except UserError as error:
            yield _tool(subject, None, error.cause)
    release = (triton or "").partition("+")[0]
    others = [f"{pin} for the {gpu}" for gpu, pin in triton_versions().items() if pin != release]
    found = triton and f"{triton}, but the judge has {' and '.join(others)}" if others else triton
    yield _tool("Triton without the card", found, f"pip install triton=={', or triton=='.join(others)}")
    yield from (_language(language) for language in LANGUAGES.values() if language.extra)


def _language(language: Language) -> Finding:
    try:
        version = importlib.metadata.version(language.distribution)
    except importlib.metadata.PackageNotFoundError:
        return _tool(language.name, None, language.remedy)
    if version.startswith(language.judges_version):
        return Finding(language.name, version)
    return Finding(language.name, f"{version}, but the judge has {language.judges_version}", language.remedy)


def _tool(name: str, found: object, remedy: str) -> Finding:
    return Finding(name, str(found)) if found else Finding(name, "not found", remedy)


def _amd_remedy() -> str:
    if not os.access(AMD_DRIVER, os.R_OK | os.W_OK):
        return "join the group that owns it (usually render), and log in again"
    return "install a ROCm build of torch, and check HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES"
