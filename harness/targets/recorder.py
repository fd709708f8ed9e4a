"""Recording what comes back from a target, and telling whoever is watching."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from harness.errors import UserError
from harness.records import Job, Measurement, Shape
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
    notes: Mapping[str, str] = field(default_factory=dict)  # to store with a variant's rows, by its label

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Row]]:
        return ((job, self.store(row)) for job, row in self.evaluate(jobs))

    def evaluate(
        self, jobs: Iterable[Job], review: Callable[[Measurement], Measurement] = lambda done: done
    ) -> Iterator[tuple[Job, Row]]:
        """For a caller that adds to each row, and then stores it."""
        for done in map(review, self.target.evaluate(jobs)):
            if note := self.notes.get(done.job.candidate.label):
                done = replace(done, extra={**done.extra, "note": note})
            yield done.job, self.index.row_of(done, self.target.name, self.target.device)

    def store(self, row: Row) -> Row:
        self.observer.measured(stored := self.index.add([row])[0])
        return stored
