"""The log of what a variant was seen to do to its process, which says what it can share a file with.

Each entry is a kind and a subject: a `variable` that it set, a `file` that it wrote, a `library`'s object
that its import changed, or a setting or function of the whole `process`.
"""

import contextlib
import re
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from harness.variants.requirements import is_opaque_library
from harness.worker.effects.hooks import Event, ImportHook, listen
from harness.worker.verify.isolation import Isolation

_DEEPEST = 4
_MOST_ITEMS = 10_000
_NO_EFFECT = re.compile(r"^/dev/|/__pycache__/|/submission_[\w-]+\.py$")  # the last is an assembled part


class EffectLog:
    def __init__(self, source: str, isolation: Isolation) -> None:
        """Made just before the variant is imported."""
        self._isolation = isolation
        self._packages = set(filter(is_opaque_library, set(re.findall(r"\w+", source))))
        self._entries: set[tuple[str, str]] = set()
        self._before: dict[str, object] | None = self._snapshot()
        self._is_importing_a_library = False
        listen(self._hear)
        ImportHook(lambda name: name.partition(".")[0] in self._packages, self._around_library)

    def end_import(self) -> None:
        """What libraries change from here on are their own caches."""
        self._note_changes()
        self._before = None

    def entries(self) -> list[tuple[str, str]]:
        return sorted({*self._entries, *(("process", name) for name in self._isolation.changes())})

    def _hear(self, event: Event) -> None:
        if event.kind == "set" and event.is_own:
            self._entries.add(("variable", event.subject))
        elif event.kind in ("write", "append") and not _NO_EFFECT.search(event.subject) and event.is_own:
            self._entries.add(("file", ""))

    @contextlib.contextmanager
    def _around_library(self, _: ModuleType) -> Iterator[None]:
        """What a library does to itself as it is imported is none of the variant's doing."""
        if self._is_importing_a_library or self._before is None:
            yield
            return
        self._note_changes()
        self._is_importing_a_library = True
        try:
            yield
        finally:
            self._is_importing_a_library, self._before = False, self._snapshot()

    def _note_changes(self) -> None:
        before, after = self._before or {}, self._snapshot()
        self._entries |= {("library", name) for name in after if after[name] != before.get(name)}

    def _snapshot(self) -> dict[str, object]:
        return {
            f"{name}.{key}": self._state(value)
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in self._packages
            for key, value in list(getattr(module, "__dict__", {}).items())
            if not key.startswith("__") and f"{name}.{key}" not in sys.modules
        }

    def _state(self, value: Any, depth: int = 0) -> object:
        """What to compare of an object: its content if it is data or the library's own, else its identity."""
        if value is None or type(value) in (bool, int, float, str, bytes):
            return repr(value)
        if depth < _DEEPEST:
            if isinstance(value, dict | list | tuple | set) and len(value) < _MOST_ITEMS:
                items = value.items() if isinstance(value, dict) else enumerate(value)
                return [(id(key), self._state(item, depth + 1)) for key, item in list(items)]
            owner = value if isinstance(value, type | FunctionType) else type(value)
            if str(owner.__module__).partition(".")[0] in self._packages and hasattr(value, "__dict__"):
                return id(value), self._state(dict(vars(value)), depth + 1)
        return id(value)
