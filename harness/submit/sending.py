"""Sending: queue the upload, wait for the judge, and store what it said."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.files import write_atomically
from harness.kernelbot.account import load_account
from harness.kernelbot.board import Board, Place, places
from harness.kernelbot.client import Client, Upload
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.outcome import Outcome, read_outcome
from harness.kernelbot.queue import Queue, QueueEntry
from harness.kernelbot.submitter import Submitter
from harness.project import Project
from harness.submit.rows import note_for, store_submission
from harness.submit.submission import Submission


@dataclass(frozen=True)
class Submitted:
    upload: Upload
    name: str
    outcome: Outcome
    place: Place | None = None  # mine on the board, which an earlier submission may hold
    traces: tuple[Path | None, ...] = ()  # where each profile's was saved
    untested: Sequence[str] = ()  # the kernels that no test reached
    warning: str = ""


@contextlib.contextmanager
def open_submitter(
    project: Project, tell: Callable[[str], None], login_needed: bool = True
) -> Iterator[Submitter]:
    with Client(load_account(login_needed)) as client, Queue(project.workspace.queue, client.url) as queue:
        yield Submitter(client, queue, tell)


def submit(
    project: Project,
    submitter: Submitter,
    submission: Submission,
    board: Board,
    listen: bool = False,
    patience_s: float = math.inf,
) -> Submitted:
    """The same command follows the same entry, whether the earlier one was cut short or is still waiting."""
    entry = submitter.queue.join(
        lambda entry: is_ours(project, entry) and entry.upload == submission.upload,
        lambda: submitter.queue.enqueue(
            submission.upload, note_for(project.index, submission, board), listen
        ),
        submitter.tell,
    )
    if not submitter.queue.holds(entry):  # the other command has stored it
        return _with_place(submitter, entry, _submitted(project, entry, read_outcome(entry)))
    if entry.state == "waiting":
        entry.listen = listen or submission.upload.mode == "profile"
    return _with_place(
        submitter, entry, settle(project, submitter, entry, submitter.deliver(entry, patience_s))
    )


def resume(project: Project, submitter: Submitter, patience_s: float = math.inf) -> Iterator[Submitted]:
    """Everything that earlier commands left in the queue, oldest first."""
    for entry in submitter.queue.adopt(lambda entry: is_ours(project, entry)):
        yield _with_place(
            submitter, entry, settle(project, submitter, entry, submitter.deliver(entry, patience_s))
        )


def is_ours(project: Project, entry: QueueEntry) -> bool:
    """The tuner's entries share the queue, and only it can store them."""
    return (entry.note.get("by"), entry.note.get("problem")) == ("submit", project.problem.name)


def settle(project: Project, submitter: Submitter, entry: QueueEntry, outcome: Outcome) -> Submitted:
    """Stores the outcome, and only then lets the queue forget it."""
    store_submission(project.index, entry, outcome)
    submitted = _submitted(project, entry, outcome)
    submitter.queue.acknowledge(entry)
    return submitted


def _submitted(project: Project, entry: QueueEntry, outcome: Outcome) -> Submitted:
    traces = tuple(_save_traces(project.workspace.results / "profiles", entry, outcome))
    untested = entry.note.get("untested", [])
    return Submitted(entry.upload, entry.note["name"], outcome, None, traces, untested, entry.warning)


def _save_traces(folder: Path, entry: QueueEntry, outcome: Outcome) -> Iterator[Path | None]:
    for index, profile in enumerate(outcome.profiles, start=1):
        path = folder / f"{outcome.submission_id or entry.key}-{index}.zip"
        if profile.trace:
            write_atomically(folder / ".gitignore", b"*\n")  # they run to megabytes
            write_atomically(path, profile.trace)
        yield path if profile.trace else None


def _with_place(submitter: Submitter, entry: QueueEntry, submitted: Submitted) -> Submitted:
    if submitted.outcome.report.ranked:
        with contextlib.suppress(JudgeError):  # the verdict stands without it
            ranking = places(submitter.client.ranking(entry.upload.board, entry.upload.gpu))
            me = str(entry.receipt.get("user_id"))
            return replace(submitted, place=next((one for one in ranking if one.user_id == me), None))
    return submitted
