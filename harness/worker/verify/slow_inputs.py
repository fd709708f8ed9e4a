"""Test inputs that take long to make, kept on disk so that a search's workers do not each make them again."""

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from harness.disk_cache import prune_builds
from harness.files import lock_cache_entry
from harness.records import Device, Shape, canonical_json, digest
from harness.worker.verify.reference import Reference
from harness.worker.verify.tensors import tensors

SLOW_S = 1.0  # for the problem's own code, in one call
_KEPT_S = 3600  # so that a later search sees other seeds
_SURELY_SLOW_S = 3.0
_BYTES_PER_S = 2**29  # that the disk is taken to give. A larger input is quicker to make again


class SlowInputs:
    def __init__(self, reference: Reference, cache: Path, device: Device) -> None:
        self._reference, self._folder = reference, cache / "builds"  # which keeps to a bound
        self._facts = [reference.problem.reference, device.kind, time.time() // _KEPT_S]
        self.cases: set[str] = set()  # the keys of those found to be slow

    def prepare(self, tests: Iterable[Shape], offset: int) -> None:
        """Makes the slow ones now, so that nobody does while others wait for the device."""
        for test in tests:
            tried = self._path(test).with_suffix(".tried")
            with contextlib.suppress(Exception), lock_cache_entry(tried):  # the trial meets any real fault
                if not tried.exists():
                    self.generate(test, offset)
                    if test.key in self.cases:
                        self.generate(test, offset)
                    tried.touch()

    def kept(self, case: Shape) -> Any:
        with contextlib.suppress(Exception):  # it is absent, only marked, or holds objects of the problem's
            return torch.load(self._path(case), weights_only=True, mmap=True)

    def generate(self, case: Shape, offset: int) -> Any:
        """One that is barely slow is kept only the second time, since the host may have been busy."""
        if (values := self.kept(case)) is not None:
            self.cases.add(case.key)
            return values
        path, started = self._path(case), time.monotonic()
        values = self._reference.generate(case, offset)
        if (seconds := time.monotonic() - started) > SLOW_S:
            self.cases.add(case.key)
            size, unfinished = sum(it.nbytes for it in tensors(values).values()), f"{path}.{os.getpid()}"
            with contextlib.suppress(Exception):  # not every value can be saved
                self._folder.mkdir(parents=True, exist_ok=True)
                if (path.exists() or seconds > _SURELY_SLOW_S) and size < _BYTES_PER_S * min(seconds, 8):
                    torch.save(values, unfinished)
                    os.replace(unfinished, path)
                path.touch()
            prune_builds(self._folder.parent)
        return values

    def _path(self, case: Shape) -> Path:
        return self._folder / f"{digest(canonical_json([*self._facts, case.key]))}.pt"
