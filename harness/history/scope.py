"""Which rows a history speaks of: those of one device, some shapes and a period."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple, Self

from harness.errors import UserError
from harness.records import Problem, Shape
from harness.results.archive import Archive
from harness.results.index import ResultsIndex
from harness.results.rows import WHOLE, microseconds
from harness.results.score import ranked_shapes
from harness.results.table import Mask, RowTable


class Period(NamedTuple):
    since: datetime | None
    until: datetime | None  # not included

    @classmethod
    def of(cls, *ends: datetime | None) -> Self:
        since, until = (end and end.replace(tzinfo=end.tzinfo or UTC) for end in ends)
        if since and until and since >= until:
            raise UserError("--since is not before --until, so no result could be shown")
        return cls(since, until)

    def covers(self, table: RowTable) -> Mask:
        times_us = table.numbers("time")
        inside = times_us >= microseconds(self.since) if self.since else table.everything
        return inside & (times_us < microseconds(self.until)) if self.until else inside


@dataclass(frozen=True)
class Scope:
    archive: Archive
    device: str
    shapes: Sequence[Shape]
    period: Period

    @property
    def problem(self) -> Problem:
        return self.archive.problem

    @cached_property
    def has_score(self) -> bool:
        return all(shape in self.shapes for shape in ranked_shapes(self.problem))

    def on(self, shapes: Sequence[Shape]) -> Mask:
        table, keys = self.archive.table, {shape.key for shape in shapes}
        here = table.labels("device").among([self.device]) & table.labels("shape_args").among(keys)
        return here & self.period.covers(table)

    def index(self, wanted: Mask) -> ResultsIndex:
        """Only the scope's rows give figures, but a failure anywhere and at any time still bars its code."""
        return self.archive.index(wanted, self._shown)

    def index_of(self, names: Collection[str]) -> ResultsIndex:
        return self.index(self.archive.variants.among(set(names)))

    @cached_property
    def _shown(self) -> Mask:
        return self.on([*self.shapes, WHOLE])
