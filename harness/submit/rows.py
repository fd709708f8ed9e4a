"""Storing a submission's rows, each with the variant that served its shape."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from harness.importer.rows import Attribution, Finding, submission_rows
from harness.kernelbot.board import Board, remembered_board
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.replies import Json
from harness.results.index import ResultsIndex
from harness.results.rows import Row, valid_text
from harness.submit.submission import ASSEMBLED, Submission


def note_for(index: ResultsIndex, submission: Submission, board: Board) -> Json:
    """All that its rows need of today's files, which may have changed by the time the result comes."""
    serving = {}
    for shape in index.problem.shapes:
        if result := submission.serving.get(shape.key):
            index.store.keep_source(result.variant.source)
            serving[shape.key] = asdict(Attribution.to(result.variant, shape, result.config))
    problem = {"problem": index.problem.name, "reference": index.problem.reference}
    known = remembered_board(index.problem, board.name).timeouts_s
    sent = {"name": valid_text(submission.name), "serving": serving, "untested": submission.untested}
    return {"by": "submit", **problem, **sent, "timeouts_s": {**known, **board.timeouts_s}}


def store_submission(
    index: ResultsIndex, entry: QueueEntry, outcome: Outcome, amend: Callable[[Row], Row] = lambda row: row
) -> list[Row]:
    """Ids come from the entry, so storing it again after a crash adds nothing. A refusal has no rows."""
    if outcome.verdict == "refused":
        return []
    attribute = partial(_attribute, entry, outcome)
    rows = submission_rows(index, entry, outcome, attribute, [entry.key], reference=entry.note["reference"])
    rows, stored = list(map(amend, rows)), {row.id for row in index.rows if row.stage == "judge"}
    index.add([row for row in rows if row.id not in stored])
    return rows


def _attribute(entry: QueueEntry, outcome: Outcome, finding: Finding) -> Attribution | None:
    part = entry.note["serving"].get(finding.shape.key)
    return Attribution(**part) if part and _speaks_of_part(entry, outcome, finding) else None


def _speaks_of_part(entry: QueueEntry, outcome: Outcome, finding: Finding) -> bool:
    """When an assembly fails as a whole, any part may be the cause, so none gets the blame or a time."""
    if finding.status == "ok" and outcome.verdict == "no_result":
        return False
    if entry.note["name"] != ASSEMBLED or outcome.passed:
        return True
    if finding.status == "ok":
        return entry.upload.mode == "benchmark"
    return finding.status == "wrong" and "failed_case" not in finding.extra
