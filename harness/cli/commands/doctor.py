"""`harness doctor`."""

from argparse import Namespace

from harness.checking.doctor import DoctorResult, examine
from harness.checking.self_test import SelfTest, TestedCase
from harness.cli.arguments import Parser, add_target_arguments
from harness.cli.context import session_of
from harness.cli.output import Cell, Output, counted, knobs, latency, text
from harness.cli.progress import Progress
from harness.errors import UserError
from harness.grouping import grouped
from harness.targets.table import LOCAL_TARGETS
from harness.variants.registry import natural_order


def add_arguments(parser: Parser) -> None:
    parser.add("--self-test", "build, verify and time every variant that can run here")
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
    output.result(result, _show)
    return 1 if result.self_test and not result.self_test.passed else 0


def _show(output: Output, result: DoctorResult) -> None:
    rows = [(finding.subject, finding.found, text(finding.remedy, "yellow")) for finding in result.findings]
    output.table(("", "found", "to do"), rows)
    if result.self_test:
        _show_self_test(output, result.self_test)


def _show_self_test(output: Output, report: SelfTest) -> None:
    """As a table to paste into a bug report."""
    protocols = sorted({tested.protocol for tested in report.cases} - {""})
    output.line(
        "\n" + ", ".join([f"{report.problem} on {report.device} ({report.arch})", *protocols]), "bold"
    )
    by_variant = grouped(report.cases, lambda tested: tested.variant)
    shapes = sorted(
        {tested.case for tested in report.cases if tested.case.startswith("S")}, key=natural_order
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
    for tested in (tested for tested in report.cases if tested.status != "ok"):
        label = f"{tested.variant} {knobs(tested.config)}".strip()
        failures.setdefault((label, f"{tested.status}: {tested.message}"), []).append(tested.case)
    for (label, message), names in failures.items():
        output.line(f"\n{label} on {', '.join(names)}", "bold")
        output.line(message)
    if report.passed:
        output.line("Passed.", "bold green")
    else:
        cause = counted(sum(map(len, failures.values())), "case") if by_variant else "no variant can run here"
        output.line(f"Failed: {cause}.", "bold red")


def _tests(cases: list[TestedCase]) -> Cell:
    passes = [tested.status == "ok" for tested in cases if tested.case.startswith("T")]
    return text(f"{sum(passes)}/{len(passes)}", "" if all(passes) else "red") if passes else "-"


def _timing(cases: list[TestedCase], shape: str) -> Cell:
    for tested in cases:
        if tested.case == shape:
            return latency(tested.latency_us) if tested.status == "ok" else text(tested.status, "red")
    return "-"
