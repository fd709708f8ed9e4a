"""`harness pull`."""

import os
from argparse import ArgumentParser, Namespace

from harness.authoring.setup import PullResult
from harness.cli.context import session_of
from harness.cli.output import Output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("board", metavar="BOARD", help="a leaderboard's name, such as conv2d_v2")
    parser.add_argument("--name", metavar="NAME", help="of the new problem; default: the board's")


def run(args: Namespace, output: Output) -> int:
    output.result(session_of(args).pull(args.board, args.name), _show)
    return 0


def _show(output: Output, result: PullResult) -> None:
    output.line(f"The problem is in {os.path.relpath(result.folder)}")
    output.line(f"Start from {os.path.relpath(result.starter)}")
    output.line(f"Next: `harness check {result.starter.stem} --problem {result.problem}`")
