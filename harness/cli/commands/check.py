"""`harness check`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from harness.api.check import Check, check
from harness.cli.arguments import add_target_arguments
from harness.cli.context import project_of, where_of
from harness.cli.diagnostics import diagnostic_documents, show_diagnostics
from harness.cli.output import Output, knobs, text
from harness.cli.progress import Progress
from harness.cli.resources import show_resources
from harness.records import CLUSTER, Measurement
from harness.targets.emulated import EMULATE, kernels, was_emulated
from harness.targets.table import LOCAL_TARGETS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("variant", metavar="V", help="a name, a unique prefix or a path")
    parser.add_argument("--shape", metavar="S2,T1", help="default: every test and benchmark")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KNOB=VALUE",
        help="check this configuration, with the other knobs as written; may be repeated",
    )
    add_target_arguments(parser, (*LOCAL_TARGETS, CLUSTER, EMULATE))


def run(args: Namespace, output: Output) -> int:
    with Progress(output) as progress:
        progress.begin(f"checking {args.variant}")
        result = check(project_of(args), args.variant, where_of(args), args.shape, args.set)
    if output.as_json:
        output.json(_document(result))
    else:
        _show(output, result)
    return 0 if result.passed else 1


def _status(measurement: Measurement) -> str:
    return measurement.status if was_emulated(measurement) else "not_emulated"


def _document(result: Check) -> dict[str, Any]:
    cases = [
        {
            "case": one.job.shape.name,
            "args": one.job.shape.args,
            "config": one.job.candidate.config,
            "status": _status(one),
            "message": one.message,
            "kernels": list(kernels(one)),
        }
        for one in result.measurements
    ]
    return {
        "variant": result.variant.label,
        "device": result.device,
        "passed": result.passed,
        "cases": cases,
        "not_served": [case.name for case in result.not_served],
        "objections": diagnostic_documents(result.diagnostics),
    }


def _show(output: Output, result: Check) -> None:
    output.line(f"{result.variant.label} on {result.device}", "bold")
    rows = [
        (
            str(one.job.shape),
            text(_status(one), {"ok": "green", "not_emulated": "yellow"}.get(_status(one), "red")),
            knobs(one.job.candidate.config),
        )
        for one in result.measurements
    ]
    output.table(
        ("case", "result", "knobs"),
        rows + [(str(case), text("not served"), "") for case in result.not_served],
    )
    show_resources(output, result.measurements)
    failures = {
        one.message: one.job.shape.name for one in reversed(result.measurements) if one.status != "ok"
    }
    for message, case in reversed(failures.items()):
        output.line(f"\n{case}: {message}")
    show_diagnostics(output, result.diagnostics)
    if result.passed or result.failed:
        output.line(*(("Passed.", "bold green") if result.passed else ("Failed.", "bold red")))
    else:
        output.line("Not verified: nothing failed, but the emulator cannot run all of it.", "bold yellow")
