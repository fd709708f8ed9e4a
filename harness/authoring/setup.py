"""Setting up: a workspace from what comes with the package, and a problem from a board on KernelBot."""

import difflib
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UserError
from harness.files import write_atomically
from harness.kernelbot.account import load_account
from harness.kernelbot.client import Client
from harness.kernelbot.replies import Json
from harness.problems.folder import load_problem
from harness.problems.from_board import folder_files, starter_text
from harness.public import Record
from harness.records import PLAIN_NAME, STARTER
from harness.shipped import manual_page, workspace_files
from harness.variants.sources import Sources
from harness.variants.variant import load_variant
from harness.workspace import Workspace

_DEFAULT_PROBLEM = Path("configs", "harness.yml")


@dataclass(frozen=True)
class Initialised(Record):
    """Files, by their place in the workspace."""

    root: Path
    created: list[Path] = field(default_factory=list)
    unchanged: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)  # the user's, unlike the shipped ones
    manual: Path = field(default_factory=lambda: manual_page(""))


def init(folder: str | os.PathLike[str], *, empty: bool = False) -> Initialised:
    """Makes a workspace. It adds only what is missing, so running it again finishes an interrupted run.

    `empty` keeps the problems and their baselines, and leaves out our other variants and all results.
    """
    result = Initialised(Path(os.path.abspath(folder)))
    files, root = workspace_files(), result.root
    if not files:
        raise UserError("this copy of kernel-harness lacks its built-in problems; install it again")
    if empty:
        problems = (load_problem(path.parent) for path in files.values() if path.name == "task.yml")
        baselines = {Path("submissions", problem.name, f"{problem.baseline}.py") for problem in problems}
        files = {place: files[place] for place in files if place.parts[0] == "configs" or place in baselines}
    files[Path("AGENTS.md")] = Path(__file__).with_name("agents.md")
    if any(task.relative_to(root) not in files for task in root.glob("configs/*/task.yml")):
        files.pop(_DEFAULT_PROBLEM, None)  # it would turn commands away from the user's own problem
    for parent in sorted({parent for place in files for parent in (root / place).parents}):
        if os.path.lexists(parent) and not parent.is_dir():
            raise UserError("is not a folder, and a workspace needs one there; move it away", parent)
    for place, content in _contents(root, files).items():
        path = root / place
        if not os.path.lexists(path):
            write_atomically(path, content)
            result.created.append(place)
        else:
            (result.unchanged if _holds(path, content) else result.kept).append(place)
    return result


def _contents(root: Path, files: dict[Path, Path]) -> dict[Path, bytes]:
    """A variant comes as one flat file if the workspace has another text of a file that it uses."""
    contents = {place: shipped.read_bytes() for place, shipped in files.items()}
    there = {place for place in files if os.path.lexists(root / place)}
    differing = {str(files[place]) for place in there if not _holds(root / place, contents[place])}
    for place, path in files.items() if differing else ():
        if place.match("submissions/*/[!_]*.py") and not _holds(root / place, contents[place]):
            problem = load_problem(files[Path("configs", place.parent.name, "task.yml")].parent)
            variant = load_variant(place.stem, path, problem, sources := Sources())
            flat = variant.source.encode()
            if differing & sources.hashes.keys() and (place not in there or _holds(root / place, flat)):
                contents = {one: text for one, text in contents.items() if files[one] not in variant.reads}
                contents[place] = flat
    return contents


def _holds(path: Path, content: bytes) -> bool:
    return os.path.isfile(path) and path.stat().st_size == len(content) and path.read_bytes() == content


@dataclass(frozen=True)
class PullResult(Record):
    problem: str
    leaderboard: str
    gpus: tuple[str, ...]
    folder: Path
    starter: Path


def pull(workspace: Workspace, board: str, name: str | None = None) -> PullResult:
    """Overwrites nothing, and leaves nothing behind of a problem that cannot be loaded."""
    name = name or board
    if not PLAIN_NAME.fullmatch(name):
        raise UserError(f"{name!r} cannot name a folder; pass --name with letters, digits, `_`, `-` and `.`")
    folder, starter = workspace.configs / name, workspace.submissions(name) / f"{STARTER}.py"
    shipped = workspace_files().get(Path("configs", board, "task.yml"))
    if not os.path.lexists(folder):
        _fetch(workspace, board, folder)
    elif not (shipped and _holds(folder / "task.yml", shipped.read_bytes())):  # else it is built in
        raise UserError("already exists; remove it, or choose another folder with --name", folder)
    problem = load_problem(folder)
    if not starter.exists():
        write_atomically(starter, starter_text(board, problem.files["reference.py"]).encode())
    return PullResult(problem.name, problem.leaderboard, problem.gpus, folder, starter)


def _fetch(workspace: Workspace, board: str, folder: Path) -> None:
    files = folder_files(_listing(board), baseline=STARTER)
    workspace.configs.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".pull-", dir=workspace.configs) as staging:
        draft = Path(staging, folder.name)
        for file, text in files.items():
            write_atomically(draft / file, text.encode(errors="replace"))
        try:
            load_problem(draft)
        except UserError as error:
            raise UserError(f"cannot use the board {board}: {error.cause}") from None
        draft.rename(folder)


def _listing(board: str) -> Json:
    with Client(load_account(login_needed=False)) as client:
        boards = client.boards()
    if board not in boards:
        close = difflib.get_close_matches(board, boards, n=3)
        remedy = f"did you mean {' or '.join(close)}?" if close else f"it has {', '.join(sorted(boards))}"
        raise UserError(f"KernelBot has no board {board!r}; {remedy}")
    return boards[board]
