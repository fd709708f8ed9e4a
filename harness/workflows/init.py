"""Making a workspace out of what comes with the package."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UserError
from harness.files import write_atomically
from harness.shipped import workspace_files

_DEFAULT_PROBLEM = Path("configs", "harness.yml")


@dataclass
class Furnished:
    """Files, by their place in the workspace."""

    root: Path
    created: list[Path] = field(default_factory=list)
    unchanged: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)  # the user's, unlike the shipped ones


def init_workspace(folder: Path) -> Furnished:
    """Adds only what is missing, so running it again finishes an interrupted run."""
    result, files = Furnished(Path(os.path.abspath(folder))), workspace_files()
    root = result.root
    if not files:
        raise UserError("this copy of kernel-harness lacks its built-in problems; install it again")
    if any(task.relative_to(root) not in files for task in root.glob("configs/*/task.yml")):
        files.pop(_DEFAULT_PROBLEM, None)  # it would turn commands away from the user's own problem
    for parent in sorted({parent for place in files for parent in (root / place).parents}):
        if os.path.lexists(parent) and not parent.is_dir():
            raise UserError("is not a folder, and a workspace needs one there; move it away", parent)
    for place, shipped in files.items():
        path, content = root / place, shipped.read_bytes()
        if not os.path.lexists(path):
            write_atomically(path, content)
            result.created.append(place)
        else:
            (result.unchanged if _holds(path, content) else result.kept).append(place)
    return result


def _holds(path: Path, content: bytes) -> bool:
    return os.path.isfile(path) and path.stat().st_size == len(content) and path.read_bytes() == content
