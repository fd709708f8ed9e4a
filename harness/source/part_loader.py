"""How an assembled file runs its parts. All below this docstring is written into each such file."""

import atexit
import functools
import importlib.abc
import importlib.util
import io
import linecache
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Each `if PART == ...` block holds a whole submission. It does not run in place: `import_part` makes it
# a module of its own, so the parts share no names and each sees itself as it was measured.
PART = None
# A getter and a setter for each setting of the process of which every part has its own value.
SETTINGS: list[tuple[Callable[[], Any], Callable[[Any], object]]] = []
settings_of: dict[str | None, list[Any]] = {}
current_part: str | None = None
ONLY_ITS_FOLDER = r"dirname\((?:[\w.]+\()*__file__|__file__\)(?:\.\w+\(\))*\.(?:parent|with_name)"


def part_sources(text: str) -> dict[str, str]:
    """A line that is not allowed within an `if` has `#` in its margin. The margin follows any form feed."""
    blocks = re.findall(r'(?m)^if PART == "(\w+)":\n((?:[ #\f].*\n|\n)*)', text)
    return {label: re.sub(r"(?m)^(\f*)[ #]   ", r"\1", block) for label, block in blocks}


class PartLoader(importlib.abc.SourceLoader):
    """It writes no file unless the part may read its own, since a process that is killed would leave it."""

    def __init__(self, label: str) -> None:
        whole = Path(__file__).absolute()
        self.source = part_sources(whole.read_text("utf-8"))[label]
        # A part that looks beside itself must find the problem's files.
        self.path = str(whole.with_name(f"submission_{label}-{zlib.crc32(self.source.encode()):x}.py"))
        if "__file__" in re.sub(ONLY_ITS_FOLDER, "", self.source):
            folder = whole.parent if os.access(whole.parent, os.W_OK) else None
            descriptor, self.path = tempfile.mkstemp(".py", f"submission_{label}-", folder)
            atexit.register(Path(self.path).unlink, missing_ok=True)
            with open(descriptor, "w", encoding="utf-8") as file:
                file.write(self.source)
        # Tracebacks, `inspect` and so Triton read it from here.
        linecache.cache[self.path] = len(self.source), None, list(io.StringIO(self.source)), self.path

    def get_filename(self, fullname: str) -> str:
        return self.path

    def get_data(self, path: str) -> bytes:
        return self.source.encode()


def import_part(label: str, name: str = "custom_kernel") -> Callable[..., Any]:
    spec: Any = importlib.util.spec_from_loader(f"{__name__}_{label}", PartLoader(label))
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    use_settings_of(label)
    try:
        spec.loader.exec_module(sys.modules[spec.name])
    finally:
        use_settings_of(None)
    kernel: Callable[..., Any] = vars(sys.modules[spec.name])[name]

    @functools.wraps(kernel)
    def with_own_settings(*data: Any, **named: Any) -> Any:
        if current_part != label:
            use_settings_of(label)
        return kernel(*data, **named)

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
