"""Judging one edit against the best of each shape.

One wave of screening takes turns between the edit and each best, and tries a few nearby configurations. Most
edits end there. Where one may be a gain, the two race.
"""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Self

from harness.project import Project
from harness.records import Config, Job, Shape, fresh_seed
from harness.results.comparison import Comparison, compared, difference, shared_rounds, weigh
from harness.results.index import ResultsIndex
from harness.results.ranking import best, of_versions, ranking
from harness.results.result import Result, mean_latency
from harness.results.retry import is_final
from harness.results.rows import Row
from harness.results.verdict import MARGIN, NOISY
from harness.search.budget import HOPELESS
from harness.search.confirming import Confirmer
from harness.search.finalists import reach
from harness.search.floors import measure_floors
from harness.search.nearby import nearby, starting_point
from harness.search.selection import refusal, runnable, shapes_to_tune
from harness.search.stopping import TRY, StoppingRule
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer, Recorder
from harness.variants.variant import Variant

DEFAULT_TRIALS = 4
_SCREENING_ROUNDS = 6
_LEAD_OF_ONE_TRIAL = 0.98  # the least of several single figures is partly luck
_MOST_DRAWS = 6  # of a new configuration or rival, after a failure

SkipReason = Callable[[Variant], str | None]


@dataclass(frozen=True)
class Request:
    variant: str
    shapes: str | None = None
    trials: int = DEFAULT_TRIALS
    stopping: StoppingRule = TRY  # of the race on each shape
    note: str = ""
    force: bool = False  # keep a gain even if the judge would refuse the file, or the sweep


@dataclass
class ShapeAttempt:
    shape: Shape
    edit: Result  # with the rows of this run that give its figure
    written: Config  # the values in the file, unless a constraint excludes them
    rival: Result | None  # the best before this run
    is_served: bool = True
    evidence: Comparison = field(default_factory=Comparison)
    noise: float = 1.0  # the most that one side's rounds in the evidence differ, as a factor
    failure: Row | None = None
    is_held_back: bool = False  # a gain is possible, but the file has failed or would be refused

    @property
    def code(self) -> str:
        return self.edit.variant.code(self.shape, self.edit.config)

    @property
    def is_the_best(self) -> bool:
        return self.rival is not None and self.rival.rows[0].code == self.code

    def settle_if_identical(self) -> bool:
        if self.rival and self.is_the_best:
            self.edit = self.rival
            self.evidence = Comparison.of_identical_code(self.rival.rows[0].protocol, self.rival.latency_us)
        return self.is_the_best


@dataclass
class Attempt:
    device: str
    shapes: list[ShapeAttempt]
    earlier: Row | None  # the latest row of this very code, if it has failed, or has run on every shape

    @classmethod
    def line_up(
        cls,
        index: ResultsIndex,
        variant: Variant,
        shapes: Sequence[Shape],
        device: str,
        skip_reason: SkipReason,
        force: bool = False,
    ) -> Self:
        attempts, earlier = [], []
        for shape in shapes:
            rival, space = _rival(index, device, shape, skip_reason), variant.space(shape)
            if (start := starting_point(index, variant, shape, device)) is None:
                attempts.append(ShapeAttempt(shape, Result(variant, {}), {}, rival, is_served=False))
                continue
            written = space.default if space.allows(space.default) else start
            known = index.blocking_failure(variant, shape, written, device)
            failure = known if known and is_final(known) and not (force and known.was_refused) else None
            attempts.append(ShapeAttempt(shape, Result(variant, start), written, rival, failure=failure))
            code, scope = variant.code(shape, written), index.in_scope(device, shape)
            rows = (row for own in scope.values() for row in own if row.code == code)
            earlier.append(max(rows, key=lambda row: ("note" in row.details, row.order), default=None))
        if not earlier:
            raise next(filter(None, (refusal(variant, shape) for shape in shapes)))
        is_known = all(earlier) or any(row and row.status != "ok" for row in earlier)
        latest = max(filter(None, earlier), key=lambda row: row.order) if is_known else None
        return cls(device, attempts, latest)

    @property
    def served(self) -> list[ShapeAttempt]:
        return [attempt for attempt in self.shapes if attempt.is_served]

    @property
    def failure(self) -> Row | None:
        return next((attempt.failure for attempt in self.shapes if attempt.failure), None)


def try_edit(
    project: Project, request: Request, held: HeldTarget, observer: Observer, may_keep: Callable[[], bool]
) -> Attempt:
    shapes = shapes_to_tune(project.problem, request.shapes, observer.note)
    with held.use(project) as target:
        skip_reason = partial(Variant.skip_reason, device=target.device)
        [variant] = runnable(project, [request.variant], target.device, skip_reason, observer.note)
        recorder = Recorder(target, project.index, observer, {variant.label: request.note})
        return _LocalTry(project, variant, request, recorder).run(shapes, may_keep)


def _rival(index: ResultsIndex, device: str, shape: Shape, skip_reason: SkipReason) -> Result | None:
    found = best(index, device, shape)
    return found if found and found.evidence != "screened" and not skip_reason(found.variant) else None


class _LocalTry:
    def __init__(self, project: Project, variant: Variant, request: Request, recorder: Recorder) -> None:
        self._project, self._index, self._variant, self._request = project, project.index, variant, request
        self._recorder, self._target, self._observer = recorder, recorder.target, recorder.observer
        self._device = recorder.target.device.name
        self._skip_reason = partial(Variant.skip_reason, device=recorder.target.device)

    def run(self, shapes: Sequence[Shape], may_keep: Callable[[], bool]) -> Attempt:
        attempt = Attempt.line_up(
            self._index, self._variant, shapes, self._device, self._skip_reason, self._request.force
        )
        if failed := next((shape for shape in attempt.served if shape.failure), None):
            self._put_on_record(failed)
            return attempt
        measure_floors(self._project, self._target, [it.shape for it in attempt.served], self._observer.note)
        self._observer.begin(f"screening {self._variant.label}")
        screened = self._screen(attempt.served)
        for shape in attempt.served:
            rows = [row for row in screened if row.shape == shape.shape.name]
            self._settle(shape, rows, lambda: not attempt.failure and may_keep())
        return attempt

    def _put_on_record(self, failed: ShapeAttempt) -> None:
        """A text and a note are stored with a row. The verdict stands, even if the fault is intermittent."""
        variant, note = self._variant, self._request.note
        rows = (row for row in self._index.of_variant(variant.name) if variant.source_hash in row.extra)
        if not any(note in ("", row.details.get("note")) for row in rows):
            job = self._screening_job(failed.shape, Result(variant, failed.written), checked=True)
            list(self._recorder.run([job]))

    def _settle(self, attempt: ShapeAttempt, screened: list[Row], may_confirm: Callable[[], bool]) -> None:
        """If the rival fails, or a configuration that the user did not write, the next takes its place."""
        start, shape = attempt.edit, attempt.shape
        written = self._variant.code(shape, attempt.written)
        for _ in range(_MOST_DRAWS):
            attempt.edit, attempt.evidence, attempt.noise = start, Comparison(), 1.0
            attempt.rival = _rival(self._index, self._device, shape, self._skip_reason)
            if not self._may_gain(attempt, screened):
                return
            if not may_confirm():
                attempt.is_held_back = True
                return
            self._observer.begin("confirming", shape)
            failures = self._race(attempt)
            if attempt.edit.evidence == "confirmed" and all(row.ran_short for row in failures):
                return
            for row in (row for row in failures if row.code == attempt.code):
                if row.code == written or row.ran_short or row.details.get("refused") == "file":
                    attempt.failure = row
                    return
            screened = [*screened, *failures]

    def _screen(self, attempts: list[ShapeAttempt]) -> list[Row]:
        """It stops as soon as the file, as it is written, has failed."""
        waves = list(map(self._wave, attempts))
        # Each shape's check comes first, and a build that two shapes share is then made once.
        jobs = [wave[0] for wave in waves] + [job for wave in waves for job in wave[1:]]
        checks = {(job.shape.name, job.candidate.code): it for job, it in zip(jobs, attempts, strict=False)}
        rows = []
        for _, row in self._recorder.run(job for job in jobs if not any(it.failure for it in attempts)):
            rows.append(row)
            if row.status != "ok" and (attempt := checks.get((row.shape, row.code))):
                attempt.failure = attempt.failure or row
        return rows

    def _screening_job(
        self, shape: Shape, side: Result, round: int | None = None, checked: bool = False
    ) -> Job:
        tests = tuple(test for test in self._index.problem.tests if side.variant.serves(test, side.config))
        job = Job(side.variant.render(shape, side.config), shape, "screen", fresh_seed(), round=round)
        return replace(job, tests=tests, required_tests=len(tests)) if checked else job

    def _wave(self, attempt: ShapeAttempt) -> list[Job]:
        """The file as written, the turns of its starting point with the rival, and nearby configurations."""
        variant, shape, start, rival = self._variant, attempt.shape, attempt.edit.config, attempt.rival
        job, written = partial(self._screening_job, shape), attempt.written
        jobs = [job(Result(variant, written), checked=True)] if written != start else []
        sides = [attempt.edit, *([rival] if rival and not attempt.is_the_best else [])]
        for round in range(_SCREENING_ROUNDS if len(sides) > 1 else 1):
            turn = sides[::-1] if round % 2 else sides
            jobs += [job(side, round, checked=side is attempt.edit and not round) for side in turn]
        known = {row.code for row in self._index.in_scope(self._device, shape).get(variant.name, ())}
        # An interrupted try may have left its leader unconfirmed, so that one is screened again.
        leaders = ranking(self._index, self._device, shape, "screen", [variant.name], of_versions([variant]))
        left = [side for side in islice(leaders, 1) if not rival or side.rows[0].code != rival.rows[0].code]
        known = known - {side.rows[0].code for side in left} | {job.candidate.code for job in jobs}
        near = nearby(self._index, variant, shape, self._device, start)
        others = {
            code: config
            for config in chain((side.config for side in left), near)
            if (code := variant.code(shape, config)) not in known
        }
        hopeless_us = mean_latency(rival.rows) * HOPELESS if rival else None
        chosen = islice(others.values(), self._request.trials)
        return jobs + [replace(job(Result(variant, config)), hopeless_us=hopeless_us) for config in chosen]

    def _may_gain(self, attempt: ShapeAttempt, rows: list[Row]) -> bool:
        """Takes what screening says as the evidence so far, and picks the configuration to confirm."""
        shape, variant = attempt.shape, self._variant
        configs = (row.knobs for row in rows if row.details.get("source") == variant.source_hash)
        passed = [found for config in configs if (found := _with_rows(Result(variant, config), shape, rows))]
        rival = attempt.rival and _with_rows(attempt.rival, shape, rows)
        if not passed:
            attempt.failure = attempt.failure or next((row for row in rows if row.status != "ok"), None)
            return False
        leader = min(passed, key=_latency)
        attempt.edit = start = _with_rows(attempt.edit, shape, rows) or leader
        if _latency(leader) >= _latency(start) * _LEAD_OF_ONE_TRIAL:
            leader = start
        if rival:
            if not attempt.settle_if_identical():
                self._weigh_screening(attempt, rival)
            is_same_code = leader.rows[0].code == rival.rows[0].code
            if is_same_code or _latency(leader) >= _latency(rival) * self._allowance(attempt, leader, rival):
                return False
        attempt.edit = leader
        return True

    def _weigh_screening(self, attempt: ShapeAttempt, rival: Result) -> None:
        attempt.noise, sides = max(rival.noise, attempt.edit.noise), (rival.rows, attempt.edit.rows)
        # Unlike a search's, these figures were not picked for being low.
        estimate = None if attempt.edit.may_be_inflated else difference(*sides)
        attempt.evidence = compared(*sides, estimate, f"{shared_rounds(*sides)} rounds of screening")

    def _allowance(self, attempt: ShapeAttempt, edit: Result, rival: Result) -> float:
        """How far behind the rival's its screened figure may be, with a gain still possible.

        Screening errs alike on two versions of one kernel, unless it errs widely.
        """
        assert attempt.rival
        if edit.may_be_inflated:
            return math.inf
        is_akin = rival.variant.name in (edit.variant.name, self._index.registry.base_of(edit.variant))
        agrees = 1 / NOISY < _latency(rival) / mean_latency(attempt.rival.rows) < NOISY
        return 1 - MARGIN if is_akin and agrees else reach(edit, rival)

    def _race(self, attempt: ShapeAttempt) -> list[Row]:
        """Returns the failures."""
        sides = [side for side in (attempt.rival, attempt.edit) if side]
        forced = self._variant.source_hash * self._request.force
        confirmer = Confirmer(self._project, self._recorder, attempt.shape, [self._variant.name], forced)
        standings = confirmer.race_briefly(sides, self._request.stopping)
        *rivals, edit = standings.entrants
        if edit.rows:
            attempt.edit, attempt.noise = edit, standings.noise
            attempt.evidence = Comparison(edit.rows[0].protocol, None, edit.latency_us)
            for rival in (rival for rival in rivals if rival.rows):
                attempt.evidence = weigh(rival.rows, edit.rows, (rival.variant.label, edit.variant.label))
        return [row for entrant in standings.entrants for row in entrant.failures]


def _with_rows(result: Result, shape: Shape, rows: Iterable[Row]) -> Result | None:
    """None unless it has passed, and has not failed for any cause but a lack of time or memory."""
    code = result.variant.code(shape, result.config)
    own = [row for row in rows if row.code == code]
    passed = tuple(row for row in own if row.status == "ok")
    is_sound = passed and all(row.status == "ok" or row.ran_short for row in own)
    return replace(result, rows=passed) if is_sound else None


def _latency(result: Result) -> float:
    """The median, since one disturbed process must not decide."""
    return statistics.median(row.latency_us or 0.0 for row in result.rows)
