"""A sign of life on stderr, whenever a command has said nothing for a few seconds."""

import contextlib
import threading
import time
from typing import TextIO

QUIET_S = 4.0
_MOST_SKIPPED = 64  # so that a log is never silent for more than about four minutes
_ERASE_LINE = "\r\x1b[2K"


class Heartbeat:
    """It runs on a thread of its own, so slow work need not know of it."""

    def __init__(self, file: TextIO, width: int | None) -> None:
        """With the `width` of a terminal, each beat replaces the last. Without one, each is a line.

        A line that only repeats the last is noise in a log, so the wait then doubles each time.
        """
        self._file, self._width = file, width
        self._lock = threading.Lock()
        self._stopped: threading.Event | None = None
        self._is_showing = False
        self._activity, self._started, self._heard = "", 0.0, 0.0
        self._repeats = 0

    def start(self, activity: str) -> None:
        """If it is running already, only the activity changes."""
        with self._lock:
            self._activity, self._repeats = activity, 0
            self._started = self._heard = time.monotonic()
            if self._stopped is None:
                self._stopped = threading.Event()
                threading.Thread(target=self._run, args=[self._stopped], daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            if self._stopped:
                self._stopped.set()
            self._stopped = None
        self.make_way()

    def make_way(self) -> None:
        """Something else is about to be written."""
        with self._lock:
            self._heard = time.monotonic()
            if self._is_showing:
                self._is_showing = False
                self._write(_ERASE_LINE)

    def _run(self, stopped: threading.Event) -> None:
        while not stopped.wait(max(self._heard + QUIET_S - time.monotonic(), 0)):
            with self._lock:
                if not stopped.is_set() and (now := time.monotonic()) >= self._heard + QUIET_S:
                    self._heard, self._is_showing = now, self._width is not None
                    self._repeats += 1
                    if not self._width and self._repeats.bit_count() > 1 and self._repeats % _MOST_SKIPPED:
                        continue
                    beat = f"[{now - self._started:.0f} s] {self._activity}"
                    self._write(_ERASE_LINE + beat[: self._width - 1] if self._width else f"{beat}\n")

    def _write(self, content: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # the command's own next write reports a closed stderr
            self._file.write(content)
            self._file.flush()
