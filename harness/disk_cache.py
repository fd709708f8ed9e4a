"""The workspace's cache folder: small answers that are slow to work out, and a bound on the builds.

An entry that is missing, damaged or cannot be written costs only the time to work it out again.
"""

import contextlib
import functools
import hashlib
import io
import json
import pickle
import re
import shutil
import sys
import time
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from filelock import FileLock

from harness.errors import UserError
from harness.files import lock_cache_entry, read_number, write_atomically
from harness.records import digest

T = TypeVar("T")
DEFAULT_BOUND_GB = 10.0
FEWEST_FILES = 50  # of variants or of rows, for which it pays to remember what they hold
IN_USE_S = 3600  # a worker goes on using a build after it has let go of its lock
_BETWEEN_PRUNINGS_S = 600
_RECORD_MODULES = ("harness.history.", "harness.results.rows", "harness.variants.")
_KEY = re.compile(r"[0-9a-f]{16}(?![^.])")


@dataclass(frozen=True)
class DiskCache:
    """An answer is replaced when `version` changes, or the code that reads variants and results does.

    Its key holds all else that it depends on. Without a folder, nothing is saved.
    """

    folder: Path | None
    version: object = ""

    def get(self, key: object, decode: Callable[[Any], T]) -> T | None:
        with contextlib.suppress(OSError, pickle.UnpicklingError, ValueError, LookupError, TypeError):
            content = (self.folder / _hash(key)).read_bytes() if self.folder else b""
            if content and content == self._sealed(content[:-4]):
                return decode(_RecordUnpickler(io.BytesIO(content)).load())
        return None

    def put(self, key: object, value: object) -> None:
        if self.folder:
            draft = self.folder / f"{uuid.uuid4().hex}.tmp"
            with contextlib.suppress(OSError):
                self.folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(self._sealed(pickle.dumps(value)))
                draft.replace(self.folder / _hash(key))

    def _sealed(self, content: bytes) -> bytes:
        return content + zlib.crc32(content, self._seed).to_bytes(4)

    @functools.cached_property
    def _seed(self) -> int:
        return zlib.crc32(_hash([_code_version(), self.version]).encode())


class Memo:
    """Thousands of answers in one entry, which is read once. Each is keyed by the content it comes from."""

    def __init__(self, cache: DiskCache, subject: object) -> None:
        self._cache, self._subject = cache, subject
        self._saved: dict[str, Any] = cache.get(subject, dict) or {}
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
        if self._has_changed:
            self._cache.put(self._subject, self._used)


def memo_folder(cache: Callable[[], Path] | None, files: int) -> Path | None:
    """None where there are few files to read. A workspace that cannot be written can still be read."""
    with contextlib.suppress(UserError):
        return cache() / "memos" if cache and files >= FEWEST_FILES else None
    return None


class _RecordUnpickler(pickle.Unpickler):
    """It builds plain records alone, since a pickle that came with a cloned workspace could run any code."""

    def find_class(self, module: str, name: str) -> type:
        if isinstance(found := getattr(sys.modules.get(module), name, None), type):
            is_record = is_dataclass(found) or issubclass(found, tuple)
            is_ours = found.__module__.startswith(_RECORD_MODULES)
            if (is_record and is_ours) or found in (type(Path()), range, datetime, timedelta, timezone):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is no record")


def _hash(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True, default=str))


@functools.cache
def _code_version() -> str:
    parts = ("*.py", "variants/*.py", "results/*.py", "history/*.py")
    paths = sorted(path for part in parts for path in Path(__file__).parent.glob(part))
    return f"{sys.version} {hashlib.sha256(b''.join(map(Path.read_bytes, paths))).hexdigest()}"


class _Build(NamedTuple):
    used: float
    size: int
    place: Path  # its folder, or what the names of its files start with


def mark_used(entry: Path) -> None:
    """Call it with the entry's lock held. Access times are no help, since many disks keep none."""
    with contextlib.suppress(OSError):
        entry.with_suffix(".used").touch()


@contextlib.contextmanager
def making(product: Path, *others: Path) -> Iterator[bool]:
    """Whether these files have yet to be made, or are damaged. Others that need them wait meanwhile."""

    def checksum() -> bytes:
        return hashlib.sha256(b"".join(path.read_bytes() for path in (product, *others))).digest()

    with lock_cache_entry(product):
        mark_used(product)
        is_missing, seal = True, product.with_suffix(".used")
        with contextlib.suppress(OSError):
            is_missing = seal.read_bytes() != checksum()
        yield is_missing
        if is_missing:
            write_atomically(seal, checksum())


def prune_builds(cache: Path) -> None:
    """Removes the least recently used builds until the rest fit. It looks only now and then."""
    wanted = "a number of gigabytes, such as 10 or 0.5"
    bound_gb = read_number("HARNESS_CACHE_GB", DEFAULT_BOUND_GB, lambda size: size >= 0, wanted)
    stamp = cache / f".pruned-to-{bound_gb:g}"  # so that a new bound applies at once
    with contextlib.suppress(OSError):
        if stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < _BETWEEN_PRUNINGS_S:
            return
        if not (builds := sorted(_builds(cache))):
            return
        stamp.touch()
        excess = sum(build.size for build in builds) - bound_gb * 1e9
        for build in builds:
            if excess <= 0 or time.time() - build.used < IN_USE_S:
                break
            with contextlib.suppress(OSError):  # a lock that is held raises one too
                excess -= _remove(build)


def _builds(cache: Path) -> Iterator[_Build]:
    """Only what is named after a hash, so the emulator's runtime, to which builds are linked, stays."""
    files: dict[Path, list[Path]] = defaultdict(list)
    for folder in (cache / "builds", cache / "cuda", *cache.glob("gfx950/*")):
        for path in folder.glob("*"):
            if key := _KEY.match(path.name):
                files[folder / key[0]] += path.glob("*") if path.is_dir() else [path]
    for place, own in files.items():
        with contextlib.suppress(OSError):  # another process is removing it
            statuses = [path.stat() for path in own if path.suffix != ".lock"] or [
                path.stat() for path in own
            ]
            used = max((status.st_mtime for status in statuses), default=0.0)
            yield _Build(used, sum(status.st_size for status in statuses), place)


def _remove(build: _Build) -> int:
    """Returns the bytes that it freed. Whatever says that the build is complete goes first."""
    place, is_folder = build.place, build.place.is_dir()
    with contextlib.ExitStack() as held:
        for lock in place.glob("*.lock") if is_folder else [place.with_suffix(".lock")]:
            held.enter_context(FileLock(lock).acquire(timeout=0))
        own = place.glob("*") if is_folder else place.parent.glob(f"{place.name}.*")
        files = sorted(own, key=lambda path: (path.suffix != ".json", path.suffix == ".lock"))
        if any(path.stat().st_mtime > build.used for path in files if path.suffix != ".lock"):
            return 0  # it was used just now
        if is_folder:
            # Under another key, so that what a kill leaves of it is pruned later, and never used.
            shutil.rmtree(place.rename(place.with_name(uuid.uuid4().hex[:16])))
        else:
            for path in files:
                path.unlink()
    return build.size
