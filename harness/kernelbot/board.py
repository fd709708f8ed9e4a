"""What a leaderboard accepts: as the server says now, or as the problem's harness.yml remembers."""

from dataclasses import dataclass
from datetime import datetime

from harness.kernelbot.replies import Json, parse_time, text_of
from harness.records import Problem


@dataclass(frozen=True)
class Board:
    name: str
    gpus: tuple[str, ...] = ()  # none, if they are not known
    deadline: datetime | None = None

    def gpu_refusal(self, gpu: str) -> str | None:
        if gpu and self.gpus and gpu not in self.gpus:
            return f"{self.name} has no GPU {gpu}; choose from: {', '.join(self.gpus)}"
        return None


def remembered_board(problem: Problem, name: str) -> Board:
    return Board(name, problem.gpus, problem.deadline) if name == problem.leaderboard else Board(name)


def listed_board(listing: Json) -> Board:
    gpus = listing.get("gpu_types")
    return Board(
        text_of(listing, "name"),
        tuple(map(str, gpus)) if isinstance(gpus, list) else (),
        parse_time(text_of(listing, "deadline")),
    )
