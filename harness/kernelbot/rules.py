"""What makes the server refuse a file, found here first and with the line named. Nothing is rewritten."""

import ast
import difflib
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from harness.errors import UserError
from harness.kernelbot.board import Board
from harness.kernelbot.gpus import GPUS
from harness.source.text import PythonText

MAX_BYTES = 1_000_000
SUFFIXES = (".py", ".cu", ".cuh", ".cpp")
REFUSED_WORD = re.compile("stream", re.IGNORECASE)
_MOST_LINES_NAMED = 20


@dataclass(frozen=True)
class Diagnostic:
    rule: str
    message: str
    line: int | None = None
    file: Path | None = None
    blocks: bool = True  # or else it is a warning

    def __str__(self) -> str:
        return str(UserError(self.message, self.file, self.line))


def file_diagnostics(
    source: str, file_name: str, board: str, python: tuple[int, int] | None = None
) -> Iterator[Diagnostic]:
    """Their lines are those of `source`."""
    if not file_name.endswith(SUFFIXES):
        yield Diagnostic("name", f"the judge takes only files that end in {', '.join(SUFFIXES)}")
    if not source.strip():
        yield Diagnostic("size", "is empty")
    if (size := len(source.encode())) > MAX_BYTES:
        yield Diagnostic("size", f"comes to {size:,} bytes, and the judge takes at most {MAX_BYTES:,}")
    if file_name.endswith(".py"):
        try:
            PythonText(source.removeprefix("\ufeff"), Path(file_name))
        except UserError as error:
            yield Diagnostic("syntax", error.cause, error.line)
        else:
            yield from _of_newer_syntax(source, python) if python and python < sys.version_info[:2] else ()
    yield from _of_directives(source, board)
    yield from _of_refused_word(source)


def board_diagnostics(board: Board, gpu: str, dry_run: bool) -> Iterator[Diagnostic]:
    if refusal := board.gpu_refusal(gpu):
        yield Diagnostic("gpu", refusal)
    elif gpu and dry_run and not board.gpus and gpu not in GPUS:  # the server may have gained one
        yield Diagnostic(
            "gpu", f"KernelBot is not known to have a GPU {gpu}, only {', '.join(GPUS)}", blocks=False
        )
    if board.deadline and board.deadline < datetime.now(UTC):
        cause = f"the deadline of {board.name} passed on {board.deadline:%Y-%m-%d %H:%M} UTC"
        yield Diagnostic("deadline", f"{cause}, and it takes no more submissions", blocks=not dry_run)


def unknown_board(name: str, known: Sequence[str]) -> Diagnostic:
    close = difflib.get_close_matches(name, known, n=3)
    remedy = f"did you mean {' or '.join(close)}?" if close else "name one with --leaderboard"
    return Diagnostic("leaderboard", f"KernelBot has no leaderboard {name!r}; {remedy}")


def _of_newer_syntax(source: str, python: tuple[int, int]) -> Iterator[Diagnostic]:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source, feature_version=python)
    except SyntaxError as error:
        yield Diagnostic("syntax", f"the judge has Python {python[0]}.{python[1]}: {error.msg}", error.lineno)


def _of_directives(source: str, board: str) -> Iterator[Diagnostic]:
    """The server reads only the first block of comments, and is stricter there than popcorn-cli."""
    seen: dict[str, int] = {}
    for number, line in enumerate(source.splitlines(), start=1):
        if not line.startswith(("#", "//")):
            return
        marker, *words = line.split()
        if marker not in ("#!POPCORN", "//!POPCORN"):
            continue
        key = words[0].lower().replace("gpus", "gpu") if words else ""
        if len(words) < 2:
            cause = f"the directive needs a key and a value, as in `{marker} leaderboard {board}`"
        elif key not in ("leaderboard", "gpu"):
            cause = f"the judge knows no directive `{words[0]:.40}`, only `leaderboard` and `gpu`"
        elif seen.setdefault(key, number) != number:
            cause = f"the directive `{key}` is already on line {seen[key]}; keep one"
        elif key == "leaderboard" and words[1] != board:
            cause = f"the directive names {words[1]:.80}, not {board}; change or remove it"
        else:
            continue
        yield Diagnostic("directive", cause, number)


def _of_refused_word(source: str) -> Iterator[Diagnostic]:
    lines = enumerate(source.split("\n"), start=1) if REFUSED_WORD.search(source) else ()
    hits = [(number, found) for number, line in lines if (found := REFUSED_WORD.search(line))]
    for number, found in hits[:_MOST_LINES_NAMED]:
        excerpt = found.string[max(found.start() - 50, 0) : found.end() + 30].strip()
        cause = f"the judge refuses the letters `stream` anywhere, even in a comment: {excerpt}"
        yield Diagnostic("stream", cause, number)


def client_directives(text: str) -> dict[str, list[str]]:
    """As popcorn-cli reads them: at the start of any line, and the last of a kind wins."""
    found: dict[str, list[str]] = {}
    for line in text.split("\n") if "!POPCORN" in text else ():
        words = line.split() + [""] * 3
        marker, key, values = words[0], words[1], words[2:]
        if marker in ("#!POPCORN", "//!POPCORN") and line.startswith(marker):
            if key.lower() in ("gpu", "gpus"):
                found["gpu"] = list(filter(None, values))
            elif key.lower() == "leaderboard" and values[0]:
                found["leaderboard"] = values[:1]
    return {key: values for key, values in found.items() if values}
