"""`harness history`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from harness.api.history import detail, history
from harness.cli.context import project_of
from harness.cli.filters import add_filter_arguments, filters_of
from harness.cli.history_json import detail_document, history_document
from harness.cli.history_text import show_detail, show_history
from harness.cli.output import Output
from harness.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("variant", nargs="?", metavar="V", help="show this one's hypothesis, knobs, edits and failures")
    add("--search", default="", metavar="WORDS", help="only variants whose notes or failures hold them all")
    add("--diff", action="store_true", help="with V, print each edit")
    add("--csv", type=Path, metavar="F", help="also write the figures, or V's trials, to this file")
    add_filter_arguments(parser)


def run(args: Namespace, output: Output) -> int:
    if args.variant and args.search:
        raise UserError("--search looks through all the variants; give it or a variant, not both")
    if args.diff and not args.variant:
        raise UserError("--diff shows the edits of one variant; name it")
    project, filters = project_of(args), filters_of(args)
    told = detail(project, args.variant, filters, args.csv) if args.variant else None
    found = told.history if told else history(project, filters, args.search, args.csv)
    if found.note:
        output.note(found.note)
    if output.as_json:
        output.json(detail_document(told) if told else history_document(found))
    elif told:
        show_detail(output, told, args.diff)
    else:
        show_history(output, found, bool(args.search.strip()))
    if args.csv:
        output.note(f"wrote {args.csv}", "dim")
    return 0
