"""One job on the device: verify first, then take the samples that its stage calls for."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

from harness.records import Job, Shape, Timing
from harness.worker.backend import Sample
from harness.worker.evaluator import judge
from harness.worker.signature import signature
from harness.worker.verify import Instruments, Kernel, Verifier

TEST_SEEDS = 3
STRESS_CALLS = 400  # a fault in one call of fifty survives this 3 times in 10,000
EMULATED_STRESS_CALLS = 2  # the emulator chooses the order of waves, and need not wait for a rare one
STRESS_S = 10.0
SCREEN_S = 0.3
FEWEST_SAMPLES = 3
_SAMPLES_BEFORE_GIVING_UP = 7
_SAMPLES_BETWEEN_LOOKS = 32
_PRECISE = 0.006  # a standard error. Two processes differ by about as much
_TRIES_TO_HIDE_THE_LAUNCH = 3
_DISTURBED = 1.25  # the mean of a confirmation over its median
_SEED_STEP = 13  # the judge's
_PUBLIC_OFFSETS = 100 * _SEED_STEP  # how far the judge's public run moves a seed
_SLOW_S = 1.0  # for the problem's own code, in one call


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
        self._job, self._instruments = job, instruments
        self._reference, self._backend, self._lease = (
            instruments.reference,
            instruments.backend,
            instruments.lease,
        )
        self._timing, self._by_evaluator, self._stress_calls = timing, by_evaluator, stress_calls
        # A seed may set the scale of the values, and so the speed. What is timed stays as near the
        # case's own seed as the judge's public run does; the rest goes far off, like its secret run.
        self._near_offsets = itertools.count(job.seed % _PUBLIC_OFFSETS, _SEED_STEP)
        self._far_offsets = itertools.count(job.seed, _SEED_STEP)
        self.protocol = ""
        self.reference_s: float | None = None  # to make an input and check an output
        self.samples_us: tuple[float, ...] = ()
        self.extra: dict[str, Any] = {}

    def run(self, kernel: Kernel) -> None:
        job = self._job
        for case in job.earlier:
            self._verifier(kernel, case).verify(next(self._far_offsets))
        verifier = self._verifier(kernel, job.shape)
        for offset in itertools.islice(self._near_offsets if job.stage == "screen" else self._far_offsets, 2):
            verifier.verify(offset)
        self.reference_s = verifier.making_input_s + verifier.checking_s
        if job.stress:
            for _ in self._while_time_lasts(self._stress_calls, STRESS_S):
                verifier.repeat(lambda: None)
        if job.stage != "screen":
            verifier.drop_tensors()
        for test in job.tests:
            self._test(kernel, test)
        self._lease.start_case(job.shape)
        self._instruments.before_timing()
        if job.stage == "screen":
            with self._instruments.isolation.timing():
                self._screen(verifier)
        elif job.stage == "confirm":
            self._backend.release()  # the judge starts with none, and its flush may need all the memory
            if self._by_evaluator:
                self._confirm_by_evaluator()
            else:
                with self._instruments.isolation.timing():
                    self._confirm(verifier)
        self.extra["calls_checked"] = verifier.calls
        if job.stage == "confirm" and job.stress and not self._reference.problem.dispatch:
            # For assembling on a machine that cannot make the inputs. As pairs, which keep their order.
            found = {case.key: signature(self._reference, case) for case in (job.shape, *job.tests)}
            self.extra["signatures"] = {key: list(facts.items()) for key, facts in found.items()}

    def _verifier(self, kernel: Kernel, case: Shape) -> Verifier:
        self._lease.start_case(case)
        return Verifier(kernel, case, self._instruments)

    def _test(self, kernel: Kernel, test: Shape) -> None:
        verifier = self._verifier(kernel, test)
        for offset in itertools.islice(self._far_offsets, TEST_SEEDS):
            verifier.verify(offset)
            if verifier.making_input_s > _SLOW_S:
                break

    def _screen(self, verifier: Verifier) -> None:
        flush, timing = self._backend.flush(ranked=False), self._timing
        self.protocol = f"screen/{flush.name}"
        self.protocol += f"+{timing.clock}" if timing.clock != Timing.clock else ""
        self.protocol += f"+batch{timing.batch}" if timing.batch != Timing.batch else ""
        clock = self._backend.judges_clock()

        def on_the_same_buffers() -> Sample:
            while True:
                sample = verifier.repeat(flush, timing.batch, clock)
                if sample.launch_was_hidden or not flush.lengthen():
                    return sample

        def as_the_judge_does() -> Sample:
            return verifier.ranked(next(self._near_offsets), flush, clock)

        # The first pass through either loop is slow, and is not kept.
        host_counts = not (
            verifier.repeat(flush, timing.batch, clock).launch_was_hidden
            or any(on_the_same_buffers().launch_was_hidden for _ in range(_TRIES_TO_HIDE_THE_LAUNCH))
        )
        if host_counts and timing.batch == 1 and verifier.making_input_s + verifier.checking_s <= _SLOW_S:
            # The host's time depends on what it did just before, and its spikes are part of the score.
            with self._lease.using_device("alone"):
                as_the_judge_does()
                self.samples_us = tuple(self._screened_us(as_the_judge_does))
            self.extra["launch_counted"] = True
        else:
            self.samples_us, outliers = without_outliers(self._screened_us(on_the_same_buffers))
            if outliers:
                self.extra["outliers_us"] = outliers

    def _screened_us(self, take_sample: Callable[[], Sample]) -> list[float]:
        hopeless_us = self._job.hopeless_us
        samples: list[float] = []
        for _ in self._while_time_lasts(self._timing.samples, SCREEN_S):
            samples.append(take_sample().latency_us)
            if hopeless_us and len(samples) >= _SAMPLES_BEFORE_GIVING_UP and min(samples) > hopeless_us:
                self.extra["stopped_early"] = True
                break
            if len(samples) % _SAMPLES_BETWEEN_LOOKS == 0 and _is_precise(samples):
                break
        return samples

    def _confirm(self, verifier: Verifier) -> None:
        # The judge, too, allocates its flush after one call.
        verifier.ranked(next(self._near_offsets), lambda: None)
        flush = self._backend.flush(ranked=True)
        self.protocol = f"ranked/{flush.name}"
        verifier.ranked(next(self._near_offsets), flush)  # the first pass through the timing loop is slow
        count = self._job.samples or self._timing.samples

        def series() -> tuple[float, ...]:
            turns = self._while_time_lasts(count, self._job.seconds)
            return tuple(verifier.ranked(next(self._near_offsets), flush).latency_us for _ in turns)

        self.samples_us = series()
        # Another program on the device can cost a sample milliseconds. No sample is dropped, since the
        # judge drops none: the series is taken once more, and a kernel's own spikes show again.
        if statistics.fmean(self.samples_us) > _DISTURBED * statistics.median(self.samples_us):
            self.extra["disturbed_us"], self.samples_us = self.samples_us, series()

    def _confirm_by_evaluator(self) -> None:
        problem = self._reference.problem
        assert problem.evaluator
        self.protocol = f"evaluator/{problem.evaluator.code[:8]}"
        result = judge(self._job.shape, self._job.tests, self._instruments)
        assert result.mean_us
        self.samples_us = (result.mean_us,)  # its log holds no single samples
        self.extra |= result.statistics

    def _while_time_lasts(self, count: int, seconds: float) -> Iterator[int]:
        deadline = time.monotonic() + seconds
        for index in range(count):
            if index >= FEWEST_SAMPLES and (time.monotonic() > deadline or self._lease.is_short_of_time):
                return
            yield index


def _is_precise(samples: list[float]) -> bool:
    kept, _ = without_outliers(samples)
    return statistics.stdev(kept) < _PRECISE * statistics.fmean(kept) * math.sqrt(len(kept))


def without_outliers(samples: list[float]) -> tuple[tuple[float, ...], list[float]]:
    """Splits off samples far above the median. Interference only ever adds time."""
    median = statistics.median(samples)
    deviation = statistics.median(abs(sample - median) for sample in samples)
    fence = median + max(6 * deviation, 0.1 * median)
    return tuple(one for one in samples if one <= fence), [one for one in samples if one > fence]
