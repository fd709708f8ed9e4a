"""The `check` mode: verify a kernel, and take no time. The other modes start with it."""

import itertools
import time

import torch

from harness.worker.modes.sweep import Sweeper
from harness.worker.modes.trial import Trial
from harness.worker.verify.verifier import Kernel, Verifier

TEST_SEEDS = 3
STRESS_S = 10.0


def check(trial: Trial, kernel: Kernel) -> Verifier:
    verifier = first_calls(trial, kernel)
    stress_and_test(trial, kernel, verifier)
    return verifier


def first_calls(trial: Trial, kernel: Kernel) -> Verifier:
    """Returns the verifier of the job's own shape, ready for timing."""
    job = trial.job
    for case in job.preceding:
        try:
            trial.verifier(kernel, case).unchecked(0)
        except Exception:  # an assembled file gives that case to other code
            if trial.instruments.backend.device_type == "cuda":
                torch.cuda.synchronize()  # raises again if the fault has spoilt the process
    for case in job.earlier:
        trial.verifier(kernel, case).verify(next(trial.far_offsets))
    verifier = trial.verifier(kernel, job.shape)
    shared = trial.instruments.slow_inputs if job.stage == "screen" else None
    offsets = trial.offsets(job.shape, trial.near_offsets) if job.stage == "screen" else trial.far_offsets
    for offset in itertools.islice(offsets, 2):
        started = time.monotonic()
        verifier.verify(offset, shared)
        trial.checked_call_s = time.monotonic() - started
    trial.reference_s = verifier.making_input_s + verifier.checking_s
    if shared:
        shared.note(job.shape, trial.reference_s)
    return verifier


def stress_and_test(trial: Trial, kernel: Kernel, verifier: Verifier) -> None:
    """The verifier holds two sets of values."""
    job = trial.job
    for _ in trial.while_time_lasts(trial.stress_calls if job.stress else 0, STRESS_S):
        verifier.repeat(lambda: None)
    verifier.drop_tensors()
    for test in job.tests:
        trial.test(kernel, test, 1 if job.is_ahead else TEST_SEEDS)
    if job.sweep:
        trial.extra |= Sweeper(trial, kernel, job.sweep).run()
    trial.instruments.lease.start_case(job.shape)
