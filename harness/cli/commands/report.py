"""`harness report`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from harness.api.history import report
from harness.cli.context import project_of
from harness.cli.filters import add_filter_arguments, filters_of
from harness.cli.output import Output, counted


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=Path, default=Path("report.html"), metavar="F", help="default: report.html"
    )
    add_filter_arguments(parser)


def run(args: Namespace, output: Output) -> int:
    found = report(project_of(args), filters_of(args), args.output)
    device, variants = found.overview.device, len(found.entries)
    if found.note:
        output.note(found.note)
    if output.as_json:
        where = {"device": device, "other_devices": found.other_devices}
        output.json({"output": args.output.absolute(), **where, "variants": variants})
    else:
        output.line(f"Wrote {args.output}: {counted(variants, 'variant')} on {device}")
    return 0
