"""`harness pull`."""

import os
from argparse import ArgumentParser, Namespace

from harness.api.setup import pull
from harness.cli.output import Output
from harness.workspace import Workspace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("board", metavar="BOARD", help="a leaderboard's name, such as vectoradd_v2")
    parser.add_argument("--name", metavar="NAME", help="of the new problem; default: the board's")


def run(args: Namespace, output: Output) -> int:
    pulled = pull(Workspace.find(args.workspace, args.default_workspace), args.board, args.name)
    problem = pulled.problem
    if output.as_json:
        names = {"problem": problem.name, "leaderboard": problem.leaderboard, "gpus": problem.gpus}
        output.json({**names, "folder": pulled.folder, "starter": pulled.starter})
    else:
        output.line(f"created {os.path.relpath(pulled.folder)}, with {len(problem.shapes)} shapes")
        output.line(f"Start from {os.path.relpath(pulled.starter)}")
        output.line(f"Next: harness check {pulled.starter.stem} --problem {problem.name}")
    return 0
