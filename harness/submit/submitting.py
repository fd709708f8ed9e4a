"""Submitting from start to end: the checks, the upload and the verdict."""

import contextlib
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeVar

from harness.errors import UserError
from harness.files import check_output, write_output
from harness.kernelbot.board import Place, places
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.log import JudgedCase, spec_text
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.report import Mode
from harness.kernelbot.rules import SUFFIXES, Diagnostic
from harness.profiler.judged import summarise
from harness.project import Project
from harness.public import Record
from harness.records import digest
from harness.submit.checks import live_checks, upload_checks, with_slow_checks
from harness.submit.outbox import Outbox, open_outbox
from harness.submit.profiling import on_board
from harness.submit.result import ProfiledCase, ResumeResult, SubmitResult
from harness.submit.submission import Submission
from harness.targets.emulated import CardlessResult
from harness.targets.recorder import Observer
from harness.variants.source_map import SourceMap
from harness.variants.variant import Variant

R = TypeVar("R", bound=Record)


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
    found = with_slow_checks(project, submission, upload_checks(project, submission), observer, force)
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
    with open_outbox(project, "submit", observer.waiting) as outbox:
        quick, board = live_checks(project, outbox.client, submission)
        submission = on_board(project.problem, submission, board)
        checked = _checked(submission, *with_slow_checks(project, submission, quick, observer, force))
        on_checked(checked)
        upload = submission.upload
        question = f"Make a ranked submission, under your name, to {upload.board} on {upload.gpu}?"
        if not checked.passed or (upload.mode == "leaderboard" and not (yes or observer.confirm(question))):
            return replace(checked, verdict="not_sent", passed=False)
        # The same command follows the same entry, whether the earlier one was cut short or is still waiting.
        entry = outbox.queue.join(upload, outbox.note_for(submission, board), outbox.is_ours, outbox.tell)
        if entry.state == "waiting":
            entry.listen = logs or upload.mode == "profile"
        return _judged(outbox, checked, entry, _finish(outbox, entry, wait_s, observer), submission.parts)


def resume(
    project: Project, observer: Observer, each: Callable[[SubmitResult], None], wait_s: float
) -> ResumeResult:
    """Everything that earlier commands left in the queue, oldest first."""
    results = []
    with open_outbox(project, "submit", observer.waiting) as outbox:
        for entry in outbox.queue.adopt(outbox.is_ours):
            checked = _checked(Submission(entry.upload, entry.note["name"]), [])
            results.append(_judged(outbox, checked, entry, _finish(outbox, entry, wait_s, observer)))
            each(results[-1])
    return ResumeResult(results, all(result.passed for result in results))


def _finish(outbox: Outbox, entry: QueueEntry, wait_s: float, observer: Observer) -> Outcome:
    try:
        outcome = outbox.deliver(entry, wait_s)
        if outbox.queue.holds(entry):  # or else the command that it followed has stored it
            outbox.settle(entry, outcome)
    except (JudgeError, KeyboardInterrupt):
        observer.note("It stays in the queue: `harness submit --resume` goes on from here.")
        raise
    return outcome


def _checked(
    submission: Submission, found: list[Diagnostic], cases: Sequence[CardlessResult] = ()
) -> SubmitResult:
    upload, assembly = submission.upload, submission.assembly
    return SubmitResult(
        leaderboard=upload.board,
        gpu=upload.gpu,
        mode=upload.mode,
        variant=submission.name,
        file_name=upload.file_name,
        source=digest(upload.source),
        bytes=len(upload.source.encode()),
        passed=not any(objection.blocks for objection in found),
        origins=list(map(str, assembly.origins)) if assembly else [],
        warnings=list(assembly.warnings) if assembly else [],
        untested=submission.untested,
        objections=found,
        checked=list(cases),
    )


def _judged(
    outbox: Outbox, checked: SubmitResult, entry: QueueEntry, outcome: Outcome, parts: Sequence[Variant] = ()
) -> SubmitResult:
    project, report = outbox.project, outcome.report
    translated = SourceMap.of(entry.upload.source, parts).translated
    place = _my_place(outbox, entry) if report.ranked else None

    def cases(mode: Mode) -> list[JudgedCase]:
        known = project.problem.tests if mode == "test" else project.problem.shapes
        return [JudgedCase.of(case, known) for case in report.cases.get(mode, {}).values()]

    profiles = [
        ProfiledCase(
            spec_text(sent.spec),
            sent.profiler,
            sent.table,
            trace if sent.trace else sent.download_url,
            summarise(project, sent, entry.upload, parts),
        )
        for trace, sent in outbox.traces(entry, outcome).items()
    ]
    return replace(
        checked,
        variant=entry.note["name"],
        passed=outcome.passed,
        warnings=[*checked.warnings, *filter(None, [entry.warning])],
        untested=entry.note.get("untested", []),
        verdict=outcome.verdict,
        submission_id=outcome.submission_id,
        message=translated(outcome.message),
        tests=cases("test"),
        benchmarks=cases("benchmark"),
        ranked_benchmarks=cases("leaderboard"),
        profiles=profiles,
        logs=[replace(log, stderr=translated(log.stderr)) for log in outcome.logs],
        score_us=report.score_us,
        ranked=report.ranked,
        rank=place.rank if place and place.submission_id == outcome.submission_id else None,
        best_rank=place.rank if place else None,
        place=place,
        late_warning=entry.warning,
    )


def _my_place(outbox: Outbox, entry: QueueEntry) -> Place | None:
    with contextlib.suppress(JudgeError):  # the verdict stands without it
        ranking = places(outbox.client.ranking(entry.upload.board, entry.upload.gpu))
        return next((place for place in ranking if place.user_id == str(entry.receipt.get("user_id"))), None)
    return None
