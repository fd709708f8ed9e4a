"""`harness doctor`."""

from argparse import ArgumentParser, Namespace
from itertools import groupby

from harness.api.doctor import DoctorResult, SelfTest, TestedCase, examine
from harness.cli.arguments import add_target_arguments
from harness.cli.context import session_of
from harness.cli.output import Cell, Output, counted, knobs, latency, text
from harness.cli.progress import Progress
from harness.errors import UserError
from harness.targets.table import LOCAL_TARGETS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--self-test", action="store_true", help="build, verify and time every variant that can run here"
    )
    add_target_arguments(parser, LOCAL_TARGETS)


def run(args: Namespace, output: Output) -> int:
    progress = Progress(output)
    try:
        session = session_of(args, progress)
    except UserError:
        if args.workspace or args.self_test:
            raise
        result = DoctorResult(examine(None, args.target), None)  # before there is a workspace
    else:
        with progress, session:
            result = session.doctor(self_test=args.self_test)
    if output.as_json:
        output.json(result.to_json())
    else:
        rows = [(one.subject, one.found, text(one.remedy, "yellow")) for one in result.findings]
        output.table(("", "found", "to do"), rows)
        if result.self_test:
            _show_self_test(output, result.self_test)
    return 1 if result.self_test and not result.self_test.passed else 0


def _show_self_test(output: Output, report: SelfTest) -> None:
    """As a table to paste into a bug report."""
    protocols = sorted({one.protocol for one in report.cases} - {""})
    output.line(
        "\n" + ", ".join([f"{report.problem} on {report.device} ({report.arch})", *protocols]), "bold"
    )
    by_variant = {name: list(own) for name, own in groupby(report.cases, lambda one: one.variant)}
    shapes = sorted(
        {one.case for one in report.cases if one.case.startswith("S")}, key=lambda name: int(name[1:])
    )
    if by_variant:
        rows = [
            (name, _tests(own), *(_timing(own, shape) for shape in shapes))
            for name, own in by_variant.items()
        ]
        output.table(("variant", ">tests", *(f">{shape}" for shape in shapes)), rows, wrap=False)
    for variant, reason in report.skipped.items():
        output.line(f"skipped {variant}: {reason}")
    failures: dict[tuple[str, str], list[str]] = {}  # a compile error is the same on every case
    for one in (one for one in report.cases if one.status != "ok"):
        label = f"{one.variant} {knobs(one.config)}".strip()
        failures.setdefault((label, f"{one.status}: {one.message}"), []).append(one.case)
    for (label, message), names in failures.items():
        output.line(f"\n{label} on {', '.join(names)}", "bold")
        output.line(message)
    if report.passed:
        output.line("Passed.", "bold green")
    else:
        cause = counted(sum(map(len, failures.values())), "case") if by_variant else "no variant can run here"
        output.line(f"Failed: {cause}.", "bold red")


def _tests(cases: list[TestedCase]) -> Cell:
    passes = [one.status == "ok" for one in cases if one.case.startswith("T")]
    return text(f"{sum(passes)}/{len(passes)}", "" if all(passes) else "red") if passes else "-"


def _timing(cases: list[TestedCase], shape: str) -> Cell:
    for one in cases:
        if one.case == shape:
            return latency(one.latency_us) if one.status == "ok" else text(one.status, "red")
    return "-"
