"""Taking in the user's earlier submissions from the server, one at a time, so that a stop loses none."""

import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from harness.errors import UserError
from harness.importer.submission_rows import SubmissionImporter, TakenSubmission
from harness.kernelbot.account import load_account
from harness.kernelbot.client import MOST_LISTED, Client
from harness.kernelbot.faults import JudgeError, RefusedError
from harness.kernelbot.outcome import has_ended
from harness.kernelbot.queue import Queue
from harness.kernelbot.replies import identifier
from harness.project import Project

PAUSE_S = 0.2  # the server takes about ten requests a second from all its users together
_MOST_WAITS = 3
_REPORT_EVERY = 50
T = TypeVar("T")


def import_submissions(
    project: Project, gpu: str | None, note: Callable[[str], None], skipped: list[UserError]
) -> tuple[list[TakenSubmission], int]:
    """Those that it took, and how many were here already."""
    board, importer = project.problem.leaderboard, SubmissionImporter(project, gpu)
    taken: list[TakenSubmission] = []
    with Client(load_account()) as client:
        listed = sorted(_my_submissions(client, board, note))  # the oldest first, as they were written
        # Whatever is still in the queue will be stored by the command that sent it.
        queued = {entry.submission_id for entry in Queue(project.workspace.queue, client.url).entries()}
        pending = [number for number in listed if number not in importer.stored and number not in queued]
        for done, number in enumerate(pending):
            if done % _REPORT_EVERY == 0:
                note(f"Fetching {len(pending) - done:,} more of your {len(listed):,} submissions to {board}.")
            try:
                receipt = _politely(partial(client.receipt, number), note)
            except JudgeError as error:
                if not (isinstance(error, RefusedError) and error.status in (403, 404)):
                    kept = f"{len(taken):,} submissions were stored, and the same command resumes"
                    raise JudgeError(f"{error}; {kept}") from None
                skipped.append(UserError(f"submission {number}: {error}"))
                continue
            if has_ended(receipt):
                taken.append(importer.take(number, receipt))
            else:
                skipped.append(UserError(f"submission {number}: it has not finished; import again later"))
    return taken, len(listed) - len(pending)


def _my_submissions(client: Client, board: str, note: Callable[[str], None]) -> set[int]:
    """A submission made meanwhile moves the pages along, so some may be listed twice."""
    numbers: set[int] = set()
    offset = 0
    while True:
        page = _politely(partial(client.submissions, board, MOST_LISTED, offset), note)
        found = set(filter(None, (identifier(listed.get("id")) for listed in page)))
        if len(page) == MOST_LISTED and found <= numbers:
            raise JudgeError(f"{client.url} lists the same submissions again at offset {offset}")
        numbers, offset = numbers | found, offset + len(page)
        if len(page) < MOST_LISTED:
            return numbers


def _politely(request: Callable[[], T], note: Callable[[str], None]) -> T:
    for _ in range(_MOST_WAITS):
        time.sleep(PAUSE_S)
        try:
            return request()
        except RefusedError as error:
            if error.wait_s is None:
                raise
            note(f"KernelBot asks for a pause; waiting {error.wait_s:.0f} s.")
            time.sleep(error.wait_s)
    return request()
