"""The problem that a command means, when it is given a file or a board and no `--problem`."""

import contextlib
import os
from pathlib import Path

from harness.errors import UserError
from harness.files import read_text
from harness.kernelbot.rules import client_directives
from harness.problems.folder import load_problem
from harness.problems.unpacking import inputs_given, inputs_of
from harness.source.text import PythonText
from harness.workspace import Workspace

# configs/harness.yml as it is shipped. Nobody chose that problem, so it says nothing of a user's file.
SHIPPED_DEFAULT = "# The problem that commands work on without --problem.\nproblem: amd-mxfp4-mm\n"


def implied_problem(workspace: Workspace, file: Path | None, board: str | None, to_send: bool) -> str | None:
    """By the file's folder, the board, the file's directive or its inputs. None leaves it to the default."""
    known = sorted(task.parent.name for task in workspace.configs.glob("*/task.yml"))
    text, folder = read_text(file) if file else "", workspace.root / "submissions"
    homes = file.resolve().relative_to(folder).parts[:1] if file and folder in file.resolve().parents else ()
    boards = list(filter(None, [board, *client_directives(text).get("leaderboard", [])]))
    if named := next((name for name in (*homes, *boards) if name in known), None):
        return named
    default = workspace.configs / "harness.yml"
    is_settled = len(known) < 2 or (os.path.isfile(default) and read_text(default) != SHIPPED_DEFAULT)
    if is_settled or not file or file.suffix != ".py" or (boards and to_send):  # any board takes an upload
        return None
    if boards:
        remedy = f"add it with `harness pull {boards[0]}`, or pass --problem NAME"
        raise UserError(f"is for the board {boards[0]}, which this workspace lacks; {remedy}", file)
    taken, fitting = inputs_of(PythonText(text, file)), {}
    for name in known:
        with contextlib.suppress(UserError):  # a broken problem fits nothing
            given = inputs_given(load_problem(workspace.configs / name))
            if not (taken and given) or len(taken) == len(given):
                fitting[name] = given
    if len(fitting) == 1 and set(taken).intersection(*fitting.values()) - {"_"}:
        return next(iter(fitting))
    choices = f"It may be for {', '.join(fitting)}" if fitting else f"No problem here has {len(taken)} inputs"
    raise UserError(
        "names no board. Which problem is it for? Pass --problem NAME, or add the line "
        f"`#!POPCORN leaderboard NAME`.\n{choices}; `harness pull BOARD` adds another.",
        file,
    )
