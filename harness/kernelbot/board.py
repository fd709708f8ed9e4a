"""A leaderboard: what it accepts, by the server's word or harness.yml's, and its ranking."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from harness.kernelbot.log import Spec, number, spec_of
from harness.kernelbot.replies import Json, identifier, mapping, mappings, microseconds, parse_time, text_of
from harness.records import TIMEOUT_KEYS, Problem


@dataclass(frozen=True)
class Board:
    name: str
    gpus: tuple[str, ...] = ()  # none, if they are not known
    deadline: datetime | None = None
    timeouts_s: Mapping[str, float] = field(default_factory=dict)  # by mode, where they are known
    benchmarks: tuple[Spec, ...] = ()  # in the judge's order

    def gpu_refusal(self, gpu: str) -> str | None:
        if gpu and self.gpus and gpu not in self.gpus:
            return f"{self.name} has no GPU {gpu}; choose from: {', '.join(self.gpus)}"
        return None


def remembered_board(problem: Problem, name: str) -> Board:
    if name != problem.leaderboard:
        return Board(name)
    benchmarks = tuple(spec_of(shape.args) for shape in problem.shapes)
    return Board(name, problem.gpus, problem.deadline, problem.timeouts_s, benchmarks)


def listed_board(listing: Json) -> Board:
    gpus, task = listing.get("gpu_types"), mapping(listing.get("task"))
    return Board(
        text_of(listing, "name"),
        tuple(map(str, gpus)) if isinstance(gpus, list) else (),
        parse_time(text_of(listing, "deadline")),
        {mode: limit for mode, key in TIMEOUT_KEYS.items() if (limit := number(task.get(key)))},
        tuple(map(spec_of, mappings(task.get("benchmarks")))),
    )


@dataclass(frozen=True)
class Place:
    rank: int | None  # ties share one
    user: str
    user_id: str
    submission_id: int | None
    score_us: float | None
    mine: bool


def places(ranking: Iterable[Json], my_submissions: Container[int | None] = ()) -> list[Place]:
    return [
        Place(
            rank=identifier(row.get("rank")),
            user=text_of(row, "user_name"),
            user_id=str(row.get("user_id", "")),  # a number here, and a string in a receipt
            submission_id=identifier(row.get("submission_id")),
            score_us=microseconds(row.get("submission_score")),
            mine=identifier(row.get("submission_id")) in my_submissions,
        )
        for row in ranking
    ]
