"""Inputs and reference answers that take long to make, kept on disk for the other workers of a search.

Once a case is marked as slow, its tests and its screening use the same two inputs for an hour. Each worker
loads a copy of its own, and a kernel gets a copy of that. Confirming times the shape on fresh inputs.
"""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from harness.disk_cache import prune_builds
from harness.files import lock_cache_entry
from harness.records import Device, Shape, canonical_json, digest
from harness.worker.verify.reference import Reference
from harness.worker.verify.tensors import tensors

SLOW_S = 1.0  # for the problem's own code, in one call
_SURELY_SLOW_S = 3.0
_KEPT_S = 3600  # so that a later search sees other seeds
_BYTES_PER_S = 2**29  # that the disk is taken to give. A larger input is quicker to make again
_MOST_BYTES = 2**32


class SlowInputs:
    def __init__(self, reference: Reference, cache: Path, device: Device, screened: Shape | None) -> None:
        """Only the `screened` shape has its answers kept too, since every trial needs them."""
        self._reference, self._folder = reference, cache / "builds"  # which keeps to a bound
        self._screened, hour = screened, int(time.time() // _KEPT_S)
        self._facts = [reference.problem.reference, device.kind, hour]
        self._offsets = (2 * (hour % 500) + 1, 2 * (hour % 500) + 2)  # near the case's own seed

    def is_slow(self, case: Shape) -> bool:
        return self._path(case, "slow").exists()

    def offsets(self, case: Shape, fresh: Iterator[int]) -> Iterator[int]:
        return iter(self._offsets) if self.is_slow(case) else fresh

    def note(self, case: Shape, seconds: float) -> None:
        if seconds > SLOW_S:
            self._touch(self._path(case, "slow"))

    def prepare(self, tests: Iterable[Shape]) -> None:
        """Makes the slow ones now, so that nobody does while others wait for the device."""
        for test in tests:
            tried = self._path(test, "tried")
            with contextlib.suppress(Exception), lock_cache_entry(tried):  # the trial meets any real fault
                if not tried.exists():
                    self._kept_or_made(test, self._offsets[0])
                    self.kept(test)
                    self._touch(tried)

    def kept(self, case: Shape) -> Any:
        return self._kept_or_made(case, self._offsets[0]) if self.is_slow(case) else None

    def generate(self, case: Shape, offset: int) -> Any:
        if offset in self._offsets and self.is_slow(case):
            return self._kept_or_made(case, offset)
        return self._reference.generate(case, offset)

    def _kept_or_made(self, case: Shape, offset: int) -> Any:
        path = self._path(case, f"{offset}.pt", case is self._screened)
        try:
            values, answer = torch.load(path, weights_only=True, mmap=True)
        except Exception:  # it is absent, or holds objects of the problem's own classes
            started = time.monotonic()
            values = self._reference.generate(case, offset)
            answer = self._reference.pure_answer(values) if case is self._screened else None
            self._keep(case, (values, answer), path, time.monotonic() - started)
        if answer is not None:
            self._reference.remember(values, answer)
        return values

    def _keep(self, case: Shape, made: Any, path: Path, seconds: float) -> None:
        """One that is barely slow is kept only the second time, since the host may have been busy."""
        if seconds < SLOW_S / 2:
            self._path(case, "slow").unlink(missing_ok=True)
            return
        is_sure = self.is_slow(case) or seconds > _SURELY_SLOW_S
        self.note(case, seconds)
        size = sum(tensor.nbytes for tensor in tensors(made).values())
        if is_sure and size < min(_BYTES_PER_S * seconds, _MOST_BYTES):
            with contextlib.suppress(Exception):  # not every value can be saved
                torch.save(made, unfinished := f"{path}.{os.getpid()}")
                os.replace(unfinished, path)
            prune_builds(self._folder.parent)

    def _touch(self, mark: Path) -> None:
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            mark.touch()

    def _path(self, case: Shape, suffix: str, with_answer: bool = False) -> Path:
        return self._folder / f"{digest(canonical_json([*self._facts, case.key, with_answer]))}.{suffix}"
