"""`harness join`."""

from argparse import ArgumentParser, Namespace

from harness.api.account import join
from harness.cli.output import Output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "code", metavar="CODE", help="from your invitation; put -- before one that starts with -"
    )


def run(args: Namespace, output: Output) -> int:
    result = join(args.code)
    if output.as_json:
        output.json(result.to_json())
    elif result.leaderboards:
        output.line(f"You have joined {', '.join(result.leaderboards)}.", "bold green")
    else:
        output.line("The code was accepted, but it opens no leaderboard.", "yellow")
    return 0
