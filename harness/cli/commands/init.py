"""`harness init`."""

import shlex
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from harness.api.setup import init_workspace
from harness.cli.output import Output, counted
from harness.shipped import manual_page


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="new or existing; no file is overwritten")


def run(args: Namespace, output: Output) -> int:
    result, manual = init_workspace(args.folder), manual_page("")
    if output.as_json:
        output.json({**asdict(result), "manual": manual})
        return 0
    for place in result.kept:
        output.line(f"kept your {place}, which differs from the shipped one")
    output.line(f"{result.root} is a workspace: created {counted(len(result.created), 'file')}.", "bold")
    output.line(f"The manual is in {manual}")
    output.line(f"Next: cd {shlex.quote(str(result.root))} && harness tune --shape S2")
    return 0
