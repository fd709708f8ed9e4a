"""Showing what the judge said of a submission."""

from collections.abc import Sequence

from harness.cli.output import Cell, Output, latency, text
from harness.cli.profile_text import show_profile
from harness.kernelbot.log import JudgedCase, parse_spec
from harness.records import Shape
from harness.submit.result import SubmitResult

_LAST_WORDS = {
    "passed": "Passed.",
    "failed": "Failed.",
    "refused": "Refused, at no cost in quota.",
    "rejected": "Rejected by KernelGuard.",
    "no_result": "No result.",
}


def show_verdict(output: Output, result: SubmitResult) -> None:
    if result.verdict not in _LAST_WORDS:  # it was not sent
        return
    if result.late_warning:
        output.note(f"warning: {result.late_warning}")
    if result.submission_id:
        where = f"{result.leaderboard}, {result.gpu}, {result.mode} mode"
        output.line(f"Submission {result.submission_id}: {result.file_name} on {where}", "bold")
    runs = {
        "Tests": result.tests,
        "Benchmark": result.benchmarks,
        "Ranked benchmark": result.ranked_benchmarks,
    }
    for heading, cases in runs.items():
        if cases:
            output.line(f"\n{heading}", "bold")
            show_cases(output, cases, is_timed=cases is not result.tests)
    for profile in result.profiles:
        output.line(f"\n{profile.spec}: {profile.profiler}", "bold")
        if not profile.profile or not profile.profile.kernels:
            output.line(profile.table)
        if profile.profile:
            show_profile(output, profile.profile)
        if profile.trace:
            output.line(f"Trace: {profile.trace}")
    for log in result.logs:
        for name, printed in (("stdout", log.stdout), ("stderr", log.stderr)):
            if printed.strip():
                output.line(f"\n{log.run}: {name}", "bold")
                output.line(printed.rstrip())
    if result.score_us:
        output.line(f"\nScore: {latency(result.score_us)}, {_rank(result)}", "bold")
    if result.message:
        output.line(f"\n{result.message}")
    show_untested(output, result.untested if result.passed else ())
    output.line(_LAST_WORDS[result.verdict], "bold green" if result.passed else "bold red")


def show_untested(output: Output, kernels: Sequence[str]) -> None:
    if kernels:
        output.line("No test reaches these kernels; `--mode benchmark` checks their answers:", "yellow")
        for kernel in kernels:
            output.line(f"  {kernel}", "yellow")


def show_cases(output: Output, cases: list[JudgedCase], is_timed: bool) -> None:
    rows: list[tuple[Cell, ...]] = [
        (
            str(Shape(case.case, dict(parse_spec(case.spec) or ()))) if case.case else case.spec,
            text(case.status, "green" if case.status == "ok" else "red"),
            *map(latency, (case.latency_us, case.err_us, case.best_us, case.worst_us)),
        )
        for case in cases
    ]
    headings = ("case", "result", ">mean", ">±", ">best", ">worst") if is_timed else ("case", "result")
    output.table(headings, (row[: len(headings)] for row in rows))


def _rank(result: SubmitResult) -> str:
    place = result.place
    if not result.ranked or place is None:
        return "ranked" if result.ranked else "not ranked"
    if place.submission_id == result.submission_id:
        return f"rank {place.rank}"
    return f"and your submission {place.submission_id} keeps rank {place.rank} with {latency(place.score_us)}"
