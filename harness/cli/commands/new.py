"""`harness new`."""

import os
import shlex
from argparse import ArgumentParser, Namespace

from harness.authoring.editing import NewVariant
from harness.cli.context import session_of
from harness.cli.output import Output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="without a number: `split_k` gives v007_split_k")
    parser.add_argument("--base", required=True, metavar="V", help="the variant to start from")
    parser.add_argument("--technique", default="", metavar="TEXT", help="what it changes")
    parser.add_argument("--hypothesis", default="", metavar="TEXT", help="why that should win")


def run(args: Namespace, output: Output) -> int:
    output.result(session_of(args).new(args.name, args.base, args.technique, args.hypothesis), _show)
    return 0


def _show(output: Output, result: NewVariant) -> None:
    for path in result.files:
        output.line(f"created {os.path.relpath(path)}")
    output.line(f"Edit it, then run `harness tune --variant {shlex.quote(result.name)}`")
