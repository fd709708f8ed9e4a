"""The `screen` mode: quick timing after a small cache flush, to rank many configurations."""

import itertools
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable

import torch

from harness.records import Timing
from harness.worker.modes.check import first_calls
from harness.worker.modes.kernel_trace import traced_call
from harness.worker.modes.trial import FEWEST_SAMPLES, Trial
from harness.worker.timing.backend import Sample
from harness.worker.verify.verifier import Kernel, Verifier

SCREEN_S = 0.3
_TESTS_S = 2.0  # after which a new leader starts no more tests, and confirming runs the rest
_SLOW_BUILD_S = 4.0
_SAMPLES_BEFORE_GIVING_UP = 7
_SAMPLES_BETWEEN_LOOKS = 32
_PRECISE = 0.006  # a standard error. Two processes differ by about as much
_TRIES_TO_HIDE_THE_LAUNCH = 3
_LONG_SERIES_US = 20_000  # after which each sample is worth a look
_LONG_CALL_US = 2000  # beside which neither the host's spikes nor the other calls of a batch matter
_MOST_KERNELS, _NAME_CHARACTERS = 12, 80


def screen(trial: Trial, kernel: Kernel) -> Verifier:
    verifier = first_calls(trial, trial.trace.around(kernel))
    verifier.kernel = kernel
    trial.extra |= trial.trace.extra
    trial.instruments.before_timing()
    with trial.instruments.isolation.timing():
        _time(trial, verifier)
    if trial.instruments.backend.device_type == "cuda":
        _note_kernels(trial, verifier)
    if trial.job.is_traced:
        trial.extra.update(input_s=round(verifier.making_input_s, 5), check_s=round(verifier.checking_s, 5))
    if trial.job.tests:
        verifier.drop_tensors()
        _run_tests(trial, kernel)
    return verifier


def _note_kernels(trial: Trial, verifier: Verifier) -> None:
    job = trial.job
    if job.is_traced:
        trial.extra["peak_bytes"] = torch.cuda.max_memory_allocated()
    if job.times_kernels:
        kernels = Counter[str]()
        for step in traced_call(trial, verifier, FEWEST_SAMPLES)["steps"]:
            kernels[step["name"][:_NAME_CHARACTERS]] += step["duration_us"]
        trial.extra["kernels_us"] = {name: round(us, 2) for name, us in kernels.most_common(_MOST_KERNELS)}


def _run_tests(trial: Trial, kernel: Kernel) -> None:
    """Otherwise a value that is fast because it is wrong on other sizes would lead the whole search."""
    job, deadline = trial.job, time.monotonic() + _TESTS_S
    latency_us = statistics.fmean(trial.samples_us)
    leads = latency_us < (job.leader_us or math.inf) * (1 - _PRECISE)
    required = job.required_tests if latency_us < (job.hopeless_us or math.inf) else 0
    if job.is_traced and job.leader_us is None and trial.instruments.lease.build_s > _SLOW_BUILD_S:
        leads = False  # a test may compile for as long again, and the search is waiting for this run
    trial.extra["tests"] = passed = []
    for number, test in enumerate(job.tests):
        if number >= required and (not leads or time.monotonic() > deadline):
            break
        trial.test(kernel, test, seeds=1)
        passed.append(test.args)
    trial.instruments.lease.start_case(job.shape)


def _time(trial: Trial, verifier: Verifier) -> None:
    backend, timing = trial.instruments.backend, trial.timing
    flush, clock = backend.flush(ranked=False), backend.judges_clock()
    trial.protocol = f"screen/{flush.name}"
    trial.protocol += f"+{timing.clock}" if timing.clock != Timing.clock else ""
    trial.protocol += f"+batch{timing.batch}" if timing.batch != Timing.batch else ""

    if (batch := timing.batch) > 1:
        batch = min(batch, math.ceil(_LONG_CALL_US / verifier.repeat(flush, 1, clock).latency_us))

    def on_the_same_buffers(may_lengthen: bool = True) -> Sample:
        while True:
            sample = verifier.repeat(flush, batch, clock)
            if sample.launch_was_hidden or not (may_lengthen and flush.lengthen()):
                return sample

    def as_the_judge_does() -> Sample:
        return verifier.ranked(next(trial.near_offsets), flush, clock)

    # The first pass through either loop is a warm-up, and is not kept.
    first = verifier.repeat(flush, batch, clock)
    is_far_behind = first.latency_us > max(_LONG_SERIES_US, 2 * (trial.job.hopeless_us or math.inf))
    tries = (on_the_same_buffers() for _ in range(0 if is_far_behind else _TRIES_TO_HIDE_THE_LAUNCH))
    launch_overhead_counts = not any(sample.launch_was_hidden for sample in itertools.chain([first], tries))
    if launch_overhead_counts:
        flush.shorten_to_the_judges()
    is_quick = first.latency_us < _LONG_CALL_US and not trial.is_slow_to_check
    if launch_overhead_counts and timing.batch == 1 and is_quick:
        # The host's time depends on what it did just before, and its spikes are part of the score.
        with trial.instruments.lease.using_device("alone"):
            as_the_judge_does()
            trial.samples_us = tuple(_samples_us(trial, as_the_judge_does))
    else:
        samples = _samples_us(trial, lambda: on_the_same_buffers(may_lengthen=not launch_overhead_counts))
        trial.samples_us, outliers = without_outliers(samples)
        if outliers:
            trial.extra["outliers_us"] = outliers
    if launch_overhead_counts:
        trial.extra["launch_counted"] = True
    elif flush.outlasts_the_judges:
        trial.extra["launch_may_count"] = True


def _samples_us(trial: Trial, take_sample: Callable[[], Sample]) -> list[float]:
    hopeless_us = trial.job.hopeless_us or math.inf
    samples: list[float] = []
    for _ in trial.while_time_lasts(trial.timing.samples, SCREEN_S):
        samples.append(take_sample().latency_us)
        is_long = len(samples) >= FEWEST_SAMPLES and sum(samples) > _LONG_SERIES_US
        if (is_long or len(samples) >= _SAMPLES_BEFORE_GIVING_UP) and min(samples) > hopeless_us:
            trial.extra["stopped_early"] = True
            break
        if (is_long or len(samples) % _SAMPLES_BETWEEN_LOOKS == 0) and _is_precise(samples):
            break
    return samples


def _is_precise(samples: list[float]) -> bool:
    kept, _ = without_outliers(samples)
    return statistics.stdev(kept) < _PRECISE * statistics.fmean(kept) * math.sqrt(len(kept))


def without_outliers(samples: list[float]) -> tuple[tuple[float, ...], list[float]]:
    """Splits off samples far above the median. Interference only ever adds time."""
    median = statistics.median(samples)
    deviation = statistics.median(abs(sample - median) for sample in samples)
    fence = median + max(6 * deviation, 0.1 * median)
    return tuple(sample for sample in samples if sample <= fence), [
        sample for sample in samples if sample > fence
    ]
