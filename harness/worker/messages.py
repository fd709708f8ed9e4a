"""What the tuner and a worker say to each other. Unlike its neighbours, this imports no torch.

The tuner sends a `Setup`, then one `Job` at a time. The worker sends a `Phase` at each change of
phase, a `Shape` at each change of case and `Limits` if they change, and ends the job with a
`Measurement`, a `NeedsFreshProcess` or a `UserError`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.records import Device, Problem

Phase = Literal["waiting", "building", "running"]


@dataclass(frozen=True)
class Limits:
    run_s: float = 60.0  # in the candidate's own calls, over one job
    build_s: float = 900.0


@dataclass(frozen=True)
class Setup:
    problem: Problem
    device: Device
    cache: Path
    limits: Limits


class NeedsFreshProcess(Exception):
    """An earlier job left this process unlike the one that the judge would give the candidate."""


@dataclass(frozen=True)
class Ending:
    """How a worker's process ended, as its keeper saw it."""

    exit_code: int  # negative for a signal
    output: str  # the end of what it printed
    broken_limit: str = ""
