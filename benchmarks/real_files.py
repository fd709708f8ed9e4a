"""Finding the submissions in other people's folders, and the problems that they are for."""

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from common import PROBLEM, ROOT

from harness.errors import UserError
from harness.problems.folder import load_problem


def submissions(folder: Path) -> Iterator[tuple[Path, str]]:
    """Each distinct file that defines `custom_kernel`, with the board that it names, if any."""
    seen = set()
    for path in sorted(folder.rglob("*.py")) if folder.is_dir() else [folder]:
        text = path.read_text(errors="replace") if path.is_file() else ""
        if re.search(r"(?m)^def custom_kernel\b", text) and text not in seen:
            seen.add(text)
            board = re.search(r"#!POPCORN leaderboard\s+(\S+)", text)
            yield path.resolve(), board[1] if board else ""


problem_in = functools.cache(load_problem)


def folders_by_board(checkout: Path | None) -> dict[str, Path]:
    folders = (task.parent.resolve() for task in (sorted(checkout.rglob("task.yml")) if checkout else ()))
    return {problem_in(folder).leaderboard: folder for folder in folders if _loads(folder)}


def problem_folder(path: Path, board: str, boards: Mapping[str, Path]) -> Path:
    """That of the file's board, else the nearest one above the file, else this checkout's usual one."""
    return boards.get(board) or next(filter(_loads, path.parents), ROOT / "configs" / PROBLEM)


@functools.cache
def _loads(folder: Path) -> bool:
    try:
        return (folder / "task.yml").exists() and bool(problem_in(folder))
    except UserError:
        return False
