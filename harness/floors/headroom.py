"""How far each shape's best is from its floor, and what closing that gap would do for the score."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from harness.floors.floor import Floor, floor_of
from harness.project import Project
from harness.records import Problem, Shape
from harness.results.result import mean_latency
from harness.results.rows import Row
from harness.results.score import score_us


@dataclass(frozen=True)
class Headroom(Floor):
    ratio: float | None  # the best's time over the floor
    score_gain: float | None  # the fraction of the score that would go if this shape alone reached its floor
    far_below: bool
    reverified: bool  # the best has passed the further checks that a time far below the floor gets

    @property
    def warning(self) -> str:
        if not self.far_below:
            return ""
        checks = (
            "It passed further checks on new inputs"
            if self.reverified
            else "It has had no further checks, which `harness tune` makes on the card"
        )
        return (
            f"The best takes {self.ratio:.2f} of the floor's time, which should not be possible. {checks}. "
            "Either it leaves out work that the checker does not miss, or the floor counts work that is not "
            "needed, which `floor` in harness.yml can correct."
        )


def was_reverified(row: Row) -> bool:
    return row.status == "ok" and "new_inputs" in row.details


def floors_of(project: Project, device: str, shapes: Iterable[Shape]) -> dict[str, Floor]:
    return {shape.name: floor for shape in shapes if (floor := floor_of(project, device, shape))}


def headroom(
    problem: Problem, floors: Mapping[str, Floor], bests: Mapping[str, Sequence[Row]]
) -> dict[str, Headroom]:
    """`bests` has the rows of each shape's best."""
    latencies = {name: mean_latency(rows) for name, rows in bests.items()}
    score, found = score_us(problem, latencies), {}
    for name, floor in floors.items():
        best_us = latencies.get(name)
        at_floor = best_us and score_us(problem, {**latencies, name: min(floor.floor_us, best_us)})
        found[name] = Headroom(
            **vars(floor),
            ratio=best_us / floor.floor_us if best_us else None,
            score_gain=1 - at_floor / score if at_floor and score else None,
            far_below=floor.is_far_above(best_us),
            reverified=any(map(was_reverified, bests.get(name, ()))),
        )
    return found


def summary(gaps: Mapping[str, Headroom]) -> list[str]:
    """Where the floors come from, and where the score has most to gain."""
    if not gaps:
        return []
    gap = next(iter(gaps.values()))
    lines = [
        f"The floors rest on this card's measured speeds, such as {gap.bandwidth_gb_s:,.0f} GB/s."
        if gap.basis == "measured"
        else f"The floors rest on the card's published figures, such as {gap.bandwidth_gb_s:,.0f} GB/s, "
        "since it has not been measured."
    ]
    if uncounted := [name for name in gaps if gaps[name].operations is None]:
        lines.append(
            f"No arithmetic was counted on {', '.join(uncounted)}, so the floor there is of memory alone."
        )
    name = max(gaps, key=lambda name: gaps[name].score_gain or 0)
    if gain := gaps[name].score_gain:
        lines.append(f"The score has most to gain on {name}: {gain:.1%}, if that shape reached its floor.")
    return lines
