"""`harness pull`."""

import os

from harness.authoring.setup import PullResult
from harness.cli.arguments import Parser
from harness.cli.output import Output


def add_arguments(parser: Parser) -> None:
    parser.add("board BOARD", "a leaderboard's name, such as conv2d_v2")
    parser.add("--name NAME", "of the new problem; default: the board's")


def show(output: Output, result: PullResult) -> None:
    output.line(f"The problem is in {os.path.relpath(result.folder)}")
    output.line(f"Start from {os.path.relpath(result.starter)}")
    output.line(f"Next: `harness check {result.starter.stem} --problem {result.problem}`")
