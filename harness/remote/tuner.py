"""Tuning with the judge as the hardware: each benchmark submission carries a trial for every shape."""

import functools
import math
import time
from collections.abc import Sequence
from dataclasses import asdict, replace

from harness.assemble.destination import Destination, by_promise
from harness.assemble.routing import universal
from harness.assemble.sections import Part
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.log import CaseResult, match_shape, spec_of
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.queue import QueueEntry
from harness.problems.folder import select_shapes
from harness.project import Project
from harness.records import Shape, canonical_json, digest
from harness.remote.admission import Gate
from harness.remote.backlog import Backlog
from harness.remote.batching import ShapeSearch, coexisting, next_slots
from harness.remote.bisect import Attribution, Slot, bisect
from harness.remote.packing import Packer
from harness.remote.series import UNTESTED, Remote, Series, open_series
from harness.results.ranking import ranking
from harness.results.result import Result
from harness.results.retry import is_settled
from harness.search.budget import DEFAULT_SUBMISSIONS
from harness.search.sampler.knob_model import JUDGE_NOISE
from harness.search.sampler.study import Study
from harness.search.selection import baseline_of, runnable, serving
from harness.search.tuning import LEADERS_SHOWN, Search, ShapeProgress, TuneResult, tune_result
from harness.submit.checks import live_checks
from harness.submit.submission import Submission
from harness.targets.recorder import Observer
from harness.variants.space import Space


def tune_remotely(project: Project, search: Search, remote: Remote, observer: Observer) -> TuneResult:
    interrupted, error = False, None
    with open_series(project, "tune", remote, observer) as series:
        observer.begin("planning the uploads, which may need the input of every case")
        tuner = _Tuner(series, search)
        tuner.approve()
        try:
            tuner.run()
        except KeyboardInterrupt:
            interrupted = True
        except JudgeError as failure:
            error = str(failure)
    for tuned in tuner.searches:
        _sum_up(project, tuned, tuner.results[tuned.shape.key])
        for line in tuned.screening().findings():
            observer.note(line)
    if project.problem.tests and any(result.best for result in tuner.results.values()):
        observer.note(UNTESTED)
    searched, run = list(tuner.results.values()), project.index.store.run
    result = tune_result(project, run, "kernelbot", series.gpu, searched)
    return replace(result, interrupted=interrupted, submissions=series.submissions, error=error)


class _Tuner:
    def __init__(self, series: Series, search: Search) -> None:
        self._series, self._trials = series, search.budget.trials
        self._project, self._observer, self._gpu = series.project, series.observer, series.gpu
        self._shapes = {shape.key: shape for shape in self._project.problem.shapes}
        self._packer, self._warn_once = Packer(series), functools.cache(self._observer.note)
        self.searches: list[ShapeSearch] = []  # one for each case that can be told from the others
        self.results: dict[str, ShapeProgress] = {}
        self._plan(search)
        name = digest(canonical_json([self._project.problem.name, self._gpu, series.outbox.client.url]))
        self._backlog = Backlog(self._project.workspace.queue / f"backlog-{name}.json", self._is_current)

    def _plan(self, search: Search) -> None:
        series, project, index, warn = self._series, self._project, self._project.index, self._observer.note
        asked = select_shapes(project.problem, search.shapes)
        destination = Destination(series.device, (self._gpu,), self._gpu)
        checked_for = replace(destination, gpu="") if series.remote.force else destination
        skip_reason = functools.partial(checked_for.skip_reason, index)
        named = runnable(project, search.variants, series.device, skip_reason, warn)
        preferred = serving(named, series.among_cases(asked), warn)
        current = (variant for variant in project.registry.current() if not index.retirements.covers(variant))
        everyone = [variant for variant in current if not skip_reason(variant)]
        gate = Gate(series, self._packer.dispatch, watches_all=bool(search.variants))
        fallback = next(universal(index, destination), None)

        def study(space: Space) -> Study:
            return Study(space, search.sampler, search.seed, JUDGE_NOISE)

        for case in series.cases:
            if (twins := self._twins(case))[0] != case:
                continue
            shape = next((twin for twin in twins if twin.name in preferred), case)
            # The evaluator runs every shape, so one that nobody asked for needs a variant all the same.
            able = preferred.get(shape.name) or serving(everyone, [shape], warn)[shape.name]
            variants = by_promise(index, able, shape)
            self.searches.append(
                tuned := ShapeSearch(index, self._gpu, shape, variants, study, gate, fallback)
            )
            names, resumed = [variant.name for variant in variants], tuned.screening().resumed
            self.results[shape.key] = ShapeProgress(
                shape, names, shape.name not in preferred, resumed=resumed
            )
            if len(twins) > 1:
                alike = " and ".join(twin.name for twin in twins)
                warn(
                    f"{alike} cannot be told apart by their inputs, so they share the trials of {shape.name}"
                )

    def _twins(self, shape: Shape) -> list[Shape]:
        """The judge times a case that looks like this shape with the same candidate."""
        return self._packer.dispatch.alike(shape, self._series.cases)

    def approve(self) -> None:
        lines = []
        for tuned in self.searches:
            result = self.results[tuned.shape.key]
            role = "tuned too, since the judge runs every shape" if result.is_extra else "tuning"
            lines.append(f"{tuned.shape}, {role}: {', '.join(result.variants)}")
            if result.resumed:
                lines[-1] += f"; {result.resumed:,} trial{'s' * (result.resumed != 1)} from earlier runs"
                lines[-1] += ", and the space is exhausted" if tuned.has_tried_everything() else ""
            lines += (f"  {line}" for line in tuned.screening().plans())
        limits = (self._series.remote.most_submissions, self._trials, DEFAULT_SUBMISSIONS)
        most = next(limit for limit in limits if limit is not None)
        self._series.approve(most if self._has_work() else 0, ", one at a time", lines)

    def run(self) -> None:
        self._started = time.monotonic()
        list(self._series.send(self._enqueue, self._settle))

    def _has_work(self) -> bool:
        """Found without the admission checks, which are too slow to come before the question."""
        chosen = (tuned for tuned in self.searches if not self.results[tuned.shape.key].is_extra)
        unfinished = bool(self._series.left or list(self._backlog))
        return unfinished or any(tuned.repeat() or not tuned.has_tried_everything() for tuned in chosen)

    def _enqueue(self) -> QueueEntry | None:
        self._observer.begin("choosing and checking the next trials")
        outbox, most = self._series.outbox, math.inf if self._trials is None else self._trials
        needed = [
            key for key, found in self.results.items() if not found.is_extra and len(found.trials) < most
        ]
        if not (wanted := next_slots(self.searches, needed, self._backlog) if needed else []):
            return None
        slots = wanted
        if cause := self._clash(wanted):
            self._warn_once(f"an upload holds only trials that can share a file: {cause}")
            if not (slots := coexisting(wanted, self.searches, needed, self._clash)):
                raise JudgeError("no trial fits into an upload")
        submission = self._pack(slots, [self._shapes[slot.shape] for slot in wanted])
        diagnostics, board = live_checks(self._project, outbox.client, submission)
        for diagnostic in diagnostics:
            if diagnostic.blocks and not self._series.remote.force:
                raise JudgeError(f"the next upload would be refused: {diagnostic}")
        note = {**outbox.note_for(submission, board), "seats": list(map(asdict, slots))}
        return outbox.queue.enqueue(submission.upload, note)

    def _part(self, slot: Slot) -> Part:
        result = Result(self._project.variant(slot.variant), slot.config)
        return self._packer.arranger.part(result, self._shapes[slot.shape])

    def _clash(self, slots: Sequence[Slot]) -> str:
        return self._packer.clash(list(map(self._part, slots)))

    def _pack(self, slots: Sequence[Slot], shapes: Sequence[Shape]) -> Submission:
        remark = "One trial for each shape, by `harness tune`."
        submission = self._packer.pack("trials", remark, list(map(self._part, slots)), shapes)
        with_twins = {
            twin.key: result
            for slot, result in zip(slots, submission.serving.values(), strict=True)
            for twin in self._twins(self._shapes[slot.shape])
            if result.variant.code(twin, result.config) == slot.code
        }
        return replace(submission, serving=with_twins)

    def _settle(self, entry: QueueEntry, outcome: Outcome) -> bool:
        """Every step can be taken twice."""
        slots = [Slot(**slot) for slot in entry.note["seats"]]
        slots = [slot for slot in slots if slot.shape in self._shapes]  # task.yml may have changed since
        finding = self._finding(slots, outcome)
        specs = {slot: spec_of(self._shapes[slot.shape].args) for slot in finding.results}
        cases = {specs[slot]: replace(result, spec=specs[slot]) for slot, result in finding.results.items()}
        timed = {twin.key for slot in finding.results for twin in self._twins(self._shapes[slot.shape])}
        for case in outcome.report.cases.get("benchmark", {}).values():
            twin = match_shape(case.spec, self._shapes.values())
            if twin and twin.key in timed and twin.key in entry.note["serving"]:
                cases.setdefault(spec_of(twin.args), case)
        # The failure of the whole is left out, or it would count against every shape without a result.
        report = replace(outcome.report, cases={"benchmark": cases}, failure=None)
        stored = self._series.outbox.store(entry, replace(outcome, report=report))
        self._backlog.update(slots, finding)
        rows, repeats = self._series.close_entry(entry, stored), {slot.shape for slot in slots if slot.proven}
        for row in rows:
            if row.shape_args in self.results and row.shape_args not in repeats:
                self.results[row.shape_args].trials.append(row)
        if not rows and outcome.verdict in ("failed", "no_result"):
            self._observer.note(
                f"{outcome.message}. No candidate is marked as failed, and its trials will be sent again"
            )
        for result in self.results.values():
            result.screening_s = time.monotonic() - self._started
        return bool(rows)

    def _finding(self, slots: Sequence[Slot], outcome: Outcome) -> Attribution:
        if outcome.verdict in ("refused", "rejected") or not slots:
            return Attribution()
        if outcome.verdict == "no_result":
            return self._backlog.as_it_was(slots)
        conditions, results = self._packer.dispatch.conditions, dict[Slot, CaseResult]()
        by_condition = {conditions[self._shapes[slot.shape].name]: slot for slot in slots}
        for case in outcome.report.cases.get("benchmark", {}).values():
            shape = match_shape(case.spec, self._shapes.values())
            if shape and (slot := by_condition.get(conditions[shape.name])):
                # A shape that looks like the slot's runs its candidate too, and only a failure there counts.
                is_news = slot not in results and shape.key == slot.shape
                results |= {slot: case} if is_news or case.status != "ok" else {}
        first = self._series.cases[0]
        if outcome.report.failure and not results and conditions[first.name] not in by_condition:
            return Attribution(unmeasured=[slot for slot in slots if not slot.proven])  # before any slot
        return bisect(slots, results, outcome.report.failure)

    def _is_current(self, slot: Slot) -> bool:
        variant, shape = self._project.registry.get(slot.variant), self._shapes.get(slot.shape)
        if variant is None or shape is None or variant.code(shape, slot.config) != slot.code:
            return False
        rows = self._project.index.in_scope(self._gpu, shape).get(variant.name, ())
        measured = any(row.code == slot.code and row.stage == "judge" and is_settled(row) for row in rows)
        return variant.serves(shape, slot.config) and not measured


def _sum_up(project: Project, tuned: ShapeSearch, result: ShapeProgress) -> None:
    index, shape = project.index, tuned.shape
    result.exhausted, result.screened = tuned.has_tried_everything(), tuned.leaders(LEADERS_SHOWN)
    result.best = next(iter(result.screened), None)
    if baseline := baseline_of(project.registry, lambda _: None):
        own = ranking(index, tuned.device, shape, "judge", [baseline.name])
        result.baseline = next((found for found in own if found.config == baseline.complete(shape, {})), None)
