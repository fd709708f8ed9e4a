"""Asking before something is spent."""

import sys

from harness.cli.output import Output, text
from harness.errors import UserError


def confirm(output: Output, question: str) -> bool:
    """A script is never left waiting for an answer."""
    if not (sys.stdin and sys.stdin.isatty()):
        raise UserError(f"{question} There is no terminal to ask on, so confirm with --yes")
    output.err.print(text(f"{question} [y/N] ", "bold"), end="", soft_wrap=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
