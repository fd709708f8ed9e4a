"""Small answers that are slow to work out, kept as JSON in the workspace's cache folder.

It is JSON because a pickle that came with a cloned workspace would run code. An entry that is missing,
damaged or cannot be written costs only the time to work it out again.
"""

import contextlib
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from harness.errors import UserError
from harness.records import digest

T = TypeVar("T")


@dataclass(frozen=True)
class DiskCache:
    """A key holds all that the answer depends on, including the version of the code that works it out."""

    folder: Path

    def get(self, key: object, decode: Callable[[Any], T]) -> T | None:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, UserError):
            return decode(json.loads(self._path(key).read_bytes()))
        return None

    def put(self, key: object, value: object) -> None:
        path = self._path(key)
        draft = path.with_suffix(f".{uuid.uuid4().hex[:8]}.tmp")
        with contextlib.suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.write_text(json.dumps(value), encoding="ascii")
            draft.replace(path)

    def _path(self, key: object) -> Path:
        return self.folder / f"{digest(json.dumps(key, sort_keys=True, default=str))}.json"


class Memo:
    """Thousands of answers in one entry, which is read once. Without a cache, it remembers nothing."""

    def __init__(self, cache: DiskCache | None, key: object, version: object) -> None:
        """Answers that were saved under another `version` are dropped."""
        self._cache, self._key = cache, key
        self._version = digest(json.dumps(version, sort_keys=True, default=str))
        saved = cache.get(key, lambda entry: dict(entry[self._version])) if cache else None
        self._saved: dict[str, Any] = saved or {}
        self._used: dict[str, Any] = {}
        self._has_changed = False

    def get(self, key: str) -> Any:
        if key in self._saved:
            self._used[key] = self._saved.pop(key)
        return self._used.get(key)

    def put(self, key: str, value: T) -> T:
        self._used[key], self._has_changed = value, True
        return value

    def save(self) -> None:
        """Only what was asked for is kept, so that it does not grow for ever."""
        if self._cache and self._has_changed:
            self._cache.put(self._key, {self._version: self._used})
