"""Where candidates run, behind one small protocol."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from harness.errors import UserError
from harness.records import Device, Job, Measurement

PATIENCE_S = 60.0  # with no worker to use


class TargetLost(UserError):
    """The work cannot go on, through no fault of the input or of a candidate."""

    exit_status = 1


class HostLost(TargetLost):
    """It says nothing about the jobs that were running."""

    def __init__(self, label: str) -> None:
        super().__init__(f"lost {label}")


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
