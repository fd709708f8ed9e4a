"""The true verdict on a submission. To the server, a wrong answer and a runner outage both "succeeded"."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from harness.errors import UserError
from harness.kernelbot.log import MAX_MESSAGE, spec_text
from harness.kernelbot.profiles import Profile, read_profile
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.replies import (
    Json,
    Run,
    is_raw_result,
    mapping,
    mappings,
    parse_time,
    polled_runs,
    raw_runs,
    read_raw_results,
    read_receipt,
    stderr_of,
    text_of,
)
from harness.kernelbot.report import MODES, FailedRun, Report
from harness.records import USUAL_TIMEOUT_S

# Only `failed` says anything against the code. `refused` used no quota, and `rejected` is KernelGuard's.
JudgeVerdict = Literal["passed", "failed", "refused", "rejected", "no_result"]
_ENDED = ("succeeded", "failed", "timed_out", "hacked")
_NVCC_FAILED = "'NoneType' object has no attribute '__dict__'"


@dataclass(frozen=True)
class RunLog:
    run: str  # such as `test`, or `test (compilation)`
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Outcome:
    verdict: JudgeVerdict
    message: str = ""  # why it did not pass, in the judge's words where it has any
    submission_id: int | None = None
    report: Report = field(default_factory=Report)
    profiles: tuple[Profile, ...] = ()
    logs: tuple[RunLog, ...] = ()

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"


def job_status(receipt: Json) -> str:
    return text_of(mapping(receipt.get("job")), "status")


def has_ended(receipt: Json) -> bool:
    """`done` is written before the final status, so it counts only where there is no job."""
    return status in _ENDED if (status := job_status(receipt)) else receipt.get("done") is True


def read_outcome(entry: QueueEntry) -> Outcome:
    if entry.error and not entry.event:
        return Outcome("no_result" if entry.submission_id else "refused", entry.error, entry.submission_id)
    try:
        report = _report(entry)
    except UserError as error:
        return Outcome("no_result", f"the judge's log cannot be read: {error}", entry.submission_id)
    verdict, message = _verdict(entry, report)
    report.ranked = report.ranked and verdict == "passed"
    # What a secret run prints could give away its inputs.
    public = [run for run in _runs(entry) if not run.is_secret]
    profiles = tuple(read_profile(run) for run in public if run.mode.startswith("profile") and run.process)
    return Outcome(verdict, message, entry.submission_id, report, profiles, tuple(_logs(public)))


def _report(entry: QueueEntry) -> Report:
    report = Report()
    if entry.receipt:
        read_receipt(entry.receipt, report)
        if report.failure and report.failure.mode != "secret":
            report.failure = _sharpened(report.failure, entry)
    if (results := _results(entry)) and is_raw_result(results[0]):
        heard = read_raw_results(list(filter(is_raw_result, results)), line=1)[0]
        report.cases, report.environment = heard.cases, heard.environment
        report.failure = heard.failure or report.failure
    return report


def _verdict(entry: QueueEntry, report: Report) -> tuple[JudgeVerdict, str]:
    """Completes the report with failures that no run shows."""
    mode, runs, said = entry.upload.mode, _runs(entry), _complaint(entry)
    if job_status(entry.receipt) == "hacked" or "rejected by KernelGuard" in said:
        return "rejected", said or "Submission rejected by KernelGuard."
    if _NVCC_FAILED in said and not entry.upload.file_name.endswith(".py"):
        report.failure = FailedRun("test", "compile_error", "nvcc failed, and the judge keeps its output")
    if mode == "leaderboard" and report.score_us and not (report.ranked or report.failure):
        report.failure = FailedRun(
            "secret", "runtime_error", "the secret run is missing, so it is not ranked"
        )
    if report.failure:
        return "failed", "\n".join(filter(None, (*_failed_cases(report), report.failure.message, said)))
    if failed := next((run for run in runs if not run.passed), None):
        stderr = "" if failed.is_secret else stderr_of(failed.process)
        return "failed", "\n".join(filter(None, (f"the {failed.mode} run failed", stderr, said)))
    if empty := next(
        (run for run in runs if mode == "profile" and run.process.get("success") is False), None
    ):
        return "no_result", stderr_of(empty.process) or f"the profiler captured nothing in {empty.mode}"
    profile = f"profile.{entry.upload.capture.benchmark_index or 0}"
    expected = MODES if mode == "leaderboard" else (profile if mode == "profile" else mode,)
    made = {run.mode for run in runs if not run.is_secret}
    if missing := [name for name in expected if name not in made]:
        cause = f"the judge made no {missing[0].removesuffix('.0')} run, which says nothing of the code"
        cut = entry.listen and not entry.event
        guess = "the connection was lost, which cancels the job" if cut else "its runner may be down"
        return "no_result", f"{cause}: {said or guess}"
    if said or job_status(entry.receipt) in ("failed", "timed_out"):
        return "no_result", said or f"the job ended as {job_status(entry.receipt)}"
    if mode == "leaderboard" and not report.ranked:
        return "no_result", "the judge gave no score, so it is not ranked"
    return "passed", ""


def _runs(entry: QueueEntry) -> list[Run]:
    """Raw results say more than polling does, so they replace it."""
    raw = (run for index, result in enumerate(_results(entry)) for run in raw_runs(result, index > 0))
    return list({(run.is_secret, run.mode): run for run in (*polled_runs(entry.receipt), *raw)}.values())


def _sharpened(failure: FailedRun, entry: QueueEntry) -> FailedRun:
    """Polling gives no exit code. A timeout leaves an empty log, but so may a crash, which comes sooner."""
    public = (run for run in polled_runs(entry.receipt) if not run.is_secret)
    run = next((run for run in public if run.mode == failure.mode), None)
    if run is None or run.log is None or "check" in run.log:
        return failure
    if not run.log and _seconds(run) >= entry.note.get("timeouts_s", {}).get(failure.mode, USUAL_TIMEOUT_S):
        return FailedRun(failure.mode, "timeout", f"the {failure.mode} run timed out")
    cause = f"the {failure.mode} run crashed, or the file failed to import or compile"
    return failure._replace(message=f"{cause}; the same command with --logs shows the judge's stderr")


def _seconds(run: Run) -> float:
    start, end = parse_time(run.start), parse_time(run.end)
    return (end - start).total_seconds() if start and end else 0.0


def _failed_cases(report: Report) -> list[str]:
    cases = (case for by_spec in report.cases.values() for case in by_spec.values())
    return [f"{spec_text(case.spec)}: {case.message or 'wrong'}" for case in cases if case.status == "wrong"]


def _complaint(entry: QueueEntry) -> str:
    texts = (
        mapping(entry.receipt.get("job")).get("error"),
        *(entry.event.get(key) for key in ("detail", "raw_error")),
        *(result.get("error") for result in _results(entry)[:1]),
    )
    return "\n".join(dict.fromkeys(str(text)[:MAX_MESSAGE] for text in texts if text))


def _logs(runs: list[Run]) -> Iterator[RunLog]:
    for run in runs:
        for name, process in ((f"{run.mode} (compilation)", run.compilation), (run.mode, run.process)):
            stdout, stderr = (str(process.get(key) or "") for key in ("stdout", "stderr"))
            if stdout or stderr:
                yield RunLog(name, stdout, stderr)


def _results(entry: QueueEntry) -> list[Json]:
    """The public one, then in leaderboard mode the secret one."""
    return mappings(entry.event.get("results"))
