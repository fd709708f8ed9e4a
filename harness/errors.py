"""The exceptions that reach a user, who never sees a traceback of them."""

from pathlib import Path
from typing import Any


class UserError(Exception):
    """Bad input, or a machine that lacks something."""

    exit_status = 2

    def __init__(self, cause: str, path: Path | None = None, line: int | None = None) -> None:
        super().__init__(cause, path, line)
        self.cause, self.path, self.line = cause, path, line

    def __str__(self) -> str:
        if self.path is None:
            return self.cause
        path = self.path.relative_to(Path.cwd()) if self.path.is_relative_to(Path.cwd()) else self.path
        return f"{path}:{self.line}: {self.cause}" if self.line else f"{path}: {self.cause}"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a measurement. Every finished trial is stored, and `result` has those of this call."""

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result
