"""The local target: this machine's GPUs or its CPU, with candidates building in parallel.

Every job gets a fresh process, as it does at the judge.
"""

import math
import statistics
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from harness.memory import says_memory_ran_out
from harness.records import Device, Job, Limits, Measurement, Problem
from harness.targets.admission import Admission
from harness.targets.processes import ForkServer, WorkerProcess
from harness.targets.target import as_they_finish
from harness.toolchains.torch_api.sources import names_torch_in_cpp
from harness.worker.messages import Setup

_AT_RUN_TIME = ("wrong", "runtime_error", "crash")
_SLOW_BUILD = 3  # times the variant's median
_LEAST_PATIENCE_S = 10.0  # since a cached build takes no time at all
_LIGHT_S = 0.012  # to make an input and check an output
# An Instinct card serves 11 processes and 24 queues. Beyond that it swaps them, which stalls a timed call.
_MOST_ON_AN_AMD_CARD = 8


class LocalTarget:
    def __init__(
        self,
        problem: Problem,
        devices: Sequence[Device],
        cache: Path,
        limits: Limits,
        jobs: int,
        server: ForkServer,
    ) -> None:
        self.device = devices[0]
        self.name = self.device.kind
        on_a_card = min(jobs, _MOST_ON_AN_AMD_CARD) if self.device.kind == "rocm" else jobs
        self._setups = [Setup(problem, device, cache, limits, workers=on_a_card) for device in devices]
        self._admission, self._server = Admission(on_a_card), server
        self._full_width = self._width = min(jobs, on_a_card * len(devices))
        self._widths: dict[str, int] = {}  # by shape, where fewer workers were seen to fit in memory
        self._threads = ThreadPoolExecutor(jobs)
        self._guard = threading.Lock()
        self._workers: set[WorkerProcess] = set()
        self._light_shapes: set[str] = set()
        self._stand_in_suffices: dict[str, bool] = {}  # by variant
        self._builds_s: dict[tuple[str, bool], list[float]] = {}  # by variant, and its kind of headers
        self._closed = False

    def evaluate(self, jobs: Iterable[Job]) -> Iterator[Measurement]:
        return as_they_finish(lambda job: self._threads.submit(self.measure, job), jobs, lambda: self._width)

    def measure(self, job: Job) -> Measurement:
        """Until a variant has passed with the stand-in for torch's headers, it fails only with the real."""
        variant = job.candidate.label
        if job.stage != "screen" or not names_torch_in_cpp(job.candidate.source):
            return self._run(job)
        if self._stand_in_suffices.get(variant) is False:
            return self._run(job, with_real_headers=True)
        measurement = self._run(job)
        if measurement.status == "ok":
            self._stand_in_suffices[variant] = True
        elif measurement.status in _AT_RUN_TIME and not self._stand_in_suffices.get(variant):
            measurement = self._run(job, with_real_headers=True)
            if measurement.status == "ok":
                self._stand_in_suffices[variant] = False
        return measurement

    def _run(self, job: Job, with_real_headers: bool = False) -> Measurement:
        """One that ran out of memory beside others runs again alone. If it then fits, they were too many."""
        # Finalists all meet on the first card, since even like cards differ.
        cards, shape = range(1 if job.stage == "confirm" else len(self._setups)), job.shape.key
        self._width = self._widths.get(shape, self._full_width)
        with self._admission.place(cards, self._width) as first:
            measurement = self._run_on(first.card, job, with_real_headers)
        if first.crowd > 1 and says_memory_ran_out(measurement.message):
            with self._admission.place(cards, 1, alone=True) as second:
                measurement = self._run_on(second.card, job, with_real_headers)
            if not says_memory_ran_out(measurement.message):
                self._widths[shape] = min(self._widths.get(shape, self._full_width), first.crowd // 2)
            return replace(measurement, extra={**measurement.extra, "out_of_memory_among": first.crowd})
        return measurement

    def _run_on(self, card: int, job: Job, with_real_headers: bool) -> Measurement:
        due, kind = time.monotonic() + job.due_s, (job.candidate.label, with_real_headers)

        def is_overdue(build_s: float) -> bool:
            """Some guesses take minutes to compile. A variant whose builds are all slow is waited for."""
            usual_s = statistics.median(self._builds_s.get(kind) or [math.inf])
            return time.monotonic() > due and build_s > max(_SLOW_BUILD * usual_s, _LEAST_PATIENCE_S)

        with self._guard:
            if self._closed:
                raise InterruptedError
            setup = replace(
                self._setups[card],
                is_light=job.shape.key in self._light_shapes,
                with_real_headers=with_real_headers,
            )
            worker = WorkerProcess(self._server, setup, job, is_overdue)
            self._workers.add(worker)
        try:
            measurement = worker.run()
        finally:
            worker.retire(gently=not self._closed)
            with self._guard:
                self._workers.remove(worker)
        if measurement.status == "ok" and job.stage == "screen":
            self._builds_s.setdefault(kind, []).append(measurement.build_s)
        if measurement.reference_s is not None and measurement.reference_s < _LIGHT_S:
            self._light_shapes.add(job.shape.key)
        if len(self._setups) > 1:
            return replace(measurement, extra={**measurement.extra, "card": setup.device.index})
        return measurement

    def close(self) -> None:
        with self._guard:
            self._closed = True
            for worker in self._workers:
                worker.stop()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def join(self) -> None:
        """After `close`, waits until every worker has ended."""
        self._threads.shutdown()
