"""`harness join`."""

from argparse import Namespace

from harness.cli.arguments import Parser
from harness.cli.output import Output
from harness.kernelbot.login import JoinResult, join


def add_arguments(parser: Parser) -> None:
    parser.add("code CODE", "from your invitation; put -- before one that starts with -")


def run(args: Namespace, output: Output) -> int:
    output.result(join(args.code), _show)
    return 0


def _show(output: Output, result: JoinResult) -> None:
    if result.leaderboards:
        output.line(f"You have joined {', '.join(result.leaderboards)}.", "bold green")
    else:
        output.line("The code was accepted, but it opens no leaderboard.", "yellow")
