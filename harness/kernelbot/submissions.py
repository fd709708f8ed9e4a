"""Listing, showing and deleting my submissions on KernelBot. None of these needs a workspace."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from harness.files import check_output, write_output
from harness.kernelbot.account import load_account
from harness.kernelbot.client import MOST_LISTED, Client
from harness.kernelbot.log import MAX_MESSAGE, JudgedCase, case_results
from harness.kernelbot.outcome import has_ended, job_status
from harness.kernelbot.replies import Json, Run, identifier, mapping, parse_time, polled_runs, text_of
from harness.kernelbot.report import MODES
from harness.public import Record
from harness.records import digest


@dataclass(frozen=True)
class ListedSubmission:
    submission_id: int | None
    leaderboard: str
    file_name: str
    time: datetime | None
    done: bool
    gpu: str
    score_us: float | None  # only if it is ranked


@dataclass(frozen=True)
class SubmissionList(Record):
    submissions: list[ListedSubmission]


@dataclass(frozen=True)
class JudgedRun:
    mode: str
    gpu: str
    secret: bool
    passed: bool | None
    score_us: float | None
    start: datetime | None
    end: datetime | None
    cases: list[JudgedCase]  # the server gives them only for public tests and benchmarks


@dataclass(frozen=True)
class ShownSubmission(Record, ListedSubmission):
    job: str  # the server's word for its state, which says nothing of the code
    message: str
    runs: list[JudgedRun]
    source: str  # the hash of the code
    code: str | None


@dataclass(frozen=True)
class DeleteResult(Record):
    submission_id: int
    deleted: bool


def list_submissions(leaderboard: str | None, limit: int) -> SubmissionList:
    """Newest first."""
    found: list[Json] = []
    with Client(load_account()) as client:
        for offset in range(0, limit, MOST_LISTED):
            found += (page := client.submissions(leaderboard, min(limit - offset, MOST_LISTED), offset))
            if len(page) < MOST_LISTED:
                break
    return SubmissionList(list(map(_listed, found)))


def show(submission_id: int, with_code: bool = True, output: Path | None = None) -> ShownSubmission:
    if output:
        check_output(output)
    with Client(load_account()) as client:
        shown = _shown(client.receipt(submission_id))
    if output:
        write_output(output, shown.code or "")
    return shown if with_code else replace(shown, code=None)


def delete(submission_id: int, confirm: Callable[[ShownSubmission, str], bool]) -> DeleteResult:
    """`confirm` gets the submission, and a question that says what would be lost."""
    with Client(load_account()) as client:
        shown = _shown(client.receipt(submission_id))
        remarks = (
            "Its score leaves the board. " * (shown.score_us is not None),
            "Its job has not ended, and runs on. " * (not shown.done),
        )
        what = f"submission {submission_id} ({shown.file_name} on {shown.leaderboard})"
        if is_agreed := confirm(shown, f"{''.join(remarks)}Delete {what} from KernelBot for good?"):
            client.delete(submission_id)
    return DeleteResult(submission_id, is_agreed)


def _listed(listed: Json) -> ListedSubmission:
    runs = polled_runs(listed)
    # A receipt keeps the public score of a submission whose secret run failed.
    stands = all(run.passed is not False for run in runs) and job_status(listed) in ("", "succeeded")
    return ListedSubmission(
        submission_id=identifier(listed.get("id")),
        leaderboard=text_of(listed, "leaderboard_name"),
        file_name=text_of(listed, "file_name"),
        time=parse_time(text_of(listed, "submission_time")),
        done=has_ended(listed),
        gpu=", ".join(dict.fromkeys(run.gpu for run in runs)),
        score_us=next((run.score_us for run in runs if run.score_us and stands and not run.is_secret), None),
    )


def _shown(receipt: Json) -> ShownSubmission:
    code, order = str(receipt.get("code") or ""), {str(mode): place for place, mode in enumerate(MODES)}
    runs = sorted(polled_runs(receipt), key=lambda run: (run.is_secret, order.get(run.mode, 0), run.start))
    return ShownSubmission(
        **vars(_listed(receipt)),
        job=job_status(receipt),
        message=str(mapping(receipt.get("job")).get("error") or "")[:MAX_MESSAGE],
        runs=list(map(_run, runs)),
        source=digest(code.encode(errors="replace").decode()),
        code=code,
    )


def _run(run: Run) -> JudgedRun:
    cases = case_results(run.log or {}, "test" if run.mode == "test" else "benchmark")
    return JudgedRun(
        mode=run.mode,
        gpu=run.gpu,
        secret=run.is_secret,
        passed=run.passed,
        score_us=run.score_us,
        start=parse_time(run.start),
        end=parse_time(run.end),
        cases=[JudgedCase.of(case) for case in cases],
    )
