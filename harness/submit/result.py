"""What `submit` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.kernelbot.board import Place
from harness.kernelbot.log import JudgedCase
from harness.kernelbot.outcome import RunLog
from harness.kernelbot.rules import Diagnostic
from harness.profiler.records import Profile
from harness.public import Record
from harness.targets.emulated import CardlessResult


@dataclass(frozen=True)
class ProfiledCase:
    spec: str
    profiler: str
    table: str
    trace: Path | str  # a file, or the address of one too large to send
    profile: Profile | None  # the summary, as `harness profile` gives it


@dataclass(frozen=True)
class SubmitResult(Record):
    leaderboard: str
    gpu: str
    mode: str
    variant: str
    file_name: str
    source: str  # the hash of what was sent
    bytes: int
    passed: bool
    dry_run: bool = False
    origins: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)
    objections: list[Diagnostic] = field(default_factory=list)
    checked: list[CardlessResult] = field(default_factory=list)  # each case that was tried without the card
    verdict: str | None = None  # none in a dry run
    submission_id: int | None = None
    message: str = ""
    tests: list[JudgedCase] = field(default_factory=list)
    benchmarks: list[JudgedCase] = field(default_factory=list)
    ranked_benchmarks: list[JudgedCase] = field(default_factory=list)
    profiles: list[ProfiledCase] = field(default_factory=list)
    logs: list[RunLog] = field(default_factory=list)
    score_us: float | None = None
    ranked: bool = False
    rank: int | None = None
    best_rank: int | None = None  # which an earlier submission may hold
    place: Place | None = field(default=None, repr=False)  # on the board, of my best submission
    late_warning: str = field(default="", repr=False)  # the one of `warnings` that came after the checks


@dataclass(frozen=True)
class ResumeResult(Record):
    submissions: list[SubmitResult]
    passed: bool
