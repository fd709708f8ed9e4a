"""The `floor` mode, which runs no variant. Its candidate's name says what to find: `card` or `work`."""

import contextlib
import math
import time
from typing import Any

from harness.errors import UserError
from harness.records import Job, Measurement, Shape, Timing
from harness.worker.process.lease import DeviceLease
from harness.worker.process.messages import Setup
from harness.worker.timing.backend import open_backend
from harness.worker.timing.detection import detect_timing
from harness.worker.verify.reference import Reference

_SPARE_S = 0.7  # for the shapes that were not asked for, which saves a later job
_MOST_OPERATORS = 2_000  # without values. A longer loop is quicker on a GPU


def floor(setup: Setup, job: Job, reference: Reference, lease: DeviceLease) -> Measurement:
    started, finder = time.monotonic(), _Finder(setup, reference, lease)
    extra: dict[str, Any] = {}
    try:
        if job.candidate.variant == "card":
            extra["card_figures"] = finder.card(job.shape)
        else:
            extra["work"] = finder.work([job.shape, *job.tests])
    except Exception as error:
        finder.faults.append(_cause(error))
    extra["seconds"] = round(time.monotonic() - started, 2)
    return Measurement(
        job, "runtime_error" if finder.faults else "ok", message="\n".join(finder.faults), extra=extra
    )


class _Finder:
    """It imports late: every worker inherits this module, and few should pay for Triton."""

    def __init__(self, setup: Setup, reference: Reference, lease: DeviceLease) -> None:
        self._setup, self._reference, self._lease = setup, reference, lease
        self.faults: list[str] = []

    def card(self, shape: Shape) -> dict[str, Any]:
        backend = open_backend(self._setup.device, self._timing(shape))
        with self._lease.building():
            from harness.worker.profiling.calibration import calibrate
        with self._lease.using_device("background"):
            backend.start()
        with self._lease.using_device("alone"), self._lease.on_the_clock():
            figures = calibrate(backend)
            backend.release()
        return figures

    def work(self, wanted: list[Shape]) -> dict[str, Any]:
        """By the key of each shape."""
        found = {shape.key: self._count(shape, is_wanted=True) for shape in wanted}
        deadline = time.monotonic() + _SPARE_S
        for shape in self._setup.problem.shapes:
            if shape.key not in found and time.monotonic() < deadline:
                found[shape.key] = self._count(shape, is_wanted=False)
        return found

    def _count(self, shape: Shape, is_wanted: bool) -> dict[str, Any] | None:
        """Real tensors, which may take gigabytes, are the last resort."""
        timing = self._timing(shape)
        method = {"clock": timing.clock, "batch": timing.batch}
        most_operators = math.inf if is_wanted and self._setup.device.kind == "cpu" else _MOST_OPERATORS
        with self._lease.building():
            from harness.worker.profiling.counting import count, without_values

            with contextlib.suppress(Exception), without_values(most_operators):
                return count(self._reference.as_written, shape) | method
        if is_wanted:
            try:
                with self._lease.using_device("shared"), self._lease.on_the_clock():
                    return count(self._reference, shape) | method
            except Exception as error:
                self.faults.append(_cause(error))
        return None

    def _timing(self, shape: Shape) -> Timing:
        problem = self._setup.problem
        with self._lease.building():
            return (
                detect_timing(problem, shape, self._setup.cache).timing
                if problem.evaluator
                else problem.timing
            )


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
