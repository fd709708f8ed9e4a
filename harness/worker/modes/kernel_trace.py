"""Which kernels a call runs, and for how long, by torch's profiler. It comes after the timing."""

import json
import tempfile
from pathlib import Path
from typing import Any

from torch.autograd import profiler

from harness.worker.modes.trial import Trial
from harness.worker.profiling.trace import MARK, typical_call
from harness.worker.timing.backend import marking
from harness.worker.verify.verifier import Verifier

_TRACING_S = 1.0


def traced_call(trial: Trial, verifier: Verifier, calls: int) -> dict[str, Any]:
    backend = trial.instruments.backend
    on_gpu = backend.device_type == "cuda"
    clock = backend.judges_clock() if trial.timing.clock == "host" else backend.sample
    flush = backend.flush(ranked=False)
    # Tracing slows the host, which must not open gaps that the timed calls did not have.
    while on_gpu and flush.lengthen():
        pass
    if trial.extra.get("launch_counted"):
        flush.shorten_to_the_judges()

    # `torch.profiler.profile` is this, after seconds of importing torch.compile.
    tracing = profiler.profile(use_device="cuda" if on_gpu else None, use_kineto=True)
    with tracing, trial.instruments.isolation.timing():
        for _ in trial.while_time_lasts(calls, _TRACING_S):
            verifier.repeat(flush, clock=marking(clock, profiler.record_function(MARK)))
    with tempfile.TemporaryDirectory() as folder:
        tracing.export_chrome_trace(path := f"{folder}/trace.json")
        # Torch leaves control characters in the names of threads.
        trace = json.loads(Path(path).read_text("utf-8", "replace"), strict=False)
    return typical_call(trace["traceEvents"], on_gpu)
