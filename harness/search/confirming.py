"""Racing the finalists: by the judge's method, in fresh processes, round by round.

A search's lowest figure is partly luck. These fresh figures decide, by the rule that `compare` follows.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from harness.records import Job, Shape, fresh_seed
from harness.results.index import ResultsIndex
from harness.results.ranking import best, difference, of_versions, ranking, side_by_side, winner
from harness.results.result import Result, mean_latency
from harness.results.rows import Row
from harness.results.score import ranked_shapes
from harness.results.verdict import FEWEST_PAIRS, GAP, MARGIN
from harness.search.budget import Deadline
from harness.variants.variant import Variant

_FINALISTS = 3
_MOST_FINALISTS = 5
# Screening can misjudge one variant against another by this much: through its flush, or its busy host.
_WITHIN_REACH, _WITHIN_REACH_ON_THE_HOST = 1.10, 3.0
_MOST_DRAWS = 4  # of new finalists, when the leader fails
_SECOND_CHANCES = 4
_NOISY = 1.15  # one candidate's slowest round over its fastest
_FEWEST_NOISY_ROUNDS = 5
_MOST_ROUNDS, _MOST_NOISY_ROUNDS = 10, 20
_SECONDS_PER_JOB = (0.5, 5.0)
_SHORT_ROUNDS_PER_SERIES = 6
_SECONDS_PER_SHORT_JOB = 2.0

Measure = Callable[[Iterable[Job]], list[Row]]
_Key = tuple[str, str]


@dataclass(frozen=True)
class RaceResult:
    confirmed: list[Result]  # fastest first
    best: Result | None  # of the chosen variants
    cut_short: bool  # time ran out while the order was still open


def confirmation(index: ResultsIndex, device: str, shape: Shape, entrant: Result, round: int) -> Job:
    """One round, with the stress and the tests that it serves, unless this code has passed them here."""
    variant, problem = entrant.variant, index.problem
    candidate, samples = (
        variant.render(shape, entrant.config),
        math.ceil(problem.timing.samples / FEWEST_PAIRS),
    )
    # The judge times the ranked shapes in order, in one process.
    ranked = ranked_shapes(problem)
    before = ranked[: ranked.index(shape)] if shape in ranked else ()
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


def short_round(
    index: ResultsIndex, device: str, shape: Shape, sides: Sequence[Result], round: int
) -> list[Job]:
    """The sides take turns to go first. Processes differ more than samples, so short rounds decide sooner."""
    samples = math.ceil(index.problem.timing.samples / _SHORT_ROUNDS_PER_SERIES)
    jobs = (confirmation(index, device, shape, one, round) for one in (sides[::-1] if round % 2 else sides))
    return [replace(job, samples=samples, seconds=_SECONDS_PER_SHORT_JOB) for job in jobs]


def reach(a: Result, b: Result) -> float:
    """The factor by which screening may have misjudged two different variants."""
    details = (row.details for row in (*a.rows, *b.rows))
    on_the_host = any("launch_counted" in one or "launch_may_count" in one for one in details)
    return _WITHIN_REACH_ON_THE_HOST if on_the_host else _WITHIN_REACH


class Race:
    def __init__(
        self,
        index: ResultsIndex,
        device: str,
        shape: Shape,
        chosen: Sequence[Variant],
        measure: Measure,
        clock: Deadline,
        job_s: float = 0.0,
    ) -> None:
        """`job_s` is a first guess at how long one job takes."""
        self._index, self._device, self._shape = index, device, shape
        self._names = [variant.name for variant in chosen]
        self._is_chosen = of_versions(chosen)  # and not another version of a chosen variant
        self._measure, self._clock, self._job_s = measure, clock, job_s
        # Two contests run on the same rounds: for the best of the chosen variants, and for the shape's.
        self._own_best, self._shapes_best = (
            found if found and found.evidence == "confirmed" else None
            for found in (best(index, device, shape, self._names), best(index, device, shape))
        )
        self._entrants: dict[_Key, Result] = {}
        self._rows: list[Row] = []
        self._round = 0
        self._cut_short = False

    def run(self, others: Sequence[Result]) -> RaceResult:
        """`others` are measured for comparison, if any finalist exists."""
        for _ in range(_MOST_DRAWS):
            if not (finalists := self._finalists()):
                break
            self._race([*finalists, *filter(None, map(self._as_written, finalists)), *others])
            # If the screened leader fell, what stood behind the finalists may beat those that are left.
            if self._key(finalists[0]) in map(self._key, self._results()):
                break
        if self._clock.left_s > 0:
            unlucky = self._perhaps_disturbed()
            self._race([*unlucky, *filter(None, map(self._as_written, unlucky))])
        results = self._results()
        return RaceResult(results, self._best_of_chosen(results), self._cut_short)

    def _best_of_chosen(self, results: list[Result]) -> Result | None:
        own = [one for one in results if one.variant.name in self._names]
        if not any(map(self._is_chosen, own)):
            return None
        leader = winner(results, self._shapes_best)  # it is what gets submitted, so it settles any tie
        return leader if leader in own else winner(own, self._own_best)

    def _race(self, newcomers: Iterable[Result]) -> None:
        for one in newcomers:
            self._entrants.setdefault(self._key(one), one)
        first_round = self._round
        while racers := self._racers():
            done = self._round - first_round
            is_late = self._clock.left_with_overtime_s < self._job_s * len(racers)
            if done >= _MOST_NOISY_ROUNDS + FEWEST_PAIRS or (done >= FEWEST_PAIRS and is_late):
                self._cut_short |= is_late
                break
            least, most = _SECONDS_PER_JOB
            # Half of a job's time goes on starting and verifying, and some rounds are kept in hand.
            seconds = min(max(self._clock.left_s / (2 * _FEWEST_NOISY_ROUNDS * len(racers)), least), most)
            jobs = (
                confirmation(self._index, self._device, self._shape, one, self._round)
                for one in self._affordable(racers, max(FEWEST_PAIRS - done, 1))
            )
            started_s = self._clock.elapsed_s
            rows = self._measure(replace(job, seconds=seconds) for job in jobs)
            if not rows:
                break
            self._job_s = (self._clock.elapsed_s - started_s) / len(rows)
            self._rows += rows
            self._round += 1

    def _affordable(self, racers: list[Result], rounds: int) -> Iterator[Result]:
        """Those that a verdict needs, and as many others as there is time for in the rounds to come."""
        needed, started_s = self._needed(racers), self._clock.elapsed_s
        if any(not self._attempts(one) for one in racers):  # these go first, and show what a job takes
            racers = sorted(racers, key=lambda one: self._key(one) not in needed)
        elif self._round % 2:
            racers = racers[::-1]
        field, started = len(needed), 0
        for one in racers:
            if self._key(one) not in needed:
                job_s = max(self._job_s, (self._clock.elapsed_s - started_s) / max(started, 1))
                if job_s * ((field + 1) * rounds - started) > self._clock.left_with_overtime_s:
                    continue
                field += 1
            started += 1
            yield one

    def _needed(self, racers: list[Result]) -> set[_Key]:
        """One challenger, its file as written, and the earlier bests."""
        results = {self._key(one): one for one in self._results()}

        def standing(one: Result) -> tuple[int, float]:
            found = results.get(self._key(one))
            return (-len(found.rows), mean_latency(found.rows)) if found else (0, 0)

        holders = {self._key(one) for one in (self._own_best, self._shapes_best) if one}
        own = sorted(filter(self._is_chosen, racers), key=standing)
        tuned = (one for one in own if one.config != one.variant.complete(self._shape, {}))
        challenger = next((one for one in (*tuned, *own) if self._key(one) not in holders), None)
        pair = (challenger, self._as_written(challenger)) if challenger else ()
        return (holders | {self._key(one) for one in pair if one}) & set(map(self._key, racers))

    def _racers(self) -> list[Result]:
        """Those whose place is still open, each with the one that it is measured against."""
        results, measured = self._results(), {(row.variant, row.code) for row in self._rows}
        racers = {key for key in self._entrants if key not in measured}
        own = [one for one in results if one.variant.name in self._names]
        for entrants, earlier in ((results, self._shapes_best), (own, self._own_best)):
            if entrants:
                leader = winner(entrants, earlier)
                rivals = {
                    self._key(one) for one in entrants if one is not leader and self._is_open(leader, one)
                }
                if racers or rivals or self._attempts(leader) < FEWEST_PAIRS:
                    racers |= {*rivals, self._key(leader)}
        return [one for key, one in self._entrants.items() if key in racers]

    def _is_open(self, leader: Result, rival: Result) -> bool:
        """Whether more rounds might show the rival to be faster, or the leader to beat its own file."""
        pairs, noise = side_by_side(leader.rows, rival.rows), self._noise()
        if any(self._attempts(one) >= len(one.rows) + FEWEST_PAIRS for one in (leader, rival)):
            return False  # it keeps running short of time or memory
        if not (estimate := difference(leader, rival)):
            return True
        if len(pairs) >= (_MOST_NOISY_ROUNDS if noise > _NOISY else _MOST_ROUNDS):
            return False
        leaders_us, rivals_us = map(min, zip(*pairs, strict=True))
        may_all_be_disturbed = rival.noise <= _NOISY < noise and rivals_us < leaders_us * noise * GAP
        if may_all_be_disturbed and len(pairs) < _FEWEST_NOISY_ROUNDS:
            return True
        if estimate.verdict != "undecided":
            return False
        lead = min(rivals_us / leaders_us, mean_latency(rival.rows) / mean_latency(leader.rows))
        if rival.is_as_written and rival.variant is leader.variant:  # the gain is what the user wants to know
            return abs(lead - 1) > MARGIN
        return lead < 1 - MARGIN

    def _finalists(self) -> list[Result]:
        """The screened leaders, the best of each other variant within reach, and the earlier best."""
        screened = self._screened()
        finalists = list(islice(screened, _FINALISTS))
        for result in screened:
            behind = mean_latency(result.rows) / mean_latency(finalists[0].rows)
            if behind > _WITHIN_REACH_ON_THE_HOST or len(finalists) == _MOST_FINALISTS:
                break
            is_new = all(result.variant is not one.variant for one in finalists)
            if is_new and behind <= reach(result, finalists[0]):
                finalists.append(result)
        for name in sorted({*self._names} - {finalist.variant.name for finalist in finalists}):
            finalists += [leader for leader in islice(self._screened([name]), 1) if leader.may_be_inflated]
        earlier = self._own_best
        is_due = (
            earlier and self._key(earlier) not in self._entrants and (finalists or self._is_chosen(earlier))
        )
        return finalists + ([earlier] if earlier and is_due else [])

    def _perhaps_disturbed(self) -> list[Result]:
        """Screening gave each candidate one process. On a noisy host, that may have hidden the fastest."""
        if (noise := self._noise()) <= _NOISY:
            return []
        leader = next(
            ranking(self._index, self._device, self._shape, "screen", self._names, self._is_chosen), None
        )
        low_us = mean_latency(leader.rows) if leader else 0
        within = (one for one in self._screened() if low_us * GAP < mean_latency(one.rows) < low_us * noise)
        return list(islice(within, _SECOND_CHANCES))

    def _screened(self, among: Sequence[str] = ()) -> Iterator[Result]:
        """Without a variant whose finalists all failed to build, or it would fill every draw."""
        failures = Counter(row.variant for row in self._rows if row.status == "compile_error")
        built = {row.variant for row in self._rows if row.status == "ok"}
        names = [name for name in among or self._names if name in built or failures[name] < _FINALISTS]
        results = ranking(self._index, self._device, self._shape, "screen", names, self._is_chosen)
        return (result for result in results if self._key(result) not in self._entrants)

    def _as_written(self, finalist: Result) -> Result | None:
        variant, config = finalist.variant, finalist.variant.complete(self._shape, {})
        is_barred = self._index.blocking_failure(variant, self._shape, config, self._device)
        return Result(variant, config) if variant.serves(self._shape, config) and not is_barred else None

    def _results(self) -> list[Result]:
        """Of those that have not failed, fastest first."""
        results = []
        for key, entrant in self._entrants.items():
            own = [row for row in self._rows if (row.variant, row.code) == key]
            passed = [row for row in own if row.status == "ok" and self._index.applies(row)]
            if passed and all(row.status == "ok" or row.ran_short for row in own):
                results.append(replace(entrant, rows=tuple(passed)))
        # If memory ran short, some had a smaller flush, and their figures cannot stand beside the rest.
        protocols = [row.protocol for one in results for row in one.rows]
        usual = max(protocols, key=protocols.count, default="")
        results = [
            replace(one, rows=tuple(row for row in one.rows if row.protocol == usual)) for one in results
        ]
        return sorted((one for one in results if one.rows), key=lambda one: mean_latency(one.rows))

    def _noise(self) -> float:
        return max((one.noise for one in self._results()), default=1.0)

    def _attempts(self, result: Result) -> int:
        key = self._key(result)
        return sum((row.variant, row.code) == key for row in self._rows)

    def _key(self, result: Result) -> _Key:
        return result.variant.name, result.variant.code(self._shape, result.config)
