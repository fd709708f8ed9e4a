"""What `try` returns."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from harness.floors.headroom import Headroom, floors_of, headroom
from harness.kernelbot.rules import Diagnostic
from harness.project import Project
from harness.public import Record
from harness.records import Config, Problem
from harness.results.ranking import best
from harness.results.result import Result
from harness.results.rows import Row
from harness.results.score import score_us
from harness.search.sweeping import Accuracy, pinned_name, repeat_command, stored_accuracy
from harness.search.trying import Attempt, ShapeAttempt
from harness.variants.source_map import SourceMap
from harness.variants.variant import Variant


@dataclass(frozen=True)
class Best:
    variant: str
    version: str | None
    config: Config
    latency_us: float | None


@dataclass(frozen=True)
class TriedShape:
    verdict: str  # faster, slower, same or undecided; else first, failed, refused, unserved or unfinished
    kept: bool  # it is now the shape's best
    change: float | None  # in time, so -0.1 is 10% faster
    interval: tuple[float, float] | None
    basis: str | None
    protocol: str | None
    noise: float  # one side's slowest round over its fastest, for the side where that is more
    config: Config | None
    latency_us: float | None
    against: Best | None  # with its figure from the same rounds
    floor: Headroom | None  # of the shape's best, after this try
    accuracy: Accuracy | None  # if this code has been swept, as whatever may become a best is


@dataclass(frozen=True)
class Score:
    before_us: float | None  # the board's, from the best of each shape; None while a ranked one has none
    after_us: float | None
    tried_us: float | None  # this file's own, over the shapes that were tried. A best fills in for it


@dataclass(frozen=True)
class Failure:
    shape: str
    status: str
    config: Config
    message: str
    file: Path | None
    line: int | None
    repeat: str | None  # the command that repeats a wrong answer
    gives_way_to_force: bool


@dataclass(frozen=True)
class EarlierTry:
    variant: str
    version: str | None
    time: datetime
    note: str | None


@dataclass(frozen=True)
class TryResult(Record):
    problem: str
    device: str
    run: str
    variant: str
    version: str  # its hash, for `V@HASH`
    note: str | None
    tried_before: EarlierTry | None
    failure: Failure | None
    objections: list[Diagnostic]
    shapes: dict[str, TriedShape]
    score: Score


def try_result(
    project: Project,
    variant: Variant,
    note: str,
    attempt: Attempt,
    objections: list[Diagnostic],
    source_map: SourceMap,
) -> TryResult:
    problem, earlier, failed = project.problem, attempt.earlier, attempt.failure
    bests = {
        shape.name: found for shape in problem.shapes if (found := best(project.index, attempt.device, shape))
    }
    floors = floors_of(project, attempt.device, (tried.shape for tried in attempt.shapes))
    gaps = headroom(problem, floors, {name: found.rows for name, found in bests.items()})
    verified = {name: found for name, found in bests.items() if found.evidence != "screened"}
    shapes = {}
    for tried in attempt.shapes:
        holder = verified.get(name := tried.shape.name)
        is_kept = (
            bool(holder and tried.is_served and holder.rows[0].code == tried.code) and not tried.is_the_best
        )
        accuracy = stored_accuracy(project.index, attempt.device, tried.shape, tried.edit)
        shapes[name] = _shape(tried, is_kept, gaps.get(name), bool(failed), accuracy)
    return TryResult(
        problem=problem.name,
        device=attempt.device,
        run=project.index.store.run,
        variant=variant.name,
        version=variant.source_hash,
        note=note or None,
        tried_before=earlier and _earlier_try(earlier),
        failure=failed and _failure(failed, source_map, problem, variant),
        objections=objections,
        shapes=shapes,
        score=_score(problem, attempt, shapes, verified),
    )


def _earlier_try(row: Row) -> EarlierTry:
    return EarlierTry(row.variant, row.details.get("source"), row.time, row.details.get("note"))


def _failure(row: Row, source_map: SourceMap, problem: Problem, variant: Variant) -> Failure:
    file, line = source_map.culprit(row.message) or (None, None)
    listed = {case.name: case for case in (*problem.tests, *problem.shapes)}.get(row.shape)
    args = row.details.get("input")
    repeat = repeat_command(pinned_name(variant), listed, row.knobs, args) if listed and args else None
    return Failure(row.shape, row.status, row.knobs, row.message, file, line, repeat, row.was_refused)


def _shape(
    attempt: ShapeAttempt, is_kept: bool, floor: Headroom | None, has_failed: bool, accuracy: Accuracy | None
) -> TriedShape:
    evidence, rival = attempt.evidence, attempt.rival
    return TriedShape(
        verdict=_verdict(attempt, is_kept, has_failed),
        kept=is_kept,
        change=evidence.change,
        interval=evidence.interval,
        basis=evidence.basis or None,
        protocol=evidence.protocol or None,
        noise=attempt.noise,
        config=attempt.edit.config if attempt.is_served else None,
        latency_us=evidence.b_us,
        against=_best(rival, evidence.a_us) if rival else None,
        floor=floor,
        accuracy=accuracy,
    )


def _best(rival: Result, measured_us: float | None) -> Best:
    variant = rival.variant
    return Best(variant.name, variant.version or None, rival.config, measured_us or rival.latency_us)


def _verdict(attempt: ShapeAttempt, is_kept: bool, has_failed: bool) -> str:
    """`faster` and `first` are said only of what is kept."""
    evidence = attempt.evidence
    if attempt.failure or not attempt.is_served:
        return "failed" if attempt.failure else "unserved"
    if is_kept:
        return evidence.verdict if evidence.a_us else "first"
    if has_failed and evidence.verdict not in ("slower", "same"):
        return "unfinished"
    if attempt.is_held_back:
        return "refused"
    return "undecided" if evidence.verdict == "faster" else evidence.verdict


def _score(
    problem: Problem, attempt: Attempt, shapes: dict[str, TriedShape], bests: dict[str, Result]
) -> Score:
    """Runs drift, so each shape's other figures are its best's, scaled by what was measured side by side."""
    after = {name: found.latency_us for name, found in bests.items()}
    before, own = dict(after), dict(after)
    for tried in attempt.served:
        name, evidence = tried.shape.name, tried.evidence
        best_us, ratio = evidence.a_us and after.get(name), 1 + (evidence.change or 0)
        if shapes[name].kept:
            before[name] = best_us / ratio if best_us else tried.rival.latency_us if tried.rival else None
        else:
            own[name] = best_us * ratio if best_us else evidence.b_us
    narrowed = replace(problem, shapes=tuple(tried.shape for tried in attempt.shapes))
    own_us = None if attempt.failure else score_us(narrowed, own)
    return Score(score_us(problem, before), score_us(problem, after), own_us)
