"""The local target: this machine's GPUs or its CPU, with candidates building in parallel.

While screening, a worker is reused for configurations of one variant, since a new GPU context
costs more than a trial. Everything else gets a fresh process, as it does at the judge.
"""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from harness.records import Device, Job, Measurement, Problem
from harness.targets.processes import ForkServer, Worker
from harness.targets.target import as_they_finish
from harness.worker.messages import Limits, NeedsFreshProcess, Setup

_JOBS_PER_WORKER = 50  # libraries are never unloaded
_SPARE_WORKERS = 4  # for each device


class LocalTarget:
    def __init__(
        self,
        problem: Problem,
        devices: Sequence[Device],
        cache: Path,
        limits: Limits,
        jobs: int,
        server: ForkServer | None = None,
    ) -> None:
        """A `server` that is given stays its owner's to close."""
        self.device = devices[0]
        self.name = self.device.kind
        self._setups = [Setup(problem, device, cache, limits) for device in devices]
        self._width = jobs
        self._owns_server = server is None
        self._server = server or ForkServer(hide_gpus=self.device.kind in ("cpu", "emulate"))
        self._threads = ThreadPoolExecutor(jobs)
        self._guard = threading.Lock()
        self._workers: dict[Worker, int] = {}  # all that live, with the number of their device
        self._idle: dict[Worker, str] = {}  # oldest first, with their variant
        self._unshareable: set[str] = set()  # variants that fail only in a used process
        self._closed = False

    def evaluate(self, jobs: Iterable[Job]) -> Iterator[Measurement]:
        yield from as_they_finish(
            lambda job: self._threads.submit(self.measure, job), jobs, lambda: self._width
        )
        self.rest()

    def rest(self) -> None:
        """End the idle workers. The judge's flush needs the memory that they hold."""
        self._retire_idle(keep=0)

    def measure(self, job: Job) -> Measurement:
        used = self._take_idle(job)
        if used is None:
            return self._run(self._new_worker(job), job)
        try:
            first = self._run(used, job)
        except NeedsFreshProcess:
            return self._run(self._new_worker(job), job)
        if first.status in ("ok", "compile_error", "timeout"):
            return first
        # An earlier candidate may be to blame. So may a rare race, which the stress is there to catch.
        second = self._run(self._new_worker(job), replace(job, stress=True))
        if second.status == "ok":
            self._unshareable.add(job.candidate.variant)
        return replace(second, job=job, build_s=max(first.build_s, second.build_s))

    def close(self) -> None:
        with self._guard:
            self._closed = True
            for worker in self._workers:
                worker.stop()
        if self._owns_server:
            self._server.close()
        self._threads.shutdown(cancel_futures=True)
        self._retire_idle(keep=0)

    def _run(self, worker: Worker, job: Job) -> Measurement:
        reusable = False
        try:
            measurement = worker.run(job)
            reusable = job.stage == "screen" and measurement.status in ("ok", "compile_error")
            if len(self._setups) > 1:
                card = self._setups[self._workers[worker]].device.index
                measurement = replace(measurement, extra={**measurement.extra, "card": card})
            return measurement
        finally:
            variant = job.candidate.variant
            if reusable and worker.jobs_run < _JOBS_PER_WORKER and variant not in self._unshareable:
                with self._guard:
                    self._idle[worker] = variant
            else:
                self._retire(worker)

    def _take_idle(self, job: Job) -> Worker | None:
        with self._guard:
            cards = self._least_busy()
            for worker, variant in self._idle.items():
                is_alike = job.stage == "screen" and variant == job.candidate.variant
                if is_alike and self._workers[worker] in cards:
                    del self._idle[worker]
                    return worker
        return None

    def _new_worker(self, job: Job) -> Worker:
        self._retire_idle(keep=_SPARE_WORKERS * len(self._setups))
        with self._guard:
            if self._closed:
                raise InterruptedError
            # Finalists all meet on the first card, since even like cards differ.
            number = 0 if job.stage == "confirm" else self._least_busy()[0]
            worker = Worker(self._server, self._setups[number])
            self._workers[worker] = number
        return worker

    def _least_busy(self) -> list[int]:
        load = Counter(number for worker, number in self._workers.items() if worker not in self._idle)
        loads = [load[number] for number in range(len(self._setups))]
        return [number for number, jobs in enumerate(loads) if jobs == min(loads)]

    def _retire_idle(self, keep: int) -> None:
        with self._guard:
            surplus = list(self._idle)[: max(len(self._idle) - keep, 0)]
            for worker in surplus:
                del self._idle[worker]
        if surplus:
            with ThreadPoolExecutor(len(surplus)) as threads:
                list(threads.map(self._retire, surplus))

    def _retire(self, worker: Worker) -> None:
        worker.retire(gently=not self._closed)
        with self._guard:
            del self._workers[worker]
