"""What a command returns: a frozen record whose fields are the keys that `--json` prints."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness.kernelbot.rules import Diagnostic


class Record:
    """A field named `detail` is for the command line's text. It is private, and in no JSON."""

    def to_json(self) -> dict[str, Any]:
        """The document that the command prints with `--json`."""
        document: dict[str, Any] = json.loads(json.dumps(self, default=_plain))
        return document


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    return str(value)  # a path or a time


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a measurement. Every finished trial is stored, and `result` has those of this call."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result


@dataclasses.dataclass(frozen=True)
class Objection:
    """What one of the checks before an upload found."""

    rule: str
    blocks: bool
    file: Path | None
    line: int | None
    message: str


def objections(diagnostics: Iterable[Diagnostic]) -> list[Objection]:
    return [Objection(one.rule, one.blocks, one.path, one.line, one.cause) for one in diagnostics]
