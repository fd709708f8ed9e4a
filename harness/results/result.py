"""A candidate with the rows that give its figure, and how strong that evidence is."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from harness.records import Config, Stage
from harness.results.rows import Row
from harness.results.verdict import uncertainty, undisturbed
from harness.variants.variant import Variant

Evidence = Literal["confirmed", "judge", "imported", "screened", "default"]
EVIDENCE: dict[Stage, Evidence] = {  # the strongest first
    "confirm": "confirmed",
    "judge": "judge",
    "imported": "imported",
    "screen": "screened",
}
# Stages of one strength are ranked together. An imported row is the judge's measurement too.
STRENGTH: dict[Stage, int] = {"confirm": 0, "judge": 1, "imported": 1, "screen": 2}


@dataclass(frozen=True)
class Result:
    """One configuration of one variant, with the rows that give its figure."""

    variant: Variant
    config: Config
    rows: tuple[Row, ...] = ()

    @property
    def evidence(self) -> Evidence:
        stages = {row.stage for row in self.rows}
        return next((evidence for stage, evidence in EVIDENCE.items() if stage in stages), "default")

    @property
    def latency_us(self) -> float | None:
        return mean_latency(self.rows) if self.rows else None

    @property
    def error_us(self) -> float | None:
        """Half of its figure's 95% interval, from the spread between processes. One process gives none."""
        return uncertainty(_figures(self.rows))

    @property
    def noise(self) -> float:
        """Its slowest round over its fastest."""
        figures = [row.latency_us for row in self.rows if row.latency_us]
        return max(figures) / min(figures) if figures else 1.0

    @property
    def by_stand_in(self) -> bool:
        """It was built with less than all of torch's headers, and may not build with all of them."""
        return bool(self.rows) and all("stand_in" in row.details for row in self.rows)

    @property
    def may_be_inflated(self) -> bool:
        """The stand-in's host code was on the clock, and is slower than torch's by no known factor."""
        return any("stand_in_timed" in row.details for row in self.rows)

    @property
    def is_as_written(self) -> bool:
        """When it was measured."""
        return bool(self.rows) and self.rows[0].details.get("edits") == []


def strength(stage: Stage, protocol: str) -> tuple[int, bool]:
    """Lower is stronger. Far more is known of the judge's benchmark mode than of its ranked mode."""
    return STRENGTH[stage], protocol.startswith("judge/leaderboard")


def strongest_first(groups: Iterable[list[Row]]) -> list[list[Row]]:
    """Groups of like rows, each in order. Among equals, the one used last leads."""
    latest_first = sorted(groups, key=lambda rows: rows[-1].order, reverse=True)
    return sorted(latest_first, key=lambda rows: strength(rows[0].stage, rows[0].protocol))


def mean_latency(rows: Iterable[Row]) -> float:
    return statistics.fmean(_figures(rows))


def _figures(rows: Iterable[Row]) -> list[float]:
    timed = [row for row in rows if row.latency_us is not None]
    figures = [row.latency_us or 0.0 for row in timed]
    return undisturbed(figures) if len(timed) > 2 and timed[0].stage == "confirm" else figures
