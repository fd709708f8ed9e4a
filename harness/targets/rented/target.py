"""The target on a rented machine. If the link is lost it makes another, on which the trials run again."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.records import Job, Measurement
from harness.targets.rented.link import Link, LinkLost
from harness.targets.rented.protocol import Opening, Pipe
from harness.targets.target import MOST_LOSSES, CardLost, TargetLost, as_they_finish, lost_too_often

PATIENCE_S = 60.0  # for a new link
_PAUSE_S = 5.0


class RentedTarget:
    def __init__(
        self,
        name: str,
        machine: str,
        connect: Callable[[], Pipe],
        opening: Opening,
        note: Callable[[str], None],
    ) -> None:
        self.name, self._machine, self._connect, self._note = name, machine, connect, note
        self._paths = opening.problem.paths
        # Our paths mean nothing there.
        self._opening = replace(opening, problem=replace(opening.problem, paths={}, starter=None))
        self._link = self._new_link()
        self.device = self._link.device
        self._threads = ThreadPoolExecutor(self._link.width)
        self._linking, self._closed = threading.Lock(), threading.Event()
        self._given_up: TargetLost | None = None
        self._finalists_card: str | None = None

    def evaluate(self, jobs: Iterable[Job]) -> Iterator[Measurement]:
        width = self._link.width
        try:
            yield from as_they_finish(
                lambda job: self._threads.submit(self._measure, job), jobs, lambda: width
            )
        except CardLost:
            self._finalists_card = None
            raise

    def fingerprints(self, names: Sequence[str]) -> Mapping[str, str]:
        try:
            return self._answer(self._link.ask(list(names)))
        except LinkLost:
            raise TargetLost(f"lost {self._machine} just after reaching it") from None

    def close(self) -> None:
        self._closed.set()
        self._link.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _measure(self, job: Job) -> Measurement:
        for _ in range(MOST_LOSSES):
            link = self._live_link()
            if job.stage == "confirm" and self._finalists_card not in (None, link.card):
                raise CardLost(f"lost {self._finalists_card}, the card on which the finalists met")
            try:
                fields = self._answer(link.ask(job))
            except LinkLost:
                continue
            if job.stage == "confirm":
                self._finalists_card = link.card
            found = Measurement(job, **fields)
            card = f"{link.card}/{found.extra.get('card', link.device.index)}"
            return replace(found, samples_us=tuple(found.samples_us), extra={**found.extra, "card": card})
        return lost_too_often(job)

    def _answer(self, reply: Mapping[str, Any]) -> dict[str, Any]:
        if error := reply.get("error"):
            if path := self._paths.get(error["path"]):
                raise UserError(error["cause"], path, error["line"])
            there = UserError(error["cause"], Path(error["path"]) if error["path"] else None, error["line"])
            raise UserError(f"on {self._machine}: {there}")
        return dict(reply["answer"])

    def _live_link(self) -> Link:
        with self._linking:
            if self._link.lost.is_set() and not (self._given_up or self._closed.is_set()):
                self._note(
                    f"lost {self._machine}; reaching it again, where the unfinished trials will run again"
                )
                try:
                    self._link = self._replacement()
                except TargetLost as loss:
                    self._given_up = loss
            if self._closed.is_set():
                self._link.close()  # it may have been made since
                raise InterruptedError
            if self._given_up:
                raise self._given_up
            return self._link

    def _replacement(self) -> Link:
        deadline = time.monotonic() + PATIENCE_S
        while True:
            try:
                link = self._new_link()
                break
            except TargetLost:
                raise
            except UserError as error:
                if time.monotonic() > deadline or self._closed.wait(_PAUSE_S):
                    raise TargetLost(f"lost {self._machine}: {error}") from None
        old, new = (
            (one.name, one.arch, {**one.environment, "cpu": ""}) for one in (self.device, link.device)
        )
        if old != new:
            link.close()
            raise TargetLost(
                f"{self._machine} came back with another GPU or other software ({link.device.name})"
            )
        return link

    def _new_link(self) -> Link:
        return Link(self._connect(), self._opening, self._machine, self._note)
