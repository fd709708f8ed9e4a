"""One variant over time: the versions of its file that were measured, and the ways in which it failed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.history.steps import unified_diff
from harness.records import Config, digest
from harness.results.index import ResultsIndex
from harness.results.rows import Row
from harness.variants.header import parse_header


@dataclass(frozen=True)
class Version:
    source: str  # its hash, which names its file in the store
    today: bool
    first: str | None  # when it was measured
    last: str | None
    statuses: dict[str, int]
    hypothesis: str
    diff: str | None  # from the version before; None for the first, or if either text is lost
    rows: list[Row] = field(repr=False)  # none if it is today's file, not yet measured

    @property
    def has_note(self) -> bool:
        return any("note" in row.details for row in self.rows)

    def lines(self, sign: str) -> int:
        """How many were added (`+`) or removed (`-`)."""
        return sum(line.startswith(sign) for line in (self.diff or "").split("\n"))


@dataclass(frozen=True)
class FailureKind:
    status: str
    message: str
    count: int
    shapes: list[str]
    last: str  # when it was seen
    config: Config  # on that occasion

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "FailureKind":
        last, shapes = rows[-1], sorted({row.shape for row in rows})
        return cls(last.status, last.message, len(rows), shapes, last.time.isoformat(), last.knobs)


def versions(index: ResultsIndex, name: str, rows: Sequence[Row]) -> list[Version]:
    """In the order of their first rows."""
    by_source: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row.code:
            by_source[row.details.get("source", row.candidate)].append(row)
    texts = {source: index.store.source(source) for source in by_source}
    today = None
    if variant := index.registry.get(name):
        today = digest(variant.source)
        texts[today] = variant.source
    found: list[Version] = []
    before: str | None = None
    for source, text in texts.items():
        own = by_source[source]
        diff = None if before is None or text is None else unified_diff(before, text)
        notes = dict.fromkeys(filter(None, (row.details.get("note") for row in own)))
        hypothesis = "; ".join(notes) or parse_header(text or "").get("hypothesis")
        first, last = (own[0].time.isoformat(), own[-1].time.isoformat()) if own else (None, None)
        statuses = dict(Counter(str(row.status) for row in own))
        found.append(Version(source, source == today, first, last, statuses, hypothesis, diff, own))
        before = text
    return found


def failure_groups(rows: Sequence[Row]) -> list[list[Row]]:
    """Failures with the same status and message together, the most recent group first."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        if row.status != "ok":
            groups[row.status, row.message].append(row)
    return sorted(groups.values(), key=lambda group: group[-1].order, reverse=True)
