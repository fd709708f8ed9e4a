"""`harness retire`."""

from harness.authoring.editing import Retirement
from harness.cli.arguments import Parser
from harness.cli.output import Output


def add_arguments(parser: Parser) -> None:
    parser.add("variant V[@HASH]", "a variant, or one of its stored versions")
    parser.add("--undo", "let it compete again")


def show(output: Output, result: Retirement) -> None:
    label = f"{result.variant}@{result.version}" if result.version else result.variant
    if not result.changed:
        output.line(f"{label} was {'already' if result.retired else 'not'} retired.")
    elif result.retired:
        output.line(f"{label} is retired: it keeps its results, but is never a best.")
    else:
        output.line(f"{label} competes again.")
    if result.copies:
        output.line(f"That goes for its copies too: {', '.join(result.copies)}.")
