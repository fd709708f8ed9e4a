"""Tuning with the judge as the hardware: each benchmark submission carries a trial for every shape."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace

from harness.assemble.routing import Branch, caption, directives, routes
from harness.assemble.sections import Arranger, Part
from harness.assemble.writer import write_assembly
from harness.kernelbot.client import Upload
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.log import CaseResult, match_shape, spec_of
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.submitter import Submitter
from harness.project import Project
from harness.records import Shape, canonical_json, digest
from harness.remote.backlog import Backlog
from harness.remote.batching import ShapeSearch, coexisting, next_slots
from harness.remote.bisect import Attribution, Slot, bisect
from harness.remote.plan import UNTESTED, Plan, Remote, approve, plan_uploads
from harness.remote.uploads import send_series, take_over
from harness.results.ranking import ranking
from harness.results.result import Result
from harness.results.retry import is_settled
from harness.results.rows import UNLINKED, Row
from harness.search.selection import baseline_of
from harness.search.tuning import LEADERS_SHOWN, Search, ShapeProgress, TuneResult, tune_result
from harness.submit.checks import live_checks
from harness.submit.rows import note_for, store_submission
from harness.submit.sending import open_submitter
from harness.submit.submission import Submission
from harness.targets.recorder import Observer


def tune_remotely(project: Project, search: Search, remote: Remote, observer: Observer) -> TuneResult:
    interrupted, error = False, None
    with open_submitter(project, observer.note) as submitter:
        observer.begin("planning the uploads, which may need the input of every case")
        plan = plan_uploads(project, submitter.client, search, remote, observer.note)
        tuner = _Tuner(project, plan, submitter, observer)
        if not approve(tuner.plan, remote, observer):
            raise JudgeError("nothing was sent")
        try:
            tuner.run(search.budget.trials, remote.seconds)
        except KeyboardInterrupt:
            interrupted = True
        except JudgeError as failure:
            error = str(failure)
    for shape_search in plan.searches:
        _sum_up(project, shape_search, tuner.results[shape_search.shape.key])
        for line in shape_search.screening().findings():
            observer.note(line)
    if project.problem.tests and any(result.best for result in tuner.results.values()):
        observer.note(UNTESTED)
    searched, run = list(tuner.results.values()), project.index.store.run
    result = tune_result(project, run, "kernelbot", plan.destination.gpu, searched)
    return replace(result, interrupted=interrupted, submissions=tuner.submissions, error=error)


class _Tuner:
    def __init__(self, project: Project, plan: Plan, submitter: Submitter, observer: Observer) -> None:
        self._project, self.plan, self._submitter, self._observer = project, plan, submitter, observer
        self._gpu, self._shapes = plan.destination.gpu, {shape.key: shape for shape in project.problem.shapes}
        self._left = take_over(submitter, "tune", project.problem.name, self._gpu, "tuner")
        name = digest(canonical_json([project.problem.name, self._gpu, submitter.client.url]))
        self._backlog = Backlog(project.workspace.queue / f"backlog-{name}.json", self._is_current)
        if not self._has_work():
            self.plan = replace(plan, most_submissions=0)
        self._warned: set[str] = set()
        self._arranger = Arranger(project.index, is_for_judge=True)
        self.results = {
            shape_search.shape.key: ShapeProgress(
                shape_search.shape,
                [variant.name for variant in shape_search.variants],
                is_extra=shape_search.shape.key not in plan.chosen,
                resumed=shape_search.screening().resumed,
            )
            for shape_search in plan.searches
        }
        self.submissions: list[int] = []

    def run(self, trials: int | None, seconds: float) -> None:
        started = time.monotonic()

        def enqueue() -> QueueEntry | None:
            self._observer.begin("choosing and checking the next trials")
            return self._enqueue(trials)

        def settle(entry: QueueEntry, outcome: Outcome) -> bool:
            rows = self._settle(entry, outcome)
            for result in self.results.values():
                result.screening_s = time.monotonic() - started
            return bool(rows)

        most = self.plan.most_submissions
        list(send_series(self._submitter, self._observer, self._left, enqueue, settle, most, seconds))

    def _has_work(self) -> bool:
        """Found without the admission checks, which are too slow to come before the question."""
        chosen = (
            shape_search for shape_search in self.plan.searches if shape_search.shape.key in self.plan.chosen
        )
        unfinished = bool(self._left or list(self._backlog))
        return unfinished or any(
            shape_search.repeat() or not shape_search.has_tried_everything() for shape_search in chosen
        )

    def _enqueue(self, trials: int | None) -> QueueEntry | None:
        plan = self.plan
        needed = [key for key in plan.chosen if trials is None or len(self.results[key].trials) < trials]
        if not (slots := next_slots(plan.searches, needed, self._backlog, plan.fallback) if needed else []):
            return None
        wanted, slots = slots, coexisting(slots, plan.searches, needed, self._fits, plan.fallback)
        if wanted != slots and isinstance(cause := self._arranger.arrange(self._parts(wanted)), str):
            self._warn(f"an upload holds only trials that can share a file: {cause}")
        if not slots:
            raise JudgeError("no trial fits into an upload")
        submission = self._pack(slots, [self._shapes[slot.shape] for slot in wanted])
        diagnostics, board = live_checks(self._project, self._submitter, submission)
        for diagnostic in diagnostics:
            if diagnostic.blocks and not plan.force:
                raise JudgeError(f"the next upload would be refused: {diagnostic}")
        note = {
            **note_for(self._project.index, submission, board),
            "by": "tune",
            "seats": list(map(asdict, slots)),
        }
        return self._submitter.queue.enqueue(submission.upload, note)

    def _warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            self._observer.note(warning)

    def _parts(self, slots: Sequence[Slot]) -> list[Part]:
        return [
            self._arranger.part(
                Result(self._project.variant(slot.variant), slot.config), self._shapes[slot.shape]
            )
            for slot in slots
        ]

    def _fits(self, slots: Sequence[Slot]) -> bool:
        return not isinstance(self._arranger.arrange(self._parts(slots)), str)

    def _pack(self, slots: Sequence[Slot], shapes: Sequence[Shape]) -> Submission:
        """A shape with no slot runs the first part, so that the evaluator goes on. Its time is dropped."""
        plan, parts = self.plan, self._parts(slots)
        header = [*directives(plan.leaderboard, self._gpu), "# One trial for each shape, by `harness tune`."]
        header += [f"# {part.shape}: {caption(part.variant, part.result.config)}" for part in parts]
        own = {slot.shape: part for slot, part in zip(slots, parts, strict=True)}
        branches = [
            Branch(plan.dispatch.conditions[shape.name], own.get(shape.key, parts[0]), shape.name)
            for shape in shapes
        ]
        sections = self._arranger.arrange(parts)
        assert not isinstance(sections, str)
        source = write_assembly(
            header, routes(branches, sections), plan.dispatch.arguments, True, plan.destination.has_gcc
        )
        upload = Upload(plan.leaderboard, self._gpu, "benchmark", source, "trials.py")
        # The judge times a shape that looks like a slot's with the same candidate.
        serving = {
            twin.key: part.result
            for key, part in own.items()
            for twin in plan.dispatch.alike(self._shapes[key], plan.cases)
            if part.variant.code(twin, part.result.config)
            == part.variant.code(self._shapes[key], part.result.config)
        }
        return Submission(
            upload, f"{UNLINKED}trials", list(dict.fromkeys(part.variant for part in parts)), serving
        )

    def _settle(self, entry: QueueEntry, outcome: Outcome) -> list[Row]:
        """The rows of its slots. Every step can be taken twice."""
        slots = [Slot(**slot) for slot in entry.note["seats"]]
        slots = [slot for slot in slots if slot.shape in self._shapes]  # task.yml may have changed since
        finding = self._finding(slots, outcome)
        specs = {slot: spec_of(self._shapes[slot.shape].args) for slot in finding.results}
        cases = {specs[slot]: replace(result, spec=specs[slot]) for slot, result in finding.results.items()}
        timed = {
            twin.key
            for slot in finding.results
            for twin in self.plan.dispatch.alike(self._shapes[slot.shape], self.plan.cases)
        }
        for case in outcome.report.cases.get("benchmark", {}).values():
            twin = match_shape(case.spec, self._shapes.values())
            if twin and twin.key in timed and twin.key in entry.note["serving"]:
                cases.setdefault(spec_of(twin.args), case)
        # The failure of the whole is left out, or it would count against every shape without a result.
        report = replace(outcome.report, cases={"benchmark": cases}, failure=None)
        stored = store_submission(self._project.index, entry, replace(outcome, report=report))
        self._backlog.update(slots, finding)
        self._submitter.queue.acknowledge(entry)
        self.submissions += filter(None, [outcome.submission_id])
        rows, repeats = [row for row in stored if row.code], {slot.shape for slot in slots if slot.proven}
        for row in rows:
            self._observer.measured(row)
            if row.shape_args in self.results and row.shape_args not in repeats:
                self.results[row.shape_args].trials.append(row)
        if not rows and outcome.verdict in ("failed", "no_result"):
            self._observer.note(
                f"{outcome.message}. No candidate is marked as failed, and its trials will be sent again"
            )
        return rows

    def _finding(self, slots: Sequence[Slot], outcome: Outcome) -> Attribution:
        if outcome.verdict in ("refused", "rejected") or not slots:
            return Attribution()
        if outcome.verdict == "no_result":
            return self._backlog.as_it_was(slots)
        conditions, results = self.plan.dispatch.conditions, dict[Slot, CaseResult]()
        by_condition = {conditions[self._shapes[slot.shape].name]: slot for slot in slots}
        for case in outcome.report.cases.get("benchmark", {}).values():
            shape = match_shape(case.spec, self._shapes.values())
            if shape and (slot := by_condition.get(conditions[shape.name])):
                # A shape that looks like the slot's runs its candidate too, and only a failure there counts.
                is_news = slot not in results and shape.key == slot.shape
                results |= {slot: case} if is_news or case.status != "ok" else {}
        first = self.plan.cases[0]
        if outcome.report.failure and not results and conditions[first.name] not in by_condition:
            return Attribution(
                unmeasured=[slot for slot in slots if not slot.proven]
            )  # it failed before any slot
        return bisect(slots, results, outcome.report.failure)

    def _is_current(self, slot: Slot) -> bool:
        variant, shape = self._project.registry.get(slot.variant), self._shapes.get(slot.shape)
        if variant is None or shape is None or variant.code(shape, slot.config) != slot.code:
            return False
        rows = self._project.index.in_scope(self._gpu, shape).get(variant.name, ())
        measured = any(row.code == slot.code and row.stage == "judge" and is_settled(row) for row in rows)
        return variant.serves(shape, slot.config) and not measured


def _sum_up(project: Project, shape_search: ShapeSearch, result: ShapeProgress) -> None:
    index, shape = project.index, shape_search.shape
    result.exhausted, result.screened = (
        shape_search.has_tried_everything(),
        shape_search.leaders(LEADERS_SHOWN),
    )
    result.best = next(iter(result.screened), None)
    if baseline := baseline_of(project.registry, lambda _: None):
        own = ranking(index, shape_search.device, shape, "judge", [baseline.name])
        result.baseline = next((found for found in own if found.config == baseline.complete(shape, {})), None)
