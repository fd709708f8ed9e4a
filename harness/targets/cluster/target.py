"""The cluster target: the driver places each job on a card, and a Dask worker measures it there."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.errors import UserError
from harness.machine import is_named
from harness.records import CLUSTER, Device, Job, Limits, Measurement, Problem
from harness.targets.cluster import plugin as plugin
from harness.targets.cluster.link import POLL_S, Member, SchedulerLink
from harness.targets.cluster.plugin import Card, Refusal
from harness.targets.target import MOST_LOSSES, CardLost, TargetLost, as_they_finish, lost_too_often

PATIENCE_S = 60.0  # with no worker to use
_STRAGGLERS_S = 5.0  # at the start, for the other workers to answer once one has
_MOST_JOBS = 1024


class ClusterTarget:
    name = CLUSTER

    def __init__(
        self,
        link: SchedulerLink,
        problem: Problem,
        limits: Limits,
        wanted: Sequence[str],
        jobs: int | None,
        note: Callable[[str], None],
    ) -> None:
        """`wanted` are the words of --devices."""
        self._link, self._problem, self._limits, self._wanted, self._note = (
            link,
            problem,
            limits,
            wanted,
            note,
        )
        self._most_jobs = min(jobs or _MOST_JOBS, _MOST_JOBS)
        self._threads = ThreadPoolExecutor(self._most_jobs)
        self._room = threading.Condition()
        self._busy: Counter[Member] = Counter()
        self._passed_over: set[Member] = set()
        self._finalists_card: str | None = None
        self._finalists_have_met = False
        self.device = self._commonest_device()

    def evaluate(self, jobs: Iterable[Job]) -> Iterator[Measurement]:
        try:
            yield from as_they_finish(lambda job: self._threads.submit(self._measure, job), jobs, self._width)
        except CardLost:
            self._finalists_card, self._finalists_have_met = None, False
            raise

    def fingerprints(self, names: Sequence[str]) -> dict[str, str]:
        """Of dependencies, on the machine where the finalists will meet."""
        cards = self._usable()
        first = min(cards, key=lambda member: cards[member].name, default=None)
        return (first and self._link.run(first, partial(plugin.fingerprints, names))) or {}

    def close(self) -> None:
        self._link.close()
        self._threads.shutdown(cancel_futures=True)

    def _width(self) -> int:
        try:
            slots = sum(member.slots for member in self._usable())
        except TargetLost:  # the next job reports it, after those that have finished
            slots = 0
        return min(max(slots, 1), self._most_jobs)

    def _measure(self, job: Job) -> Measurement:
        lost: list[Member] = []
        problem = replace(self._problem, paths={}, starter=None)  # our paths mean nothing there
        while len(lost) < MOST_LOSSES:
            member, card = self._take_slot(job, lost)
            try:
                result = self._link.run(
                    member, partial(plugin.measure, member.visit, problem, self._limits, job)
                )
            finally:
                with self._room:
                    self._busy[member] -= 1
                    self._room.notify_all()
            if isinstance(result, Refusal):
                raise self._error(result, card)
            if result is not None:
                self._finalists_have_met |= job.stage == "confirm"
                return replace(result, job=job, extra={**result.extra, **self._origin(card)})
            lost.append(member)
            self._note(f"lost the worker on {card.name}; its trial will run again")
        return lost_too_often(job)

    def _take_slot(self, job: Job, lost: Collection[Member]) -> tuple[Member, Card]:
        deadline = time.monotonic() + PATIENCE_S
        with self._room:
            while time.monotonic() < deadline:
                if cards := {one: card for one, card in self._usable().items() if one not in lost}:
                    deadline = time.monotonic() + PATIENCE_S
                    able = self._for_finalists(cards) if job.stage == "confirm" else cards
                    member = min(able, key=lambda one: self._busy[one] / one.slots)
                    if self._busy[member] < member.slots:
                        self._busy[member] += 1
                        return member, cards[member]
                self._room.wait(POLL_S)
        raise TargetLost(
            f"{self._link.scheduler} has had no worker with {self.device.name} for {PATIENCE_S:g} s"
        )

    def _for_finalists(self, cards: dict[Member, Card]) -> dict[Member, Card]:
        """Finalists all meet on one card, since even like cards differ."""
        names = [card.name for card in cards.values()]
        if self._finalists_card not in names:
            if self._finalists_have_met:
                raise CardLost(f"lost {self._finalists_card}, the card on which the finalists met")
            self._finalists_card = min(names)
        return {member: card for member, card in cards.items() if card.name == self._finalists_card}

    def _usable(self) -> dict[Member, Card]:
        usable = {}
        for member, card in self._offered().items():
            if _traits(card.device) == _traits(self.device):
                usable[member] = card
            else:
                self._pass_over(member, f"{card.name}: {_difference(card.device, self.device)}")
        return usable

    def _offered(self) -> dict[Member, Card]:
        cards = {}
        for member in self._link.members():
            if isinstance(answer := member.answer, Refusal):
                self._pass_over(member, f"the worker at {member.address}: {answer.cause}")
            elif answer and (not self._wanted or any(_answers_to(answer, word) for word in self._wanted)):
                cards[member] = answer
        return cards

    def _pass_over(self, member: Member, why: str) -> None:
        with self._room:
            if member not in self._passed_over:
                self._passed_over.add(member)
                self._note(f"not using {why}")

    def _commonest_device(self) -> Device:
        """Of the GPUs, if there are any."""
        self._await_answers()
        if devices := [card.device for card in self._offered().values()]:
            counts = Counter(map(_traits, devices))
            return min(devices, key=lambda one: (one.kind == "cpu", -counts[_traits(one)], _traits(one)))
        answers = [member.answer for member in self._link.members()]
        if cards := [f"{one.name} ({one.device.name})" for one in answers if isinstance(one, Card)]:
            raise UserError(f"--devices {','.join(self._wanted)} names none of: {', '.join(cards)}")
        remedy = f"start one with `harness cluster --join {self._link.scheduler}`"
        raise UserError(f"the scheduler has no worker that can run kernels; {remedy}")

    def _await_answers(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            answers = [member.answer for member in self._link.members()]
            if answers and all(answers):
                return
            if self._offered():
                deadline = min(deadline, time.monotonic() + _STRAGGLERS_S)
            time.sleep(POLL_S / 4)

    def _origin(self, card: Card) -> dict[str, str]:
        """Every row gets `self.device`'s environment, in which only the host's CPU can be another's."""
        cpu = card.device.environment.get("cpu", "")
        return {"card": card.name} | ({} if cpu == self.device.environment.get("cpu", "") else {"cpu": cpu})

    def _error(self, refusal: Refusal, card: Card) -> UserError:
        if refusal.path in self._problem.paths:
            return UserError(refusal.cause, self._problem.paths[refusal.path], refusal.line)
        error = UserError(refusal.cause, Path(refusal.path) if refusal.path else None, refusal.line)
        return UserError(f"on {card.machine}: {error}")


def _answers_to(card: Card, word: str) -> bool:
    return word in (card.machine, card.name) or is_named(card.device, word)


def _traits(device: Device) -> tuple[tuple[str, str], ...]:
    """What must be equal for two cards' results to be pooled."""
    software = sorted((name, version) for name, version in device.environment.items() if name != "cpu")
    modules = [(f"the module {name}", "installed") for name in device.modules or ()]
    return ("the device", f"{device.name} ({device.arch})"), *software, *modules


def _difference(device: Device, chosen: Device) -> str:
    its, ours = dict(_traits(device)), dict(_traits(chosen))
    trait = next(name for name in ours | its if its.get(name) != ours.get(name))
    return f"{trait} is {its.get(trait, 'missing')} there, and {ours.get(trait, 'missing')} in this run"
