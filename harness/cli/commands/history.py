"""`harness history`."""

import gc
from argparse import ArgumentParser, Namespace
from pathlib import Path

from harness.cli.arguments import add_filter_arguments, filters_of
from harness.cli.context import session_of
from harness.cli.history_text import show_detail, show_history
from harness.cli.output import Output
from harness.errors import UserError
from harness.history.reading import History, VariantHistory
from harness.project import Project


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("variant", nargs="?", metavar="V", help="show this one's hypothesis, knobs, edits and failures")
    add(
        "--search",
        default="",
        metavar="WORDS",
        help="only variants whose notes, claims or failures hold them all",
    )
    add("--diff", action="store_true", help="with V, print its diff against its base, and each edit")
    add("--all", action="store_true", help="list untried copies too, which are otherwise folded")
    add("--floors", action="store_true", help="first run the reference here, for the floors that are missing")
    add("--csv", type=Path, metavar="F", help="also write the figures, or V's trials, to this file")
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
    session, filters = session_of(args), {**filters_of(args), "csv": args.csv}
    if args.floors:
        from harness.search.floors import find_floors

        project = Project.open(args.workspace, args.problem, args.default_workspace)
        find_floors(project, ",".join(args.shape) if args.shape else None, output.note)
    result = session.history(args.variant or None, search=args.search, **filters)
    if result.note:
        output.note(result.note)
    output.result(result, _show, args)
    if args.csv:
        output.note(f"wrote {args.csv}", "dim")
    return 0


def _show(output: Output, result: History | VariantHistory, args: Namespace) -> None:
    if isinstance(result, VariantHistory):
        show_detail(output, result, args.diff)
    else:
        show_history(output, result, args.search, args.all)
