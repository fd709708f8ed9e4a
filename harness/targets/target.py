"""Where candidates run, behind one small protocol."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Protocol

from harness.errors import UserError
from harness.records import Device, Job, Measurement

MOST_LOSSES = 3  # of workers under one job, before the job is blamed


class TargetLost(UserError):
    """The work cannot go on, through no fault of the input or of a candidate."""

    exit_status = 1


class CardLost(TargetLost):
    """Confirmations from now on go to another card, and so cannot stand beside the earlier ones."""


class Target(Protocol):
    name: str
    device: Device

    def evaluate(self, jobs: Iterable[Job]) -> Iterator[Measurement]:
        """Measurements as they finish. A job is drawn only when there is room to start it, so a
        search can choose it knowing every result so far. If there is none, `jobs` is asked again after each
        measurement, until nothing is running."""

    def close(self) -> None:
        """Stop whatever is running. Unfinished jobs give no measurement."""


class OnDemand(Iterator[Job]):
    """Unlike a generator, it may have no job now and one later."""

    def __init__(self, next_job: Callable[[], Job | None]) -> None:
        self._next_job = next_job

    def __next__(self) -> Job:
        if (job := self._next_job()) is None:
            raise StopIteration
        return job


def lost_too_often(job: Job) -> Measurement:
    message = f"{MOST_LOSSES} workers in a row were lost while they ran it"
    return Measurement(job, "crash", message=message, extra={"lost_workers": MOST_LOSSES})


def as_they_finish(
    start: Callable[[Job], Future[Measurement]], jobs: Iterable[Job], width: Callable[[], int]
) -> Iterator[Measurement]:
    """Keeps `width()` jobs running. A cluster's changes as its workers come and go."""
    waiting = iter(jobs)
    running: set[Future[Measurement]] = set()
    while True:
        job = next(waiting, None) if len(running) < width() else None
        if job is not None:
            running.add(start(job))
        elif not running:
            return
        done, running = wait(running, timeout=None if job is None else 0, return_when=FIRST_COMPLETED)
        for future in sorted(done, key=lambda future: future.exception() is not None):
            yield future.result()
