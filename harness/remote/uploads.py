"""A series of benchmark uploads, sent one at a time within a budget. Tuning and comparing both are one.

An upload is in the queue before it is sent, and leaves it only once its rows are on disk. So whenever a
command is killed, the next one finds the upload and finishes with it first.
"""

import math
import time
from collections.abc import Callable, Iterator

from harness.errors import UserError
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.submitter import StillQueuedError, Submitter
from harness.targets.recorder import Observer

_MOST_FRUITLESS = 6  # uploads in a row. Finding one hang among six candidates can take four


def take_over(submitter: Submitter, command: str, problem: str, gpu: str, rival: str) -> list[QueueEntry]:
    """What earlier runs of this command left in the queue. `rival` is the word for one that still runs."""

    def is_ours(entry: QueueEntry) -> bool:
        return (entry.note.get("by"), entry.note.get("problem"), entry.upload.gpu) == (command, problem, gpu)

    left = submitter.queue.adopt(is_ours)
    if len(left) < sum(map(is_ours, submitter.queue.entries())):
        raise UserError(f"another {rival} is at work on {gpu}, and the two would repeat each other")
    return left


def send_series(
    submitter: Submitter,
    observer: Observer,
    left: list[QueueEntry],
    enqueue: Callable[[], QueueEntry | None],
    settle: Callable[[QueueEntry, Outcome], bool],
    most: int,
    seconds: float,
) -> Iterator[None]:
    """Each step sends one: those that were `left`, and then whatever `enqueue` gives, until that is None.

    `settle` stores an outcome, acknowledges its entry, and says whether it measured anything.
    """
    started, spent, fruitless = time.monotonic(), 0, 0
    while (left_s := started + seconds - time.monotonic()) > 0:
        # What the server has already costs nothing more.
        is_paid_for = bool(left) and left[0].state in ("accepted", "finished")
        if not is_paid_for and spent == most:
            return
        if (entry := left.pop(0) if left else enqueue()) is None:
            return
        spent += not is_paid_for
        observer.begin("an earlier run's upload" if is_paid_for else f"upload {spent} of at most {most}")
        try:
            outcome = submitter.deliver(entry, left_s)
        except StillQueuedError as error:
            if math.isinf(seconds):
                raise
            observer.note(f"{error}; it stays in the queue, and the same command resumes")
            return
        fruitless = 0 if settle(entry, outcome) else fruitless + 1
        if outcome.verdict in ("refused", "rejected"):
            raise JudgeError(outcome.message)
        if fruitless == _MOST_FRUITLESS:
            raise JudgeError(f"{fruitless} uploads in a row measured nothing; the last: {outcome.message}")
        yield
