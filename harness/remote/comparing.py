"""Comparing two variants on the judge, by turns.

Each upload lands on another machine, so no two make a pair: A's runs are weighed against B's, with the
spread between machines as the noise. The turns go A, B, B, A, so that a trend favours neither.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from harness.assemble.destination import find_destination
from harness.errors import UserError
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.replies import Json
from harness.kernelbot.submitter import Submitter
from harness.problems.folder import select_shapes
from harness.project import Project
from harness.records import Shape, digest
from harness.remote.plan import Remote, benchmark_submissions, cases_run
from harness.remote.sides import Packer, Sides
from harness.remote.uploads import send_series, take_over
from harness.results.comparison import Comparison, weigh
from harness.results.rows import Row
from harness.results.verdict import FEWEST_RUNS
from harness.search.budget import DEFAULT_SUBMISSIONS
from harness.search.compare import ShapeComparison, VariantComparison, line_up, with_failure
from harness.submit.checks import live_checks, with_slow_checks
from harness.submit.rows import note_for, store_submission
from harness.submit.sending import open_submitter
from harness.submit.submission import Submission, choose_judge_device
from harness.targets.recorder import Observer

_COMMAND = "compare"


def compare_remotely(
    project: Project,
    names: Sequence[str],
    shapes: str | None,
    seconds: float | None,
    remote: Remote,
    observer: Observer,
) -> VariantComparison:
    a, b = map(project.variant, names)
    chosen, gpu = select_shapes(project.problem, shapes), choose_judge_device(project, remote.gpu).name
    comparison, destination = VariantComparison(project.problem, a, b, gpu), find_destination(project, gpu)
    with open_submitter(project, observer.note) as submitter:
        left = take_over(submitter, _COMMAND, project.problem.name, gpu, "comparison")
        cases = cases_run(project.problem, submitter.client, gpu)
        comparison.shapes = [
            line_up(project.index, comparison, shape, may_retry=True, histories=destination.histories)
            for shape in _among(cases, chosen, project.problem.leaderboard, observer)
        ]
        if not (pairs := [pair for pair in comparison.shapes if pair.evidence == Comparison()]):
            return comparison
        observer.begin("making and checking the two uploads")
        turns = _Turns(
            project, comparison, Packer(project, destination, cases).pack(pairs), submitter, observer
        )
        try:
            turns.run(left, remote, seconds or math.inf)
        except KeyboardInterrupt:
            comparison.interrupted = True
    return comparison


def next_turn(runs_of_a: int, runs_of_b: int) -> int:
    """0 for A and 1 for B. Whoever is behind goes, so an upload that measured nothing is made up for."""
    return runs_of_a % 2 if runs_of_a == runs_of_b else int(runs_of_b < runs_of_a)


class _Turns:
    def __init__(
        self,
        project: Project,
        comparison: VariantComparison,
        sides: Sides,
        submitter: Submitter,
        observer: Observer,
    ) -> None:
        self._project, self._comparison, self._sides = project, comparison, sides
        self._submitter, self._observer = submitter, observer
        self._notes: list[Json] = []  # of each side's queue entries
        self._places: list[int] = []  # of the shapes that need measuring
        for place, pair in enumerate(comparison.shapes):
            if pair.evidence == Comparison() and (twin := sides.hidden.get(pair.shape.name)):
                missing = (
                    f"an upload without {twin}, whose input looks the same: use --shape {pair.shape.name}"
                )
                comparison.shapes[place] = replace(pair, evidence=Comparison(missing=missing))
            elif pair.evidence == Comparison():
                self._places.append(place)
        self._weigh()

    def run(self, left: list[QueueEntry], remote: Remote, seconds: float) -> None:
        most = DEFAULT_SUBMISSIONS if remote.most_submissions is None else remote.most_submissions
        most = most if self._undecided() else 0
        # One that was never sent is of use only if it is still wanted.
        for entry in [entry for entry in left if entry.state == "waiting"]:
            if self._side_of(entry) is None or not self._undecided():
                left.remove(entry)
                self._submitter.queue.acknowledge(entry)
        if most:
            self._notes = [self._checked(one, remote.force) for one in self._sides.submissions]
        self._observer.note(self._plan(most))
        if most and not (remote.yes or self._observer.confirm(f"Spend up to {benchmark_submissions(most)}?")):
            raise JudgeError("nothing was sent")
        try:
            send_series(self._submitter, self._observer, left, self._enqueue, self._settle, most, seconds)
        except JudgeError as error:
            self._comparison.error = str(error)

    def _checked(self, submission: Submission, force: bool) -> Json:
        """Both are checked before either is sent, since runs of one alone decide nothing."""
        quick, board = live_checks(self._project, self._submitter, submission)
        diagnostics, _ = with_slow_checks(self._project, submission, quick, self._observer, force)
        for diagnostic in diagnostics:
            if diagnostic.blocks:
                raise JudgeError(f"{diagnostic}\nNothing was sent. If the check is mistaken, add --force")
            self._observer.note(f"warning: {diagnostic}")
        note = {**note_for(self._project.index, submission, board), "by": _COMMAND}
        for pair in self._pairs():
            note["serving"][pair.shape.key]["extra"] = {"comparison": _key(pair)}
        return {**note, "is_merged": self._sides.is_merged}

    def _plan(self, most: int) -> str:
        comparison, (runs_of_a, runs_of_b) = self._comparison, self._runs(self._undecided() or self._pairs())
        where = f"to {comparison.problem.leaderboard} on {comparison.device}"
        turns = f"{comparison.a.label} and {comparison.b.label} by turns"
        shapes = ", ".join(pair.shape.name for pair in self._undecided())
        what = f"up to {benchmark_submissions(most)} {where}: {turns}, until there is a verdict on {shapes}"
        lines = [f"Plan: {what if most else f'no submission {where}'}."]
        if runs_of_a or runs_of_b:
            lines.append(f"  It has {runs_of_a} and {runs_of_b} runs from comparing the same code before.")
        if 0 < most < (needed := max(FEWEST_RUNS - runs_of_a, 0) + max(FEWEST_RUNS - runs_of_b, 0)):
            lines.append(f"  A verdict takes at least {needed}, so the same command will have to run again.")
        return "\n".join(lines)

    def _enqueue(self) -> QueueEntry | None:
        if not (undecided := self._undecided()):
            return None
        side = next_turn(*self._runs(undecided))
        return self._submitter.queue.enqueue(self._sides.submissions[side].upload, self._notes[side])

    def _settle(self, entry: QueueEntry, outcome: Outcome) -> bool:
        stored = store_submission(self._project.index, entry, _attributable(entry, outcome))
        self._submitter.queue.acknowledge(entry)
        self._comparison.submissions += filter(None, [outcome.submission_id])
        for row in (rows := [row for row in stored if row.code]):
            self._observer.measured(row)
        self._weigh()
        if outcome.verdict == "no_result":
            self._observer.note(outcome.message)
        if outcome.verdict == "failed" and (side := self._side_of(entry)) is not None:
            failures = {row.shape_args: row for row in rows if row.status != "ok"}
            for place, pair in zip(self._places, self._pairs(), strict=True):
                if failure := failures.get(pair.shape.key):
                    self._comparison.shapes[place] = with_failure(pair, failure)
            name = (self._comparison.a, self._comparison.b)[side].label
            raise JudgeError(f"the upload of {name} failed on the judge: {outcome.message}")
        return any(row.details.get("comparison") for row in rows)

    def _weigh(self) -> None:
        for place, pair in zip(self._places, self._pairs(), strict=True):
            a, b = self._rows(pair)
            self._comparison.shapes[place] = replace(pair, evidence=weigh(a, b, pair.names))

    def _pairs(self) -> list[ShapeComparison]:
        return [self._comparison.shapes[place] for place in self._places]

    def _undecided(self) -> list[ShapeComparison]:
        return [pair for pair in self._pairs() if pair.evidence.verdict == "undecided"]

    def _side_of(self, entry: QueueEntry) -> int | None:
        uploads = [one.upload for one in self._sides.submissions]
        return uploads.index(entry.upload) if entry.upload in uploads else None

    def _runs(self, pairs: Sequence[ShapeComparison]) -> tuple[int, int]:
        """Of A and of B, on the shape that has fewest."""
        return min(((len(a), len(b)) for a, b in map(self._rows, pairs)), key=sum)

    def _rows(self, pair: ShapeComparison) -> tuple[list[Row], list[Row]]:
        """Only those made to compare this pair. Others chose the configurations, and so flatter them."""
        scope, key = self._project.index.in_scope(self._comparison.device, pair.shape), _key(pair)
        timed = (row for rows in scope.values() for row in rows if row.latency_us and row.stage == "judge")
        own = [row for row in timed if row.details.get("comparison") == key]
        a, b = ([row for row in own if row.code == code] for code in pair.codes)
        return a, b


def _key(pair: ShapeComparison) -> str:
    return digest(" ".join(sorted(pair.codes)))


def _among(cases: Sequence[Shape], chosen: Sequence[Shape], board: str, observer: Observer) -> list[Shape]:
    names = ", ".join(map(str, cases))
    if not (shapes := [shape for shape in chosen if shape in cases]):
        raise UserError(f"{board} runs only {names}; compare that instead")
    if len(shapes) < len(chosen):
        observer.note(f"{board} runs only {names}, so no other shape is compared.")
    return shapes


def _attributable(entry: QueueEntry, outcome: Outcome) -> Outcome:
    """When a file of several parts crashes or hangs, any may be the cause, so none gets the blame."""
    if not entry.note["is_merged"]:
        return outcome
    cases = outcome.report.cases.get("benchmark", {})
    clear = {spec: case for spec, case in cases.items() if case.status in ("ok", "wrong")}
    return replace(outcome, report=replace(outcome.report, cases={"benchmark": clear}, failure=None))
