"""Finding the submissions in other people's folders, and the problems that they are for."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import common  # noqa: F401  # puts this checkout on the path

from harness.errors import UserError
from harness.problems.folder import load_problem
from harness.records import Problem


def submissions(folder: Path) -> Iterator[tuple[Path, str]]:
    """Each distinct file that defines `custom_kernel`, with the board that it names, if any."""
    seen = set()
    for path in sorted(folder.rglob("*.py")) if folder.is_dir() else [folder]:
        text = path.read_text(errors="replace") if path.is_file() else ""
        if re.search(r"(?m)^def custom_kernel\b", text) and text not in seen:
            seen.add(text)
            board = re.search(r"#!POPCORN leaderboard\s+(\S+)", text)
            yield path.resolve(), board[1] if board else ""


def problems_by_board(folder: Path | None) -> dict[str, Problem]:
    problems = {}
    for task in sorted(folder.rglob("task.yml")) if folder else ():
        with contextlib.suppress(UserError):
            problem = load_problem(task.parent)
            problems[problem.leaderboard] = problem
    return problems
