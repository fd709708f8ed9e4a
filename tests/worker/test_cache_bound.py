"""The build cache is bounded, and loses the least recently used builds first."""

import os
import time

import pytest

from harness.disk_cache import IN_USE_S, mark_used, prune_builds
from harness.errors import UserError
from harness.files import lock_cache_entry
from harness.workspace import Workspace

# Each as its builder locks it, the least recently used first.
ENTRIES = (
    f"builds/{'a' * 16}.so",
    f"cuda/{'b' * 16}/report.json",
    f"gfx950/{'c' * 16}/{'d' * 16}/kernels.so",
    f"builds/{'e' * 16}.o",
)
OTHERS = (f"gfx950/{'c' * 16}/runtime.so", "builds/notes.txt")


@pytest.fixture
def cache(tmp_path):
    for number, name in enumerate((*OTHERS, *ENTRIES)):
        with lock_cache_entry(path := tmp_path / name):
            path.write_bytes(bytes(1_000))
        os.utime(path, (0, time.time() - 2 * IN_USE_S + number))
    return tmp_path


def left(cache):
    assert all((cache / name).exists() for name in OTHERS)
    return [number for number, name in enumerate(ENTRIES) if (cache / name).exists()]


@pytest.mark.parametrize(("bound", "kept"), [("4e-6", [0, 1, 2, 3]), ("2.5e-6", [2, 3]), ("0", [])])
def test_opening_the_cache_prunes_it_to_the_bound(cache, monkeypatch, bound, kept):
    monkeypatch.setenv("HARNESS_CACHE_GB", bound)
    monkeypatch.setenv("HARNESS_CACHE", str(cache))
    assert left(Workspace(cache).cache()) == kept


def test_what_is_locked_or_was_just_used_stays(cache, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_GB", "0")
    mark_used(cache / ENTRIES[2])
    with lock_cache_entry(cache / ENTRIES[0]), lock_cache_entry(cache / ENTRIES[1]):
        prune_builds(cache)
    assert left(cache) == [0, 1, 2]


@pytest.mark.parametrize("bound", ["ten", "-1", "nan"])
def test_a_bad_bound_is_named(cache, monkeypatch, bound):
    monkeypatch.setenv("HARNESS_CACHE_GB", bound)
    with pytest.raises(UserError, match="HARNESS_CACHE_GB"):
        prune_builds(cache)
