"""Tuning with the judge as the hardware: each benchmark submission carries a trial for every shape.

An upload is in the queue before it is sent, and leaves it only once its rows and the backlog are on
disk. So whenever the tuner is killed, the next one finds the upload and finishes with it first.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from harness.assemble.routing import Branch, caption, directives, routes
from harness.assemble.sections import Arranger, Part
from harness.assemble.writer import write_assembly
from harness.errors import UserError
from harness.kernelbot.client import Upload
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.log import CaseResult, match_shape, spec_of
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.queue import Entry
from harness.kernelbot.submitter import Courier, StillQueuedError
from harness.project import Project
from harness.records import Shape, canonical_json, digest
from harness.remote.backlog import Backlog
from harness.remote.batching import Lane, coexisting, is_settled, next_seats
from harness.remote.bisect import Finding, Seat, apportion
from harness.remote.plan import Plan, Remote, plan_uploads
from harness.results.ranking import ranking
from harness.results.result import Standing
from harness.results.rows import UNLINKED, Row
from harness.search.selection import baseline_of
from harness.search.tuning import LEADERS_SHOWN, Search, ShapeResult, Tuning, latest_failure
from harness.submit.rows import note_for, store_submission
from harness.submit.sending import open_courier, vet
from harness.submit.submission import Parcel
from harness.targets.recorder import Observer

_MOST_FRUITLESS = 6  # uploads in a row. Finding one hang among six candidates can take four


def tune_remotely(
    project: Project, search: Search, remote: Remote, observer: Observer, approve: Callable[[Plan], bool]
) -> Tuning:
    with open_courier(project, observer.note) as courier:
        plan = plan_uploads(project, courier.client, search, remote, observer.note)
        tuner = _Tuner(project, plan, courier, observer)
        if not approve(tuner.plan):
            raise JudgeError("nothing was sent")
        try:
            tuner.run(search.budget.trials, search.budget.seconds or math.inf)
        except KeyboardInterrupt:
            tuner.tuning.interrupted = True
        except JudgeError as error:
            tuner.tuning.error = str(error)
    for lane in plan.lanes:
        _sum_up(project, lane, tuner.results[lane.shape.key])
    return tuner.tuning


class _Tuner:
    def __init__(self, project: Project, plan: Plan, courier: Courier, observer: Observer) -> None:
        self._project, self.plan, self._courier, self._observer = project, plan, courier, observer
        self._gpu, self._shapes = plan.destination.gpu, {shape.key: shape for shape in project.problem.shapes}
        self._left = courier.queue.adopt(self._is_ours)
        if len(self._left) < sum(map(self._is_ours, courier.queue.entries())):
            raise UserError(f"another tuner is at work on {self._gpu}, and the two would repeat each other")
        name = digest(canonical_json([project.problem.name, self._gpu, courier.client.url]))
        self._backlog = Backlog(project.workspace.queue / f"backlog-{name}.json", self._is_current)
        if not self._has_work():
            self.plan = replace(plan, most_submissions=0)
        self._warned: set[str] = set()
        self._arranger = Arranger(project.ledger, is_for_judge=True)
        self.results = {
            lane.shape.key: ShapeResult(
                lane.shape, rider=lane.shape.key not in plan.chosen, resumed=lane.screening().resumed
            )
            for lane in plan.lanes
        }
        run = project.ledger.store.run
        self.tuning = Tuning(run, "kernelbot", plan.destination.device, list(self.results.values()))

    def run(self, trials: int | None, seconds: float) -> None:
        started, spent, fruitless = time.monotonic(), 0, 0
        while (left_s := started + seconds - time.monotonic()) > 0:
            # What the server has already costs nothing more.
            is_paid_for = bool(self._left) and self._left[0].state in ("accepted", "finished")
            if not is_paid_for and spent == self.plan.most_submissions:
                return
            if (entry := self._left.pop(0) if self._left else self._enqueue(trials)) is None:
                return
            spent += not is_paid_for
            of = f"upload {spent} of at most {self.plan.most_submissions}"
            self._observer.begin("an earlier run's upload" if is_paid_for else of)
            try:
                outcome = self._courier.deliver(entry, left_s)
            except StillQueuedError as error:
                if math.isinf(seconds):
                    raise
                self._observer.note(f"{error}; it stays in the queue, and the same command resumes")
                return
            fruitless = 0 if self._settle(entry, outcome) else fruitless + 1
            for result in self.results.values():
                result.screening_s = time.monotonic() - started
            if outcome.verdict in ("refused", "rejected"):
                raise JudgeError(outcome.message)
            if fruitless == _MOST_FRUITLESS:
                raise JudgeError(
                    f"{fruitless} uploads in a row measured nothing; the last: {outcome.message}"
                )

    def _has_work(self) -> bool:
        """Found without the gate, which is too slow to come before the question."""
        chosen = (lane for lane in self.plan.lanes if lane.shape.key in self.plan.chosen)
        unfinished = bool(self._left or list(self._backlog))
        return unfinished or any(lane.repeat() or not lane.has_tried_everything() for lane in chosen)

    def _enqueue(self, trials: int | None) -> Entry | None:
        plan = self.plan
        needed = [key for key in plan.chosen if trials is None or len(self.results[key].trials) < trials]
        if not (seats := next_seats(plan.lanes, needed, self._backlog, plan.fallback) if needed else []):
            return None
        wanted, seats = seats, coexisting(seats, plan.lanes, needed, self._fits, plan.fallback)
        if wanted != seats and isinstance(cause := self._arranger.arrange(self._parts(wanted)), str):
            self._warn(f"an upload holds only trials that can share a file: {cause}")
        if not seats:
            raise JudgeError("no trial fits into an upload")
        parcel = self._pack(seats, [self._shapes[seat.shape] for seat in wanted])
        objections, board = vet(self._project, self._courier, parcel)
        for objection in objections:
            if objection.blocks and not plan.force:
                raise JudgeError(f"the next upload would be refused: {objection}")
        note = {
            **note_for(self._project.ledger, parcel, board),
            "by": "tune",
            "seats": list(map(asdict, seats)),
        }
        return self._courier.queue.enqueue(parcel.upload, note)

    def _warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self._observer.note(warning)

    def _parts(self, seats: Sequence[Seat]) -> list[Part]:
        return [
            self._arranger.part(
                Standing(self._project.variant(one.variant), one.config), self._shapes[one.shape]
            )
            for one in seats
        ]

    def _fits(self, seats: Sequence[Seat]) -> bool:
        return not isinstance(self._arranger.arrange(self._parts(seats)), str)

    def _pack(self, seats: Sequence[Seat], shapes: Sequence[Shape]) -> Parcel:
        """A shape with no seat runs the first part, so that the evaluator goes on. Its time is dropped."""
        plan, parts = self.plan, self._parts(seats)
        header = [*directives(plan.leaderboard, self._gpu), "# One trial for each shape, by `harness tune`."]
        header += [f"# {one.shape}: {caption(one.variant, one.standing.config)}" for one in parts]
        own = {seat.shape: part for seat, part in zip(seats, parts, strict=True)}
        branches = [
            Branch(plan.dispatch.conditions[one.name], own.get(one.key, parts[0]), one.name) for one in shapes
        ]
        sections = self._arranger.arrange(parts)
        assert not isinstance(sections, str)
        source = write_assembly(
            header, routes(branches, sections), plan.dispatch.arguments, True, plan.destination.has_gcc
        )
        upload = Upload(plan.leaderboard, self._gpu, "benchmark", source, "trials.py")
        serving = {key: part.standing for key, part in own.items()}
        return Parcel(upload, f"{UNLINKED}trials", list(dict.fromkeys(one.variant for one in parts)), serving)

    def _settle(self, entry: Entry, outcome: Outcome) -> list[Row]:
        """The rows of its seats. Every step can be taken twice."""
        seats = [Seat(**seat) for seat in entry.note["seats"]]
        seats = [seat for seat in seats if seat.shape in self._shapes]  # task.yml may have changed since
        finding = self._finding(seats, outcome)
        specs = {seat: spec_of(self._shapes[seat.shape].args) for seat in finding.results}
        cases = {specs[seat]: replace(result, spec=specs[seat]) for seat, result in finding.results.items()}
        # The failure of the whole is left out, or it would count against every shape without a result.
        report = replace(outcome.report, cases={"benchmark": cases}, failure=None)
        stored = store_submission(self._project.ledger, entry, replace(outcome, report=report))
        self._backlog.update(seats, finding)
        self._courier.queue.acknowledge(entry)
        self.tuning.submissions += filter(None, [outcome.submission_id])
        rows, repeats = [row for row in stored if row.code], {seat.shape for seat in seats if seat.proven}
        for row in rows:
            self._observer.measured(row)
            if row.shape_args in self.results and row.shape_args not in repeats:
                self.results[row.shape_args].trials.append(row)
        if not rows and outcome.verdict in ("failed", "no_result"):
            self._observer.note(f"{outcome.message}. Nobody is blamed: its trials go up again")
        return rows

    def _finding(self, seats: Sequence[Seat], outcome: Outcome) -> Finding:
        if outcome.verdict in ("refused", "rejected") or not seats:
            return Finding()
        if outcome.verdict == "no_result":
            return self._backlog.as_it_was(seats)
        conditions, results = self.plan.dispatch.conditions, dict[Seat, CaseResult]()
        by_condition = {conditions[self._shapes[seat.shape].name]: seat for seat in seats}
        for case in outcome.report.cases.get("benchmark", {}).values():
            shape = match_shape(case.spec, self._shapes.values())
            if shape and (seat := by_condition.get(conditions[shape.name])):
                # A shape that looks like the seat's runs its candidate too, and only a failure there counts.
                is_news = seat not in results and shape.key == seat.shape
                results |= {seat: case} if is_news or case.status != "ok" else {}
        first = self.plan.cases[0]
        if outcome.report.failure and not results and conditions[first.name] not in by_condition:
            return Finding(
                unmeasured=[seat for seat in seats if not seat.proven]
            )  # it failed before any seat
        return apportion(seats, results, outcome.report.failure)

    def _is_ours(self, entry: Entry) -> bool:
        note = entry.note
        return (note.get("by"), note.get("problem"), entry.upload.gpu) == (
            "tune",
            self._project.problem.name,
            self._gpu,
        )

    def _is_current(self, seat: Seat) -> bool:
        variant, shape = self._project.registry.get(seat.variant), self._shapes.get(seat.shape)
        if variant is None or shape is None or variant.code(shape, seat.config) != seat.code:
            return False
        rows = self._project.ledger.in_scope(self._gpu, shape).get(variant.name, ())
        measured = any(row.code == seat.code and row.stage == "judge" and is_settled(row) for row in rows)
        return variant.serves(shape, seat.config) and not measured


def _sum_up(project: Project, lane: Lane, result: ShapeResult) -> None:
    ledger, shape = project.ledger, lane.shape
    result.exhausted, result.screened = lane.has_tried_everything(), lane.leaders(LEADERS_SHOWN)
    result.best = next(iter(result.screened), None)
    result.failure = latest_failure(ledger, lane.device, shape, [variant.name for variant in lane.variants])
    if baseline := baseline_of(project.registry, lambda _: None):
        own = ranking(ledger, lane.device, shape, "judge", [baseline.name])
        result.baseline = next((one for one in own if one.config == baseline.complete(shape, {})), None)
