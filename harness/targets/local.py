"""This machine as a host. Every job gets a fresh process, as it does at the judge."""

import math
import statistics
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.dependencies import fingerprint
from harness.machine import default_jobs
from harness.records import Device, Job, Limits, Measurement, Problem
from harness.targets.host import Host, Transport, most_on_a_card
from harness.targets.processes import ForkServer, WorkerProcess
from harness.targets.target import HostLost
from harness.worker.process.messages import Setup

_SLOW_BUILD = 3  # times the variant's median
_LEAST_PATIENCE_S = 10.0  # since a cached build takes no time at all


class LocalHost(Host, Transport):
    """It is its own transport, since nothing lies between."""

    label, machine = "this machine", ""

    def __init__(
        self,
        problem: Problem,
        devices: Sequence[Device],
        cache: Path,
        limits: Limits,
        jobs: int | None,
        server: ForkServer,
    ) -> None:
        self.devices = devices
        self.jobs = jobs or max(default_jobs(on_gpu=devices[0].uuid != "cpu"), len(devices))
        self._problem, self._cache, self._limits, self._server = problem, cache, limits, server
        self._guard = threading.Lock()
        self._workers: set[WorkerProcess] = set()
        self._light_shapes: set[str] = set()
        self._builds_s: dict[tuple[str, bool], list[float]] = {}  # by variant, and its kind of headers
        self._closed = False

    def run(self, card: int, job: Job) -> Measurement:
        due, kind = time.monotonic() + job.due_s, (job.candidate.label, job.with_real_headers)

        def is_overdue(build_s: float) -> bool:
            """Some guesses take minutes to compile. A variant whose builds are all slow is waited for."""
            usual_s = statistics.median(self._builds_s.get(kind) or [math.inf])
            return time.monotonic() > due and build_s > max(_SLOW_BUILD * usual_s, _LEAST_PATIENCE_S)

        is_light, workers = job.shape.key in self._light_shapes, most_on_a_card(self)
        setup = Setup(self._problem, self.devices[card], self._cache, self._limits, is_light, workers)
        with self._guard:
            if self._closed:
                raise HostLost(self.label)
            self._workers.add(worker := WorkerProcess(self._server, setup, job, is_overdue))
        try:
            measurement = worker.run()
        finally:
            worker.retire(gently=not self._closed)
            with self._guard:
                self._workers.remove(worker)
        if self._closed:  # that killed the worker, which must not pass for a crash
            raise HostLost(self.label)
        if measurement.status == "ok" and job.stage == "screen":
            self._builds_s.setdefault(kind, []).append(measurement.build_s)
        if measurement.is_light:
            self._light_shapes.add(job.shape.key)
        return measurement

    def fingerprints(self, names: Sequence[str]) -> Mapping[str, str]:
        return {name: fingerprint(name) for name in names}

    def hosts(self) -> Sequence[Host]:
        return [self]

    def reach(self) -> None:
        raise InterruptedError  # it is lost only by being closed

    def close(self) -> None:
        with self._guard:
            self._closed = True
            for worker in self._workers:
                worker.stop()
