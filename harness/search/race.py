"""The race, which alone decides who is faster. A command chooses the entrants and how they are measured.

Those whose place is still open are measured round by round, until the rule of `stopping.py` ends it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from harness.records import Candidate, Shape, canonical_json
from harness.results.comparison import difference
from harness.results.result import Result, mean_latency
from harness.results.rows import Row
from harness.results.verdict import FEWEST_PAIRS, MARGIN, NOISY
from harness.search.budget import Budget
from harness.search.stopping import StoppingRule
from harness.targets.recorder import Recorder


@dataclass(frozen=True)
class Entrant(Result):
    """Its `rows` are those of its attempts that count. It has none if it is out."""

    candidate: Candidate = field(kw_only=True)
    attempts: tuple[Row, ...] = ()
    is_guest: bool = False  # the others also race for first place among themselves

    @classmethod
    def of(cls, result: Result, shape: Shape, attempts: Iterable[Row] = (), is_guest: bool = False) -> Self:
        candidate = result.variant.render(shape, result.config)
        return cls(result.variant, result.config, (), tuple(attempts), is_guest, candidate=candidate)

    @property
    def key(self) -> tuple[str, str]:
        return self.candidate.variant, self.candidate.code

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.attempts if row.status != "ok"]


class Round(NamedTuple):
    number: int
    entrants: list[Entrant]
    due: int  # rounds that are certain to be needed, with this one

    @property
    def is_for_newcomers(self) -> bool:
        """An entrant's first round has the stress and the tests, and so may put it out."""
        return not all(entrant.attempts for entrant in self.entrants)

    def turns(self, entrants: Sequence[Entrant]) -> Iterator[tuple[Entrant, int]]:
        """Each with a round's number. The later rounds that a verdict needs start together."""
        for number in range(self.number, self.number + (1 if self.is_for_newcomers else self.due)):
            yield from ((entrant, number) for entrant in entrants[:: -1 if number % 2 else 1])


# It yields a row for each measurement that it makes, and none if it can make no more.
Measure = Callable[[Round], Iterable[Row]]


@dataclass(frozen=True)
class Standings:
    entrants: list[Entrant]  # as they were entered
    order: list[Entrant]  # the verdict: those that are not out, the winner first
    cut_short: bool = False  # time ran out while the order was still open

    @property
    def noise(self) -> float:
        return max((entrant.noise for entrant in self.order), default=1.0)


def race(
    entrants: Sequence[Entrant],
    incumbents: Sequence[Result],
    measure: Measure,
    rule: StoppingRule,
    recorder: Recorder | None = None,
) -> Standings:
    """Entrants may come with attempts, and the race then goes on from those.

    The first incumbent is the shape's best, and any others are the bests of some variants. With a
    `recorder`, each row is stored as it comes, together with the verdict so far.
    """
    applies = recorder.index.applies if recorder else lambda row: True
    standings = _standings(entrants, incumbents, applies)
    clock, job_s = Budget().start(), 0.0
    first = _next_round(entrants)
    while racers := _still_open(standings, rule):
        number = _next_round(standings.entrants)
        if rule.is_too_long(number - first):
            break
        is_late = rule.is_out_of_time(number - first, clock.elapsed_s, job_s * len(racers))
        if is_late and not (number - first < 2 * FEWEST_PAIRS and _is_about_to_turn(standings.order)):
            return replace(standings, cut_short=True)
        started_s, rows = clock.elapsed_s, []
        for row in measure(Round(number, racers, max(rule.fewest_rounds - (number - first), 1))):
            standings = _standings(_with_attempt(standings.entrants, row), incumbents, applies)
            if recorder:
                recorder.store(_with_verdict(row, standings))
            rows.append(row)
        if not rows or any(map(rule.ends_at, rows)):
            break
        job_s = (clock.elapsed_s - started_s) / len(rows)
        if not rule.admits_late:
            standings = replace(standings, entrants=[it for it in standings.entrants if it.attempts])
    return standings


def needs_a_round(entrants: Sequence[Entrant], incumbents: Sequence[Result], rule: StoppingRule) -> bool:
    """Whether `race` would measure anything."""
    return bool(_still_open(_standings(entrants, incumbents, lambda row: True), rule))


def _still_open(standings: Standings, rule: StoppingRule) -> list[Entrant]:
    """Those whose place is still open, each with the leader that it is measured against."""
    keys = {entrant.key for entrant in standings.entrants if not entrant.attempts}

    def is_open(leader: Entrant, rival: Entrant) -> bool:
        keeps_running_short = any(len(it.attempts) >= len(it.rows) + FEWEST_PAIRS for it in (leader, rival))
        return not keeps_running_short and rule.is_open(leader, rival, standings.noise)

    hosts = [entrant for entrant in standings.order if not entrant.is_guest]
    for leader, *others in filter(None, (standings.order, hosts)):
        rivals = {rival.key for rival in others if is_open(leader, rival)}
        if keys or rivals or len(leader.attempts) < rule.fewest_rounds:
            keys |= {*rivals, leader.key}
    return [entrant for entrant in standings.entrants if entrant.key in keys]


def _is_about_to_turn(order: Sequence[Entrant]) -> bool:
    """Noise has kept a rival from a verdict, though its slowest round is well ahead of the leader's best."""
    figures = [[row.latency_us or 0.0 for row in entrant.rows] for entrant in order]
    return any(max(rival) * NOISY < min(figures[0]) for rival in figures[1:])


def _standings(
    entrants: Sequence[Entrant], incumbents: Sequence[Result], applies: Callable[[Row], bool]
) -> Standings:
    passes = [
        [row for row in entrant.attempts if row.status == "ok" and applies(row)]
        if all(row.ran_short for row in entrant.failures)
        else []
        for entrant in entrants
    ]
    # If memory ran short, some had a smaller flush, and their figures cannot stand beside the rest.
    protocols = [row.protocol for rows in passes for row in rows]
    usual = max(dict.fromkeys(protocols), key=protocols.count, default="")
    entrants = [
        replace(entrant, rows=tuple(row for row in rows if row.protocol == usual))
        for entrant, rows in zip(entrants, passes, strict=True)
    ]
    # Every place is awarded, so that the next in line is known if the winner is retired or fails later.
    left, order = [entrant for entrant in entrants if entrant.rows], list[Entrant]()
    entered = {entrant.candidate.code for entrant in left}
    seniors = [code for incumbent in incumbents if (code := incumbent.rows[0].code) in entered]
    while left:
        order.append(_winner(left, seniors if order else seniors[:1]))
        left = [entrant for entrant in left if entrant is not order[-1]]
    return Standings(entrants, order)


def _winner(entrants: Sequence[Entrant], seniors: Sequence[str]) -> Entrant:
    """An earlier best, else a file as written, unless another is shown to be faster."""
    # Nothing can be shown about one that was dropped early, so it would never lose.
    enough = min(max(len(entrant.rows) for entrant in entrants), FEWEST_PAIRS)
    tie_us = min(mean_latency(entrant.rows) for entrant in entrants) * (1 + MARGIN)

    def precedence(entrant: Entrant) -> tuple[int, bool, bool, float, int, float]:
        """Of those that tie, the one that changes the fewest values, since each change is a risk."""
        seniority = [*seniors, entrant.candidate.code].index(entrant.candidate.code)
        us, changes = mean_latency(entrant.rows), len(entrant.rows[0].details.get("edits", ()))
        return seniority, len(entrant.rows) < enough, not entrant.is_as_written, max(us, tie_us), changes, us

    def beats_leader(rival: Entrant) -> bool:
        estimate = difference(leader.rows, rival.rows)
        return estimate is not None and estimate.verdict == "faster"

    leader, *others = sorted(entrants, key=precedence)
    while faster := next(filter(beats_leader, others), None):
        leader, others = faster, [other for other in others if other is not faster]
    return leader


def _with_attempt(entrants: Sequence[Entrant], row: Row) -> list[Entrant]:
    return [
        replace(entrant, attempts=(*entrant.attempts, row))
        if entrant.key == (row.variant, row.code)
        else entrant
        for entrant in entrants
    ]


def _with_verdict(row: Row, standings: Standings) -> Row:
    """`results/winners.py` reads it. An entrant goes by its latest row, since its name may change."""
    standing = [entrant.rows[-1].id for entrant in standings.order if len(entrant.rows) >= FEWEST_PAIRS]
    return row._replace(extra=canonical_json({**row.details, "standing": standing}))


def _next_round(entrants: Sequence[Entrant]) -> int:
    rows = (row for entrant in entrants for row in entrant.attempts)
    return max((row.details.get("round", -1) + 1 for row in rows), default=0)
