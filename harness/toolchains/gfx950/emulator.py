"""The runtime as Python sees it: which memory kernels may touch, whose turn is first, and what went wrong."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.toolchains.gfx950.errors import Fault, NotEmulated

_FAULT, _NOT_EMULATED = 1, 2  # `Trouble` in runtime/wave.h
_SCHEDULES = ("first to last", "last to first")


def describe_schedule(schedule: int) -> str:
    return _SCHEDULES[schedule] if schedule < len(_SCHEDULES) else "in a shuffled order"


class Emulator:
    def __init__(self, runtime: Path) -> None:
        self._library = ctypes.CDLL(str(runtime))
        self._library.gfx950_add_tensor.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_uint64]
        self._library.gfx950_remove_tensor.argtypes = [ctypes.c_void_p]
        self._library.gfx950_trouble_text.restype = ctypes.c_char_p

    def allow(self, name: str, address: int, size: int) -> None:
        self._library.gfx950_add_tensor(name.encode(), address, size)

    def forbid(self, address: int) -> None:
        self._library.gfx950_remove_tensor(address)

    @contextmanager
    def running(self, schedule: int = 0) -> Iterator[None]:
        """Raises the first trouble of any launch within, whether or not the host's code looked at it."""
        self._library.gfx950_begin(schedule)
        try:
            yield
        finally:
            trouble = self._library.gfx950_trouble()
            if kind := {_FAULT: Fault, _NOT_EMULATED: NotEmulated}.get(trouble):
                raise kind(self._library.gfx950_trouble_text().decode(errors="replace")) from None
