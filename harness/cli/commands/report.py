"""`harness report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from harness.cli.arguments import add_filter_arguments, filters_of
from harness.cli.context import session_of
from harness.cli.output import Output, counted
from harness.cli.progress import Progress
from harness.history.reading import ReportResult


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=Path, default=Path("report.html"), metavar="F", help="default: report.html"
    )
    add_filter_arguments(parser)


def run(args: Namespace, output: Output) -> int:
    result = session_of(args, Progress(output)).report(args.output, **filters_of(args))
    output.result(result, _show, args.output)
    return 0


def _show(output: Output, result: ReportResult, path: Path) -> None:
    output.line(f"Wrote {path}: {counted(result.variants, 'variant')} on {result.device}")
