"""Showing what the judge said of a submission."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from harness.cli.output import Cell, Output, latency, text
from harness.kernelbot.log import CaseResult, Spec, match_shape, spec_text
from harness.kernelbot.report import Mode
from harness.records import Problem, digest
from harness.submit.sending import Submitted

_HEADINGS: dict[Mode, str] = {"test": "Tests", "benchmark": "Benchmark", "leaderboard": "Ranked benchmark"}
_LAST_WORDS = {
    "passed": "Passed.",
    "failed": "Failed.",
    "refused": "Refused, at no cost in quota.",
    "rejected": "Rejected by KernelGuard.",
    "no_result": "No result.",
}


def verdict_document(problem: Problem, submitted: Submitted) -> dict[str, Any]:
    upload, outcome, report = submitted.upload, submitted.outcome, submitted.outcome.report
    cases = {
        mode: [_case_document(problem, mode, case) for case in report.cases.get(mode, {}).values()]
        for mode in _HEADINGS
    }
    profiles = [
        {
            "spec": spec_text(one.spec),
            "profiler": one.profiler,
            "table": one.table,
            "trace": trace or one.download_url,
        }
        for one, trace in zip(outcome.profiles, submitted.traces, strict=True)
    ]
    place = submitted.place
    return {
        "leaderboard": upload.board,
        "gpu": upload.gpu,
        "mode": upload.mode,
        "variant": submitted.name,
        "source": digest(upload.source),
        "submission_id": outcome.submission_id,
        "verdict": outcome.verdict,
        "passed": outcome.passed,
        "message": outcome.message,
        "tests": cases["test"],
        "benchmarks": cases["benchmark"],
        "ranked_benchmarks": cases["leaderboard"],
        "profiles": profiles,
        "logs": list(map(asdict, outcome.logs)),
        "untested": submitted.untested,
        "score_us": report.score_us,
        "ranked": report.ranked,
        "rank": place.rank if place and place.submission_id == outcome.submission_id else None,
        "best_rank": place.rank if place else None,
    }


def show_verdict(output: Output, problem: Problem, submitted: Submitted) -> None:
    upload, outcome, report = submitted.upload, submitted.outcome, submitted.outcome.report
    if outcome.submission_id:
        where = f"{upload.board}, {upload.gpu}, {upload.mode} mode"
        output.line(f"Submission {outcome.submission_id}: {upload.file_name} on {where}", "bold")
    for mode, heading in _HEADINGS.items():
        if cases := report.cases.get(mode):
            output.line(f"\n{heading}", "bold")
            _show_cases(output, problem, mode, cases.values())
    for profile, trace in zip(outcome.profiles, submitted.traces, strict=True):
        output.line(f"\n{_label(problem, 'benchmark', profile.spec)}: {profile.profiler}", "bold")
        output.line(profile.table)
        if trace or profile.download_url:
            output.line(f"Trace: {trace or profile.download_url}")
    for log in outcome.logs:
        for name, printed in (("stdout", log.stdout), ("stderr", log.stderr)):
            if printed.strip():
                output.line(f"\n{log.run}: {name}", "bold")
                output.line(printed.rstrip())
    if report.score_us:
        output.line(f"\nScore: {latency(report.score_us)}, {_result(submitted)}", "bold")
    if outcome.message:
        output.line(f"\n{outcome.message}")
    show_untested(output, submitted.untested if outcome.passed else ())
    output.line(_LAST_WORDS[outcome.verdict], "bold green" if outcome.passed else "bold red")


def show_untested(output: Output, kernels: Sequence[str]) -> None:
    if kernels:
        output.line("No test reaches these kernels; `--mode benchmark` checks their answers:", "yellow")
        for kernel in kernels:
            output.line(f"  {kernel}", "yellow")


def _show_cases(output: Output, problem: Problem, mode: Mode, cases: Iterable[CaseResult]) -> None:
    rows: list[tuple[Cell, ...]] = [
        (
            _label(problem, mode, case.spec),
            text(case.status, "green" if case.status == "ok" else "red"),
            *map(latency, (case.mean_us, case.err_us, case.best_us, case.worst_us)),
        )
        for case in cases
    ]
    headings = ("case", "result") if mode == "test" else ("case", "result", ">mean", ">±", ">best", ">worst")
    output.table(headings, (row[: len(headings)] for row in rows))


def _result(submitted: Submitted) -> str:
    outcome, place = submitted.outcome, submitted.place
    if not outcome.report.ranked:
        return "not ranked"
    if place is None:
        return "ranked"
    if place.submission_id == outcome.submission_id:
        return f"rank {place.rank}"
    return f"and your submission {place.submission_id} keeps rank {place.rank} with {latency(place.score_us)}"


def _case_document(problem: Problem, mode: Mode, case: CaseResult) -> dict[str, Any]:
    shape = match_shape(case.spec, problem.tests if mode == "test" else problem.shapes)
    figures = {
        "latency_us": case.mean_us,
        "err_us": case.err_us,
        "best_us": case.best_us,
        "worst_us": case.worst_us,
    }
    named = {"case": shape.name if shape else None, "spec": spec_text(case.spec)}
    return {**named, "status": case.status, "message": case.message, **({} if mode == "test" else figures)}


def _label(problem: Problem, mode: Mode, spec: Spec) -> str:
    return str(match_shape(spec, problem.tests if mode == "test" else problem.shapes) or spec_text(spec))
