"""A self-test as a table to paste into a bug report, and as JSON."""

from collections.abc import Sequence
from typing import Any

from harness.api.doctor import SelfTest
from harness.cli.output import Cell, Output, counted, knobs, latency, text
from harness.records import Measurement, Shape


def document(report: SelfTest) -> dict[str, Any]:
    cases = [
        {
            "variant": variant,
            "case": one.job.shape.name,
            "args": one.job.shape.args,
            "config": one.job.candidate.config,
            "status": one.status,
            "latency_us": one.latency_us,
            "protocol": one.protocol,
            "build_s": one.build_s,
            "message": one.message,
        }
        for variant, results in report.results.items()
        for one in results
    ]
    return {
        "problem": report.problem.name,
        "device": report.device.name,
        "passed": report.passed,
        "cases": cases,
        "skipped": report.skipped,
    }


def show(output: Output, report: SelfTest) -> None:
    problem, device = report.problem, report.device
    protocols = sorted({one.protocol for results in report.results.values() for one in results} - {""})
    output.line()
    output.line(", ".join([f"{problem.name} on {device.name} ({device.arch})", *protocols]), "bold")
    if report.results:
        rows = [
            (variant, _tests(results, problem.tests), *(_timing(results, shape) for shape in problem.shapes))
            for variant, results in report.results.items()
        ]
        headings = ("variant", ">tests", *(f">{shape.name}" for shape in problem.shapes))
        output.table(headings, rows, wrap=False)
    for variant, reason in report.skipped.items():
        output.line(f"skipped {variant}: {reason}")
    _show_failures(output, report.failures)
    if report.passed:
        output.line("Passed.", "bold green")
    else:
        cause = counted(len(report.failures), "case") if report.results else "no variant can run here"
        output.line(f"Failed: {cause}.", "bold red")


def _tests(results: Sequence[Measurement], tests: Sequence[Shape]) -> Cell:
    passes = [one.status == "ok" for one in results if one.job.shape in tests]
    return text(f"{sum(passes)}/{len(passes)}", "" if all(passes) else "red") if passes else "-"


def _timing(results: Sequence[Measurement], shape: Shape) -> Cell:
    for one in results:
        if one.job.shape == shape:
            return latency(one.latency_us) if one.status == "ok" else text(one.status, "red")
    return "-"


def _show_failures(output: Output, failures: Sequence[Measurement]) -> None:
    """A compile error is the same on every case, and is shown once."""
    cases: dict[tuple[str, str], list[str]] = {}
    for one in failures:
        candidate = one.job.candidate
        label = f"{candidate.variant} {knobs(candidate.config)}".strip()
        cases.setdefault((label, f"{one.status}: {one.message}"), []).append(one.job.shape.name)
    for (label, message), names in cases.items():
        output.line(f"\n{label} on {', '.join(names)}", "bold")
        output.line(message)
