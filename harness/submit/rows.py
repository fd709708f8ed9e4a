"""A submission's rows: one for the whole, and one for each shape that it timed or failed."""

from collections.abc import Callable
from typing import Any

from harness.importer.rows import ShapeOutcome, findings_of, outcome_of_whole
from harness.kernelbot.board import Board, remembered_board
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.replies import Json
from harness.records import canonical_json, digest
from harness.results.index import ResultsIndex
from harness.results.rows import Row, code_columns, valid_text
from harness.submit.submission import ASSEMBLED, Submission


def note_for(index: ResultsIndex, submission: Submission, board: Board) -> Json:
    """All that its rows need of today's files, which may have changed by the time the result comes."""
    serving = {}
    for shape in index.problem.shapes:
        if result := submission.serving.get(shape.key):
            variant, candidate = result.variant, result.variant.render(shape, result.config)
            serving[shape.key] = {
                "columns": code_columns(candidate),
                "source": index.store.keep_source(variant.source),
                "edits": variant.edits(shape, candidate.config),
            }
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
    findings = [finding for finding in findings_of(outcome.report, index.problem)[0] if finding.shape.name]
    source = index.store.keep_source(entry.upload.source)
    rows = []
    for finding in (outcome_of_whole(entry.upload, outcome), *findings):
        columns: dict[str, Any] = {"variant": entry.note["name"], "candidate": source}
        extra = {**finding.extra, "source": source, "edits": [], "upload": source}
        part = entry.note["serving"].get(finding.shape.key)
        if part and _speaks_of_part(entry, outcome, finding):
            columns = part["columns"]
            extra |= {"source": part["source"], "edits": part["edits"], **part.get("extra", {})}
        if entry.upload.mode == "leaderboard":
            extra["ranked"] = outcome.report.ranked
        row = finding.as_row(
            index,
            id=digest(canonical_json([entry.key, finding.protocol, finding.shape.key, finding.status])),
            reference=entry.note["reference"],
            device=entry.upload.gpu,
            environment=outcome.report.environment,
            stage="judge",
            submission_id=outcome.submission_id,
            extra=extra,
            **columns,
        )
        rows.append(amend(row))
    stored = {row.id for row in index.rows if row.stage == "judge"}
    index.add([row for row in {row.id: row for row in rows}.values() if row.id not in stored])
    return rows


def _speaks_of_part(entry: QueueEntry, outcome: Outcome, finding: ShapeOutcome) -> bool:
    """When an assembly fails as a whole, any part may be the cause, so none gets the blame or a time."""
    if finding.status == "ok" and outcome.verdict == "no_result":
        return False
    if entry.note["name"] != ASSEMBLED or outcome.passed:
        return True
    if finding.status == "ok":
        return entry.upload.mode == "benchmark"
    return finding.status == "wrong" and "failed_case" not in finding.extra
