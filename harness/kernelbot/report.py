"""What one submission's saved output says, whichever form it was saved in."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from harness.kernelbot.log import CaseResult, Spec
from harness.records import Status

Mode = Literal["test", "benchmark", "leaderboard"]
MODES: tuple[Mode, ...] = ("test", "benchmark", "leaderboard")


class FailedRun(NamedTuple):
    """A run that failed as a whole."""

    mode: Mode | Literal["secret"]
    status: Status
    message: str


@dataclass
class Report:
    """A text field is empty when the output does not say."""

    line: int = 1
    cases: dict[Mode, dict[Spec, CaseResult]] = field(default_factory=dict)
    failure: FailedRun | None = None
    score_us: float | None = None
    ranked: bool = False  # the score stands: the secret run passed too
    gpu: str = ""
    leaderboard: str = ""
    file_name: str = ""
    submission_id: int | None = None
    time: datetime | None = None
    unread_time: str = ""  # as written, if it is not ISO 8601
    environment: dict[str, str] = field(default_factory=dict)
    guessed_modes: set[Mode] = field(default_factory=set)  # those that no heading of the judge's gave

    @property
    def is_empty(self) -> bool:
        return not (any(self.cases.values()) or self.failure or self.score_us)
