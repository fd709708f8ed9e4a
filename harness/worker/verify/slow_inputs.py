"""Test inputs that take long to make, kept on disk so that a search's workers do not each make them again."""

import contextlib
import io
import time
from pathlib import Path
from typing import Any

import torch

from harness.errors import UserError
from harness.files import write_atomically
from harness.records import Device, Shape, canonical_json, digest
from harness.worker.verify.reference import Reference
from harness.worker.verify.tensors import tensors

SLOW_S = 1.0  # for the problem's own code, in one call
_KEPT_S = 3600  # so that a later search sees other seeds
_BYTES_PER_S = 2**28  # that the disk is taken to give. A larger input is quicker to make again


class SlowInputs:
    def __init__(self, reference: Reference, cache: Path, device: Device) -> None:
        self._reference, self._folder = reference, cache / "builds"  # which keeps to a bound
        self._facts = [reference.problem.reference, device.kind, time.time() // _KEPT_S]
        self.cases: set[str] = set()  # the keys of those found to be slow

    def generate(self, case: Shape, offset: int) -> Any:
        """An input is kept the second time that it is slow, since once may be the fault of a busy host."""
        path = self._folder / f"{digest(canonical_json([*self._facts, case.key]))}.pt"
        with contextlib.suppress(Exception):  # it is absent, only marked, or holds objects of the problem's
            values = torch.load(path, weights_only=True)
            self.cases.add(case.key)
            return values
        started = time.monotonic()
        values = self._reference.generate(case, offset)
        if (seconds := time.monotonic() - started) > SLOW_S:
            self.cases.add(case.key)
            saved, size = io.BytesIO(), sum(tensor.nbytes for tensor in tensors(values).values())
            with contextlib.suppress(Exception):  # not every value can be saved
                if path.exists() and size < _BYTES_PER_S * min(seconds, 8):
                    torch.save(values, saved)
            with contextlib.suppress(UserError):
                write_atomically(path, saved.getvalue())
        return values
