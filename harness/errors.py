"""The one exception that reaches a user as a message, never as a traceback."""

from pathlib import Path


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
