"""`harness report`."""

from argparse import Namespace
from pathlib import Path

from harness.cli.arguments import Parser, add_filter_arguments
from harness.cli.context import call
from harness.cli.output import Output, counted
from harness.history.reading import ReportResult


def add_arguments(parser: Parser) -> None:
    parser.add("--output F", "default: report.html", type=Path, default=Path("report.html"))
    add_filter_arguments(parser)


def run(args: Namespace, output: Output) -> int:
    output.result(call(args, output), _show, args.output)
    return 0


def _show(output: Output, result: ReportResult, path: Path) -> None:
    output.line(f"Wrote {path}: {counted(result.variants, 'variant')} on {result.device}")
