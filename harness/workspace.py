"""A workspace: the folder that holds configs/, submissions/ and results/."""

import atexit
import functools
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.disk_cache import prune_builds
from harness.errors import UserError
from harness.files import write_atomically


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(
        cls, given: Path | None = None, fallback: Path | None = None, problem: str | None = None
    ) -> "Workspace":
        """The given folder, else the nearest one up that has submissions/, else the fallback.

        For a problem that is named by its path, any folder will do, and by default this one.
        """
        is_path = bool(problem and (os.path.exists(problem) or problem.endswith((".py", ".json"))))
        if given is not None:
            if not (given if is_path else given / "submissions").is_dir():
                raise UserError(
                    "is not a workspace: it has no submissions/ folder; `harness init` makes one", given
                )
            return cls(given.resolve())
        for folder in (Path.cwd(), *Path.cwd().parents, *([fallback] if fallback else [])):
            if (folder / "submissions").is_dir():
                return cls(folder.resolve())
        if is_path:
            return cls(Path.cwd())
        raise UserError(
            "no folder here or above has submissions/; for a function of your own, pass --problem FILE.py, "
            "or else make a workspace with `harness init DIR`, or name one with --workspace DIR"
        )

    @property
    def configs(self) -> Path:
        return self.root / "configs"

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def queue(self) -> Path:
        """Uploads whose results are not yet stored. Unlike the cache, it is not safe to delete."""
        return self.root / ".harness" / "queue"

    def submissions(self, problem: str) -> Path:
        return self.root / "submissions" / problem

    def cache(self) -> Path:
        """The folder for builds. It keeps itself small and out of git, and deleting it loses no result."""
        chosen = os.environ.get("HARNESS_CACHE")
        folder = Path(chosen or self.root / ".harness" / "cache").resolve()
        nearest = next(parent for parent in (folder, *folder.parents) if parent.exists())
        if not chosen and not os.access(nearest, os.W_OK):
            return _temporary_cache()
        if not (folder / ".gitignore").exists():
            write_atomically(folder / ".gitignore", b"*\n")
        prune_builds(folder)
        return folder


@functools.cache
def _temporary_cache() -> Path:
    """For a workspace that can only be read. It lasts as long as the command."""
    folder = tempfile.mkdtemp(prefix="kernel-harness-cache-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
