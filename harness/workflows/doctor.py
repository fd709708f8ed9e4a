"""What this machine can do, and what would let it do more."""

import os
import shutil
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.targets.machine import AMD_DRIVER, default_jobs, local_devices

_LITTLE_SPACE_GIB = 2


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    remedy: str = ""  # set when something is missing


def examine(cache: Path | None, target: str = "auto") -> list[Finding]:
    with tempfile.TemporaryDirectory() as spare:
        devices = local_devices(target, cache or Path(spare))
    kind, versions = devices[0].kind, devices[0].environment
    findings = [Finding(f"{one.kind} {one.index}", f"{one.name} ({one.arch})") for one in devices]
    if target == "auto" and kind == "cpu" and os.path.exists(AMD_DRIVER):
        findings.append(Finding("AMD driver", f"{AMD_DRIVER}, but torch sees no GPU", _amd_remedy()))
    if sys.platform != "linux":
        findings.append(Finding("system", sys.platform, "running kernels here needs Linux"))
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
        findings.append(Finding(tool, versions.get(tool, "not found"), "" if tool in versions else remedy))
    findings.append(Finding("ninja", ninja or "not found", "" if ninja else "pip install ninja"))
    findings.append(Finding("parallel builds", f"{default_jobs()}, on {os.cpu_count()} cores"))
    if cache:
        free_gib = shutil.disk_usage(cache).free / 2**30
        remedy = "free some space, or set HARNESS_CACHE" if free_gib < _LITTLE_SPACE_GIB else ""
        findings.append(Finding("build cache", f"{cache} ({free_gib:.0f} GiB free)", remedy))
    return findings


def _amd_remedy() -> str:
    if not os.access(AMD_DRIVER, os.R_OK | os.W_OK):
        return "join the group that owns it (usually render), and log in again"
    return "install a ROCm build of torch, and check HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES"
