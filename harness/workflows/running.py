"""Opening the target that a command asks for, and recording what comes back from it."""

import importlib.util
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from harness.errors import UserError
from harness.history.ledger import Ledger
from harness.history.rows import Row
from harness.records import Job, Shape
from harness.targets.emulated import EMULATE, emulated_device, prepare
from harness.targets.machine import default_jobs, local_devices
from harness.targets.target import Target
from harness.worker.messages import Limits
from harness.workflows.project import Project

LOCAL_TARGETS = ("auto", "cpu", "cuda", "rocm")


@dataclass(frozen=True)
class Where:
    target: str = "auto"
    jobs: int | None = None
    limits: Limits = field(default_factory=Limits)


class Observer:
    """Hears how long work is going. The command line overrides what it shows."""

    def note(self, text: str) -> None: ...

    def begin(self, activity: str, shape: Shape | None = None) -> None: ...

    def measured(self, row: Row) -> None: ...


@contextmanager
def open_target(project: Project, where: Where) -> Iterator[Target]:
    if sys.platform != "linux":
        raise UserError("running kernels on this machine needs Linux")
    if importlib.util.find_spec("torch") is None:
        raise UserError("torch is not installed; install the build for your GPU (see pytorch.org)")
    # These import modules that only Linux has.
    from harness.targets.local import LocalTarget
    from harness.worker.keeper import memory_limit

    memory_limit()  # a bad setting is refused now, and not in the middle of some trial
    cache = project.workspace.cache()
    devices = [emulated_device()] if where.target == EMULATE else local_devices(where.target, cache)
    with closing(
        LocalTarget(project.problem, devices, cache, where.limits, where.jobs or default_jobs())
    ) as target:
        if where.target == EMULATE:
            prepare(cache)
        yield target


@dataclass(frozen=True)
class Bench:
    """A target whose every measurement is on disk before anyone hears of it."""

    target: Target
    ledger: Ledger
    observer: Observer

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Row]]:
        for measurement in self.target.evaluate(jobs):
            row = self.ledger.record(measurement, self.target.name, self.target.device)
            self.observer.measured(row)
            yield measurement.job, row

    def measure(self, jobs: Iterable[Job]) -> list[Row]:
        return [row for _, row in self.run(jobs)]
