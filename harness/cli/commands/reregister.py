"""`harness reregister`."""

from argparse import ArgumentParser, Namespace

from harness.cli.commands import register
from harness.cli.output import Output


def add_arguments(parser: ArgumentParser) -> None:
    register.add_arguments(parser)


def run(args: Namespace, output: Output) -> int:
    return register.run(args, output, is_reset=True)
