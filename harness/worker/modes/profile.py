"""The `profile` mode: the kernel is timed as in screening, and then more cold calls are traced.

A job of no samples is for a profiler that wraps the process. It marks one call, and times nothing.
"""

import sys
from dataclasses import replace
from pathlib import Path

import torch

from harness.worker.modes.check import first_calls
from harness.worker.modes.kernel_trace import traced_call
from harness.worker.modes.screen import screen
from harness.worker.modes.trial import Trial
from harness.worker.process.messages import is_wrapped
from harness.worker.profiling.stacks import stack_bytes
from harness.worker.timing.backend import marking
from harness.worker.verify.verifier import Kernel, Verifier

_CALLS = 8


def profile(trial: Trial, kernel: Kernel) -> Verifier:
    job, folder = trial.job, Path(sys.modules["submission"].__file__ or "").parent
    trial.job = replace(job, stage="screen")  # so that the inputs and the timing are screening's
    if is_wrapped(job):
        _mark_one_call(trial, verifier := first_calls(trial, kernel))
        return verifier
    verifier = screen(trial, kernel)
    on_gpu = trial.instruments.backend.device_type == "cuda"
    trial.extra["trace"] = call = traced_call(trial, verifier, _CALLS)
    if on_gpu:
        trial.extra["multiprocessors"] = torch.cuda.get_device_properties(0).multi_processor_count
        stacks = stack_bytes(folder)
        for step in call["steps"]:
            step["stack_bytes"] = stacks.get((step["name"], step["registers"]))
    return verifier


def _mark_one_call(trial: Trial, verifier: Verifier) -> None:
    backend = trial.instruments.backend
    backend.release()  # ncu saves and restores the device's memory around each replay
    marked = marking(backend.sample, torch.cuda.profiler.profile())
    verifier.repeat(lambda: None, clock=marked if backend.device_type == "cuda" else None)
