"""Running Nsight Compute around a worker, and having its report read."""

import contextlib
import json
import os
import pickle
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from harness.machine import child_command, search_path
from harness.profiler.extract import NO_READER
from harness.records import Job
from harness.worker.process.messages import Setup

REPORTS = "report.ncu-rep*"  # newer versions compress it, as .ncu-repz
MOST_LAUNCHES = 32  # each is replayed about a dozen times
_OPTIONS = (
    *("--clock-control", "none"),  # by default it would lock the card's clocks
    *("--cache-control", "all"),
    *("--profile-from-start", "off"),
    *("--target-processes", "all"),
    *("--import-source", "yes"),
    *("--apply-rules", "no"),
    *("--launch-count", str(MOST_LAUNCHES)),
    *(f"--section={name}" for name in ("SpeedOfLight", "LaunchStats", "Occupancy", "SourceCounters")),
)
_USUAL_HOME = Path("/opt/nvidia/nsight-compute")  # with a folder for each version
_NO_PERMISSION = "ERR_NVGPUCTRPERM"
_READING_S = 300
_LAST_LINES = 25


class NoCounters(Exception):
    """Why there are none, and what would give them."""


def find_ncu() -> Path | None:
    folders = [search_path(), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"]
    folders += map(str, sorted(_USUAL_HOME.glob("*"), reverse=True))
    found = shutil.which("ncu", path=os.pathsep.join(folders))
    return Path(found).absolute() if found else None


def ready_ncu() -> Path:
    """Its first run copies files into the home folder, which several runs must not do at once."""
    if (ncu := find_ncu()) is None:
        raise NoCounters("ncu was not found; install Nsight Compute, and put it on PATH")
    answer = subprocess.run([ncu, "--list-sections"], capture_output=True, errors="replace")
    if answer.returncode:
        raise NoCounters(f"{ncu} does not start:\n{_ending(answer.stdout + answer.stderr)}")
    return ncu


class NcuRun:
    """It starts at once. The worker takes the device lock itself, so several may start together."""

    def __init__(self, ncu: Path, setup: Setup, job: Job, folder: Path) -> None:
        self._folder, self._seconds = folder, setup.limits.build_s
        # The kernel is known to end, and its replays take far longer than its calls.
        setup = replace(setup, limits=replace(setup.limits, run_s=self._seconds))
        folder.mkdir()
        (folder / "job.pickle").write_bytes(pickle.dumps((setup, job)))
        worker = child_command("harness.worker", str(folder / "job.pickle"), str(folder / "out"))
        # Line numbers leave the machine code as it is. This way they reach every nvcc that a variant runs.
        flags = f"{os.environ.get('NVCC_APPEND_FLAGS', '')} -lineinfo".strip()
        with (folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [ncu, *_OPTIONS, "--export", folder / "report", *worker],
                cwd=folder,
                env={**os.environ, "NVCC_APPEND_FLAGS": flags},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def has_failed_in_the_kernel(self) -> bool:
        """As opposed to ncu's own failure."""
        with contextlib.suppress(OSError):
            return bool(
                json.loads((self._folder / "out" / "measurement.json").read_bytes())["status"] != "ok"
            )
        return False

    def report(self) -> Path:
        """Waits for it."""
        try:
            self._process.wait(self._seconds)
        except subprocess.TimeoutExpired:
            self.close()
            raise NoCounters(f"ncu took over {self._seconds:g} s; --build-timeout sets the limit") from None
        log = (self._folder / "log").read_text("utf-8", "replace")
        report = next(self._folder.glob(REPORTS), None)
        if _NO_PERMISSION in log:
            remedy = f"run as root, or see https://developer.nvidia.com/{_NO_PERMISSION}"
            raise NoCounters(f"this user may not read the GPU's counters; {remedy}")
        if self._process.returncode or report is None:
            raise NoCounters(f"ncu ended with status {self._process.returncode}:\n{_ending(log)}")
        return report

    def close(self) -> None:
        if self._process.poll() is None:
            for process in [root := psutil.Process(self._process.pid), *root.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            self._process.wait()


def read_report(report: Path) -> list[dict[str, Any]]:
    """Each launch, as `extract` prints it."""
    command = child_command("harness.profiler.extract", str(report), *map(str, _bundled_readers()))
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=_READING_S)
    except subprocess.TimeoutExpired:
        raise NoCounters(f"reading ncu's report took over {_READING_S} s") from None
    if done.returncode == NO_READER:
        raise NoCounters("reading ncu's report needs NVIDIA's reader; `pip install ncu-report` adds it")
    if done.returncode:
        raise NoCounters(f"ncu's report cannot be read: {_ending(done.stderr).splitlines()[-1]}")
    if not (launches := list(json.loads(done.stdout.splitlines()[-1]))):
        raise NoCounters("ncu's report holds no kernel, or is damaged")
    return launches


def _bundled_readers() -> Iterator[Path]:
    """Nsight Compute comes with a reader. The `ncu` on PATH is a link into its folder, or a script."""
    if ncu := find_ncu():
        near = list(ncu.resolve().parents)[:3]
        beside = [home for folder in near for home in folder.glob("nsight-compute*")]
        for home in [*near, *sorted([*beside, *_USUAL_HOME.glob("*")], reverse=True)]:
            yield home / "extras" / "python"


def _ending(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-_LAST_LINES:]) or "it printed nothing"
