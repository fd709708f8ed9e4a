"""One variant over time: the versions of its file that were measured, and the ways in which it failed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from harness.history.steps import unified_diff
from harness.records import digest
from harness.results.index import ResultsIndex
from harness.results.rows import Row
from harness.variants.header import parse_header


class Version(NamedTuple):
    source: str  # its hash, which names its file in the store
    rows: list[Row]  # none if it is today's file, not yet measured
    is_today: bool
    hypothesis: str
    diff: list[str] | None  # from the version before; None for the first, or if either text is lost

    @property
    def has_note(self) -> bool:
        return any("note" in row.details for row in self.rows)

    def lines(self, sign: str) -> int:
        """How many were added (`+`) or removed (`-`)."""
        return sum(line.startswith(sign) for line in self.diff or ())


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
    found, before = [], None
    for source, text in texts.items():
        diff = None
        if before is not None and text is not None:
            diff = unified_diff(before, text)
        notes = dict.fromkeys(filter(None, (row.details.get("note") for row in by_source[source])))
        hypothesis = "; ".join(notes) or parse_header(text or "").get("hypothesis")
        found.append(Version(source, by_source[source], source == today, hypothesis, diff))
        before = text
    return found


def failure_groups(rows: Sequence[Row]) -> list[list[Row]]:
    """Failures with the same status and message together, the most recent group first."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        if row.status != "ok":
            groups[row.status, row.message].append(row)
    return sorted(groups.values(), key=lambda group: group[-1].order, reverse=True)
