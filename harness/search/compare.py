"""Comparing B against A, each at its best configuration: from the store, or by measuring both."""

import difflib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harness.errors import UserError
from harness.problems.folder import select_shapes
from harness.project import Project
from harness.records import Problem, Shape, Value
from harness.results.comparison import Evidence, weigh
from harness.results.index import Ledger
from harness.results.ranking import best_of
from harness.results.result import Standing
from harness.results.rows import Row
from harness.results.score import ranked_shapes
from harness.results.verdict import FEWEST_PAIRS, Estimate, combined
from harness.search.confirming import confirmation
from harness.targets.devices import choose_device
from harness.targets.recorder import Bench, Observer
from harness.targets.table import Where, open_target
from harness.variants.variant import Variant

_MOST_ROUNDS = 200
_SECONDS_PER_JOB = 2.0
_ROUNDS_PER_SERIES = 6  # processes differ more than samples do, so many short rounds decide sooner


@dataclass(frozen=True)
class Duel:
    """The two on one shape."""

    shape: Shape
    a: Standing
    b: Standing
    evidence: Evidence = field(default_factory=Evidence)
    served: bool = True  # by both
    failure: Row | None = None

    @property
    def names(self) -> tuple[str, str]:
        return self.a.variant.label, self.b.variant.label

    @property
    def differing_knobs(self) -> dict[str, tuple[Value | None, Value | None]]:
        pairs = {
            name: (self.a.config.get(name), self.b.config.get(name))
            for name in {**self.a.config, **self.b.config}
        }
        return {name: (a, b) for name, (a, b) in pairs.items() if a != b}


@dataclass
class Comparison:
    problem: Problem
    a: Variant
    b: Variant
    device: str
    note: str = ""
    duels: list[Duel] = field(default_factory=list)
    interrupted: bool = False

    @property
    def ranked(self) -> list[Duel]:
        """Those that the score counts, of the shapes that both serve."""
        served = [duel for duel in self.duels if duel.served]
        return [duel for duel in served if duel.shape in ranked_shapes(self.problem)] or served

    @property
    def overall(self) -> Evidence:
        """The change in the score over those shapes."""
        duels = self.ranked
        if not duels:
            return Evidence(missing="a shape that both serve")
        if lacking := [duel.shape.name for duel in duels if not duel.evidence.estimate]:
            return Evidence(missing=f"an interval on {', '.join(lacking)}")
        if len(protocols := {duel.evidence.protocol for duel in duels} - {""}) > 1:
            return Evidence(missing=f"one protocol on every shape, not {' and '.join(sorted(protocols))}")
        weights = [duel.evidence.a_us or 0.0 for duel in duels]
        if self.problem.ranking_by == "geom" or not all(weights):
            weights = [1.0] * len(duels)
        estimates = [duel.evidence.estimate for duel in duels if duel.evidence.estimate]
        return Evidence(
            estimate=combined(estimates, weights), basis=", ".join(duel.shape.name for duel in duels)
        )

    def source_diff(self) -> str:
        lines = (variant.source.splitlines() for variant in (self.a, self.b))
        return "\n".join(
            difflib.unified_diff(next(lines), next(lines), self.a.label, self.b.label, lineterm="")
        )


def compare(project: Project, names: Sequence[str], shapes: str | None, device: str | None) -> Comparison:
    a, b = map(project.variant, names)
    chosen, ledger = select_shapes(project.problem, shapes), project.ledger
    rows = sorted([*ledger.of_variant(a.name), *ledger.of_variant(b.name)], key=lambda row: row.time)
    comparison = Comparison(project.problem, a, b, *choose_device(project, device, rows))
    for shape in chosen:
        duel = _line_up(ledger, comparison, shape)
        if duel.evidence == Evidence():
            sides = (_rows_of(ledger, comparison.device, shape, one) for one in (duel.a, duel.b))
            duel = replace(duel, evidence=weigh(next(sides), next(sides), duel.names))
        comparison.duels.append(duel)
    return comparison


def compare_by_running(
    project: Project,
    names: Sequence[str],
    shapes: str | None,
    seconds: float,
    where: Where,
    observer: Observer,
) -> Comparison:
    """The verdicts rest on this run alone: stored rows chose the configurations, and so flatter them."""
    a, b = map(project.variant, names)
    chosen = select_shapes(project.problem, shapes)
    with open_target(project, where, observer.note) as target:
        for variant in (a, b):
            if reason := variant.obstacle(target.device):
                raise UserError(reason, variant.path)
        comparison = Comparison(project.problem, a, b, target.device.name)
        try:
            for shape in chosen:
                comparison.duels.append(duel := _line_up(project.ledger, comparison, shape, may_retry=True))
                if duel.evidence == Evidence():
                    observer.begin("comparing", shape)
                    _race(Bench(target, project.ledger, observer), comparison.duels, seconds)
        except KeyboardInterrupt:
            comparison.interrupted = True
    return comparison


def _line_up(ledger: Ledger, comparison: Comparison, shape: Shape, may_retry: bool = False) -> Duel:
    """Its evidence is left blank unless the matter is settled without any figure.

    With `may_retry`, code that failed gets another run, unless it was wrong.
    """
    device = comparison.device
    a, b = (
        best_of(ledger, device, shape, variant) or Standing(variant, variant.complete(shape, {}))
        for variant in (comparison.a, comparison.b)
    )
    for one in (a, b):
        if not one.variant.serves(shape, one.config):
            missing = f"a configuration of {one.variant.name} that serves {shape.name}"
            return Duel(shape, a, b, Evidence(missing=missing), served=False)
    for one in (a, b):
        objection = ledger.objection(one.variant, shape, one.config, device)
        if objection and (objection.status == "wrong" or not may_retry):
            return _failed(Duel(shape, a, b), objection)
    if a.variant.code(shape, a.config) == b.variant.code(shape, b.config):
        return Duel(shape, a, b, Evidence("", a.latency_us, a.latency_us, Estimate(0, 0), "identical code"))
    return Duel(shape, a, b)


def _race(bench: Bench, duels: list[Duel], seconds: float) -> None:
    """Keeps the last duel up to date, so that an interruption loses no round."""
    duel, deadline = duels[-1], time.monotonic() + seconds
    samples = math.ceil(bench.ledger.problem.timing.samples / _ROUNDS_PER_SERIES)
    rows: list[Row] = []
    for done in range(_MOST_ROUNDS):
        if duels[-1].evidence.verdict != "undecided" or (
            done >= FEWEST_PAIRS and time.monotonic() > deadline
        ):
            return
        order = (duel.b, duel.a) if done % 2 else (duel.a, duel.b)
        jobs = (confirmation(bench.ledger, bench.target.device.name, duel.shape, one, done) for one in order)
        rows += bench.measure([replace(job, samples=samples, seconds=_SECONDS_PER_JOB) for job in jobs])
        if failure := next((row for row in rows if row.status != "ok"), None):
            duels[-1] = _failed(duel, failure)
            return
        codes = (one.variant.code(duel.shape, one.config) for one in (duel.a, duel.b))
        a, b = ([row for row in rows if row.code == code] for code in codes)
        duels[-1] = replace(duel, evidence=weigh(a, b, duel.names))


def _failed(duel: Duel, row: Row) -> Duel:
    cause = row.message.partition("\n")[0]
    missing = f"a pass by {row.variant}, which ended as {row.status} on {row.shape}: {cause}"
    return replace(duel, evidence=Evidence(missing=missing), failure=row)


def _rows_of(ledger: Ledger, device: str, shape: Shape, standing: Standing) -> list[Row]:
    code = standing.variant.code(shape, standing.config)
    return [row for row in ledger.in_scope(device, shape).get(standing.variant.name, ()) if row.code == code]
