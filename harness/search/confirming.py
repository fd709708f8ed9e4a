"""How a race is measured on a target: by the judge's method, with a fresh process for each round."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from harness.floors.floor import floor_of
from harness.floors.headroom import was_reverified
from harness.project import Project
from harness.records import Job, Shape, fresh_seed
from harness.results.index import ResultsIndex
from harness.results.ranking import best
from harness.results.result import Result
from harness.results.rows import Row
from harness.results.score import ranked_shapes
from harness.results.verdict import FEWEST_PAIRS
from harness.search.race import Entrant, Round, Standings, race
from harness.search.stopping import StoppingRule
from harness.targets.recorder import Recorder

NEW_INPUTS = 16  # a shortcut that fails on one input in four survives these once in a hundred
_SHORT_ROUNDS_PER_SERIES = 6
_SECONDS_PER_SHORT_JOB = 2.0


def confirmation(index: ResultsIndex, device: str, shape: Shape, entrant: Result, round: int) -> Job:
    """One round, with the stress and the tests that it serves, unless this code has passed them here."""
    variant, problem = entrant.variant, index.problem
    candidate, samples = (
        variant.render(shape, entrant.config),
        math.ceil(problem.timing.samples / FEWEST_PAIRS),
    )
    # The judge times the ranked shapes in order, in one process.
    ranked = ranked_shapes(problem)
    before = ranked[: ranked.index(shape)] if shape in ranked and problem.leaderboard else ()
    preceding = tuple(other for other in before if variant.serves(other, entrant.config))
    job = Job(candidate, shape, "confirm", fresh_seed(), samples=samples, preceding=preceding, round=round)
    earlier = index.in_scope(device, shape).get(variant.name, ())
    own = (
        row.details
        for row in earlier
        if (row.code, row.stage, row.status) == (candidate.code, "confirm", "ok")
    )
    passes = [details for details in own if "round" in details]  # the others had no red zones
    passed = [args for details in passes for args in details.get("tests", ())]
    served = (test for test in problem.tests if variant.serves(test, candidate.config))
    return replace(job, stress=not passes, tests=tuple(test for test in served if test.args not in passed))


class Confirmer:
    """For the races of some variants on one shape."""

    def __init__(self, project: Project, recorder: Recorder, shape: Shape, names: Sequence[str]) -> None:
        self.recorder, self.shape = recorder, shape
        self.index, self.device = recorder.index, recorder.target.device.name
        self._floor = floor_of(project, self.device, shape)
        self._reverified: set[str] = set()  # codes
        # The best of the shape, then that of these variants, and then each one's own.
        groups = (None, names, *([name] for name in names if len(names) > 1))
        bests = (best(self.index, self.device, shape, group) for group in groups)
        self.incumbents = [found for found in bests if found and found.evidence == "confirmed"]

    def race_briefly(self, sides: Sequence[Result], rule: StoppingRule) -> Standings:
        """Processes differ more than samples, so short rounds decide sooner."""
        entrants = [Entrant.of(side, self.shape) for side in sides]
        return race(entrants, self.incumbents, self._short_rounds, rule, self.recorder)

    def job(self, entrant: Result, round: int, seconds: float) -> Job:
        """A time far below the floor earns further checks. If it passes them, the floor may be wrong."""
        job = replace(confirmation(self.index, self.device, self.shape, entrant, round), seconds=seconds)
        code, rows = job.candidate.code, self.index.in_scope(self.device, self.shape)
        figures = (row.latency_us for row in rows.get(entrant.variant.name, ()) if row.code == code)
        if self._floor and code not in self._reverified and any(map(self._floor.is_far_above, figures)):
            return replace(job, stress=True, earlier=(self.shape,) * NEW_INPUTS)
        return job

    def measure(self, jobs: Iterable[Job]) -> Iterator[Row]:
        for _, row in self.recorder.evaluate(jobs):
            if was_reverified(row):
                self._reverified.add(row.code)
            yield row

    def _short_rounds(self, round: Round) -> Iterator[Row]:
        """The first has the stress and the tests. A verdict needs the next too, so those start together."""
        numbers = range(round.number, round.number + (round.due if round.number else 1))
        turns = ((side, number) for number in numbers for side in round.entrants[:: -1 if number % 2 else 1])
        jobs = (self.job(side, number, _SECONDS_PER_SHORT_JOB) for side, number in turns)
        samples = math.ceil(self.index.problem.timing.samples / _SHORT_ROUNDS_PER_SERIES)
        return self.measure(replace(job, samples=samples) for job in jobs)
