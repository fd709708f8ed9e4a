"""What this machine has: its devices, compilers and cores. Torch is asked only if a GPU may exist."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import json
import math
import os
import platform
import re
import shlex
import shutil
import socket
import struct
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from harness.disk_cache import DiskCache
from harness.errors import UserError
from harness.files import read_number
from harness.records import Device

AMD_DRIVER = "/dev/kfd"
_GPU_DRIVERS = ("/dev/nvidiactl", AMD_DRIVER, "/dev/dxg")
_GPU_SETTINGS = (
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
)
# Each installs the module `triton`. To ask which does, every package's list of files would be read.
_TRITONS = ["triton", "triton-rocm", "pytorch-triton-rocm", "pytorch-triton", "nvtriton"]
_MEMORY_PER_BUILD = 2 * 2**30
MAX_MEMORY_SHARE = 0.75  # of the machine's
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def require_workers() -> None:
    """Refuses now what would otherwise fail in the middle of some trial."""
    if sys.platform != "linux":
        raise UserError("running kernels on this machine needs Linux")
    if importlib.util.find_spec("torch") is None:
        raise UserError("torch is not installed; install the build for your GPU (see pytorch.org)")

    memory_limit()


def local_devices(kind: str, cache: Path, wanted: Sequence[str] = ()) -> list[Device]:
    """The wanted devices, or all that are like the first, since results are filed under one name."""
    first, *others = pick(every_device(kind, cache), wanted)
    # ROCm also lists the graphics built into a Ryzen processor.
    unlike = [card for card in others if (card.name, card.arch) != (first.name, first.arch)]
    if wanted and unlike:
        raise UserError(
            f"unlike cards are never pooled; tune on {_listed([first, unlike[0]])} in separate runs"
        )
    return [first, *(card for card in others if card not in unlike)]


def pick(devices: Sequence[Device], wanted: Sequence[str]) -> list[Device]:
    """Those that the words of --devices name, in that order; with no words, all."""
    picked: dict[int, Device] = {}
    for word in wanted:
        if not (named := {card.index: card for card in devices if is_named(card, word)}):
            raise UserError(f"--devices {word} names none of: {_listed(devices)}")
        picked |= named
    return list(picked.values() or devices)


def is_named(device: Device, word: str) -> bool:
    """By its index, or by a word of its name in any case: `0`, `h100`, `4090`."""
    if word.isdecimal() and len(word) < 3:
        return device.index == int(word)
    return re.search(rf"\b{re.escape(word)}\b", device.name, re.IGNORECASE) is not None


def every_device(kind: str, cache: Path) -> list[Device]:
    """The devices of one kind. `auto` means the GPUs if there are any, else the CPU."""
    gpus = [] if kind == "cpu" else _gpus(cache)
    if kind == "cpu" or (kind == "auto" and not gpus):
        return [Device("cpu", _cpu_name(), platform.machine(), "cpu", _environment())]
    if not gpus or kind not in ("auto", gpus[0].kind):
        remedy = f"install a {kind.upper()} build of torch and check the driver, or pass --target cpu"
        raise UserError(f"torch {_environment().get('torch', '(missing)')} sees no {kind} GPU here; {remedy}")
    return gpus


def default_jobs(on_gpu: bool = False) -> int:
    """On a GPU there are more than cores, since each also waits for the driver and for its turn."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for quota, period in (*_limits("cpu.max"), *_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")):
        cores = min(cores, math.ceil(quota / period))
    return max(1, min(cores + on_gpu * (cores // 4), _memory() // _MEMORY_PER_BUILD))


def search_path() -> str:
    """ninja and compilers are often beside Python, which is on PATH only in an activated environment."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])


def worker_environment(hide_gpus: bool) -> dict[str, str]:
    """What a worker needs set before it imports torch."""
    # Without the NVML check, importing torch's build tools starts CUDA, and every fork then fails.
    environment = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", "PYTHONUNBUFFERED": "1", "PATH": search_path()}
    # HIP's runtime can take an empty list for no list, and then shows every card.
    return environment | ({"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"} if hide_gpus else {})


def child_command(module: str, *args: str) -> list[str]:
    """Runs one of our modules, from this copy of the package, whatever the current folder holds."""
    root = str(Path(__file__).parents[1])
    start = f"import runpy, sys; sys.path.insert(0, {root!r}); import harness; del sys.path[0]; "
    return [sys.executable, "-P", "-c", f"{start}runpy.run_module({module!r}, run_name='__main__')", *args]


def is_own_peer(connection: socket.socket) -> bool:
    """Whether the other end of a Unix socket is this user's."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3I"))
    return bool(struct.unpack("3I", credentials)[1] == os.getuid())


@functools.cache
def _memory() -> int:
    limits = (*_limits("memory.max"), *_limits("memory.limit_in_bytes"))
    return min([int(psutil.virtual_memory().total), *(limit for (limit,) in limits)])


def _limits(*names: str) -> Iterator[list[int]]:
    """The numbers in these files of each cgroup that sets them. A container may have less than it sees."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            with contextlib.suppress(OSError):
                words = " ".join(
                    (_CGROUPS / controllers / folder / name).read_text() for name in names
                ).split()
                if words and all(map(str.isdecimal, words)):  # no limit is `max`, or -1
                    yield list(map(int, words))


def _listed(devices: Sequence[Device]) -> str:
    return ", ".join(f"{card.index} ({card.name})" for card in devices)


def _gpus(cache: Path) -> list[Device]:
    if not any(map(os.path.exists, _GPU_DRIVERS)) or "torch" not in _environment():
        return []
    # Importing torch takes seconds, so the answer is kept until the machine or its settings change.
    facts = [platform.node(), round(psutil.boot_time(), -1), sys.executable, _environment()["torch"]]
    saved, key = DiskCache(cache / "gpus"), [*facts, *map(os.environ.get, _GPU_SETTINGS)]
    if (found := saved.get(key, list)) is None:
        probe = subprocess.run(child_command("harness.worker.process.probe"), capture_output=True, text=True)
        if probe.returncode:
            last_line = probe.stderr.strip().rpartition("\n")[2]
            raise UserError(f"torch cannot list the GPUs ({last_line}); repair it, or pass --target cpu")
        if found := json.loads(probe.stdout.splitlines()[-1]):
            saved.put(key, found)
    return [Device(**gpu, environment=_environment()) for gpu in found or ()]


@functools.cache
def _environment() -> dict[str, str]:
    versions = {"python": platform.python_version(), "cpu": _cpu_name()}
    for module, packages in {"torch": ["torch"], "triton": _TRITONS}.items():
        for package in packages:
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions.setdefault(module, importlib.metadata.version(package))
    rocm_wheel = importlib.util.find_spec("_rocm_sdk_core")
    compilers = {
        "c++": _cxx(),
        "nvcc": [_toolkit_program("nvcc", "CUDA", "/usr/local/cuda")],
        "hipcc": [_toolkit_program("hipcc", "ROCM", "/opt/rocm", rocm_wheel.origin if rocm_wheel else None)],
    }
    for name, command in compilers.items():
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            program = shutil.which(command[0], path=search_path()) or command[0]
            words = [program, *command[1:], "--version"]
            asked = subprocess.run(words, capture_output=True, text=True, timeout=30)
            lines = asked.stdout.splitlines() or ["unknown version"]
            versions[name] = next((line for line in lines if "release" in line), lines[0]).strip()
    return versions


def _cxx() -> list[str]:
    try:
        return shlex.split(os.environ.get("CXX") or "c++")
    except ValueError as error:
        raise UserError(f"CXX is not a command ({error}); correct it, or unset it") from None


def _toolkit_program(name: str, toolkit: str, usual_home: str, wheels_file: str | None = None) -> str:
    """Looks where torch does."""
    home = os.environ.get(f"{toolkit}_HOME") or os.environ.get(f"{toolkit}_PATH")
    home = home or os.path.dirname(wheels_file or "")
    return (
        f"{home}/bin/{name}" if home else shutil.which(name, path=search_path()) or f"{usual_home}/bin/{name}"
    )


def _cpu_name() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def memory_limit() -> float:
    """The bytes that one worker may hold."""
    usual_gib, wanted = _memory() * MAX_MEMORY_SHARE / 2**30, "a number of GiB, such as 16"
    return read_number("HARNESS_MEMORY_GIB", usual_gib, lambda size: size > 0, wanted) * 2**30
