"""Waiting for a file to be saved."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

_POLL_S = 0.2


def saves(files: Callable[[], Sequence[Path]]) -> Iterator[None]:
    """Yields at once, and then after each change to one of the files, even one made between two yields."""
    while True:
        paths = files()
        seen = list(map(_stamp, paths))
        yield
        now = list(map(_stamp, paths))
        # An editor may write in several steps, or move the file away first. So it must hold still.
        while True:
            time.sleep(_POLL_S)
            before, now = now, list(map(_stamp, paths))
            if now == before != seen and now[0]:
                break


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
