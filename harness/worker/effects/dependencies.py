"""Noting the files and environment variables that a variant reads, so that they join its result's identity.

The variant's code is its own file, and any module that it imports from outside the installed packages.
What installed libraries read for themselves belongs to the toolchain.
"""

import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.utils import cpp_extension

from harness.dependencies import fingerprint, of_variable
from harness.worker.effects.hooks import Event, listen, unheard
from harness.worker.effects.own_code import is_own_file

_SYSTEM = ("/usr/bin", "/usr/include", "/usr/lib", "/usr/lib64", "/bin", "/lib", "/lib64", "/etc")
_CHANGING = ("/proc", "/sys", "/dev/null", "/dev/urandom", "/dev/stdout", "/dev/stderr", "/dev/fd")
_SEARCH_PATHS = ("PYTHONPATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
# The worker sets these itself, so the user's values never reach a variant.
_OURS = re.compile(r"PATH|TMPDIR|\w+_VISIBLE_DEVICES|TORCH_CUDA_ARCH_LIST|PYTORCH_ROCM_ARCH|PYTHONUNBUFFERED")
_GETENV = re.compile(r"""getenv\s*\(\s*\\?["'](\w+)""")
_QUOTED_NAME = re.compile(r"""["']([A-Z][A-Z0-9_]+)\\?["']""")
_QUOTED_PATH = re.compile(r"""["'](/[^"'\\\n]{1,4000})\\?["']""")
_READS_NATIVELY = re.compile(r"fopen|fstream|O_RDONLY|from_file|load_file|safe_open")
_INCLUDE = re.compile(r"""#\s*include\s*\\?[<"]([^>"\\\n]+)""")
_MOST_SCANNED_BYTES = 2**20

OnDependency = Callable[[str, str | None], None]  # a name with its fingerprint, or with None to take it back


class DependencyWatch:
    def __init__(
        self, report: OnDependency, before_overwriting: Callable[[], None], ours: Iterable[Path]
    ) -> None:
        """`ours` are the harness's own folders."""
        self._report, self._before_overwriting = report, before_overwriting
        self._ours = _prefixes([*ours, Path(__file__).parents[2]])
        self._installed = _prefixes([*_installed_folders(), *_SYSTEM, *_CHANGING])
        self._environment = dict(os.environ)
        self._seen: set[str] = set()
        self._texts: list[str] = []  # of the variant's code
        self._only_named: dict[str, str] = {}
        self._imports: dict[str, list[str]] = {}
        self._listed_variables: set[str] = set()
        self._read_all_variables = False

    def start(self, source: str) -> None:
        self._scan(source)
        self._note_what_it_names(source)
        watch = self

        class Environment(type(os.environ)):  # type: ignore[misc]
            def __getitem__(self, name: str) -> Any:
                watch._read_variable(name, sys._getframe(1))
                return super().__getitem__(name)

            def __iter__(self) -> Any:
                watch._list_variables(sys._getframe(1))
                return super().__iter__()

        os.environ.__class__ = Environment
        listen(self._hear)

    def stop_watching_variables(self) -> None:
        """Torch reads some as it launches, and watching them would add to a launch's time."""
        os.environ.__class__ = os._Environ

    @unheard()
    def built_from(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._read_file(path)

    @unheard()
    def ran(self, command: Iterable[str], text: str = "") -> None:
        """For a compiler that gave no list of what it read: the headers that its `-I` folders would give."""
        words, folders = iter(command), []
        for word in words:
            if word.startswith(("-I", "-isystem")):
                folders.append(word.removeprefix("-I").removeprefix("-isystem") or next(words, ""))
            elif os.path.isfile(word):
                self._read_file(word)
        folders += [
            listed for name in _SEARCH_PATHS[1:] for listed in self._environment.get(name, "").split(":")
        ]
        folders = [
            os.path.abspath(listed)
            for listed in folders
            if listed and self._is_outside(os.path.abspath(listed))
        ]
        scanned, self._texts = 0, [*self._texts, text]
        while scanned < len(self._texts):  # it grows as headers are found
            for header in _INCLUDE.findall(self._texts[scanned]):
                for folder in folders:
                    self._read_file(os.path.join(folder, header))
            scanned += 1

    @unheard()
    def finish(self) -> None:
        """Notes what can be known only once the variant has run."""
        for name, folders in self._imports.items():
            if name not in sys.modules:  # the result may change when it appears
                for folder in folders:
                    self._read_file(os.path.join(folder, f"{name}.py"))
        if self._read_all_variables:
            quoted = {name for text in self._texts for name in _QUOTED_NAME.findall(text)}
            prefixes = tuple(name for name in quoted if name.endswith("_"))
            for name in quoted | {name for name in self._environment if name.startswith(prefixes)}:
                self._note_variable(name)
        for path, before in self._only_named.items():
            if fingerprint(path) != before:  # native code wrote it
                self._report(path, None)

    def _hear(self, event: Event) -> None:
        kind, subject, _ = event
        if kind in ("read", "load", "write", "append"):
            path, writes = os.path.abspath(subject), kind in ("write", "append")
            if self._is_outside(path, writes) and self._asked_for(path, event):
                if writes:
                    self._wrote(path, overwrites=kind == "write")
                else:
                    self._only_named.pop(path, None)
                    self._read_file(path)
        elif kind in ("exec", "import", "run") and self._is_variants(next(event.callers(), None)):
            if kind == "exec" and os.path.isfile(subject):
                self._read_file(subject)
            elif kind == "import" and "." not in subject:
                self._imports[subject] = [
                    path for path in sys.path if self._is_outside(os.path.abspath(path))
                ]
            elif kind == "run":
                self._spawned([part for word in _split(subject) for part in _split(word)])

    def _spawned(self, words: list[str]) -> None:
        for flag, word in zip(["", *words], words, strict=False):
            if flag == "-o" and self._is_outside(path := os.path.abspath(word)):
                self._wrote(path, overwrites=True)
        self.ran(words[1:])

    def _wrote(self, path: str, overwrites: bool) -> None:
        """What the variant writes comes from its code, and is no dependency."""
        self._seen.add(path)
        self._only_named.pop(path, None)
        self._report(path, None)
        if overwrites:
            self._before_overwriting()

    def _read_file(self, file: str) -> None:
        path = os.path.abspath(file)
        if path in self._seen or not self._is_outside(path) or os.path.isdir(path):
            return
        self._seen.add(path)
        self._report(path, fingerprint(path))
        for name in _SEARCH_PATHS:  # under another value, another file would be found
            if path.startswith(_prefixes(filter(None, self._environment.get(name, "").split(":")))):
                self._note_variable(name)
        if os.path.isfile(path) and os.path.getsize(path) < _MOST_SCANNED_BYTES and os.access(path, os.R_OK):
            self._scan(Path(path).read_bytes().decode(errors="replace"))

    def _scan(self, text: str) -> None:
        self._texts.append(text)
        for name in _GETENV.findall(text):
            self._note_variable(name)

    def _note_what_it_names(self, source: str) -> None:
        """Native code reads files unseen, and the problem may have imported a module first."""
        for path in map(
            os.path.normpath, _QUOTED_PATH.findall(source) if _READS_NATIVELY.search(source) else ()
        ):
            if self._is_outside(path) and os.path.isfile(path):
                self._only_named[path] = fingerprint(path)
                self._report(path, self._only_named[path])
        words = set(re.findall(r"\w+", source)) - sys.stdlib_module_names - {"torch"}
        for name in [name for name in sys.modules if name.partition(".")[0] in words]:
            if file := getattr(sys.modules[name], "__dict__", {}).get("__file__"):
                self._read_file(file)

    def _list_variables(self, frame: FrameType) -> None:
        """Most differ between terminals, so of a copy of them all, only those that the code names count."""
        if self._is_variants(_outside_os(frame)):
            self._read_all_variables = True
            self._listed_variables = set(os._Environ.__iter__(os.environ))

    def _read_variable(self, name: str, frame: FrameType) -> None:
        if name in self._listed_variables:
            self._listed_variables.remove(name)
        elif self._is_variants(_outside_os(frame)) and _variable(name) == self._environment.get(name):
            self._note_variable(name)  # if the two differ, the variant has set it

    def _note_variable(self, name: str) -> None:
        if f"${name}" not in self._seen and not _OURS.fullmatch(name):
            self._seen.add(f"${name}")
            self._report(f"${name}", of_variable(name, self._environment.get(name)))

    def _asked_for(self, path: str, event: Event) -> bool:
        """Whether the variant opens it, or gave its name to the library that does."""
        callee = None
        for frame in event.callers():
            if self._is_variants(frame):
                given = callee.f_locals.values() if callee else [path]
                return any(
                    isinstance(argument, str | os.PathLike) and _absolute(argument) == path
                    for argument in given
                )
            callee = frame
        return False

    def _is_variants(self, frame: FrameType | None) -> bool:
        file = frame.f_code.co_filename if frame else ""
        return is_own_file(file) or file in self._seen

    def _is_outside(self, path: str, writes: bool = False) -> bool:
        """Writing counts among the installed packages too, since aiter keeps its settings there."""
        excluded = _prefixes(_CHANGING) if writes else self._installed
        return not f"{path}/".startswith((*self._ours, *excluded)) and "/__pycache__" not in path


def _variable(name: str) -> str | None:
    """Read without being watched."""
    value = os.environb.get(os.fsencode(name))
    return None if value is None else os.fsdecode(value)


def _outside_os(frame: FrameType | None) -> FrameType | None:
    while frame and frame.f_globals.get("__name__") in ("os", "posixpath", "collections.abc", __name__):
        frame = frame.f_back
    return frame


def _installed_folders() -> list[str]:
    packages = [entry for entry in sys.path if entry and next(Path(entry).glob("*.dist-info"), None)]
    toolkits = filter(None, (cpp_extension.CUDA_HOME, cpp_extension.ROCM_HOME))
    folders = [sys.prefix, sys.base_prefix, os.path.dirname(torch.__file__), *packages, *toolkits]
    return [*folders, *map(os.path.realpath, folders)]


def _prefixes(folders: Iterable[str | Path]) -> tuple[str, ...]:
    return tuple(os.path.join(os.path.abspath(folder), "") for folder in folders)


def _absolute(file: Any) -> str:
    return os.path.abspath(os.fsdecode(file))


def _split(word: str) -> list[str]:
    """A shell's command comes as one word."""
    try:
        return [word] if os.path.exists(word) else shlex.split(word)
    except ValueError:
        return [word]
