"""`harness retire`."""

from argparse import ArgumentParser, Namespace

from harness.authoring.editing import Retirement
from harness.cli.context import session_of
from harness.cli.output import Output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("variant", metavar="V[@HASH]", help="a variant, or one of its stored versions")
    parser.add_argument("--undo", action="store_true", help="let it compete again")


def run(args: Namespace, output: Output) -> int:
    output.result(session_of(args).retire(args.variant, undo=args.undo), _show)
    return 0


def _show(output: Output, result: Retirement) -> None:
    label = f"{result.variant}@{result.version}" if result.version else result.variant
    if not result.changed:
        output.line(f"{label} was {'already' if result.retired else 'not'} retired.")
    elif result.retired:
        output.line(f"{label} is retired: it keeps its results, but is never a best.")
    else:
        output.line(f"{label} competes again.")
    if result.copies:
        output.line(f"That goes for its copies too: {', '.join(result.copies)}.")
