"""The files that an import looks at."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.errors import UserError
from harness.project import Project
from harness.variants.registry import natural_order

_NOT_WORK = ("__pycache__", "node_modules", "site-packages")


class Found(NamedTuple):
    path: Path
    root: Path  # the folder that its name is taken from
    named: bool  # by the user, who then expects it to hold something


def find_files(project: Project, paths: Sequence[Path], skipped: list[UserError]) -> list[Found]:
    """Each once, and v9 before v10, so that the first of several copies is the earliest."""
    found: dict[Path, Found] = {}
    for given in paths:
        if not os.path.exists(given):
            raise UserError("does not exist", given)
        if given.is_dir():
            root = given.resolve()
            files = sorted(_walk(project, root, skipped), key=lambda path: natural_order(path.as_posix()))
            found |= {path: Found(path, root, False) for path in files if path not in found}
        elif given.is_file():
            path = given.parent.resolve() / given.name
            found[path] = Found(path, found[path].root if path in found else path.parent, True)
        else:
            skipped.append(UserError("is not a regular file; save the output to one first", given))
    return list(found.values())


def _walk(project: Project, root: Path, skipped: list[UserError]) -> Iterator[Path]:
    workspace, store = project.workspace, project.workspace.results
    others = {path for path in workspace.root.glob("submissions/*/") if path != project.registry.folder}
    ours = {workspace.configs, store / "trials", store / "sources", *others}

    def unlistable(error: OSError) -> None:
        skipped.append(UserError(f"cannot be read: {error.strerror}", Path(error.filename)))

    for parent, folders, names in os.walk(root, onerror=unlistable):
        here = Path(parent)
        folders[:] = [name for name in folders if here / name not in ours and _may_hold_work(here / name)]
        for link in (here / name for name in folders):
            if link.is_symlink() and not link.resolve().is_relative_to(root):  # the walk follows none
                skipped.append(UserError("is a link to a folder; import it by itself", link))
        for name in names:
            # Reading a pipe would hang. A broken link goes on, to be listed as unreadable.
            path = here / name
            if not name.startswith(".") and (os.path.isfile(path) or not os.path.exists(path)):
                yield path


def _may_hold_work(folder: Path) -> bool:
    is_environment = os.path.exists(folder / "pyvenv.cfg")
    return not (folder.name.startswith(".") or folder.name in _NOT_WORK or is_environment)
