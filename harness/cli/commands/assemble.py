"""`harness assemble`."""

from argparse import Namespace
from pathlib import Path

from harness.assemble.saving import AssembleResult
from harness.cli.arguments import Parser, add_limit_arguments
from harness.cli.context import call
from harness.cli.output import Output, counted, knobs, latency, versioned


def add_arguments(parser: Parser) -> None:
    parser.add("--gpu G", "KernelBot's name for one, or cpu; default: this machine's device")
    parser.add("--output F", "default: assembled.py", type=Path, default=Path("assembled.py"))
    parser.add("--no-verify", "only write the file", dest="verify", action="store_false")
    add_limit_arguments(parser)


def run(args: Namespace, output: Output) -> int:
    result: AssembleResult = call(args, output)
    output.result(result, _show)
    return 1 if result.failures else 0


def _show(output: Output, result: AssembleResult) -> None:
    rows = [
        (
            *(name, latency(choice.latency_us), latency(choice.assembled_us), choice.evidence),
            *(versioned(choice.variant, choice.version), knobs(choice.config)),
        )
        for name, choice in result.shapes.items()
    ]
    rows += [
        ("other", "", "", "", versioned(choice.variant, choice.version), knobs(choice.config))
        for choice in result.fallbacks
    ]
    output.table(("shape", ">alone", ">assembled", "evidence", "variant", "knobs"), rows)
    lines = counted(result.source.count("\n"), "line")
    output.line(f"Wrote {output.args.output} for {result.device}: {lines}.")
    for failure in result.failures:
        output.line(f"\n{failure.case}: {failure.status}: {failure.message}")
    if result.failures:
        output.line("The file failed as a whole.", "bold red")
    elif result.not_verified_because:
        output.line(f"Not verified or timed as a whole: {result.not_verified_because}.", "yellow")
    else:
        output.line("Verified as a whole, on every test and shape.", "bold green")
