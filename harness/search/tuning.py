"""What a search is asked to do, and what it found. Local and remote tuning share these."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.floors.headroom import Headroom, floors_of, headroom
from harness.project import Project
from harness.records import Device, Problem, Shape
from harness.results.index import ResultsIndex
from harness.results.ranking import best, difference, side_by_side
from harness.results.result import Result
from harness.results.rows import Row
from harness.results.verdict import GAP, Estimate
from harness.search.budget import Budget

LEADERS_SHOWN = 5


@dataclass(frozen=True)
class Search:
    shapes: str | None = None
    variants: Sequence[str] = ()
    budget: Budget = field(default_factory=Budget)
    sampler: str = "auto"
    seed: int = 0


@dataclass
class ShapeResult:
    shape: Shape
    served: bool = True
    is_extra: bool = False  # it was not asked for, but an upload to the judge runs every shape
    trials: list[Row] = field(default_factory=list)  # new in this run
    resumed: int = 0
    screening_s: float = 0.0
    exhausted: bool = False
    screened: list[Result] = field(default_factory=list)
    confirmed: list[Result] = field(default_factory=list)  # in this run, fastest first
    cut_short: bool = False  # time ran out while the finalists' order was still open
    best: Result | None = None  # of the chosen variants
    shapes_best: Result | None = None  # of all the variants
    as_written: Result | None = None  # the best's own file, as it is today
    baseline: Result | None = None
    failure: Row | None = None  # the latest, of the chosen variants

    def speedup(self, result: Result) -> float | None:
        """Over the baseline, if both were measured in the same way."""
        if not self.baseline or result.evidence != self.baseline.evidence:
            return None
        ratio = (self.baseline.latency_us or 0) / (result.latency_us or 1)
        pairs = side_by_side(self.baseline.rows, result.rows) if result.evidence == "confirmed" else []
        by_round = statistics.median([a / b for a, b in pairs] or [ratio])
        # On a busy host, one of the two may have had all the quiet rounds.
        return ratio if 1 / GAP < ratio / by_round < GAP else by_round

    @property
    def noise(self) -> float:
        """The most that one finalist's rounds differ, as a factor."""
        return max((one.noise for one in self.confirmed), default=1.0)

    @property
    def gain(self) -> Estimate | None:
        """Of the best over its file as written."""
        if self.best is None or self.as_written is None:
            return None
        return Estimate(0, 0) if self.best is self.as_written else difference(self.as_written, self.best)


@dataclass
class Tuning:
    problem: Problem
    run: str
    target: str
    device: Device
    shapes: list[ShapeResult] = field(default_factory=list)
    interrupted: bool = False
    submissions: list[int] = field(default_factory=list)  # KernelBot's ids
    error: str | None = None  # why the judge or the cluster was given up on
    floors: dict[str, Headroom] = field(default_factory=dict)  # of every shape that has one

    @property
    def succeeded(self) -> bool:
        return not self.error and all(one.best for one in self.shapes if one.served and not one.is_extra)


def add_floors(project: Project, tuning: Tuning) -> None:
    """The shapes that were not tuned count too, since the score may have more to gain there."""
    device, shapes = tuning.device.name, project.problem.shapes
    if floors := floors_of(project, device, shapes):
        bests = {shape.name: found.rows for shape in shapes if (found := best(project.index, device, shape))}
        tuning.floors = headroom(project.problem, floors, bests)


def latest_failure(index: ResultsIndex, device: str, shape: Shape, names: Sequence[str]) -> Row | None:
    rows = index.in_scope(device, shape)
    failures = (row for name in names for row in rows.get(name, ()) if row.status != "ok")
    return max(failures, key=lambda row: row.order, default=None)
