"""Sending: queue the upload, wait for the judge, and store what it said."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.files import write_atomically
from harness.kernelbot.account import load_account
from harness.kernelbot.board import Board
from harness.kernelbot.client import Client
from harness.kernelbot.outcome import Outcome, read_outcome
from harness.kernelbot.profiles import Profile
from harness.kernelbot.queue import Queue, QueueEntry
from harness.kernelbot.submitter import Submitter
from harness.project import Project
from harness.submit.rows import note_for, store_submission
from harness.submit.submission import Submission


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
    listen: bool,
    patience_s: float,
) -> tuple[QueueEntry, Outcome]:
    """The same command follows the same entry, whether the earlier one was cut short or is still waiting."""
    entry = submitter.queue.join(
        lambda entry: is_ours(project, entry) and entry.upload == submission.upload,
        lambda: submitter.queue.enqueue(
            submission.upload, note_for(project.index, submission, board), listen
        ),
        submitter.tell,
    )
    if not submitter.queue.holds(entry):  # the other command has stored it
        return entry, read_outcome(entry)
    if entry.state == "waiting":
        entry.listen = listen or submission.upload.mode == "profile"
    settle(project, submitter, entry, outcome := submitter.deliver(entry, patience_s))
    return entry, outcome


def is_ours(project: Project, entry: QueueEntry) -> bool:
    """The tuner's entries share the queue, and only it can store them."""
    return (entry.note.get("by"), entry.note.get("problem")) == ("submit", project.problem.name)


def settle(project: Project, submitter: Submitter, entry: QueueEntry, outcome: Outcome) -> None:
    """Stores the outcome, and only then lets the queue forget it."""
    store_submission(project.index, entry, outcome)
    for path, profile in traces(project, entry, outcome).items():
        if profile.trace:
            write_atomically(path.with_name(".gitignore"), b"*\n")  # they run to megabytes
            write_atomically(path, profile.trace)
    submitter.queue.acknowledge(entry)


def traces(project: Project, entry: QueueEntry, outcome: Outcome) -> dict[Path, Profile]:
    """The profiles, by where each one's trace is kept."""
    folder, name = project.workspace.results / "profiles", outcome.submission_id or entry.key
    return {folder / f"{name}-{number}.zip": profile for number, profile in enumerate(outcome.profiles, 1)}
