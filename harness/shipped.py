"""The problems, variants, history and manual that come with the package."""

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# pyproject.toml maps these folders into the wheel. In a checkout they stand beside the package.
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
_WORKSPACE_FOLDERS = ("configs", "submissions", "results")


def manual_page(name: str) -> Path:
    """For messages: a relative `docs/...` would mean nothing to someone without a checkout."""
    return _ROOT / "docs" / name


def workspace_files() -> dict[Path, Path]:
    """The files of a new workspace, by their place in it. pip leaves bytecode among them."""
    paths = sorted(path for folder in _WORKSPACE_FOLDERS for path in (_ROOT / folder).rglob("*"))
    files = {path.relative_to(_ROOT): path for path in paths if path.is_file()}
    return {
        place: path
        for place, path in files.items()
        if not any(part.startswith(".") or part == "__pycache__" for part in place.parts)
    }


@cache
def shipped_variants(problem: str) -> dict[str, Path]:
    folder, files = Path("submissions", problem), workspace_files()
    ours = (place for place in files if place.suffix == ".py" and place.is_relative_to(folder))
    return {place.relative_to(folder).with_suffix("").as_posix(): files[place] for place in ours}


@cache
def shipped_runs() -> set[str]:
    return {place.name.rpartition("-")[0] for place in workspace_files() if place.suffix == ".parquet"}
