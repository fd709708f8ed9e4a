"""`harness init`."""

import shlex
from argparse import Namespace
from pathlib import Path

from harness.authoring.setup import Initialised, init
from harness.cli.arguments import Parser
from harness.cli.output import Output, counted


def add_arguments(parser: Parser) -> None:
    parser.add("folder DIR", "new or existing; no file is overwritten", type=Path)
    parser.add("--empty", "leave out our results, and our variants but for the baselines")


def run(args: Namespace, output: Output) -> int:
    output.result(init(args.folder, empty=args.empty), _show)
    return 0


def _show(output: Output, result: Initialised) -> None:
    for place in result.kept:
        output.line(f"kept your {place}, which differs from the shipped one")
    output.line(f"{result.root} is a workspace: created {counted(len(result.created), 'file')}.", "bold")
    output.line(f"The manual is in {result.manual}, and starts with tutorial.md.")
    output.line(f"Next: cd {shlex.quote(str(result.root))} && harness doctor")
