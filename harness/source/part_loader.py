"""How an assembled file runs its parts. All below this docstring is written into each such file."""

import atexit
import importlib.util
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Each `if PART == ...` block holds a whole submission. It does not run in place: `import_part` makes it
# a module with a file of its own, so the parts share no names and each sees itself as it was measured.
PART = None
# A getter and a setter for each setting of the process of which every part has its own value.
SETTINGS: list[tuple[Callable[[], Any], Callable[[Any], object]]] = []
settings_of: dict[str | None, list[Any]] = {}
current_part: str | None = None


def part_sources(text: str) -> dict[str, str]:
    """A line that is not allowed within an `if` has `#` in its margin. The margin follows any form feed."""
    blocks = re.findall(r'(?m)^if PART == "(\w+)":\n((?:[ #\f].*\n|\n)*)', text)
    return {label: re.sub(r"(?m)^(\f*)[ #]   ", r"\1", block) for label, block in blocks}


def import_part(label: str) -> Callable[[Any], Any]:
    source, here = part_sources(Path(__file__).read_text("utf-8"))[label], Path(__file__).absolute().parent
    # A part that looks beside itself must find the problem's files.
    folder = here if "__file__" in source and os.access(here, os.W_OK) else None
    descriptor, path = tempfile.mkstemp(".py", f"submission_{label}-", folder)
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(source)
    spec: Any = importlib.util.spec_from_file_location(f"{__name__}_{label}", path)
    for made in (path, spec.cached):
        atexit.register(Path(made).unlink, missing_ok=True)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    use_settings_of(label)
    try:
        spec.loader.exec_module(sys.modules[spec.name])
    finally:
        use_settings_of(None)
    kernel: Callable[[Any], Any] = sys.modules[spec.name].custom_kernel

    def with_own_settings(data: Any) -> Any:
        if current_part != label:
            use_settings_of(label)
        return kernel(data)

    return with_own_settings if SETTINGS else kernel


def use_settings_of(label: str | None) -> None:
    global current_part
    settings_of[current_part] = [read() for read, _ in SETTINGS]
    for values in (settings_of[None], settings_of.get(label, [])):
        for (_, write), value in zip(SETTINGS, values, strict=False):
            write(value)
    current_part = label


def variable(name: str) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    def write(value: str | None) -> None:
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value

    return lambda: os.environ.get(name), write
