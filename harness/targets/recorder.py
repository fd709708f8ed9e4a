"""Recording what comes back from a target, and telling whoever is watching."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness.errors import UserError
from harness.records import Job, Shape
from harness.results.index import ResultsIndex
from harness.results.rows import Row
from harness.targets.target import Target


class Observer:
    """Hears how long work is going, and by default does nothing. Override what you want to show."""

    def note(self, text: str) -> None:
        """A warning, or a remark."""

    def begin(self, activity: str, shape: Shape | None = None) -> None:
        """A step starts, such as screening a shape."""

    def measured(self, row: Row) -> None:
        """A trial has been stored. The row has the columns of the parquet files."""

    def waiting(self, news: str) -> None:
        """A submission has moved on."""
        self.note(news)

    def confirm(self, question: str) -> bool:
        """Asked before quota is spent or a ranked submission is made, unless the call had `yes`."""
        raise UserError(f"{question} Confirm with yes=True")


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
