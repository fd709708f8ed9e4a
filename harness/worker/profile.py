"""The `profile` mode: cold calls, as screening makes them, under a profiler."""

from harness.worker.check import check
from harness.worker.trial import Trial
from harness.worker.verify import Kernel, Verifier


def profile(trial: Trial, kernel: Kernel) -> Verifier:
    return check(trial, kernel)
