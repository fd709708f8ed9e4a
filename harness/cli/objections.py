"""Showing what the checks before an upload found."""

from collections.abc import Iterable
from typing import Any

from harness.cli.output import Output
from harness.kernelbot.rules import Objection


def show_objections(output: Output, objections: Iterable[Objection]) -> None:
    for one in objections:
        output.note(*((f"error: {one}", "red") if one.blocks else (f"warning: {one}", "yellow")))


def objection_documents(objections: Iterable[Objection]) -> list[dict[str, Any]]:
    return [
        {"rule": one.rule, "blocks": one.blocks, "file": one.path, "line": one.line, "message": one.cause}
        for one in objections
    ]
