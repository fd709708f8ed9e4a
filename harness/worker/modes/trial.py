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
_HEAVY_TEST_S = 0.1  # to check an answer
_LIGHT_S = 0.012  # to make an input and check an answer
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
        """On one seed alone if its input is slow to make, or in a search if it is heavy."""
        verifier, shared = self.verifier(kernel, case), self.instruments.slow_inputs
        for offset in itertools.islice(self.offsets(case, self.far_offsets), seeds):
            verifier.verify(offset, shared)
            if shared:
                shared.note(case, verifier.making_input_s)
            is_heavy = shared and (shared.is_slow(case) or verifier.checking_s > _HEAVY_TEST_S)
            if verifier.making_input_s > SLOW_S or is_heavy:
                break

    def offsets(self, case: Shape, fresh: Iterator[int]) -> Iterator[int]:
        return self.instruments.slow_inputs.offsets(case, fresh) if self.instruments.slow_inputs else fresh

    def is_known_to_be_slow(self, case: Shape) -> bool:
        return bool(self.instruments.slow_inputs and self.instruments.slow_inputs.is_slow(case))

    @property
    def is_slow_to_check(self) -> bool:
        """Of the job's own shape, however quickly a kept input and answer were loaded."""
        return (self.reference_s or 0) > SLOW_S or self.is_known_to_be_slow(self.job.shape)

    @property
    def is_light(self) -> bool:
        return self.reference_s is not None and self.reference_s < _LIGHT_S and not self.is_slow_to_check

    def while_time_lasts(self, count: int, seconds: float) -> Iterator[int]:
        deadline, lease = time.monotonic() + seconds, self.instruments.lease
        for index in range(count):
            if index >= FEWEST_SAMPLES and (time.monotonic() > deadline or lease.is_short_of_time):
                return
            yield index
