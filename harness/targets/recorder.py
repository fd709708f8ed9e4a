"""Recording what comes back from a target, and telling whoever is watching."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness.records import Job, Shape
from harness.results.index import ResultsIndex
from harness.results.rows import Row
from harness.targets.target import Target


class Observer:
    """Hears how long work is going. The command line overrides what it shows."""

    def note(self, text: str) -> None: ...

    def begin(self, activity: str, shape: Shape | None = None) -> None: ...

    def measured(self, row: Row) -> None: ...


@dataclass(frozen=True)
class Recorder:
    """A target whose every measurement is on disk before anyone hears of it."""

    target: Target
    index: ResultsIndex
    observer: Observer

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Row]]:
        for measurement in self.target.evaluate(jobs):
            row = self.index.record(measurement, self.target.name, self.target.device)
            self.observer.measured(row)
            yield measurement.job, row

    def measure(self, jobs: Iterable[Job]) -> list[Row]:
        return [row for _, row in self.run(jobs)]
