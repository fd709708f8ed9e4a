"""Showing what the checks before an upload found."""

from collections.abc import Iterable
from typing import Any

from harness.cli.output import Output
from harness.kernelbot.rules import Diagnostic


def show_diagnostics(output: Output, diagnostics: Iterable[Diagnostic]) -> None:
    for one in diagnostics:
        output.note(*((f"error: {one}", "red") if one.blocks else (f"warning: {one}", "yellow")))


def diagnostic_documents(diagnostics: Iterable[Diagnostic]) -> list[dict[str, Any]]:
    return [
        {"rule": one.rule, "blocks": one.blocks, "file": one.path, "line": one.line, "message": one.cause}
        for one in diagnostics
    ]
