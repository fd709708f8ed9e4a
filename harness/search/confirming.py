"""How a race is measured on a target: by the judge's method, with a fresh process for each round."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from harness.floors.floor import floor_of
from harness.floors.headroom import was_reverified
from harness.project import Project
from harness.records import Job, Measurement, Shape, Sweep, fresh_seed
from harness.results.index import ResultsIndex
from harness.results.ranking import best
from harness.results.result import Result
from harness.results.rows import Row
from harness.results.score import ranked_shapes
from harness.results.verdict import FEWEST_PAIRS
from harness.search.race import Entrant, Round, Standings, race
from harness.search.stopping import StoppingRule
from harness.search.suspicion import Suspicion
from harness.search.sweeping import Accuracy, Referee, pinned_name, refused
from harness.targets.recorder import Recorder
from harness.variants.variant import Variant

NEW_INPUTS = 16  # a shortcut that fails on one input in four survives these once in a hundred
_SHORT_ROUNDS_PER_SERIES = 6
_SECONDS_PER_SHORT_JOB = 2.0
_SWEEP_PER_TIMING = 5  # in seconds. A finalist is swept once, and timed in several rounds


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
    if not variant.allows(shape, entrant.config):  # an autotuner's whole list, which cannot become a best
        return job
    if problem.entry.adapter and variant.path == problem.starter:  # it would be checked against itself
        return job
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

    def __init__(
        self, project: Project, recorder: Recorder, shape: Shape, names: Sequence[str], forced: str = ""
    ) -> None:
        """The text whose hash is `forced` need not be right wherever the shape's best is."""
        self._referee, self._forced = Referee(recorder.target), forced
        self.recorder, self.shape = recorder, shape
        self.index, self.device = recorder.index, recorder.target.device.name
        self._floor = floor_of(project, self.device, shape)
        self._reverified: set[str] = set()  # codes
        self._variants: dict[str, Variant] = {}  # by label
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
        own = rows.get(entrant.variant.name, ())
        self._variants[job.candidate.label] = entrant.variant
        if job.stress:
            inputs = Suspicion(self.shape, own).inputs()
            job = replace(job, sweep=Sweep(seconds * _SWEEP_PER_TIMING, inputs=inputs))
        figures = (row.latency_us for row in own if row.code == code)
        if self._floor and code not in self._reverified and any(map(self._floor.is_far_above, figures)):
            return replace(job, stress=True, earlier=(self.shape,) * NEW_INPUTS)
        return job

    def measure(self, jobs: Iterable[Job]) -> Iterator[Row]:
        for _, row in self.recorder.evaluate(jobs, self._review):
            if was_reverified(row):
                self._reverified.add(row.code)
            yield row

    def _review(self, done: Measurement) -> Measurement:
        """Refuses what is wrong where the file as written, or the shape's best, is right."""
        job, shape, referee = done.job, self.shape, self._referee
        variant = self._variants[job.candidate.label]
        if is_forced := variant.source_hash == self._forced:
            done = replace(done, extra={**done.extra, "forced": True})
        if not job.sweep:
            return done
        written, device = Result(variant, variant.complete(shape, {})), self.recorder.target.device
        is_tuned = variant.code(shape, written.config) != job.candidate.code
        others = (it for it in self.incumbents[:1] if it.rows[0].code != job.candidate.code)
        holders = [it for it in others if not is_forced and not it.variant.skip_reason(device)]
        controls = [written] * is_tuned + holders
        done = referee.review(done, variant, pinned_name(variant), controls, shape)
        accuracy = Accuracy.of(shape, done.extra)
        failures = accuracy.failures if controls else []
        if not holders and not is_forced:  # with nothing to replace, it must be right on the shape itself
            failures += [family for family in accuracy.families[:1] if family.message]
        if failures:
            by_its_values = is_tuned and bool(referee.replay(written, job, failures[0].args))
            return refused(done, failures[0], by_its_values)
        edge = referee.moved_to_the_edge(done, written) if is_tuned else None
        return refused(done, edge, by_its_values=True) if edge else done

    def _short_rounds(self, round: Round) -> Iterator[Row]:
        jobs = (self.job(*turn, _SECONDS_PER_SHORT_JOB) for turn in round.turns(round.entrants))
        samples = math.ceil(self.index.problem.timing.samples / _SHORT_ROUNDS_PER_SERIES)
        return self.measure(replace(job, samples=samples) for job in jobs)
