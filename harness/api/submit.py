"""Submitting from start to end, and what that returns."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TypeVar

from harness.errors import UserError
from harness.files import check_output, write_output
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.log import CaseResult, match_shape, spec_text
from harness.kernelbot.outcome import RunLog
from harness.kernelbot.report import Mode
from harness.kernelbot.rules import SUFFIXES, Diagnostic
from harness.kernelbot.submitter import Submitter
from harness.profiler.judged import summarise
from harness.profiler.records import Profile
from harness.project import Project
from harness.public import Record
from harness.records import Shape, digest
from harness.submit import sending
from harness.submit.checks import dry_run_checks, live_checks, with_slow_checks
from harness.submit.profiling import on_board
from harness.submit.submission import Submission
from harness.submit.without_card import CardlessResult
from harness.targets.recorder import Observer
from harness.variants.variant import Variant

R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class JudgedCase:
    case: str | None  # such as S1, if it is one of the problem's
    spec: str
    status: str
    message: str
    latency_us: float | None
    err_us: float | None
    best_us: float | None
    worst_us: float | None

    @classmethod
    def of(cls, case: CaseResult, known: Sequence[Shape] = ()) -> "JudgedCase":
        shape = match_shape(case.spec, known)
        figures = case.mean_us, case.err_us, case.best_us, case.worst_us
        return cls(shape.name if shape else None, spec_text(case.spec), case.status, case.message, *figures)


@dataclass(frozen=True)
class ProfiledCase:
    spec: str
    profiler: str
    table: str
    trace: Path | str  # a file, or the address of one too large to send
    profile: Profile | None  # the summary, as `harness profile` gives it


@dataclass(frozen=True)
class SubmitResult(Record):
    leaderboard: str
    gpu: str
    mode: str
    variant: str
    file_name: str
    source: str  # the hash of what was sent
    bytes: int
    passed: bool
    dry_run: bool = False
    origins: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)
    objections: list[Diagnostic] = field(default_factory=list)
    checked: list[CardlessResult] = field(default_factory=list)  # each case that was tried without the card
    verdict: str | None = None  # none in a dry run
    submission_id: int | None = None
    message: str = ""
    tests: list[JudgedCase] = field(default_factory=list)
    benchmarks: list[JudgedCase] = field(default_factory=list)
    ranked_benchmarks: list[JudgedCase] = field(default_factory=list)
    profiles: list[ProfiledCase] = field(default_factory=list)
    logs: list[RunLog] = field(default_factory=list)
    score_us: float | None = None
    ranked: bool = False
    rank: int | None = None
    best_rank: int | None = None  # which an earlier submission may hold
    detail: sending.Submitted | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class ResumeResult(Record):
    submissions: list[SubmitResult]
    passed: bool


def checked_output(output: str | PathLike[str] | None, wanted: str | None, dry_run: bool) -> Path | None:
    """Before anything is sent, so that a verdict is not lost to a bad name."""
    if output is None:
        return None
    check_output(path := Path(output), [Path(wanted)] if wanted else [])
    if not dry_run and path.suffix in SUFFIXES:
        raise UserError("would get the verdict, which is JSON; --dry-run saves the upload instead", path)
    return path


def saved(result: R, path: Path | None) -> R:
    if path:
        write_output(path, f"{json.dumps(result.to_json(), indent=2)}\n")
    return result


def dry_run(project: Project, submission: Submission, force: bool, observer: Observer) -> SubmitResult:
    submission = on_board(project.problem, submission)
    found = with_slow_checks(project, submission, dry_run_checks(project, submission), observer, force)
    return replace(_checked(submission, *found), dry_run=True)


def send(
    project: Project,
    submission: Submission,
    observer: Observer,
    on_checked: Callable[[SubmitResult], None],
    *,
    yes: bool,
    force: bool,
    logs: bool,
    wait_s: float,
) -> SubmitResult:
    upload = submission.upload
    with sending.open_submitter(project, observer.waiting) as submitter:
        quick, board = live_checks(project, submitter, submission)
        submission = on_board(project.problem, submission, board)
        checked = _checked(submission, *with_slow_checks(project, submission, quick, observer, force))
        on_checked(checked)
        question = f"Make a ranked submission, under your name, to {upload.board} on {upload.gpu}?"
        if not checked.passed or (upload.mode == "leaderboard" and not (yes or observer.confirm(question))):
            return replace(checked, verdict="not_sent", passed=False)
        with _telling_what_is_left(project, submitter, observer):
            submitted = sending.submit(project, submitter, submission, board, logs, wait_s)
    return _judged(project, checked, submitted, submission.parts)


def resume(
    project: Project, observer: Observer, each: Callable[[SubmitResult], None], wait_s: float
) -> ResumeResult:
    results = []
    with (
        sending.open_submitter(project, observer.waiting) as submitter,
        _telling_what_is_left(project, submitter, observer),
    ):
        for submitted in sending.resume(project, submitter, wait_s):
            checked = _checked(Submission(submitted.upload, submitted.name), [])
            results.append(_judged(project, checked, submitted))
            each(results[-1])
    return ResumeResult(results, all(one.passed for one in results))


@contextlib.contextmanager
def _telling_what_is_left(project: Project, submitter: Submitter, observer: Observer) -> Iterator[None]:
    try:
        yield
    except (JudgeError, KeyboardInterrupt):
        if any(sending.is_ours(project, entry) for entry in submitter.queue.entries()):
            observer.note("It stays in the queue: `harness submit --resume` goes on from here.")
        raise


def _checked(
    submission: Submission, found: list[Diagnostic], cases: Sequence[CardlessResult] = ()
) -> SubmitResult:
    upload = submission.upload
    return SubmitResult(
        leaderboard=upload.board,
        gpu=upload.gpu,
        mode=upload.mode,
        variant=submission.name,
        file_name=upload.file_name,
        source=digest(upload.source),
        bytes=len(upload.source.encode()),
        passed=not any(one.blocks for one in found),
        origins=list(submission.origins),
        warnings=list(submission.warnings),
        untested=submission.untested,
        objections=found,
        checked=list(cases),
    )


def _judged(
    project: Project, checked: SubmitResult, submitted: sending.Submitted, parts: Sequence[Variant] = ()
) -> SubmitResult:
    outcome, report, place = submitted.outcome, submitted.outcome.report, submitted.place

    def cases(mode: Mode) -> list[JudgedCase]:
        known = project.problem.tests if mode == "test" else project.problem.shapes
        return [JudgedCase.of(case, known) for case in report.cases.get(mode, {}).values()]

    profiles = [
        ProfiledCase(
            spec_text(one.spec),
            one.profiler,
            one.table,
            trace or one.download_url,
            summarise(project, one, submitted.upload, parts),
        )
        for one, trace in zip(outcome.profiles, submitted.traces, strict=True)
    ]
    return replace(
        checked,
        variant=submitted.name,
        passed=outcome.passed,
        warnings=[*checked.warnings, *filter(None, [submitted.warning])],
        untested=list(submitted.untested),
        verdict=outcome.verdict,
        submission_id=outcome.submission_id,
        message=outcome.message,
        tests=cases("test"),
        benchmarks=cases("benchmark"),
        ranked_benchmarks=cases("leaderboard"),
        profiles=profiles,
        logs=list(outcome.logs),
        score_us=report.score_us,
        ranked=report.ranked,
        rank=place.rank if place and place.submission_id == outcome.submission_id else None,
        best_rank=place.rank if place else None,
        detail=submitted,
    )
