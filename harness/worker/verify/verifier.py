"""Calling a kernel so that a mistake shows.

Two sets of values take turns in the same buffers, and each output is poisoned once it has been
checked. So an answer that is remembered, half written, or left in a workspace by the call before
is a wrong answer. What is checked is the output as it stood when the timer stopped.
"""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness.records import DRAW, Shape
from harness.worker.process.lease import DeviceLease
from harness.worker.timing.backend import Backend, Call, Clock, Sample
from harness.worker.verify.isolation import Isolation
from harness.worker.verify.redzones import RedZones
from harness.worker.verify.reference import Reference
from harness.worker.verify.slow_inputs import SlowInputs
from harness.worker.verify.snapshot import WrongAnswer
from harness.worker.verify.tensors import (
    alike,
    clone,
    differing,
    has_fractions,
    overwrite,
    poison,
    shares_memory,
    tensors,
)

Kernel = Callable[[Any], Any]


@dataclass(frozen=True)
class Instruments:
    """What a worker verifies and times with."""

    reference: Reference
    backend: Backend
    lease: DeviceLease
    isolation: Isolation
    red_zones: RedZones | None  # the emulator checks every access itself
    before_timing: Callable[[], None] = lambda: None
    slow_inputs: SlowInputs | None = None  # in a search


class Verifier:
    """Every call of one kernel on one case goes through here."""

    def __init__(self, kernel: Kernel, case: Shape, instruments: Instruments, settle_s: float = 0.2) -> None:
        """`settle_s` is how long a wrong output is watched, in case it is still being written."""
        self.kernel, self._case, self._settle_s = kernel, case, settle_s
        self._reference, self._backend = instruments.reference, instruments.backend
        self._lease, self._isolation = instruments.lease, instruments.isolation
        self._red_zones = instruments.red_zones
        self._values: list[Any] = []  # never shown to the kernel
        self._answers: list[Any] = []  # verified, for each of the values
        self._buffers: Any = None
        self._further_buffers: list[Any] = []  # for the other calls of a batch
        self.calls = 0
        self.latest: tuple[Any, Any] | None = None  # the input and the output of `verify`, right or wrong
        self.making_input_s = self.checking_s = 0.0  # in the last `verify`

    def verify(self, offset: int, inputs: SlowInputs | None = None) -> None:
        """One call on new values, with every check."""
        del self._values[:-1], self._answers[:-1]  # before more are made, since one may take gigabytes
        self.latest = None
        started = time.monotonic()
        values = (inputs or self._reference).generate(self._case, offset)
        self.making_input_s = time.monotonic() - started
        reusable = alike(self._buffers, values)
        if not reusable:
            self._buffers = clone(values, self._red_zones.allocate if self._red_zones else None)

        def arrive_late() -> None:
            if reusable:
                self._backend.delay()
                overwrite(self._buffers, values)

        def between_red_zones() -> Any:
            with self._red_zones.watching() if self._red_zones else contextlib.nullcontext():
                return self.kernel(self._buffers)

        self.calls += 1
        with self._backend.poisoning_new_memory():
            sample = self._timed(between_red_zones, arrive_late)
        if self._red_zones:
            self._red_zones.check()
        started = time.monotonic()
        self.latest = values, sample.snapshot
        checkers_copy = self._check(values, sample, offset)
        self.checking_s = time.monotonic() - started
        self._refuse_changed_inputs(values, checkers_copy, sample)
        poison(sample.output)
        self._values.append(values)
        self._answers.append(sample.snapshot)

    def repeat(self, flush: Callable[[], None], batch: int = 1, clock: Clock | None = None) -> Sample:
        """Calls on values that were verified before, where a comparison of bits is check enough."""
        self._values.reverse()
        self._answers.reverse()
        values, answer = self._values[-1], self._answers[-1]
        self._buffers = _refilled(self._buffers, values)
        if batch == 1:
            samples = [self._call(self._buffers, flush, clock)]
        else:
            further = self._further_buffers or [None] * (batch - 1)
            self._further_buffers = [_refilled(buffers, values) for buffers in further]
            samples = self._call_each([self._buffers, *self._further_buffers], flush, clock)
        for sample in samples:
            if not alike(sample.snapshot, answer) or differing(sample.snapshot, answer):
                self._check(values, sample)
            poison(sample.output)
        return samples[-1]

    def unchecked(self, offset: int) -> None:
        """One call, for what it leaves behind in the process."""
        self._call(self._reference.generate(self._case, offset), lambda: None)

    def drop_tensors(self) -> None:
        """Other cases need the room, and `ranked` needs its tensors in the same pages as the judge's."""
        self._values, self._answers, self._buffers, self._further_buffers = [], [], None, []
        self.latest = None

    def ranked(self, offset: int, flush: Callable[[], None], clock: Clock | None = None) -> Sample:
        """One call as the judge's ranked mode makes it: new tensors, kept as long, and the full check."""
        self._buffers = self._reference.generate(self._case, offset)
        self._values = [clone(self._buffers)]
        sample = self._call(self._buffers, flush, clock)
        self._check(self._values[0], sample, offset)
        poison(sample.output)
        return sample

    def _call(self, data: Any, before: Callable[[], None], clock: Clock | None = None) -> Sample:
        self.calls += 1
        return self._timed(lambda: self.kernel(data), before, clock)

    def _call_each(self, inputs: list[Any], before: Callable[[], None], clock: Clock | None) -> list[Sample]:
        """Times the calls as one, and gives each its share."""
        self.calls += len(inputs)
        whole = self._timed(lambda: list(map(self.kernel, inputs)), before, clock)
        return [
            Sample(whole.latency_us / len(inputs), output, snapshot, whole.launch_was_hidden)
            for output, snapshot in zip(whole.output, whole.snapshot, strict=True)
        ]

    def _timed(
        self, work: Callable[[], Any], before: Callable[[], None], clock: Clock | None = None
    ) -> Sample:
        isolation = self._isolation

        def begin() -> None:
            before()
            isolation.enter()

        call = Call(partial(isolation.call, work), begin, isolation.problem_classes)
        isolation.prepare()
        with self._lease.on_the_clock():
            try:
                return (clock or self._backend.sample)(call)
            finally:
                isolation.leave()

    def _check(self, values: Any, sample: Sample, offset: int | None = None) -> Any:
        """Returns the copy of the input that the checker had. `offset` is that of new values."""
        if complaint := self._reference.wrong_dtype(self._case, values, sample.snapshot):
            raise WrongAnswer(complaint)
        copy = clone(values)
        complaint = self._reference.complaint(copy, sample.snapshot)
        if complaint is None:
            return copy
        if "elements differ" not in complaint:
            complaint = f"{complaint}\n{self._reference.differences(values, sample.snapshot)}".strip()
        time.sleep(self._settle_s)
        if differing(sample.snapshot, sample.output):
            complaint += "\nThe output went on changing: work was left running after the timer stopped."
        elif any(
            alike(old, sample.snapshot) and not differing(old, sample.snapshot) for old in self._answers
        ):
            complaint += "\nIt is the answer to an earlier call's input."
        elif any(_holds_poison(tensor) for tensor in tensors(sample.snapshot).values()):
            complaint += (
                "\nIt holds NaN, as it would if part was never written, or made from unwritten memory."
            )
        if self.calls > 1:
            complaint += f"\nThis was call {self.calls}, and the earlier ones were right: look for a race, "
            complaint += "for state that is kept between calls, or for values that it cannot handle."
        error = WrongAnswer(complaint)
        error.input = None if offset is None else {DRAW: offset, **self._case.args}
        raise error

    def _refuse_changed_inputs(self, values: Any, checkers_copy: Any, sample: Sample) -> None:
        """An input may be written only if it is the problem's output buffer."""
        is_judged, after = bool(self._reference.problem.leaderboard), tensors(self._buffers)
        written = differing(values, checkers_copy)  # by the reference
        for path in (path for path in differing(values, self._buffers) if path not in written):
            may_be_buffer = is_judged and path in after and shares_memory(after[path], sample.output)
            if not may_be_buffer or self._reference.complaint(clone(self._buffers), sample.snapshot):
                raise WrongAnswer(f"the kernel changed its input data{path}, which the reference only reads")
        for path in () if is_judged else written:
            if complaint := self._reference.wrong_argument(path, after[path], tensors(checkers_copy)[path]):
                raise WrongAnswer(f"the reference writes to data{path}, so the kernel must too: {complaint}")


def _refilled(buffers: Any, values: Any) -> Any:
    if not alike(buffers, values):
        return clone(values)
    overwrite(buffers, values)
    return buffers


def _holds_poison(tensor: Any) -> bool:
    """Any NaN counts, since a GPU's arithmetic does not keep the poison's bits."""
    return bool(has_fractions(tensor) and tensor.isnan().any())
