"""Whom a search enters in its race. Its lowest figure is partly luck, so fresh figures decide."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from harness.records import Config
from harness.results.ranking import of_versions, ranking
from harness.results.result import Result, mean_latency
from harness.results.rows import Row
from harness.results.verdict import NOISY
from harness.search.ahead import Ahead
from harness.search.budget import Deadline
from harness.search.confirming import Confirmer
from harness.search.race import Entrant, Round, Standings, race
from harness.search.stopping import StoppingRule
from harness.search.suspicion import Suspicion
from harness.variants.variant import Variant


@dataclass(frozen=True)
class Final:
    """How many a search enters, and how long it measures each."""

    leaders: int = 3
    most: int = 5  # with the bests of other variants
    most_draws: int = 4  # of new finalists, when the leader fails
    second_chances: int = 4  # on a noisy host
    job_s: tuple[float, float] = (0.5, 5.0)


# Screening can misjudge one variant against another by this much: through its flush, or its busy host.
_WITHIN_REACH, _WITHIN_REACH_ON_THE_HOST = 1.10, 3.0
_SLIGHT_OVERTIME_S = 10.0  # any more is only for the entrants that a verdict needs
_LATER_ROUND = 0.7  # of the time of a first, which has the tests and the sweep


def reach(a: Result, b: Result) -> float:
    """The factor by which screening may have misjudged two different variants."""
    remarks = {key for row in (*a.rows, *b.rows) for key in row.details}
    return _WITHIN_REACH_ON_THE_HOST if remarks & {"launch_counted", "launch_may_count"} else _WITHIN_REACH


class Finalists:
    def __init__(
        self,
        confirmer: Confirmer,
        chosen: Sequence[Variant],
        final: Final,
        clock: Deadline,
        job_s: float,
        held: Mapping[str, Config] | None = None,
    ) -> None:
        """`job_s` is a first guess at how long one job takes. `held` is as `Screening` gives it."""
        self._held = held or {}
        self._confirmer, self._final, self._clock, self._job_s = confirmer, final, clock, job_s
        self._index, self._device, self._shape = confirmer.index, confirmer.device, confirmer.shape
        self._names = [variant.name for variant in chosen]
        self._chosen = chosen
        self._is_chosen = of_versions(chosen)  # and not another version of a chosen variant
        self._own_best = next(iter(confirmer.incumbents[1:]), None)
        self._standings = Standings([], [])
        self._by_stand_in: set[tuple[str, str]] = set()  # whose real builds are yet to come

    def race(self, others: Sequence[Result], rule: StoppingRule) -> Standings:
        """`others` are measured for comparison, if any finalist exists."""
        for _ in range(self._final.most_draws):
            if not (finalists := self._finalists()):
                break
            self._enter(finalists, others, rule)
            # If the screened leader fell, what stood behind the finalists may beat those that are left.
            if self._key(finalists[0]) in (entrant.key for entrant in self._standings.order):
                break
        if self._clock.left_s > 0 and (unlucky := self._perhaps_disturbed()):
            self._enter(unlucky, [], rule)
        return self._standings

    def _enter(self, finalists: Sequence[Result], others: Sequence[Result], rule: StoppingRule) -> None:
        entrants = {entrant.key: entrant for entrant in self._standings.entrants}
        for result in (*finalists, *filter(None, map(self._as_written, finalists)), *others):
            may_win = result.variant.name in self._names and result.variant.allows(self._shape, result.config)
            entrant = Entrant.of(result, self._shape, is_guest=not may_win)
            entrants.setdefault(entrant.key, entrant)
        self._by_stand_in = {self._key(result) for result in finalists if result.by_stand_in}
        confirmer = self._confirmer
        rule = replace(rule, seconds=self._clock.left_with_overtime_s, admits_late=False)
        self._standings = race(
            [*entrants.values()], confirmer.incumbents, self._measure, rule, confirmer.recorder
        )

    def _measure(self, round: Round) -> Iterator[Row]:
        confirmer, clock, (least, most) = self._confirmer, self._clock, self._final.job_s
        # Half of a job's time goes on starting and verifying, and five rounds are kept in hand.
        seconds = min(max(clock.left_s / (2 * 5 * len(round.entrants)), least), most)

        def measured(racers: list[Entrant]) -> Iterator[Row]:
            return confirmer.measure(confirmer.job(*turn, seconds) for turn in round.turns(racers))

        if not round.is_for_newcomers:
            yield from measured(round.entrants)
            return
        # Those that a verdict needs show what the tests and the sweep take, while the others build.
        needed = self._needed(round.entrants)
        first, others = ([it for it in round.entrants if (it.key in needed) == yes] for yes in (True, False))
        for racer in others:
            if racer.key in self._by_stand_in and not racer.attempts:
                Ahead(confirmer.recorder.target, racer.candidate, self._shape)
        started_s, build_s = clock.elapsed_s, 0.0
        for row in measured(first):
            build_s = max(build_s, row.build_s or 0)
            yield row
        entry_s = max(self._job_s, (clock.elapsed_s - started_s - build_s) / max(len(first), 1))
        later_s = entry_s * _LATER_ROUND * (round.due - 1)
        spare_s = min(clock.left_with_overtime_s, clock.left_s + _SLIGHT_OVERTIME_S) - later_s * len(first)
        yield from measured(others[: int(min(max(spare_s / (entry_s + later_s + 1e-9), 0), len(others)))])

    def _needed(self, racers: list[Entrant]) -> set[tuple[str, str]]:
        """One challenger, its file as written, and the earlier bests."""
        holders = {self._key(holder) for holder in self._confirmer.incumbents[:2]}
        challengers = [racer for racer in racers if self._is_chosen(racer) and racer.key not in holders]

        def promise(racer: Entrant) -> tuple[bool, int, float]:
            is_default = racer.config == racer.variant.complete(self._shape, {})
            return is_default, -len(racer.rows), racer.latency_us or 0

        challenger = min(challengers, key=promise, default=None)
        pair = filter(None, (challenger, self._as_written(challenger))) if challenger else ()
        if not self._index.problem.leaderboard:  # the user's own function, whose speed is the one to beat
            holders |= {racer.key for racer in racers if racer.variant.name == self._index.problem.baseline}
        return (holders | set(map(self._key, pair))) & {racer.key for racer in racers}

    def _finalists(self) -> list[Result]:
        """The screened leaders, the best of each other variant within reach, and the earlier best."""
        screened = self._screened(self._names)
        finalists = list(islice(screened, self._final.leaders))
        for result in screened:
            behind = mean_latency(result.rows) / mean_latency(finalists[0].rows)
            if behind > _WITHIN_REACH_ON_THE_HOST or len(finalists) == self._final.most:
                break
            is_new = all(result.variant is not finalist.variant for finalist in finalists)
            if is_new and behind <= reach(result, finalists[0]):
                finalists.append(result)
        for name in sorted({*self._names} - {finalist.variant.name for finalist in finalists}):
            finalists += [leader for leader in islice(self._screened([name]), 1) if leader.may_be_inflated]
        earlier = self._own_best
        is_due = earlier and self._is_new(earlier) and (finalists or self._is_chosen(earlier))
        return finalists + ([earlier] if earlier and is_due else [])

    def _perhaps_disturbed(self) -> list[Result]:
        """Screening gave each candidate one process. On a noisy host, that may have hidden the fastest."""
        if (noise := self._standings.noise) <= NOISY:
            return []
        low_us = next((mean_latency(leader.rows) for leader in self._ranking(self._names)), 0)
        screened = self._screened(self._names)
        within = (
            result for result in screened if low_us * NOISY < mean_latency(result.rows) < low_us * noise
        )
        return list(islice(within, self._final.second_chances))

    def _screened(self, names: Iterable[str]) -> Iterator[Result]:
        """Without a suspect value, or a variant whose finalists all failed to build: they fill every draw."""
        rows = [row for entrant in self._standings.entrants for row in entrant.attempts]
        failures = Counter(row.variant for row in rows if row.status == "compile_error")
        built = {row.variant for row in rows if row.status == "ok"}
        able = [name for name in names if name in built or failures[name] < self._final.leaders]
        scope = self._index.in_scope(self._device, self._shape)
        suspects = {
            variant.name: Suspicion(self._shape, scope.get(variant.name, ()), variant.source_hash).values()
            - variant.complete(self._shape, {}).items()
            for variant in self._chosen
        }
        new = filter(self._is_new, self._ranking(able))
        return (result for result in new if not result.config.items() & suspects[result.variant.name])

    def _ranking(self, names: Sequence[str]) -> Iterator[Result]:
        """A trial that started before the plan was made may have changed a value that never ran."""
        seen = set()
        for result in ranking(self._index, self._device, self._shape, "screen", names, self._is_chosen):
            result = replace(result, config={**result.config, **self._held.get(result.variant.label, {})})
            is_barred = self._index.blocking_failure(result.variant, self._shape, result.config, self._device)
            if not is_barred and (key := self._key(result)) not in seen:
                seen.add(key)
                yield result

    def _as_written(self, finalist: Result) -> Result | None:
        variant, config = finalist.variant, finalist.variant.complete(self._shape, {})
        is_barred = self._index.blocking_failure(variant, self._shape, config, self._device)
        return Result(variant, config) if variant.serves(self._shape, config) and not is_barred else None

    def _is_new(self, result: Result) -> bool:
        return self._key(result) not in (entrant.key for entrant in self._standings.entrants)

    def _key(self, result: Result) -> tuple[str, str]:
        return result.variant.name, result.variant.code(self._shape, result.config)
