"""The results index as it reads between two dates."""

from datetime import UTC, datetime
from typing import NamedTuple

from harness.records import Shape
from harness.results.index import ResultsIndex
from harness.results.rows import Row
from harness.results.table import Mask, RowTable


class Period(NamedTuple):
    since: datetime | None = None
    until: datetime | None = None  # not included

    def select(self, rows: list[Row]) -> list[Row]:
        if not any(self):
            return rows
        since = self.since or datetime.min.replace(tzinfo=UTC)
        until = self.until or datetime.max.replace(tzinfo=UTC)
        return [row for row in rows if since <= row.time < until]

    def covers(self, table: RowTable) -> Mask:
        inside, times_us = table.everything, table.numbers("time")
        if self.since:
            inside &= times_us >= round(self.since.timestamp() * 1e6)
        if self.until:
            inside &= times_us < round(self.until.timestamp() * 1e6)
        return inside


class PeriodIndex(ResultsIndex):
    """Only the period's rows give figures, but a failure at any time still bars its code."""

    def __init__(self, index: ResultsIndex, period: Period) -> None:
        vars(self).update(vars(index))  # shares its indexes, which take a while to build
        self.period, self.rows = period, period.select(index.rows)
        self.wrong_codes = {
            row.code for row in index.rows if row.status == "wrong" and row.code and index.applies(row)
        }
        self._scopes: dict[tuple[str, str], dict[str, list[Row]]] = {}

    def of_variant(self, name: str) -> list[Row]:
        return self.period.select(super().of_variant(name))

    def in_scope(self, device: str, shape: Shape) -> dict[str, list[Row]]:
        if (device, shape.name) not in self._scopes:
            whole = super().in_scope(device, shape)
            self._scopes[device, shape.name] = {name: self.period.select(whole[name]) for name in whole}
        return self._scopes[device, shape.name]
