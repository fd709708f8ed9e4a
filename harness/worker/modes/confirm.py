"""The `confirm` mode: timing by the judge's own method, with its flush and a fresh input for each sample."""

import itertools
import statistics

from harness.worker.modes.check import first_calls, stress_and_test
from harness.worker.modes.trial import FEWEST_SAMPLES, Trial
from harness.worker.timing.evaluator import judge
from harness.worker.verify.signature import signature
from harness.worker.verify.verifier import Kernel, Verifier

_DISTURBED = 1.25  # the mean of a series over its median


def confirm(trial: Trial, kernel: Kernel) -> Verifier:
    """The judge runs the tests in another process, so they must not come before the timing."""
    verifier, job, reference = first_calls(trial, kernel), trial.job, trial.instruments.reference
    verifier.drop_tensors()
    trial.instruments.before_timing()
    trial.instruments.backend.release()  # the judge starts with none, and its flush may need all the memory
    if trial.by_evaluator:
        _time_by_evaluator(trial)
    else:
        with trial.instruments.isolation.timing():
            _time(trial, verifier)
    verifier.drop_tensors()
    for offset in itertools.islice(trial.far_offsets, 2 * job.stress):
        verifier.verify(offset)
    stress_and_test(trial, kernel, verifier)
    if (job.stress or job.round == 0) and not reference.problem.dispatch:
        # For assembling on a machine that cannot make the inputs. As pairs, which keep their order.
        cases = (job.shape, *(test for test in job.tests if not trial.is_known_to_be_slow(test)))
        found = {case.key: signature(reference, case) for case in cases}
        trial.extra["signatures"] = {key: list(facts.items()) for key, facts in found.items()}
    return verifier


def _time(trial: Trial, verifier: Verifier) -> None:
    offsets = trial.near_offsets
    verifier.ranked(next(offsets), lambda: None)  # the judge, too, allocates its flush after one call
    flush = trial.instruments.backend.flush(ranked=True)
    trial.protocol = f"ranked/{flush.name}"
    verifier.ranked(next(offsets), flush)  # a warm-up of the timing loop

    def series() -> tuple[float, ...]:
        samples = trial.while_time_lasts(trial.job.samples or trial.timing.samples, trial.job.seconds)
        return tuple(verifier.ranked(next(offsets), flush).latency_us for _ in samples)

    trial.samples_us = series()
    # Another program on the device can cost a sample milliseconds. No sample is dropped, since the
    # judge drops none: the series is taken once more, and a kernel's own spikes show again.
    if statistics.fmean(trial.samples_us) > _DISTURBED * statistics.median(trial.samples_us):
        trial.extra["disturbed_us"], trial.samples_us = trial.samples_us, series()


def _time_by_evaluator(trial: Trial) -> None:
    evaluator = trial.instruments.reference.problem.evaluator
    assert evaluator
    trial.protocol = f"evaluator/{evaluator.code[:8]}"
    most_samples = max(int(trial.job.seconds / trial.checked_call_s / trial.timing.batch), FEWEST_SAMPLES)
    result = judge(trial.job.shape, trial.job.tests, trial.instruments, most_samples)
    assert result.mean_us
    trial.samples_us = (result.mean_us,)  # its log holds no single samples
    trial.extra |= result.statistics
