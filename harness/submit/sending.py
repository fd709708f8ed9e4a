"""Submitting: check, queue, wait for the judge, and store what it said."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.assemble.validation import prove
from harness.files import write_atomically
from harness.kernelbot.account import load_account
from harness.kernelbot.board import Board, Place, listed_board, places
from harness.kernelbot.client import Client, Upload
from harness.kernelbot.faults import JudgeError, UnreachableError
from harness.kernelbot.outcome import Outcome, read_outcome
from harness.kernelbot.queue import Entry, Queue
from harness.kernelbot.rules import Objection, unknown_board
from harness.kernelbot.runner_checks import earlier_failure
from harness.kernelbot.submitter import Courier
from harness.project import Project
from harness.results.score import ranked_shapes
from harness.submit.checks import preflight
from harness.submit.emulation import emulation_objections
from harness.submit.rows import note_for, store_submission
from harness.submit.submission import Parcel
from harness.targets.recorder import Observer
from harness.targets.table import Where


@dataclass(frozen=True)
class Submitted:
    upload: Upload
    name: str
    outcome: Outcome
    place: Place | None = None  # mine on the board, which an earlier submission may hold
    traces: tuple[Path | None, ...] = ()  # where each profile's was saved
    untested: Sequence[str] = ()  # the kernels that no test reached


@contextlib.contextmanager
def open_courier(
    project: Project, tell: Callable[[str], None], login_needed: bool = True
) -> Iterator[Courier]:
    with Client(load_account(login_needed)) as client, Queue(project.workspace.queue, client.url) as queue:
        yield Courier(client, queue, tell)


def rehearse(project: Project, parcel: Parcel) -> list[Objection]:
    """The checks alone, with no login and no network."""
    return [
        *preflight(project, parcel.upload, parcel.parts, dry_run=True),
        *_of_history(project, parcel, blocks=True),
    ]


def vet(project: Project, courier: Courier, parcel: Parcel) -> tuple[list[Objection], Board]:
    """The checks, against the board as the server has it now: a deadline may have been moved."""
    upload = parcel.upload
    try:
        boards = {board.name: board for board in map(listed_board, courier.client.boards())}
    except UnreachableError:
        raise
    except JudgeError:  # it will refuse a wrong board, GPU or date all the same, and at no cost
        boards = {upload.board: Board(upload.board)}
    unknown = [] if upload.board in boards else [unknown_board(upload.board, list(boards))]
    board = boards.get(upload.board, Board(upload.board))
    # Sending a failed file again is how one gets its logs, or finds out that the judge was at fault.
    return [
        *unknown,
        *preflight(project, upload, parcel.parts, board),
        *_of_history(project, parcel, blocks=False),
    ], board


def _of_history(project: Project, parcel: Parcel, blocks: bool) -> Iterator[Objection]:
    upload, ledger = parcel.upload, project.ledger
    for test in parcel.assembly.unserved_tests if parcel.assembly else ():
        yield Objection(
            "tests", f"no variant serves the test {test}", blocks=upload.mode in ("test", "leaderboard")
        )
    shapes = [shape for shape in ranked_shapes(project.problem) if shape.key in parcel.serving]
    bars = (
        ledger.objection(one.variant, shape, one.config, upload.gpu)
        for shape in shapes
        for one in [parcel.serving[shape.key]]
    )
    if row := earlier_failure(ledger, upload) or next(
        (row for row in bars if row and row.target == "kernelbot"), None
    ):
        which = f" in submission {row.submission_id}" if row.submission_id else ""
        reason = row.message.partition("\n")[0] or row.status
        cause = f"the judge has already failed this code{which}: {reason}"
        yield Objection("failed", cause, path=Path(upload.file_name), blocks=blocks)


def with_slow_checks(
    project: Project, parcel: Parcel, objections: list[Objection], observer: Observer, force: bool = False
) -> list[Objection]:
    """Adds the checks that run the file, unless a quick one has stopped the upload already.

    With `force`, they are skipped, and nothing stops it.
    """
    if force:
        return [replace(one, blocks=False) for one in objections]
    if any(one.blocks for one in objections):
        return objections
    failures = prove(project, parcel.assembly, Where(), observer).failures if parcel.assembly else []
    return [
        *objections,
        *(
            Objection("assembled", f"the whole file fails on {one.case}: {one.status}: {one.message}")
            for one in failures
        ),
        *emulation_objections(project, parcel.upload, parcel.parts, observer.note),
    ]


def submit(
    project: Project,
    courier: Courier,
    parcel: Parcel,
    board: Board,
    listen: bool = False,
    patience_s: float = math.inf,
) -> Submitted:
    """The same command follows the same entry, whether the earlier one was cut short or is still waiting."""
    entry = courier.queue.join(
        lambda entry: is_ours(project, entry) and entry.upload == parcel.upload,
        lambda: courier.queue.enqueue(parcel.upload, note_for(project.ledger, parcel, board), listen),
        courier.tell,
    )
    if not courier.queue.holds(entry):  # the other command has stored it
        return _with_place(courier, entry, _submitted(project, entry, read_outcome(entry)))
    if entry.state == "waiting":
        entry.listen = listen or parcel.upload.mode == "profile"
    return _with_place(courier, entry, settle(project, courier, entry, courier.deliver(entry, patience_s)))


def resume(project: Project, courier: Courier, patience_s: float = math.inf) -> Iterator[Submitted]:
    """Everything that earlier commands left in the queue, oldest first."""
    for entry in courier.queue.adopt(lambda entry: is_ours(project, entry)):
        yield _with_place(courier, entry, settle(project, courier, entry, courier.deliver(entry, patience_s)))


def is_ours(project: Project, entry: Entry) -> bool:
    """The tuner's entries share the queue, and only it can store them."""
    return (entry.note.get("by"), entry.note.get("problem")) == ("submit", project.problem.name)


def settle(project: Project, courier: Courier, entry: Entry, outcome: Outcome) -> Submitted:
    """Stores the outcome, and only then lets the queue forget it."""
    store_submission(project.ledger, entry, outcome)
    submitted = _submitted(project, entry, outcome)
    courier.queue.acknowledge(entry)
    return submitted


def _submitted(project: Project, entry: Entry, outcome: Outcome) -> Submitted:
    traces = tuple(_save_traces(project.workspace.results / "profiles", entry, outcome))
    return Submitted(
        entry.upload, entry.note["name"], outcome, traces=traces, untested=entry.note.get("untested", [])
    )


def _save_traces(folder: Path, entry: Entry, outcome: Outcome) -> Iterator[Path | None]:
    for index, profile in enumerate(outcome.profiles, start=1):
        path = folder / f"{outcome.submission_id or entry.key}-{index}.zip"
        if profile.trace:
            write_atomically(folder / ".gitignore", b"*\n")  # they run to megabytes
            write_atomically(path, profile.trace)
        yield path if profile.trace else None


def _with_place(courier: Courier, entry: Entry, submitted: Submitted) -> Submitted:
    if submitted.outcome.report.ranked:
        with contextlib.suppress(JudgeError):  # the verdict stands without it
            ranking = places(courier.client.ranking(entry.upload.board, entry.upload.gpu))
            me = str(entry.receipt.get("user_id"))
            return replace(submitted, place=next((one for one in ranking if one.user_id == me), None))
    return submitted
