"""Judging one edit against the best of each shape.

One wave of screening takes turns between the edit and each best, and tries a few nearby configurations. Most
edits end there. Where one may be a gain, the two are confirmed by turns, and the store's one ranking decides.
"""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice

from harness.project import Project
from harness.records import Config, Job, Shape, fresh_seed
from harness.results.comparison import Comparison, weigh
from harness.results.ranking import best, of_versions, ranking, side_by_side
from harness.results.result import Result, mean_latency
from harness.results.retry import is_final
from harness.results.rows import Row
from harness.results.verdict import FEWEST_PAIRS, GAP, MARGIN, Estimate, paired
from harness.search.budget import HOPELESS
from harness.search.confirming import reach, short_round
from harness.search.floors import measure_floors
from harness.search.nearby import nearby, starting_point
from harness.search.reverifying import reverifying
from harness.search.selection import refusal, runnable, shapes_to_tune
from harness.targets.held import HeldTarget
from harness.targets.recorder import Observer
from harness.targets.target import Target
from harness.variants.variant import Variant

DEFAULT_TRIALS = 4
DEFAULT_SECONDS = 60.0  # of confirming, for each shape
_SCREENING_ROUNDS = 6
_LEAD_OF_ONE_TRIAL = 0.98  # the least of several single figures is partly luck
_MOST_ROUNDS = 20
_MOST_DRAWS = 6  # of a new configuration or rival, after a failure


@dataclass(frozen=True)
class Request:
    variant: str
    shapes: str | None = None
    trials: int = DEFAULT_TRIALS
    seconds: float = DEFAULT_SECONDS
    note: str = ""
    force: bool = False  # keep a gain even if the judge would refuse the file


@dataclass
class ShapeAttempt:
    shape: Shape
    edit: Result | None  # with the rows of this run that give its figure. None if it does not serve the shape
    rival: Result | None  # the best before this run
    evidence: Comparison = field(default_factory=Comparison)
    noise: float = 1.0  # the most that one side's rounds in the evidence differ, as a factor
    failure: Row | None = None
    best: Result | None = None  # after this run
    is_held_back: bool = False  # a gain is possible, but the file has failed or would be refused

    @property
    def is_kept(self) -> bool:
        code = self.edit and self.edit.variant.code(self.shape, self.edit.config)
        before, after = (one and one.rows[0].code for one in (self.rival, self.best))
        return bool(self.best and self.best.evidence == "confirmed") and before != after == code


@dataclass
class Attempt:
    run: str
    device: str
    shapes: list[ShapeAttempt]
    earlier: Row | None  # the latest row of this very code, if it has failed, or has run on every shape
    bests: dict[str, Result | None] = field(default_factory=dict)  # of every shape, after this run

    @property
    def failure(self) -> Row | None:
        return next((one.failure for one in self.shapes if one.failure), None)


def try_edit(
    project: Project, request: Request, held: HeldTarget, observer: Observer, may_keep: Callable[[], bool]
) -> Attempt:
    shapes = shapes_to_tune(project.problem, request.shapes, observer.note)
    with held.use(project) as target:
        [variant] = runnable(
            project,
            [request.variant],
            target.device,
            lambda one: one.skip_reason(target.device),
            observer.note,
        )
        return _Judge(project, variant, request, target, observer).run(shapes, may_keep)


class _Judge:
    def __init__(
        self, project: Project, variant: Variant, request: Request, target: Target, observer: Observer
    ) -> None:
        self._project, self._index, self._variant, self._request = project, project.index, variant, request
        self._target, self._device, self._observer = target, target.device.name, observer

    def run(self, shapes: Sequence[Shape], may_keep: Callable[[], bool]) -> Attempt:
        attempts = list(map(self._line_up, shapes))
        if not (served := [one for one in attempts if one.edit]):
            raise next(filter(None, (refusal(self._variant, shape) for shape in shapes)))
        earlier = list(map(self._earlier_row, served))
        is_known = all(earlier) or any(row and row.status != "ok" for row in earlier)
        latest = max(filter(None, earlier), key=lambda row: row.order) if is_known else None
        attempt = Attempt(self._index.store.run, self._device, attempts, latest)
        if not attempt.failure:
            measure_floors(self._project, self._target, [one.shape for one in served], self._observer.note)
            self._observer.begin(f"screening {self._variant.label}")
            screened = self._screen(served)
            for one in served:
                rows = [row for row in screened if row.shape == one.shape.name]
                self._settle(one, rows, lambda: not attempt.failure and may_keep())
        elif not self._is_on_record():
            self._put_on_record(next(one for one in served if one.failure))
        attempt.bests = {one.name: best(self._index, self._device, one) for one in self._index.problem.shapes}
        for one in attempts:
            one.best = attempt.bests[one.shape.name]
        return attempt

    def _is_on_record(self) -> bool:
        variant, note = self._variant, self._request.note
        details = (
            row.details for row in self._index.of_variant(variant.name) if variant.source_hash in row.extra
        )
        return any(note in ("", one.get("note")) for one in details)

    def _put_on_record(self, failed: ShapeAttempt) -> None:
        """A text and a note are stored with a row. The verdict stands, even if the fault is intermittent."""
        assert failed.edit
        written = Result(self._variant, self._as_written(failed.shape, failed.edit.config))
        list(self._measure([self._screening_job(failed.shape, written, checked=True)]))

    def _settle(self, attempt: ShapeAttempt, screened: list[Row], may_confirm: Callable[[], bool]) -> None:
        """If the rival fails, or a configuration that the user did not write, the next takes its place."""
        start, shape = attempt.edit, attempt.shape
        assert start
        written = self._variant.code(shape, self._as_written(shape, start.config))
        for _ in range(_MOST_DRAWS):
            attempt.edit, attempt.rival, attempt.evidence = start, self._rival(shape), Comparison()
            attempt.noise = 1.0
            if not self._may_gain(attempt, screened):
                return
            if not may_confirm():
                attempt.is_held_back = True
                return
            self._observer.begin("confirming", shape)
            failures = [row for row in self._confirm(attempt) if row.status != "ok"]
            if attempt.edit.evidence == "confirmed" and all(row.ran_short for row in failures):
                return
            code = self._variant.code(shape, attempt.edit.config)
            own = (row for row in failures if row.code == code and (code == written or row.ran_short))
            if failure := next(own, None):
                attempt.failure = failure
                return
            screened = [*screened, *failures]

    def _rival(self, shape: Shape) -> Result | None:
        found = best(self._index, self._device, shape)
        can_race = (
            found and found.evidence != "screened" and not found.variant.skip_reason(self._target.device)
        )
        return found if can_race else None

    def _line_up(self, shape: Shape) -> ShapeAttempt:
        index, variant, rival = self._index, self._variant, self._rival(shape)
        if (start := starting_point(index, variant, shape, self._device)) is None:
            return ShapeAttempt(shape, None, rival)
        known = index.blocking_failure(variant, shape, self._as_written(shape, start), self._device)
        return ShapeAttempt(
            shape, Result(variant, start), rival, failure=known if known and is_final(known) else None
        )

    def _as_written(self, shape: Shape, otherwise: Config) -> Config:
        space = self._variant.space(shape)
        return space.default if space.allows(space.default) else otherwise

    def _earlier_row(self, attempt: ShapeAttempt) -> Row | None:
        assert attempt.edit
        shape = attempt.shape
        code = self._variant.code(shape, self._as_written(shape, attempt.edit.config))
        rows = (row for own in self._index.in_scope(self._device, shape).values() for row in own)
        found = (row for row in rows if row.code == code)
        return max(found, key=lambda row: ("note" in row.details, row.order), default=None)

    def _screen(self, attempts: list[ShapeAttempt]) -> list[Row]:
        """It stops as soon as the file, as it is written, has failed."""
        waves = {one.shape.name: self._wave(one) for one in attempts}
        # Each shape's check comes first, and a build that two shapes share is then made once.
        jobs = [wave[0] for wave in waves.values()] + [job for wave in waves.values() for job in wave[1:]]
        checks = {(job.shape.name, job.candidate.code) for job in jobs[: len(waves)]}
        by_name, rows = {one.shape.name: one for one in attempts}, []
        for row in self._measure(job for job in jobs if not any(one.failure for one in attempts)):
            rows.append(row)
            if row.status != "ok" and (row.shape, row.code) in checks:
                by_name[row.shape].failure = by_name[row.shape].failure or row
        return rows

    def _screening_job(
        self, shape: Shape, one: Result, round: int | None = None, checked: bool = False
    ) -> Job:
        tests = tuple(test for test in self._index.problem.tests if one.variant.serves(test, one.config))
        job = Job(one.variant.render(shape, one.config), shape, "screen", fresh_seed(), round=round)
        return replace(job, tests=tests, required_tests=len(tests)) if checked else job

    def _wave(self, attempt: ShapeAttempt) -> list[Job]:
        """The file as written, the turns of its starting point with the rival, and nearby configurations."""
        assert attempt.edit
        variant, shape, start, rival = self._variant, attempt.shape, attempt.edit.config, attempt.rival
        job, written = partial(self._screening_job, shape), self._as_written(shape, start)
        jobs = [job(Result(variant, written), checked=True)] if written != start else []
        sides = [attempt.edit, *([rival] if rival and not self._is_rival(attempt) else [])]
        for round in range(_SCREENING_ROUNDS if len(sides) > 1 else 1):
            turn = sides[::-1] if round % 2 else sides
            jobs += [job(one, round, checked=one is attempt.edit and not round) for one in turn]
        known = {row.code for row in self._index.in_scope(self._device, shape).get(variant.name, ())}
        # An interrupted try may have left its leader unconfirmed, so that one is screened again.
        leaders = ranking(self._index, self._device, shape, "screen", [variant.name], of_versions([variant]))
        left = [one for one in islice(leaders, 1) if not rival or one.rows[0].code != rival.rows[0].code]
        known = known - {one.rows[0].code for one in left} | {one.candidate.code for one in jobs}
        near = nearby(self._index, variant, shape, self._device, start)
        others = {
            code: config
            for config in chain((one.config for one in left), near)
            if (code := variant.code(shape, config)) not in known
        }
        hopeless_us = mean_latency(rival.rows) * HOPELESS if rival else None
        chosen = islice(others.values(), self._request.trials)
        return jobs + [replace(job(Result(variant, config)), hopeless_us=hopeless_us) for config in chosen]

    def _may_gain(self, attempt: ShapeAttempt, rows: list[Row]) -> bool:
        """Takes what screening says as the evidence so far, and picks the configuration to confirm."""
        assert attempt.edit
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
            attempt.evidence = self._screened(attempt, rival)
            is_same_code = leader.rows[0].code == rival.rows[0].code
            if is_same_code or _latency(leader) >= _latency(rival) * self._allowance(attempt, leader, rival):
                return False
        attempt.edit = leader
        return True

    def _screened(self, attempt: ShapeAttempt, rival: Result) -> Comparison:
        assert attempt.edit and attempt.rival
        if self._is_rival(attempt):
            attempt.edit, figure_us = attempt.rival, attempt.rival.latency_us
            return Comparison(
                attempt.rival.rows[0].protocol, figure_us, figure_us, Estimate(0, 0), "identical code"
            )
        pairs = side_by_side(rival.rows, attempt.edit.rows)
        estimate = None if attempt.edit.may_be_inflated else paired(pairs)
        attempt.noise = max(rival.noise, attempt.edit.noise)
        # Unlike a search's, these figures were not picked for being low.
        figures = _latency(rival), _latency(attempt.edit)
        return Comparison(rival.rows[0].protocol, *figures, estimate, f"{len(pairs)} rounds of screening")

    def _allowance(self, attempt: ShapeAttempt, edit: Result, rival: Result) -> float:
        """How far behind the rival's its screened figure may be, with a gain still possible.

        Screening errs alike on two versions of one kernel, unless it errs widely.
        """
        assert attempt.rival
        if edit.may_be_inflated:
            return math.inf
        is_akin = rival.variant.name in (edit.variant.name, self._index.registry.base_of(edit.variant))
        agrees = 1 / GAP < _latency(rival) / mean_latency(attempt.rival.rows) < GAP
        return 1 - MARGIN if is_akin and agrees else reach(edit, rival)

    def _confirm(self, attempt: ShapeAttempt) -> list[Row]:
        assert attempt.edit
        shape, edit, rival = attempt.shape, attempt.edit, attempt.rival
        sides, deadline = [*filter(None, [rival]), edit], time.monotonic() + self._request.seconds
        rows: list[Row] = []
        measure = reverifying(self._project, self._device, shape, lambda jobs: list(self._measure(jobs)))
        # The first round has the stress and the tests. A verdict needs the next too, so they start together.
        for rounds in ([0], range(1, FEWEST_PAIRS), *([one] for one in range(FEWEST_PAIRS, _MOST_ROUNDS))):
            rows += measure(
                [
                    job
                    for round in rounds
                    for job in short_round(self._index, self._device, shape, sides, round)
                ]
            )
            confirmed, measured = _with_rows(edit, shape, rows), rival and _with_rows(rival, shape, rows)
            if not confirmed or any(row.status != "ok" and not row.ran_short for row in rows):
                break
            attempt.edit = confirmed
            if rounds[-1] + 1 < FEWEST_PAIRS:
                continue
            attempt.noise = max(confirmed.noise, measured.noise if measured else 1.0)
            if not measured:
                attempt.evidence = Comparison(confirmed.rows[0].protocol, None, confirmed.latency_us)
                break
            attempt.evidence = weigh(
                measured.rows, confirmed.rows, (measured.variant.label, edit.variant.label)
            )
            is_open = attempt.evidence.verdict == "undecided" and _may_be_faster(measured, confirmed)
            if not is_open or time.monotonic() > deadline:
                break
        return rows

    def _is_rival(self, attempt: ShapeAttempt) -> bool:
        edit, rival = attempt.edit, attempt.rival
        return bool(edit and rival and edit.variant.code(attempt.shape, edit.config) == rival.rows[0].code)

    def _measure(self, jobs: Iterable[Job]) -> Iterator[Row]:
        for measured in self._target.evaluate(jobs):
            if self._request.note and measured.job.candidate.label == self._variant.label:
                measured = replace(measured, extra={**measured.extra, "note": self._request.note})
            row = self._index.record(measured, self._target.name, self._target.device)
            self._observer.measured(row)
            yield row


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


def _may_be_faster(rival: Result, edit: Result) -> bool:
    """By the means. If a busy host has disturbed some of the rounds, by the quietest too."""
    sides = [[row.latency_us or 0.0 for row in one.rows] for one in (rival, edit)]
    ratio = mean_latency(edit.rows) / mean_latency(rival.rows)
    if max(rival.noise, edit.noise) > GAP:
        ratio = min(ratio, min(sides[1]) / min(sides[0]))
    return ratio < 1 - MARGIN
