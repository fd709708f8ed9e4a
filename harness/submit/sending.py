"""Submitting: check, queue, wait for the judge, and store what it said."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.assemble.validation import validate
from harness.files import write_atomically
from harness.kernelbot.account import load_account
from harness.kernelbot.board import Board, Place, listed_board, places
from harness.kernelbot.client import Client, Upload
from harness.kernelbot.faults import JudgeError, UnreachableError
from harness.kernelbot.outcome import Outcome, read_outcome
from harness.kernelbot.queue import Queue, QueueEntry
from harness.kernelbot.rules import Diagnostic, unknown_board
from harness.kernelbot.runner_checks import earlier_failure
from harness.kernelbot.submitter import Submitter
from harness.project import Project
from harness.results.score import ranked_shapes
from harness.submit.checks import preflight
from harness.submit.emulation import emulation_diagnostics
from harness.submit.rows import note_for, store_submission
from harness.submit.submission import Submission
from harness.targets.recorder import Observer
from harness.targets.table import TargetOptions


@dataclass(frozen=True)
class Submitted:
    upload: Upload
    name: str
    outcome: Outcome
    place: Place | None = None  # mine on the board, which an earlier submission may hold
    traces: tuple[Path | None, ...] = ()  # where each profile's was saved
    untested: Sequence[str] = ()  # the kernels that no test reached


@contextlib.contextmanager
def open_submitter(
    project: Project, tell: Callable[[str], None], login_needed: bool = True
) -> Iterator[Submitter]:
    with Client(load_account(login_needed)) as client, Queue(project.workspace.queue, client.url) as queue:
        yield Submitter(client, queue, tell)


def dry_run_checks(project: Project, submission: Submission) -> list[Diagnostic]:
    """The checks alone, with no login and no network."""
    return [
        *preflight(project, submission.upload, submission.parts, dry_run=True),
        *_of_history(project, submission, blocks=True),
    ]


def live_checks(
    project: Project, submitter: Submitter, submission: Submission
) -> tuple[list[Diagnostic], Board]:
    """The checks, against the board as the server has it now: a deadline may have been moved."""
    upload = submission.upload
    try:
        boards = {board.name: board for board in map(listed_board, submitter.client.boards())}
    except UnreachableError:
        raise
    except JudgeError:  # it will refuse a wrong board, GPU or date all the same, and at no cost
        boards = {upload.board: Board(upload.board)}
    unknown = [] if upload.board in boards else [unknown_board(upload.board, list(boards))]
    board = boards.get(upload.board, Board(upload.board))
    # Sending a failed file again is how one gets its logs, or finds out that the judge was at fault.
    return [
        *unknown,
        *preflight(project, upload, submission.parts, board),
        *_of_history(project, submission, blocks=False),
    ], board


def _of_history(project: Project, submission: Submission, blocks: bool) -> Iterator[Diagnostic]:
    upload, index = submission.upload, project.index
    for test in submission.assembly.unserved_tests if submission.assembly else ():
        yield Diagnostic(
            "tests", f"no variant serves the test {test}", blocks=upload.mode in ("test", "leaderboard")
        )
    shapes = [shape for shape in ranked_shapes(project.problem) if shape.key in submission.serving]
    bars = (
        index.blocking_failure(one.variant, shape, one.config, upload.gpu)
        for shape in shapes
        for one in [submission.serving[shape.key]]
    )
    if row := earlier_failure(index, upload) or next(
        (row for row in bars if row and row.target == "kernelbot"), None
    ):
        which = f" in submission {row.submission_id}" if row.submission_id else ""
        reason = row.message.partition("\n")[0] or row.status
        cause = f"the judge has already failed this code{which}: {reason}"
        yield Diagnostic("failed", cause, path=Path(upload.file_name), blocks=blocks)


def with_slow_checks(
    project: Project,
    submission: Submission,
    diagnostics: list[Diagnostic],
    observer: Observer,
    force: bool = False,
) -> list[Diagnostic]:
    """Adds the checks that run the file, unless a quick one has stopped the upload already.

    With `force`, they are skipped, and nothing stops it.
    """
    if force:
        return [replace(one, blocks=False) for one in diagnostics]
    if any(one.blocks for one in diagnostics):
        return diagnostics
    failures = (
        validate(project, submission.assembly, TargetOptions(), observer).failures
        if submission.assembly
        else []
    )
    return [
        *diagnostics,
        *(
            Diagnostic("assembled", f"the whole file fails on {one.case}: {one.status}: {one.message}")
            for one in failures
        ),
        *emulation_diagnostics(project, submission.upload, submission.parts, observer.note),
    ]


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
    return Submitted(
        entry.upload, entry.note["name"], outcome, traces=traces, untested=entry.note.get("untested", [])
    )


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
