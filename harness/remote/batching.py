"""Batching: an upload has a slot for each shape, and this chooses the candidate for each slot.

An upload takes minutes, so each shape's search is rebuilt from the store for every one. A restart
is then no different from carrying on.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile

from harness.records import Candidate, Shape
from harness.remote.admission import Gate
from harness.remote.backlog import Backlog
from harness.remote.bisect import Slot
from harness.results.index import ResultsIndex
from harness.results.ranking import ranking
from harness.results.result import Result, mean_latency
from harness.results.retry import is_settled
from harness.search.sampler.study import Study
from harness.search.screening import Screening
from harness.variants.space import Space
from harness.variants.variant import Variant

_CONTENDERS = 3
_WITHIN_DRIFT = 1.10  # the judge's runs differ by 3 to 6%
_RUNS_OF_A_CONTENDER = 3
_MOST_ADMISSIONS = 24  # for one slot, since the checks may take seconds over each


@dataclass
class ShapeSearch:
    """One shape's search."""

    index: ResultsIndex
    device: str
    shape: Shape
    variants: Sequence[Variant]
    make_study: Callable[[Space], Study]
    gate: Gate
    fallback: Result | None  # fills the slot until something there has passed
    exhausted: bool = False

    def screening(self) -> Screening:
        screening = Screening(self.index, self.device, self.shape, self.variants, self.make_study, is_settled)
        screening.count_earlier_turns()
        for variant in self.variants:
            screening.hold(variant.label, self.gate.unreached(variant, self.shape))
        return screening

    def has_tried_everything(self) -> bool:
        """`exhausted` is learnt only by looking for another trial, which a run at its limit never does."""
        return self.exhausted or self.screening().propose() is None

    def waiting(self, backlog: Backlog) -> Slot | None:
        names = [variant.label for variant in self.variants]
        own = (slot for slot in backlog.unmeasured if slot.shape == self.shape.key)
        return next((slot for slot in own if slot.variant in names), None)

    def trial(self, taken: Collection[Slot]) -> Slot | None:
        """A candidate that the judge has not measured and that is admitted."""
        screening, deferred, doubted = self.screening(), list[Slot](), list[Slot]()
        enough = len(self.gate.decided) + _MOST_ADMISSIONS
        while len(self.gate.decided) < enough:
            if (job := screening.propose()) is None:
                deferred = deferred or list(islice(filter(self.admits, doubted), 1))
                self.exhausted = not deferred
                break
            if (slot := self._slot(job.candidate)) in taken:
                continue
            if self.gate.is_doubted(slot):
                doubted.append(slot)  # for last, since it takes seconds to check
                screening.tell(job, None)
                continue
            match self.gate.action(slot, self.shape):
                case "admit":
                    return slot
                case "defer":
                    deferred.append(slot)
                case "reject":
                    screening.tell(job, None)
                case "ban":
                    screening.withdraw(slot.variant)
        return next(iter(deferred), None)

    def leaders(self, count: int, chosen_only: bool = True) -> list[Result]:
        names = [variant.name for variant in self.variants] if chosen_only else None
        return list(islice(ranking(self.index, self.device, self.shape, "judge", names), count))

    def repeat(self) -> Slot | None:
        """A leader that is too close to another for the runs so far to tell them apart."""
        leaders = self.leaders(_CONTENDERS)
        close = [
            leader
            for leader in leaders
            if mean_latency(leader.rows) <= _WITHIN_DRIFT * mean_latency(leaders[0].rows)
        ]
        short = (
            [leader for leader in close if len(leader.rows) < _RUNS_OF_A_CONTENDER] if len(close) > 1 else []
        )
        return self._slot_of(min(short, key=lambda leader: len(leader.rows)), True) if short else None

    def filler(self) -> Slot | None:
        """The safest there is, for a slot that must not be empty."""
        if leaders := self.leaders(1, chosen_only=False):
            return self._slot_of(leaders[0], True)
        if (fallback := self.fallback) is None:
            return None
        slot = self._slot_of(fallback, False)
        barred = self.index.blocking_failure(fallback.variant, self.shape, slot.config, self.device)
        if barred or self.gate.action(slot, self.shape) in ("reject", "ban"):
            return None
        rows = (row for row in self.index.of_variant(fallback.variant.name) if row.device == self.device)
        return replace(slot, proven=any((row.code, row.status) == (slot.code, "ok") for row in rows))

    def beside(self, placed: Sequence[Slot]) -> Iterator[Slot]:
        """Candidates that may share a file with these, if the first choice cannot. New trials lead."""
        screening, known = self.screening(), list[Slot]()
        proposals = [job.candidate for job in islice(iter(screening.propose, None), _MOST_ADMISSIONS)]
        borrowed = []
        for slot in placed:
            if variant := self.index.registry.get(slot.variant):
                common = {knob.name: slot.config[knob.name] for knob in variant.knobs if knob.shape is None}
                own = [proposal.config for proposal in proposals if proposal.label == variant.label]
                borrowed += [variant.render(self.shape, {**config, **common}) for config in (*own, {})]
        for candidate in (*borrowed, *proposals):
            slot = self._slot(candidate)
            rows = self.index.in_scope(self.device, self.shape).get(candidate.variant, ())
            statuses = {row.status for row in rows if row.code == candidate.code and is_settled(row)}
            variant = self.index.registry.get(candidate.label)
            if variant and variant.serves(self.shape, candidate.config) and not statuses - {"ok"}:
                known += [replace(slot, proven=True)] if statuses else []
                yield from [] if statuses else [slot]
        yield from known
        yield from (self._slot_of(best, True) for best in self.leaders(_MOST_ADMISSIONS, chosen_only=False))
        yield from [self._slot_of(self.fallback, False)] if self.fallback else []

    def admits(self, slot: Slot) -> bool:
        if self.index.registry.get(slot.variant) is None:
            return False
        return slot.proven or self.gate.action(slot, self.shape) in ("admit", "defer")

    def _slot(self, candidate: Candidate) -> Slot:
        return Slot(self.shape.key, candidate.label, candidate.config, candidate.code)

    def _slot_of(self, result: Result, proven: bool) -> Slot:
        variant, config = result.variant, result.variant.complete(self.shape, result.config)
        return Slot(self.shape.key, variant.label, config, variant.code(self.shape, config), proven)


def next_slots(searches: Sequence[ShapeSearch], needed: Collection[str], backlog: Backlog) -> list[Slot]:
    """Empty if an upload would do nothing for the `needed` shapes, which are given by key."""
    fillers = [search.filler() for search in searches]
    groups = [group for group in backlog.suspects if any(slot.shape in needed for slot in group)]
    for group in groups:
        suspects = {slot.shape: slot for slot in group}
        slots = [
            suspects.get(search.shape.key) or filler for search, filler in zip(searches, fillers, strict=True)
        ]
        # A lone suspect is found at fault only beside code that has passed, which other uploads will provide.
        if len(group) > 1 or all(slot and (slot.proven or slot in group) for slot in slots):
            placed = _reachable(
                slot or search.trial([*backlog]) for search, slot in zip(searches, slots, strict=True)
            )
            if any(slot in group for slot in placed):
                return placed
    useful = [search.waiting(backlog) or search.trial([*backlog]) or search.repeat() for search in searches]
    placed = _reachable(slot or filler for slot, filler in zip(useful, fillers, strict=True))
    advances = any(slot in useful and slot.shape in needed for slot in placed)
    proves_company = bool(groups) and not all(slot.proven for slot in placed)
    return placed if advances or proves_company else []


def coexisting(
    slots: Sequence[Slot],
    searches: Sequence[ShapeSearch],
    needed: Collection[str],
    clash: Callable[[list[Slot]], str],
) -> list[Slot]:
    """Those that can share a file, with others in place of the rest. A shape is left out if none can."""
    by_shape = {search.shape.key: search for search in searches}

    def priority(slot: Slot) -> tuple[object, ...]:
        """Suspects keep their slots, and then the shapes take turns."""
        search = by_shape[slot.shape]
        rows = chain.from_iterable(search.index.in_scope(search.device, search.shape).values())
        measured = {row.code for row in rows}
        return not slot.incident, slot.shape not in needed, slot.proven, len(measured)

    placed: list[Slot] = []
    for slot in sorted(slots, key=priority):
        search = by_shape[slot.shape]
        others = (
            other
            for other in search.beside(list(placed))
            if not clash([*placed, other]) and search.admits(other)
        )
        placed += islice(others, 1) if clash([*placed, slot]) else [slot]
    return sorted(placed, key=lambda slot: list(by_shape).index(slot.shape))


def _reachable(slots: Iterable[Slot | None]) -> list[Slot]:
    """The evaluator stops at a shape that has nothing to run."""
    return list(filter(None, takewhile(bool, slots)))
