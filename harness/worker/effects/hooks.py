"""A worker's one audit hook and one import hook, through which it hears what a variant does."""

import contextlib
import os
import shlex
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from types import FrameType, ModuleType
from typing import Any, Literal, NamedTuple

from harness.worker.effects.own_code import is_own_frame

Kind = Literal["read", "write", "append", "remove", "look", "load", "exec", "import", "run", "set", "connect"]
AroundImport = Callable[[ModuleType], AbstractContextManager[object]]

# Python's name for each, with the place of its subject among the arguments.
_EVENTS: dict[str, tuple[Kind, int]] = {
    "open": ("read", 0),
    "os.rename": ("write", 1),
    "os.remove": ("remove", 0),
    **dict.fromkeys(("os.stat", "os.listdir", "os.scandir", "os.mkdir", "glob.glob"), ("look", 0)),
    "ctypes.dlopen": ("load", 0),
    "exec": ("exec", 0),
    "import": ("import", 0),
    "os.system": ("run", 0),
    **dict.fromkeys(("subprocess.Popen", "os.exec", "os.posix_spawn"), ("run", 1)),
    **dict.fromkeys(("os.putenv", "os.unsetenv"), ("set", 0)),
    "socket.connect": ("connect", 1),
}


class Event(NamedTuple):
    kind: Kind
    subject: str  # a path as it was given, a module, a variable or a command
    frame: FrameType  # that caused it

    def callers(self) -> Iterator[FrameType]:
        """Innermost first, without the standard library, which acts only for its callers."""
        for frame, _ in traceback.walk_stack(self.frame):
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in sys.stdlib_module_names:
                yield frame

    @property
    def is_own(self) -> bool:
        """The candidate's doing: directly, through the standard library, or in a thread of nothing else."""
        return (caller := next(self.callers(), None)) is None or is_own_frame(caller)


_listeners: list[Callable[[Event], None]] = []
_state = threading.local()


def listen(listener: Callable[[Event], None]) -> None:
    """For the rest of the process's life. What the listener raises stops the act."""
    if not _listeners:
        sys.addaudithook(_hear)
    _listeners.append(listener)


def announce_stat() -> None:
    """Python announces no `stat`, on which `exists` rests."""
    stat = os.stat

    def announced(path: Any, *args: Any, **kwargs: Any) -> os.stat_result:
        _tell(Event("look", str(path), sys._getframe(1)))
        return stat(path, *args, **kwargs)

    for ability in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        ability.add(announced)
    os.stat = announced


@contextlib.contextmanager
def unheard() -> Iterator[None]:
    """A listener may open a file, which must not be heard in turn."""
    was_deaf, _state.is_deaf = getattr(_state, "is_deaf", False), True
    try:
        yield
    finally:
        _state.is_deaf = was_deaf


def _hear(name: str, args: tuple[Any, ...]) -> None:
    if name not in _EVENTS:
        return
    kind, place = _EVENTS[name]
    subject = args[place]
    if name == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
        kind = "append" if args[2] & os.O_APPEND else "write"
    elif kind == "import" and args[1]:  # a compiled module
        kind, subject = "load", args[1]
    elif kind == "exec":  # a module's code, whether it came from its source or from its cached bytecode
        subject = subject.co_filename if getattr(subject, "co_name", "") == "<module>" else None
    elif kind == "connect":
        subject = str(subject)
    elif kind == "run" and isinstance(subject, list | tuple):
        subject = shlex.join(map(os.fsdecode, subject))
    if isinstance(subject, str | bytes | os.PathLike):
        _tell(Event(kind, os.fsdecode(subject), sys._getframe(1)))


def _tell(event: Event) -> None:
    if not getattr(_state, "is_deaf", False):
        with unheard():
            for listener in _listeners:
                listener(event)


class ImportHook:
    """Runs the chosen modules within `around`, which so has each before anything else can bind it."""

    def __init__(self, is_chosen: Callable[[str], bool], around: AroundImport) -> None:
        self._is_chosen, self._around = is_chosen, around
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if not self._is_chosen(name):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        return spec and run_within(spec, self._around)


def run_within(spec: ModuleSpec, around: AroundImport) -> ModuleSpec:
    if isinstance(spec.loader, SourceFileLoader | ExtensionFileLoader):  # other kinds may serve many modules
        execute = spec.loader.exec_module

        def execute_within(module: ModuleType) -> None:
            with around(module):
                execute(module)

        spec.loader.exec_module = execute_within  # type: ignore[method-assign]
    return spec
