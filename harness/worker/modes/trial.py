"""What the modes of a job share: its instruments, its input seeds, and what it has measured so far."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

from harness.records import Job, Shape, Timing
from harness.worker.modes.line_trace import LineTrace
from harness.worker.verify.slow_inputs import SLOW_S
from harness.worker.verify.verifier import Instruments, Kernel, Verifier

STRESS_CALLS = 400  # a fault in one call of fifty survives this 3 times in 10,000
EMULATED_STRESS_CALLS = 2  # the emulator chooses the order of waves, and need not wait for a rare one
FEWEST_SAMPLES = 3
_SEED_STEP = 13  # the judge's
_PUBLIC_OFFSETS = 100 * _SEED_STEP  # how far the judge's public run moves a seed


class Trial:
    def __init__(
        self,
        job: Job,
        instruments: Instruments,
        timing: Timing,
        by_evaluator: bool,
        stress_calls: int = STRESS_CALLS,
    ) -> None:
        """`by_evaluator` leaves a confirmation's samples to the problem's own evaluator."""
        self.job, self.instruments = job, instruments
        self.timing, self.by_evaluator, self.stress_calls = timing, by_evaluator, stress_calls
        # A seed may set the scale of the values, and so the speed. What is timed stays as near the
        # case's own seed as the judge's public run does; the rest goes far off, like its secret run.
        self.near_offsets = itertools.count(job.seed % _PUBLIC_OFFSETS, _SEED_STEP)
        self.far_offsets = itertools.count(job.seed, _SEED_STEP)
        self.trace = LineTrace(job.candidate.source, job.is_traced)
        self.protocol = ""
        self.reference_s: float | None = None  # to make an input and check an output
        self.checked_call_s = 0.0  # the same, and the call between them
        self.samples_us: tuple[float, ...] = ()
        self.extra: dict[str, Any] = {}

    def verifier(self, kernel: Kernel, case: Shape) -> Verifier:
        self.instruments.lease.start_case(case)
        return Verifier(kernel, case, self.instruments)

    def test(self, kernel: Kernel, case: Shape, seeds: int) -> None:
        """On one seed alone, if its input is slow to make."""
        verifier = self.verifier(kernel, case)
        for offset in itertools.islice(self.far_offsets, seeds):
            verifier.verify(offset, self.instruments.slow_inputs)
            if verifier.making_input_s > SLOW_S or self.is_known_to_be_slow(case):
                break

    def is_known_to_be_slow(self, test: Shape) -> bool:
        inputs = self.instruments.slow_inputs
        return inputs is not None and test.key in inputs.cases

    def while_time_lasts(self, count: int, seconds: float) -> Iterator[int]:
        deadline, lease = time.monotonic() + seconds, self.instruments.lease
        for index in range(count):
            if index >= FEWEST_SAMPLES and (time.monotonic() > deadline or lease.is_short_of_time):
                return
            yield index
