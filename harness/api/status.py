"""What `status` returns."""

import time
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from harness.kernelbot.board import Place
from harness.kernelbot.queue import QueueEntry
from harness.public import Record
from harness.submit.status import BoardStatus, Sent


@dataclass(frozen=True)
class Queued:
    key: str
    state: str
    leaderboard: str
    gpu: str
    mode: str
    file_name: str
    submission_id: int | None
    not_before: datetime | None  # when the rate limit lifts


@dataclass(frozen=True)
class RankedPlace(Place):
    mine: bool


@dataclass(frozen=True)
class StatusResult(Record):
    leaderboard: str
    deadline: datetime | None
    submissions: list[Sent]
    queue: list[Queued]
    rankings: dict[str, list[RankedPlace]]  # by GPU: the top, and mine wherever it is
    error: str | None
    detail: BoardStatus = field(repr=False, compare=False, kw_only=True)


def status_result(found: BoardStatus, limit: int) -> StatusResult:
    rankings = {
        gpu: [
            RankedPlace(**asdict(place), mine=place.submission_id in found.mine)
            for number, place in enumerate(places)
            if number < limit or place.submission_id in found.mine
        ]
        for gpu, places in found.rankings.items()
    }
    board, queue = found.board, list(map(_queued, found.queue))
    return StatusResult(
        board.name, board.deadline, found.submissions[:limit], queue, rankings, found.error, detail=found
    )


def _queued(entry: QueueEntry) -> Queued:
    upload = entry.upload
    until = datetime.fromtimestamp(entry.not_before, UTC) if entry.not_before > time.time() else None
    what = upload.board, upload.gpu, upload.mode, upload.file_name
    return Queued(entry.key, entry.state, *what, entry.submission_id, until)
