"""The `profile` mode: the kernel is timed as in screening, and then more cold calls are traced.

A job of no samples is for a profiler that wraps the process. It marks one call, and times nothing.
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.autograd import profiler

from harness.worker.modes.check import first_calls
from harness.worker.modes.screen import screen
from harness.worker.modes.trial import Trial
from harness.worker.process.messages import is_wrapped
from harness.worker.profiling.stacks import stack_bytes
from harness.worker.profiling.trace import MARK, typical_call
from harness.worker.timing.backend import Call, Sample
from harness.worker.verify.verifier import Kernel, Verifier

_CALLS, _TRACING_S = 8, 1.0


def profile(trial: Trial, kernel: Kernel) -> Verifier:
    job, folder = trial.job, Path(sys.modules["submission"].__file__ or "").parent
    trial.job = replace(job, stage="screen")  # so that the inputs and the timing are screening's
    if is_wrapped(job):
        _mark_one_call(trial, verifier := first_calls(trial, kernel))
        return verifier
    verifier = screen(trial, kernel)
    on_gpu = trial.instruments.backend.device_type == "cuda"
    trial.extra["trace"] = call = typical_call(_trace(trial, verifier, on_gpu), on_gpu)
    if on_gpu:
        trial.extra["multiprocessors"] = torch.cuda.get_device_properties(0).multi_processor_count
        stacks = stack_bytes(folder)
        for step in call["steps"]:
            step["stack_bytes"] = stacks.get((step["name"], step["registers"]))
    return verifier


def _trace(trial: Trial, verifier: Verifier, on_gpu: bool) -> list[dict[str, Any]]:
    backend = trial.instruments.backend
    clock = backend.judges_clock() if trial.timing.clock == "host" else backend.sample
    flush = backend.flush(ranked=False)
    # Tracing slows the host, which must not open gaps that the timed calls did not have.
    while on_gpu and flush.lengthen():
        pass
    if trial.extra.get("launch_counted"):
        flush.shorten_to_the_judges()

    def marked(call: Call) -> Sample:
        def run() -> Any:
            with profiler.record_function(MARK):
                return call.run()

        return clock(call._replace(run=run))

    # `torch.profiler.profile` is this, after seconds of importing torch.compile.
    tracing = profiler.profile(use_device="cuda" if on_gpu else None, use_kineto=True)
    with tracing, trial.instruments.isolation.timing():
        for _ in trial.while_time_lasts(_CALLS, _TRACING_S):
            verifier.repeat(flush, clock=marked)
    with tempfile.TemporaryDirectory() as folder:
        tracing.export_chrome_trace(path := f"{folder}/trace.json")
        # Torch leaves control characters in the names of threads.
        return list(json.loads(Path(path).read_text("utf-8", "replace"), strict=False)["traceEvents"])


def _mark_one_call(trial: Trial, verifier: Verifier) -> None:
    backend = trial.instruments.backend
    backend.release()  # ncu saves and restores the device's memory around each replay

    def marked(call: Call) -> Sample:
        def run() -> Any:
            with torch.cuda.profiler.profile():
                return call.run()

        return backend.sample(call._replace(run=run))

    verifier.repeat(lambda: None, clock=marked if backend.device_type == "cuda" else None)
