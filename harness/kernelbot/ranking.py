"""A board's ranking: each user's best submission on one GPU."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.kernelbot.replies import Json, identifier, microseconds, text_of


@dataclass(frozen=True)
class Place:
    rank: int | None  # ties share one
    user: str
    user_id: str
    submission_id: int | None
    score_us: float | None


def places(ranking: Iterable[Json]) -> list[Place]:
    return [
        Place(
            rank=identifier(row.get("rank")),
            user=text_of(row, "user_name"),
            user_id=str(row.get("user_id", "")),  # a number here, and a string in a receipt
            submission_id=identifier(row.get("submission_id")),
            score_us=microseconds(row.get("submission_score")),
        )
        for row in ranking
    ]
