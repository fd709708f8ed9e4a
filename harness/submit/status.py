"""Where things stand: my submissions on the server, the queue here, and the board."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from harness.errors import UserError
from harness.kernelbot.account import HOW_TO_LOG_IN
from harness.kernelbot.board import Place, listed_board, places, remembered_board
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.gpus import spell_gpu
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.replies import Json, identifier, parse_time, polled_runs, text_of
from harness.project import Project
from harness.public import Record
from harness.results.rows import Row
from harness.submit.outbox import Outbox, open_outbox


@dataclass(frozen=True)
class Sent:
    """One of my submissions. The server knows its file's name and its score; the store knows the rest."""

    submission_id: int | None
    time: datetime | None
    file_name: str
    verdict: str
    gpu: str = ""
    mode: str = ""
    score_us: float | None = None  # only if it is ranked
    variant: str = ""
    source: str = ""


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
class StatusResult(Record):
    leaderboard: str
    deadline: datetime | None
    submissions: list[Sent]
    queue: list[Queued]
    rankings: dict[str, list[Place]]  # by GPU: the top, and mine wherever it is
    error: str | None  # why some of the server's side is missing
    ranked: dict[str, int] = field(repr=False)  # how many are, by GPU


def status(
    project: Project, leaderboard: str | None, gpu: str | None, limit: int, tell: Callable[[str], None]
) -> StatusResult:
    """Also stores any result that arrived after its command was cut short. It never uploads."""
    board = remembered_board(project.problem, leaderboard or project.board())
    listed, error, rankings = None, None, {}
    with open_outbox(project, "submit", tell, login_needed=False) as outbox:
        try:
            if outbox.client.logged_in:
                _collect(outbox)
                listed = outbox.client.submissions(board.name)
            else:
                tell(f"not logged in, so only what is stored here is listed; to log in, {HOW_TO_LOG_IN}")
            if (listing := outbox.client.boards().get(board.name)) is None:
                raise JudgeError(f"KernelBot has no leaderboard {board.name!r}")
            board = listed_board(listing)
            for name in [spell_gpu(gpu, board.gpus)] if gpu else board.gpus:
                if refusal := board.gpu_refusal(name):
                    raise UserError(refusal)
                rankings[name] = outbox.client.ranking(board.name, name)
        except JudgeError as fault:
            error = str(fault)
        queue = list(map(_queued, outbox.queue.entries()))
    submissions = _submissions(project, board.name, listed)
    mine = {sent.submission_id for sent in submissions} - {None}
    shown = {
        name: [place for number, place in enumerate(places(ranking, mine)) if number < limit or place.mine]
        for name, ranking in rankings.items()
    }
    ranked = {name: len(ranking) for name, ranking in rankings.items()}
    return StatusResult(board.name, board.deadline, submissions[:limit], queue, shown, error, ranked)


def cancel(project: Project, key: str) -> None:
    """Takes an entry out of the queue. A job that the server already has runs on, unrecorded."""
    with open_outbox(project, "submit", lambda _: None, login_needed=False) as outbox:
        if key not in (entry.key for entry in outbox.queue.entries()):
            raise UserError(f"the queue has no entry {key!r}; `harness status` lists them")
        if not (adopted := outbox.queue.adopt(lambda entry: entry.key == key)):
            raise UserError(f"a running command holds {key}; stop that first")
        outbox.queue.acknowledge(*adopted)


def _collect(outbox: Outbox) -> None:
    for entry in outbox.queue.adopt(lambda entry: outbox.is_ours(entry) and entry.state != "waiting"):
        try:
            if outcome := outbox.collect(entry):
                outbox.settle(entry, outcome)
                outbox.tell(f"collected the result of {entry.upload.file_name}: {outcome.verdict}")
        except JudgeError as error:
            outbox.tell(f"{entry.key} stays in the queue: {error}")


def _queued(entry: QueueEntry) -> Queued:
    upload = entry.upload
    until = datetime.fromtimestamp(entry.not_before, UTC) if entry.not_before > time.time() else None
    what = upload.board, upload.gpu, upload.mode, upload.file_name
    return Queued(entry.key, entry.state, *what, entry.submission_id, until)


def _submissions(project: Project, board: str, listed: list[Json] | None) -> list[Sent]:
    """Newest first. Without the server's list, those that the store has."""
    stored: dict[int | None, Row] = {}
    for row in project.index.rows:
        # The row of the whole submission says most.
        if row.submission_id and not (row.shape and row.submission_id in stored):
            stored[row.submission_id] = row
    stored = {key: row for key, row in stored.items() if row.details.get("leaderboard", board) == board}
    if listed is None:
        return [_sent({"id": key}, row) for key, row in reversed(stored.items())]
    return [_sent(item, stored.get(identifier(item.get("id")))) for item in listed]


def _sent(listed: Json, row: Row | None) -> Sent:
    runs = polled_runs(listed)
    score_us = next(filter(None, (run.score_us for run in runs)), None)
    details = row.details if row else {}
    # "Done" is all that the list says of an unranked one, which may have failed.
    verdict = "passed" if score_us else "running" if listed.get("done") is False else "done"
    return Sent(
        submission_id=identifier(listed.get("id")),
        time=parse_time(text_of(listed, "submission_time")) or (row.time if row else None),
        file_name=text_of(listed, "file_name"),
        verdict=details.get("verdict", verdict),
        gpu=row.device if row else runs[0].gpu if runs else "",
        mode=details.get("mode", "leaderboard" if score_us else ""),
        score_us=score_us or (row.score_us if row else None),
        variant=row.variant if row and not row.shape else "",
        source=details.get("upload", ""),
    )
