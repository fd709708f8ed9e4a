"""What the tuner and a worker say to each other. Unlike its neighbours, this imports no torch.

The tuner sends a `Setup` and one `Job`. The worker sends a `Phase` at each change of phase, a `Shape` at
each change of case, `Limits` if they change and each `Dependency` that it finds, since a process that crashes
can say nothing afterwards. It ends with a `Measurement` or a `UserError`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.records import Device, Job, Limits, Problem

Phase = Literal["waiting", "building", "running"]


@dataclass(frozen=True)
class Setup:
    problem: Problem
    device: Device
    cache: Path
    limits: Limits
    is_light: bool = False  # as an earlier measurement of the shape was
    workers: int = 1  # that may be on the device at once


def is_wrapped(job: Job) -> bool:
    """Whether it is for a profiler that wraps the worker, and so takes no time of its own."""
    return job.stage == "profile" and job.samples == 0


@dataclass(frozen=True)
class Dependency:
    name: str
    fingerprint: str | None  # None takes it back


@dataclass(frozen=True)
class Ending:
    """How a worker's process ended, as its supervisor saw it."""

    exit_code: int  # negative for a signal
    output: str  # the end of what it printed
    broken_limit: str = ""
