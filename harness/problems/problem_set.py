"""The YAML of a set in gpu-mode/reference-kernels, which gives each folder its board, GPUs and deadline."""

import os
from pathlib import Path

from harness.errors import UserError
from harness.files import read_text
from harness.problems.yaml_file import YamlValue, read_yaml

_LEVELS_UP = 3


def find_listing(folder: Path) -> YamlValue | None:
    """The entry whose `directory` is this folder, in the nearest set above it."""
    folder = folder.resolve()
    for above in folder.parents[:_LEVELS_UP]:
        directory = folder.relative_to(above).as_posix()
        for path in sorted(above.glob("*.yaml")):
            problems = read_yaml(path)["problems"] if _may_list(path, directory) else None
            for entry in problems.elements() if problems and isinstance(problems.value, list) else ():
                if isinstance(entry.value, dict) and os.path.normpath(str(entry["directory"])) == directory:
                    return entry
    return None


def _may_list(path: Path, directory: str) -> bool:
    """Other people's YAML lies above a folder too, and its faults are not ours to report."""
    try:
        text = read_text(path)
    except UserError:
        return False
    return all(word in text for word in ("problems", "directory", directory))
