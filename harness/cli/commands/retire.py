"""`harness retire`."""

from argparse import ArgumentParser, Namespace

from harness.cli.context import session_of
from harness.cli.output import Output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("variant", metavar="V[@HASH]", help="a variant, or one of its stored versions")
    parser.add_argument("--undo", action="store_true", help="let it compete again")


def run(args: Namespace, output: Output) -> int:
    result = session_of(args).retire(args.variant, undo=args.undo)
    label = f"{result.variant}@{result.version}" if result.version else result.variant
    if output.as_json:
        output.json(result.to_json())
    elif not result.changed:
        output.line(f"{label} was {'already' if result.retired else 'not'} retired.")
    elif result.retired:
        output.line(f"{label} is retired: it keeps its results, but is never a best.")
    else:
        output.line(f"{label} competes again.")
    if result.copies and not output.as_json:
        output.line(f"That goes for its copies too: {', '.join(result.copies)}.")
    return 0
