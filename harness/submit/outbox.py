"""One command's uploads, from the queue to the store, where each row names the variant that served."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from harness.files import write_atomically
from harness.importer.rows import Attribution, Finding, submission_rows
from harness.kernelbot.account import load_account
from harness.kernelbot.board import Board, remembered_board
from harness.kernelbot.client import Client
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.profiles import Profile
from harness.kernelbot.queue import Queue, QueueEntry
from harness.kernelbot.submitter import Submitter
from harness.project import Project
from harness.results.rows import Row, valid_text
from harness.submit.submission import ASSEMBLED, Submission


@dataclass
class Outbox(Submitter):
    project: Project = field(kw_only=True)
    command: str = field(kw_only=True)

    def is_ours(self, entry: QueueEntry) -> bool:
        """The commands share the queue, and each can store only its own entries."""
        return (entry.note.get("by"), entry.note.get("problem")) == (self.command, self.project.problem.name)

    def note_for(self, submission: Submission, board: Board) -> dict[str, Any]:
        """All that its rows need of today's files, which may have changed by the time the result comes."""
        problem, serving = self.project.problem, {}
        for shape in problem.shapes:
            if result := submission.serving.get(shape.key):
                self.project.index.store.keep_source(result.variant.source)
                serving[shape.key] = asdict(Attribution.to(result.variant, shape, result.config))
        owner = {"by": self.command, "problem": problem.name, "reference": problem.reference}
        known = remembered_board(problem, board.name).timeouts_s
        sent = {"name": valid_text(submission.name), "serving": serving, "untested": submission.untested}
        return {**owner, **sent, "timeouts_s": {**known, **board.timeouts_s}}

    def store(
        self, entry: QueueEntry, outcome: Outcome, amend: Callable[[Row], Row] = lambda row: row
    ) -> list[Row]:
        """Ids come from the entry, so storing it again after a crash adds nothing. A refusal has no rows."""
        if outcome.verdict == "refused":
            return []
        index, attribute = self.project.index, partial(_attribute, entry, outcome)
        rows = submission_rows(
            index, entry, outcome, attribute, [entry.key], reference=entry.note["reference"]
        )
        rows, stored = list(map(amend, rows)), {row.id for row in index.rows if row.stage == "judge"}
        index.add([row for row in rows if row.id not in stored])
        return rows

    def settle(self, entry: QueueEntry, outcome: Outcome) -> None:
        """Stores the outcome with its traces, and only then lets the queue forget it."""
        self.store(entry, outcome)
        for path, profile in self.traces(entry, outcome).items():
            if profile.trace:
                write_atomically(path.with_name(".gitignore"), b"*\n")  # they run to megabytes
                write_atomically(path, profile.trace)
        self.queue.acknowledge(entry)

    def traces(self, entry: QueueEntry, outcome: Outcome) -> dict[Path, Profile]:
        """The profiles, by where each one's trace is kept."""
        folder, name = self.project.workspace.results / "profiles", outcome.submission_id or entry.key
        return {folder / f"{name}-{number}.zip": sent for number, sent in enumerate(outcome.profiles, 1)}


@contextlib.contextmanager
def open_outbox(
    project: Project, command: str, tell: Callable[[str], None], login_needed: bool = True
) -> Iterator[Outbox]:
    with Client(load_account(login_needed)) as client, Queue(project.workspace.queue, client.url) as queue:
        yield Outbox(client, queue, tell, project=project, command=command)


def _attribute(entry: QueueEntry, outcome: Outcome, finding: Finding) -> Attribution | None:
    part = entry.note["serving"].get(finding.shape.key)
    return Attribution(**part) if part and _speaks_of_part(entry, outcome, finding) else None


def _speaks_of_part(entry: QueueEntry, outcome: Outcome, finding: Finding) -> bool:
    """When an assembly fails as a whole, any part may be the cause, so none gets the blame or a time."""
    if entry.note["name"] != ASSEMBLED or outcome.passed:
        return True
    if finding.status == "ok":
        return entry.upload.mode == "benchmark"
    return finding.status == "wrong" and "failed_case" not in finding.extra
