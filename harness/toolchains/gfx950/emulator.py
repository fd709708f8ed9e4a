"""The runtime as Python sees it: which memory kernels may touch, whose turn is first, and what went wrong."""

import ctypes
from collections.abc import Callable
from pathlib import Path

from harness.toolchains.errors import Fault, NotEmulated

_FAULT, _NOT_EMULATED = 1, 2  # `Trouble` in runtime/wave.h
_MOST_SECONDS = 12  # of the kernels in one call, so that four calls fit the limit on a job
_SCHEDULES = ("first to last", "last to first")
_CALLBACK = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_uint] * 3
)

Memory = Callable[[int, int], memoryview]  # by address and size
# For a launch of machine code: its name, packed arguments and grid. It returns whether it did the work.
RunEquivalent = Callable[[str, bytes, tuple[int, ...], Memory], bool]


def describe_schedule(schedule: int) -> str:
    return _SCHEDULES[schedule] if schedule < len(_SCHEDULES) else "in a shuffled order"


class Emulator:
    def __init__(self, runtime: Path, run_equivalent: RunEquivalent = lambda *_: False) -> None:
        def run(name: bytes, arguments: int, size: int, *grid: int) -> bool:
            return run_equivalent(
                name.decode(errors="replace"), ctypes.string_at(arguments, size), grid, self._memory
            )

        self._run_equivalent = _CALLBACK(run)
        self._library = ctypes.CDLL(str(runtime))
        self._library.gfx950_add_tensor.argtypes = [ctypes.c_char_p, ctypes.c_void_p, ctypes.c_uint64]
        self._library.gfx950_add_tensor.restype = ctypes.c_bool
        self._library.gfx950_printed.restype = ctypes.c_char_p
        self._library.gfx950_remove_tensor.argtypes = [ctypes.c_void_p]
        self._library.gfx950_trouble_text.restype = ctypes.c_char_p

    def allow(self, name: str, address: int, size: int) -> bool:
        """Whether it is new, and not a part of memory that kernels may touch already."""
        return bool(self._library.gfx950_add_tensor(name.encode(), address, size))

    def _memory(self, address: int, size: int) -> memoryview:
        if not self._library.gfx950_holds(ctypes.c_void_p(address), ctypes.c_uint64(size)):
            raise ValueError("it is outside every tensor")
        return memoryview((ctypes.c_uint8 * size).from_address(address))

    def forbid(self, address: int) -> None:
        self._library.gfx950_remove_tensor(address)

    @property
    def printed(self) -> str:
        """By the kernels, since `begin`."""
        return str(self._library.gfx950_printed().decode(errors="replace"))

    @property
    def has_launched(self) -> bool:
        """Any kernel, since `begin`."""
        return bool(self._library.gfx950_has_launched())

    def begin(self, schedule: int = 0) -> None:
        self._library.gfx950_begin(schedule, _MOST_SECONDS, self._run_equivalent)

    def stop(self) -> None:
        """Launches do nothing until `begin`. It is for when their inputs may never have been written."""
        self._library.gfx950_stop()

    def raise_trouble(self) -> None:
        """The first of any launch since `begin`, whether or not the host's code looked at it."""
        if kind := {_FAULT: Fault, _NOT_EMULATED: NotEmulated}.get(self._library.gfx950_trouble()):
            text = self._library.gfx950_trouble_text().decode(errors="replace")
            raise kind(text if kind is Fault else f"cannot emulate {text}") from None
