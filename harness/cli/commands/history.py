"""`harness history`."""

import gc
from argparse import Namespace
from pathlib import Path

from harness.cli.arguments import Parser, add_filter_arguments
from harness.cli.context import call
from harness.cli.history_text import show_detail, show_history
from harness.cli.output import Output
from harness.errors import UserError
from harness.project import Project


def add_arguments(parser: Parser) -> None:
    parser.add("variant V", "show this one's hypothesis, knobs, edits and failures", nargs="?")
    parser.add("--search WORDS", "only variants whose notes or failures hold them all", default="")
    parser.add("--diff", "with V, print its diff against its base, and each edit")
    parser.add("--all", "list untried copies too, which are otherwise folded")
    parser.add("--floors", "first run the reference here, for the floors that are missing")
    parser.add("--csv F", "also write the figures, or V's trials, to this file", type=Path)
    add_filter_arguments(parser)


def run(args: Namespace, output: Output) -> int:
    gc.disable()  # a long history is millions of objects without a cycle, which it would walk in vain
    try:
        return _run(args, output)
    finally:
        gc.enable()


def _run(args: Namespace, output: Output) -> int:
    if args.variant and args.search:
        raise UserError("--search looks through all the variants; give it or a variant, not both")
    if args.diff and not args.variant:
        raise UserError("--diff shows the edits of one variant; name it")
    if args.floors:
        from harness.search.floors import find_floors

        project = Project.open(args.workspace, args.problem, args.default_workspace)
        find_floors(project, ",".join(args.shapes) if args.shapes else None, output.note)
    result = call(args, output)
    if result.note:
        output.note(result.note)
    output.result(result, show_detail if args.variant else show_history)
    if args.csv:
        output.note(f"wrote {args.csv}", "dim")
    return 0
