"""How a race is measured on the judge: two files are uploaded by turns.

Each upload lands on another machine, so no two make a pair: A's runs are weighed against B's, with the
spread between machines as the noise. The turns go A, B, B, A, so that a trend favours neither.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from harness.kernelbot.faults import JudgeError
from harness.kernelbot.outcome import Outcome
from harness.kernelbot.queue import QueueEntry
from harness.kernelbot.replies import Json
from harness.records import Shape, canonical_json, digest
from harness.remote.packing import Packer
from harness.remote.series import Series
from harness.results.comparison import Comparison, weigh
from harness.results.ranking import best
from harness.results.result import Result
from harness.results.rows import Row
from harness.results.verdict import FEWEST_RUNS
from harness.search.budget import DEFAULT_SUBMISSIONS
from harness.search.compare import Pair
from harness.search.race import Entrant, Round, needs_a_round, race
from harness.search.stopping import StoppingRule, on_the_judge
from harness.submit.checks import live_checks, with_slow_checks
from harness.submit.submission import Submission


def next_turn(runs_of_a: int, runs_of_b: int) -> int:
    """0 for A and 1 for B. Whoever is behind goes, so an upload that measured nothing is made up for."""
    return runs_of_a % 2 if runs_of_a == runs_of_b else int(runs_of_b < runs_of_a)


class Turns:
    def __init__(
        self,
        series: Series,
        pairs: Sequence[Pair],
        rule: StoppingRule,
        challenge: Mapping[str, str] | None = None,
    ) -> None:
        """With a `challenge`, B's rows get those keys too, and B can become the best only by winning."""
        self._series, self._rule, self._challenge = series, on_the_judge(rule), challenge
        self._project, self._observer, self.gpu = series.project, series.observer, series.gpu
        self.pairs = {pair.shape.name: pair for pair in pairs}  # each with its evidence so far
        self._turn, self._is_spent = 0, False

    def prepare(self) -> None:
        """Makes and checks the two files, and asks."""
        self._observer.begin("making and checking the two uploads")
        series, pairs = self._series, list(self.pairs.values())
        self._files, self._is_merged, self.hidden = Packer(series).pack_sides(pairs)
        self._racing = [pair for pair in pairs if pair.shape.name not in self.hidden]
        for name in self.hidden.keys() & self.pairs:
            missing = f"an upload without {self.hidden[name]}, whose input looks the same: use --shape {name}"
            self.pairs[name] = replace(self.pairs[name], evidence=Comparison(missing=missing))
        self._weigh()
        undecided, most = self._undecided(), series.remote.most_submissions
        most = (DEFAULT_SUBMISSIONS if most is None else most) if undecided else 0
        # One that was never sent is of use only if it is still wanted.
        for entry in [entry for entry in series.left if entry.state == "waiting"]:
            if self._side_of(entry) is None or not undecided:
                series.left.remove(entry)
                series.outbox.queue.acknowledge(entry)
        self._notes = [self._checked(file) for file in self._files if most]
        self._approve(undecided, most)

    def run(self) -> None:
        """An upload runs every shape, so each shape's race goes on from the uploads of those before it."""
        uploads = self._series.send(self._enqueue, self._settle)
        for _ in list(self._series.left):
            next(uploads, None)
        while not self._is_spent and (undecided := self._undecided()):
            entrants, incumbents, rule = self._entries(undecided[0])
            race(entrants, incumbents, partial(self._measure, uploads, undecided[0]), rule)

    def _entries(self, pair: Pair) -> tuple[list[Entrant], list[Result], StoppingRule]:
        """With no best to race, a try has B on both sides, and one run will do."""
        rows, sides = self._rows(pair), dict(zip(pair.codes, (pair.a, pair.b), strict=True))
        entrants = [
            Entrant.of(side, pair.shape, (row for row in rows if row.code == code))
            for code, side in sides.items()
        ]
        rule = self._rule if len(entrants) > 1 else replace(self._rule, fewest_rounds=1)
        return entrants, [pair.a] if pair.a.rows else [], rule

    def _undecided(self) -> list[Pair]:
        return [pair for pair in self._racing if needs_a_round(*self._entries(pair))]

    def _measure(self, uploads: Iterator[None], pair: Pair, _: Round) -> list[Row]:
        known, self._turn = len(self._rows(pair)), next_turn(*self._runs(pair))
        for _upload in uploads:
            if rows := self._rows(pair)[known:]:
                return rows
        self._is_spent = True
        return []

    def _checked(self, submission: Submission) -> Json:
        """Both are checked before either is sent, since runs of one alone decide nothing."""
        outbox, force = self._series.outbox, self._series.remote.force
        quick, board = live_checks(self._project, outbox.client, submission)
        diagnostics, _ = with_slow_checks(self._project, submission, quick, self._observer, force)
        for diagnostic in diagnostics:
            if diagnostic.blocks:
                raise JudgeError(f"{diagnostic}\nNothing was sent. If the check is mistaken, add --force")
            self._observer.note(f"warning: {diagnostic}")
        note = outbox.note_for(submission, board)
        for case in self._series.cases:
            if served := note["serving"].get(case.key):
                served["extra"] = self._extra(case, served["columns"]["code"])
        return {**note, "is_merged": self._is_merged}

    def _extra(self, case: Shape, code: str) -> dict[str, str]:
        """For the row of this code. The judge times every shape, and one that is not tried keeps its best."""
        pair = next((pair for pair in self._racing if pair.shape == case), None)
        extra, challenger = ({"comparison": _key(pair)}, pair.codes[1]) if pair else ({}, code)
        if self._challenge is not None:
            if (holder := best(self._project.index, self.gpu, case)) and holder.rows[0].code != challenger:
                extra["challenger"] = challenger
            if pair and code == challenger:
                extra |= self._challenge
        return extra

    def _approve(self, undecided: Sequence[Pair], most: int) -> None:
        runs_of_a, runs_of_b = min(map(self._runs, undecided or self._racing), key=sum)
        a, b, lines = self._label(0), self._label(1), []
        if runs_of_a or runs_of_b:
            lines.append(f"It has {runs_of_a} and {runs_of_b} runs from comparing the same code before.")
        needed = max(FEWEST_RUNS - runs_of_a, 0) + max(FEWEST_RUNS - runs_of_b, 0)
        if 0 < most < needed and a != b:
            lines.append(f"A verdict takes at least {needed}, so the same command will have to run again.")
        turns = b if a == b else f"{a} and {b} by turns"
        shapes = ", ".join(pair.shape.name for pair in undecided)
        self._series.approve(most, f": {turns}, until there is a verdict on {shapes}", lines)

    def _enqueue(self) -> QueueEntry:
        return self._series.outbox.queue.enqueue(self._files[self._turn].upload, self._notes[self._turn])

    def _settle(self, entry: QueueEntry, outcome: Outcome) -> bool:
        stored = self._series.outbox.store(entry, _attributable(entry, outcome), self._with_verdict)
        rows = self._series.close_entry(entry, stored)
        self._weigh()
        if outcome.verdict == "no_result":
            self._observer.note(outcome.message)
        if outcome.verdict == "failed" and (side := self._side_of(entry)) is not None:
            failures = {row.shape_args: row for row in rows if row.status != "ok"}
            for pair in self._racing:
                if failure := failures.get(pair.shape.key):
                    self.pairs[pair.shape.name] = pair.failed(failure)
            raise JudgeError(f"the upload of {self._label(side)} failed on the judge: {outcome.message}")
        return any(row.details.get("comparison") for row in rows)

    def _with_verdict(self, row: Row) -> Row:
        """`results/winners.py` reads it."""
        if not (challenger := row.details.get("challenger")) or "comparison" not in row.details:
            return row
        rows = [*self._runs_of(Shape(row.shape, row.case), row.details["comparison"]), row]
        a, b = ([it for it in rows if (it.code == challenger) == is_b] for is_b in (False, True))
        has_won = weigh(a, b, ("", "")).verdict == "faster"
        return row._replace(extra=canonical_json({**row.details, "has_won": has_won}))

    def _weigh(self) -> None:
        self.pairs |= {pair.shape.name: pair.weighed(self._rows(pair)) for pair in self._racing}

    def _label(self, side: int) -> str:
        return ", ".join(dict.fromkeys(pair.names[side] for pair in self._racing))

    def _side_of(self, entry: QueueEntry) -> int | None:
        return {file.upload: side for side, file in enumerate(self._files)}.get(entry.upload)

    def _runs(self, pair: Pair) -> tuple[int, int]:
        codes = [row.code for row in self._rows(pair)]
        a, b = map(codes.count, pair.codes)
        return a, b

    def _rows(self, pair: Pair) -> list[Row]:
        return self._runs_of(pair.shape, _key(pair))

    def _runs_of(self, shape: Shape, key: str) -> list[Row]:
        """Only those made to compare this pair. Others chose the configurations, and so flatter them."""
        rows = (row for own in self._project.index.in_scope(self.gpu, shape).values() for row in own)
        timed = (row for row in rows if row.latency_us and row.stage == "judge" and key in row.extra)
        return sorted(timed, key=lambda row: row.order)


def _key(pair: Pair) -> str:
    return digest(" ".join(sorted(pair.codes)))


def _attributable(entry: QueueEntry, outcome: Outcome) -> Outcome:
    """When a file of several parts crashes or hangs, any may be the cause, so none gets the blame."""
    if not entry.note["is_merged"]:
        return outcome
    cases = outcome.report.cases.get("benchmark", {})
    clear = {spec: case for spec, case in cases.items() if case.status in ("ok", "wrong")}
    return replace(outcome, report=replace(outcome.report, cases={"benchmark": clear}, failure=None))
