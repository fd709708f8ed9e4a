"""Uploads on their way to the store: one JSON file each, written before every step that cannot be undone.

An entry belongs to the process that holds its lock, which the system frees however that process ends.
"""

import contextlib
import json
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Self

from filelock import BaseFileLock, FileLock, Timeout

from harness.errors import UserError
from harness.files import write_atomically
from harness.kernelbot.client import Capture, Upload
from harness.kernelbot.replies import Json

_WHOLE_QUEUE = "queue"
_STAMP = "%Y%m%d-%H%M%S-%f"
# `sending` means that the server may or may not have it.
State = Literal["waiting", "sending", "accepted", "finished"]


@dataclass
class QueueEntry:
    key: str  # unique, and in order of creation
    url: str
    upload: Upload
    note: dict[str, Any]  # the caller's own: whatever it needs to store the outcome after a restart
    listen: bool = False  # hold the connection open, which alone gives the judge's stderr and profiles
    state: State = "waiting"
    not_before: float = 0.0  # when the rate limit lifts; this and `sent_at` are Unix times
    sent_at: float = 0.0
    newest_id: int = 0  # among my submissions just before sending, so this one's id is higher
    submission_id: int | None = None
    receipt: Json = field(default_factory=dict)  # the last poll
    event: Json = field(default_factory=dict)  # what ended an open connection
    error: str = ""  # why it was refused or given up
    warning: str = ""  # how it was sent otherwise than asked


class Queue:
    def __init__(self, folder: Path, url: str) -> None:
        """Entries meant for another server than `url` are left alone."""
        self._folder, self._url = folder, url
        self._locks: dict[str, BaseFileLock] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._locks:
            self._locks.popitem()[1].release()

    def enqueue(self, upload: Upload, note: Json, listen: bool = False) -> QueueEntry:
        made = datetime.now(UTC).replace(tzinfo=None)
        # It follows the last, even if the clock has stepped back.
        with contextlib.suppress(IndexError, ValueError):
            last = datetime.strptime(self._keys()[-1].rpartition("-")[0], _STAMP)
            made = max(made, last + timedelta(microseconds=1))
        key = f"{made:{_STAMP}}-{uuid.uuid4().hex[:6]}"
        entry = QueueEntry(key, self._url, upload, dict(note), listen or upload.mode == "profile")
        self._take(key)
        self.save(entry)
        return entry

    def join(
        self, upload: Upload, note: Json, is_ours: Callable[[QueueEntry], bool], tell: Callable[[str], None]
    ) -> QueueEntry:
        """Our oldest entry of this upload, or a new one. If a living process holds it, this waits.

        The entry that comes back is this process's own, unless the other has finished with it.
        """
        with self._lock(_WHOLE_QUEUE):  # or two commands that start together would both enqueue
            same = (entry for entry in self.entries() if is_ours(entry) and entry.upload == upload)
            if (found := next(same, None)) is None:
                return self.enqueue(upload, note)
            # The holder leaves the entry's last state here.
            (copy := self._folder / f"{found.key}.{uuid.uuid4().hex[:6]}.follower").touch()
        try:
            if not self._take(found.key):
                tell("another command is already sending this very upload; following it")
                self._take(found.key, wait=True)
            last_state = copy.read_bytes()
        finally:
            copy.unlink()
        if entry := self._read(found.key):
            return entry
        self._remove(found.key)
        entry = _decoded(found.key, last_state) if last_state else None
        return entry if entry and entry.state == "finished" else self.join(upload, note, is_ours, tell)

    def holds(self, entry: QueueEntry) -> bool:
        return entry.key in self._locks

    def entries(self) -> list[QueueEntry]:
        """Oldest first, whoever holds them. These are only to be looked at."""
        return [entry for entry in map(self._read, self._keys()) if entry and entry.url == self._url]

    def adopt(self, wanted: Callable[[QueueEntry], bool]) -> list[QueueEntry]:
        """Takes over the wanted entries that no living process holds, oldest first."""
        locked = [entry.key for entry in self.entries() if wanted(entry) and self._take(entry.key)]
        adopted = []
        for key in locked:
            if entry := self._read(key):  # again, since its holder may have moved it on before letting go
                adopted.append(entry)
            else:
                self._remove(key)
        return adopted

    def save(self, entry: QueueEntry) -> None:
        write_atomically(self._folder / f"{entry.key}.json", json.dumps(asdict(entry)).encode())

    def acknowledge(self, entry: QueueEntry) -> None:
        """Forgets it. Call this once its rows are stored."""
        with self._lock(_WHOLE_QUEUE):
            for copy in self._folder.glob(f"{entry.key}.*.follower"):
                write_atomically(copy, json.dumps(asdict(entry)).encode())
            self._remove(entry.key)

    def _keys(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("[0-9]*.json"))

    def _remove(self, key: str) -> None:
        (self._folder / f"{key}.json").unlink(missing_ok=True)
        self._locks.pop(key).release()
        with contextlib.suppress(OSError):  # Windows keeps a file that a follower has open
            (self._folder / f"{key}.lock").unlink()

    def _lock(self, key: str) -> BaseFileLock:
        if not (self._folder / ".gitignore").exists():
            write_atomically(self._folder / ".gitignore", b"*\n")
        return FileLock(self._folder / f"{key}.lock")

    def _take(self, key: str, wait: bool = False) -> bool:
        lock = self._lock(key)
        try:
            lock.acquire(blocking=wait)
        except Timeout:
            return False
        self._locks[key] = lock
        return True

    def _read(self, key: str) -> QueueEntry | None:
        path = self._folder / f"{key}.json"
        try:
            return _decoded(key, path.read_bytes())
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, KeyError):
            remedy = "delete it, then see in `harness status` whether it was sent"
            raise UserError(f"is not a readable queue entry; {remedy}", path) from None


def _decoded(key: str, saved: bytes) -> QueueEntry:
    fields = json.loads(saved)
    upload = {**fields["upload"]}
    upload["capture"] = Capture(**upload.get("capture", {}))
    return QueueEntry(**{**fields, "key": key, "upload": Upload(**upload)})
