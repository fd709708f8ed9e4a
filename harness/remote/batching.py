"""Who takes each shape's seat in the next upload to the judge.

An upload takes minutes, so each shape's search is rebuilt from the store for every one. A restart
is then no different from carrying on.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Literal, NamedTuple

from harness.records import Candidate, Shape
from harness.remote.backlog import Backlog
from harness.remote.bisect import Seat
from harness.results.index import Ledger
from harness.results.ranking import ranking
from harness.results.result import Standing, mean_latency
from harness.results.rows import Row
from harness.search.screening import Screening
from harness.search.study import Study
from harness.variants.variant import Variant

PROTOCOL = "judge/benchmark"
_CONTENDERS = 3
_WITHIN_DRIFT = 1.10  # the judge's runs differ by 3 to 6%
_RUNS_OF_A_CONTENDER = 3
_MOST_RULINGS = 24  # for one seat, since a gate may take seconds over each


class Ruling(NamedTuple):
    """A deferred candidate would run, but gets a seat only when no other is admitted. A ban rejects
    every configuration of its variant."""

    action: Literal["admit", "defer", "reject", "ban"]
    reason: str = ""


@dataclass
class Lane:
    """One shape's search."""

    ledger: Ledger
    device: str
    shape: Shape
    variants: Sequence[Variant]
    make_study: Callable[[Variant], Study]
    gate: Callable[[Candidate, Shape], Ruling]
    exhausted: bool = False
    rulings: dict[Seat, Ruling] = field(default_factory=dict)

    def screening(self) -> Screening:
        screening = Screening(
            self.ledger, self.device, self.shape, self.variants, self.make_study, is_settled
        )
        screening.count_earlier_turns()
        return screening

    def has_tried_everything(self) -> bool:
        """`exhausted` is learnt only by looking for another trial, which a run at its limit never does."""
        return self.exhausted or self.screening().propose() is None

    def waiting(self, backlog: Backlog) -> Seat | None:
        names = [variant.label for variant in self.variants]
        own = (seat for seat in backlog.unmeasured if seat.shape == self.shape.key)
        return next((seat for seat in own if seat.variant in names), None)

    def trial(self, taken: Collection[Seat]) -> Seat | None:
        """A candidate that the judge has not measured and that the gate lets through."""
        screening, deferred = self.screening(), list[Seat]()
        enough = len(self.rulings) + _MOST_RULINGS
        while len(self.rulings) < enough:
            if (job := screening.propose()) is None:
                self.exhausted = not deferred
                break
            candidate = job.candidate
            seat = Seat(self.shape.key, candidate.label, candidate.config, candidate.code)
            if seat in taken:
                continue
            match self._ruling(seat, candidate).action:
                case "admit":
                    return seat
                case "defer":
                    deferred.append(seat)
                case "reject":
                    screening.tell(job, None)
                case "ban":
                    screening.withdraw(candidate.label)
        return next(iter(deferred), None)

    def leaders(self, count: int, chosen_only: bool = True) -> list[Standing]:
        names = [variant.name for variant in self.variants] if chosen_only else None
        return list(islice(ranking(self.ledger, self.device, self.shape, "judge", names), count))

    def repeat(self) -> Seat | None:
        """A leader that is too close to another for the runs so far to tell them apart."""
        leaders = self.leaders(_CONTENDERS)
        close = [
            one for one in leaders if mean_latency(one.rows) <= _WITHIN_DRIFT * mean_latency(leaders[0].rows)
        ]
        short = [one for one in close if len(one.rows) < _RUNS_OF_A_CONTENDER] if len(close) > 1 else []
        return self._seat(min(short, key=lambda one: len(one.rows)), True) if short else None

    def filler(self, fallback: Standing | None) -> Seat | None:
        """The safest there is, for a seat that must not be empty."""
        if leaders := self.leaders(1, chosen_only=False):
            return self._seat(leaders[0], True)
        if fallback is None:
            return None
        candidate = fallback.variant.render(self.shape, fallback.config)
        rows = (row for row in self.ledger.of_variant(candidate.variant) if row.device == self.device)
        seat = self._seat(fallback, any((row.code, row.status) == (candidate.code, "ok") for row in rows))
        barred = self.ledger.objection(fallback.variant, self.shape, candidate.config, self.device)
        return None if barred or self._ruling(seat, candidate).action in ("reject", "ban") else seat

    def beside(self, seated: Sequence[Seat], fallback: Standing | None) -> Iterator[Seat]:
        """Candidates that may share a file with these, if the first choice cannot. New trials lead."""
        screening, known = self.screening(), list[Seat]()
        proposals = [job.candidate for job in islice(iter(screening.propose, None), _MOST_RULINGS)]
        borrowed = []
        for seat in seated:
            if variant := self.ledger.registry.get(seat.variant):
                common = {knob.name: seat.config[knob.name] for knob in variant.knobs if knob.shape is None}
                own = [one.config for one in proposals if one.label == variant.label]
                borrowed += [variant.render(self.shape, {**config, **common}) for config in (*own, {})]
        for candidate in (*borrowed, *proposals):
            seat = Seat(self.shape.key, candidate.label, candidate.config, candidate.code)
            rows = self.ledger.in_scope(self.device, self.shape).get(candidate.variant, ())
            statuses = {row.status for row in rows if row.code == candidate.code and is_settled(row)}
            variant = self.ledger.registry.get(candidate.label)
            if variant and variant.serves(self.shape, candidate.config) and not statuses - {"ok"}:
                known += [replace(seat, proven=True)] if statuses else []
                yield from [] if statuses else [seat]
        yield from known
        yield from (self._seat(one, True) for one in self.leaders(_MOST_RULINGS, chosen_only=False))
        yield from [self._seat(fallback, False)] if fallback else []

    def admits(self, seat: Seat) -> bool:
        variant = self.ledger.registry.get(seat.variant)
        return bool(
            variant
            and (
                seat.proven
                or self._ruling(seat, variant.render(self.shape, seat.config)).action in ("admit", "defer")
            )
        )

    def _ruling(self, seat: Seat, candidate: Candidate) -> Ruling:
        if seat not in self.rulings:
            self.rulings[seat] = self.gate(candidate, self.shape)
        return self.rulings[seat]

    def _seat(self, standing: Standing, proven: bool) -> Seat:
        variant, config = standing.variant, standing.variant.complete(self.shape, standing.config)
        return Seat(self.shape.key, variant.label, config, variant.code(self.shape, config), proven)


def next_seats(
    lanes: Sequence[Lane], needed: Collection[str], backlog: Backlog, fallback: Standing | None
) -> list[Seat]:
    """Empty if an upload would do nothing for the `needed` shapes, which are given by key."""
    fillers = [lane.filler(fallback) for lane in lanes]
    groups = [group for group in backlog.suspects if any(seat.shape in needed for seat in group)]
    for group in groups:
        suspects = {seat.shape: seat for seat in group}
        seats = [suspects.get(lane.shape.key) or filler for lane, filler in zip(lanes, fillers, strict=True)]
        # A lone suspect can be convicted only in proven company, which other uploads will provide.
        if len(group) > 1 or all(seat and (seat.proven or seat in group) for seat in seats):
            seated = _reachable(
                seat or lane.trial([*backlog]) for lane, seat in zip(lanes, seats, strict=True)
            )
            if any(seat in group for seat in seated):
                return seated
    useful = [lane.waiting(backlog) or lane.trial([*backlog]) or lane.repeat() for lane in lanes]
    seated = _reachable(seat or filler for seat, filler in zip(useful, fillers, strict=True))
    advances = any(seat in useful and seat.shape in needed for seat in seated)
    proves_company = bool(groups) and not all(seat.proven for seat in seated)
    return seated if advances or proves_company else []


def coexisting(
    seats: Sequence[Seat],
    lanes: Sequence[Lane],
    needed: Collection[str],
    fits: Callable[[list[Seat]], bool],
    fallback: Standing | None,
) -> list[Seat]:
    """Those that can share a file, with others in place of the rest. A shape is left out if none can."""
    if fits(list(seats)):
        return list(seats)
    by_shape = {lane.shape.key: lane for lane in lanes}

    def priority(seat: Seat) -> tuple[object, ...]:
        """Suspects keep their seats, and then the shapes take turns."""
        lane = by_shape[seat.shape]
        measured = {
            row.code for rows in lane.ledger.in_scope(lane.device, lane.shape).values() for row in rows
        }
        return not seat.incident, seat.shape not in needed, seat.proven, len(measured)

    seated: list[Seat] = []
    for seat in sorted(seats, key=priority):
        lane = by_shape[seat.shape]
        others = (
            one for one in lane.beside(list(seated), fallback) if fits([*seated, one]) and lane.admits(one)
        )
        seated += [seat] if fits([*seated, seat]) else islice(others, 1)
    return sorted(seated, key=lambda seat: list(by_shape).index(seat.shape))


def _reachable(seats: Iterable[Seat | None]) -> list[Seat]:
    """The evaluator stops at a shape that has nothing to run."""
    return list(filter(None, takewhile(bool, seats)))


def is_settled(row: Row) -> bool:
    """A figure from a ranked run cannot stand beside benchmark figures, so that code is measured again."""
    return row.status != "ok" or row.protocol == PROTOCOL
