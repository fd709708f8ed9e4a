"""A series of benchmark uploads, sent one at a time within a budget. Tuning and racing both are one.

An upload is in the queue before it is sent, and leaves it only once its rows are on disk. So whenever a
command is killed, the next one finds the upload and finishes with it first.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from harness.assemble.destination import Destination, find_destination
from harness.errors import UserError
from harness.kernelbot.board import listed_board
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.log import match_shape, spec_of
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.replies import mapping, mappings, text_of
from harness.kernelbot.rules import board_diagnostics
from harness.kernelbot.submitter import StillQueuedError
from harness.project import Project
from harness.records import Device, Shape
from harness.results.rows import Row
from harness.submit.outbox import Outbox, open_outbox
from harness.submit.submission import choose_judge_device
from harness.targets.recorder import Observer

UNTESTED = "The judge runs no tests in benchmark mode, so run `harness submit` to test the file."
_MOST_FRUITLESS = 6  # uploads in a row. Finding one hang among six candidates can take four


@dataclass(frozen=True)
class Remote:
    gpu: str | None = None
    most_submissions: int | None = None
    force: bool = False  # send trials that a local check objects to
    yes: bool = False  # spend quota without asking
    seconds: float = math.inf  # for all the uploads, with the waits


class Series:
    def __init__(self, outbox: Outbox, device: Device, remote: Remote, observer: Observer) -> None:
        self.outbox, self.device, self.remote, self.observer = outbox, device, remote, observer
        self.project, self.gpu = outbox.project, device.name
        self.submissions: list[int] = []  # the judge's ids

        def is_ours(entry: QueueEntry) -> bool:
            return outbox.is_ours(entry) and entry.upload.gpu == self.gpu

        self.left = outbox.queue.adopt(is_ours)  # by earlier runs of this command
        if len(self.left) < sum(map(is_ours, outbox.queue.entries())):
            rival = "tuner" if outbox.command == "tune" else "comparison"
            raise UserError(f"another {rival} is at work on {self.gpu}, and the two would repeat each other")

    @cached_property
    def destination(self) -> Destination:
        return find_destination(self.project, self.gpu)

    @cached_property
    def cases(self) -> list[Shape]:
        """What an upload runs, in order. The server must say, since a case that task.yml lacks is a crash."""
        problem, board = self.project.problem, self.project.problem.leaderboard
        if (listing := self.outbox.client.boards().get(board)) is None:
            raise UserError(f"KernelBot has no leaderboard {board!r}; name one in harness.yml")
        for diagnostic in board_diagnostics(listed_board(listing), self.gpu, dry_run=False):
            raise (JudgeError if diagnostic.rule == "deadline" else UserError)(diagnostic.message)
        task, cases = mapping(listing.get("task")), []
        listed = task.get("benchmarks")
        for args in mappings(listed) if isinstance(listed, list) else (it.args for it in problem.shapes):
            if (shape := match_shape(spec_of(args), problem.shapes)) is None:
                raise UserError(f"{board} runs a case that task.yml lacks, {args}; add it to `benchmarks`")
            cases.append(shape)
        only_last = (text_of(task, "ranking_by").lower() or problem.ranking_by) == "last"
        return cases[-1:] if only_last else list({shape.key: shape for shape in cases}.values())

    def among_cases(self, asked: Sequence[Shape]) -> list[Shape]:
        board, names = self.project.problem.leaderboard, ", ".join(map(str, self.cases))
        if not (shapes := [shape for shape in asked if shape in self.cases]):
            raise UserError(f"{board} runs only {names}; {self.outbox.command} that instead")
        if len(shapes) < len(asked):
            tuning = f"Tuning only {names}, since the board ranks no other shape."
            racing = f"{board} runs only {names}, so no other shape is compared."
            self.observer.note(tuning if self.outbox.command == "tune" else racing)
        return shapes

    def approve(self, most: int, how: str, details: Sequence[str]) -> None:
        """Shows the plan, and asks before any quota is spent."""
        self._most, where = most, f"to {self.project.problem.leaderboard} on {self.gpu}"
        uploads = f"up to {most:,} submission{'s' * (most != 1)} in benchmark mode"
        what = f"{uploads} {where}{how}" if most else f"no submission {where}"
        self.observer.note("\n  ".join([f"Plan: {what}.", *details]))
        if most and not (self.remote.yes or self.observer.confirm(f"Spend {uploads}?")):
            raise JudgeError("nothing was sent")

    def send(
        self, enqueue: Callable[[], QueueEntry | None], settle: Callable[[QueueEntry, Outcome], bool]
    ) -> Iterator[None]:
        """Each step sends one: those that were `left`, and then whatever `enqueue` gives, until that is None.

        `settle` stores an outcome, closes its entry, and says whether it measured anything.
        """
        left, most = self.left, self._most
        give_up_at, spent, fruitless = time.monotonic() + self.remote.seconds, 0, 0
        while (left_s := give_up_at - time.monotonic()) > 0:
            # What the server has already costs nothing more.
            is_paid_for = bool(left) and left[0].state in ("accepted", "finished")
            if not is_paid_for and spent == most:
                return
            if (entry := left.pop(0) if left else enqueue()) is None:
                return
            spent += not is_paid_for
            self.observer.begin(
                "an earlier run's upload" if is_paid_for else f"upload {spent} of at most {most}"
            )
            try:
                outcome = self.outbox.deliver(entry, left_s)
            except StillQueuedError as error:
                if math.isinf(left_s):
                    raise
                self.observer.note(f"{error}; it stays in the queue, and the same command resumes")
                return
            fruitless = 0 if settle(entry, outcome) else fruitless + 1
            if outcome.verdict in ("refused", "rejected"):
                raise JudgeError(outcome.message)
            if fruitless == _MOST_FRUITLESS:
                raise JudgeError(
                    f"{fruitless} uploads in a row measured nothing; the last: {outcome.message}"
                )
            yield

    def close_entry(self, entry: QueueEntry, stored: Sequence[Row]) -> list[Row]:
        """Once all is on disk. Returns the rows that are of a candidate."""
        self.outbox.queue.acknowledge(entry)
        self.submissions += filter(None, [entry.submission_id])
        for row in (rows := [row for row in stored if row.code]):
            self.observer.measured(row)
        return rows


@contextmanager
def open_series(project: Project, command: str, remote: Remote, observer: Observer) -> Iterator[Series]:
    device = choose_judge_device(project, remote.gpu)
    with open_outbox(project, command, observer.note) as outbox:
        yield Series(outbox, device, remote, observer)
