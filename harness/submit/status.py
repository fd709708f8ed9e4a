"""Where things stand: my submissions on the server, the queue here, and the board."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from harness.errors import UserError
from harness.kernelbot.account import HOW_TO_LOG_IN
from harness.kernelbot.board import Board, Place, listed_board, places, remembered_board
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.gpus import spell_gpu
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.replies import (
    Json,
    identifier,
    parse_time,
    polled_runs,
    text_of,
)
from harness.kernelbot.submitter import Submitter
from harness.project import Project
from harness.results.rows import Row
from harness.submit.sending import is_ours, open_submitter, settle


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


@dataclass
class BoardStatus:
    board: Board
    submissions: list[Sent] = field(default_factory=list)
    queue: list[QueueEntry] = field(default_factory=list)
    rankings: dict[str, list[Place]] = field(default_factory=dict)  # by GPU
    mine: set[int | None] = field(default_factory=set)  # submission ids
    error: str | None = None  # why some of the server's side is missing


def status(
    project: Project, leaderboard: str | None, gpu: str | None, tell: Callable[[str], None]
) -> BoardStatus:
    """Also stores any result that arrived after its command was cut short. It never uploads."""
    results = BoardStatus(remembered_board(project.problem, leaderboard or project.problem.leaderboard))
    listed = None
    with open_submitter(project, tell, login_needed=False) as submitter:
        try:
            if submitter.client.logged_in:
                _collect(project, submitter, tell)
                listed = submitter.client.submissions(results.board.name)
            else:
                tell(f"not logged in, so only what is stored here is listed; to log in, {HOW_TO_LOG_IN}")
            _read_board(submitter, results, gpu)
        except JudgeError as error:
            results.error = str(error)
        results.queue = submitter.queue.entries()
    results.submissions = _submissions(project, results.board.name, listed)
    results.mine = {one.submission_id for one in results.submissions} - {None}
    return results


def cancel(project: Project, key: str) -> None:
    """Takes an entry out of the queue. A job that the server already has runs on, unrecorded."""
    with open_submitter(project, lambda _: None, login_needed=False) as submitter:
        if key not in (entry.key for entry in submitter.queue.entries()):
            raise UserError(f"the queue has no entry {key!r}; `harness status` lists them")
        if not (adopted := submitter.queue.adopt(lambda entry: entry.key == key)):
            raise UserError(f"a running command holds {key}; stop that first")
        submitter.queue.acknowledge(*adopted)


def _collect(project: Project, submitter: Submitter, tell: Callable[[str], None]) -> None:
    for entry in submitter.queue.adopt(lambda entry: is_ours(project, entry) and entry.state != "waiting"):
        try:
            if outcome := submitter.collect(entry):
                settle(project, submitter, entry, outcome)
                tell(f"collected the result of {entry.upload.file_name}: {outcome.verdict}")
        except JudgeError as error:
            tell(f"{entry.key} stays in the queue: {error}")


def _read_board(submitter: Submitter, results: BoardStatus, gpu: str | None) -> None:
    name = results.board.name
    boards = map(listed_board, submitter.client.boards())
    if not (board := next((one for one in boards if one.name == name), None)):
        raise JudgeError(f"KernelBot has no leaderboard {name!r}")
    results.board = board
    for one in [spell_gpu(gpu, board.gpus)] if gpu else board.gpus:
        if refusal := board.gpu_refusal(one):
            raise UserError(refusal)
        results.rankings[one] = places(submitter.client.ranking(name, one))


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
    return [_sent(one, stored.get(identifier(one.get("id")))) for one in listed]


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
