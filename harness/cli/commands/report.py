"""`harness report`."""

from pathlib import Path

from harness.cli.arguments import Parser, add_filter_arguments
from harness.cli.output import Output, counted
from harness.history.reading import ReportResult


def add_arguments(parser: Parser) -> None:
    parser.add("--output F", "default: report.html", type=Path, default=Path("report.html"))
    add_filter_arguments(parser)


def show(output: Output, result: ReportResult) -> None:
    output.line(f"Wrote {output.args.output}: {counted(result.variants, 'variant')} on {result.device}")
