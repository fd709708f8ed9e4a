"""A driver's link to the scheduler: who is there, and tasks that end when their worker does."""

import contextlib
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from distributed import Future, KilledWorker

from harness.targets.cluster import plugin as plugin
from harness.targets.cluster.connection import SILENCE_S, connect
from harness.targets.cluster.endpoint import Endpoint
from harness.targets.cluster.plugin import Card, Refusal
from harness.targets.target import TargetLost

POLL_S = 0.2
_LOOK_S = 1.0  # between two looks at whether the link has ended
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Member:
    """One Dask worker."""

    address: str
    slots: int  # jobs that it takes at once
    visit: str
    answer: Card | Refusal | None = field(compare=False)  # None until it has given one


class SchedulerLink:
    def __init__(self, scheduler: Endpoint, modules: Sequence[str]) -> None:
        """`modules` are those that each worker is asked whether it has."""
        self.scheduler = scheduler
        self._greet = partial(plugin.greet, drivers_dialect=plugin.dialect(), modules=modules)
        self._client = connect(scheduler)
        self._greetings: dict[str, Future[Card | Refusal]] = {}  # by address
        self._members: dict[str, Member] = {}
        self._tasks: dict[Future[Any], str] = {}  # with their worker's address
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def members(self) -> list[Member]:
        if self._ended.is_set():
            raise self._loss()
        return list(self._members.values())

    def run(self, member: Member, task: Callable[[], _Result]) -> _Result | None:
        """None if the worker was lost."""
        try:
            future = self._submit(task, f"trial-{uuid.uuid4().hex}", member.address)
            self._tasks[future] = member.address
            try:
                return self._result(future)
            finally:
                del self._tasks[future]
        except KilledWorker:
            return None
        except Exception as error:
            if self._ended.is_set() or self._client.status != "running":
                raise self._loss() from None
            if not isinstance(error, CancelledError | OSError):
                raise
            if member.address in self._members:  # so it was not we who cancelled it
                raise self._loss() from None
            return None

    def close(self) -> None:
        """Cancels every task, and ends the visits."""
        self._ended.set()
        with contextlib.suppress(Exception):  # the scheduler may be past saying goodbye to
            self._client.close(timeout=2)

    def _submit(self, task: Callable[[], _Result], key: str, address: str) -> "Future[_Result]":
        return self._client.submit(task, key=key, workers=[address])

    def _result(self, future: "Future[_Result]") -> _Result:
        """A client that is too slow to close never cancels its futures, so no wait may be endless."""
        while not future.done():
            if self._ended.is_set():
                raise self._loss()
            with contextlib.suppress(TimeoutError):
                future.exception(timeout=_LOOK_S)
        return future.result(timeout=2 * SILENCE_S)  # a silent worker is given up first

    def _watch(self) -> None:
        # However the connection fails, `members` and `run` report it.
        with contextlib.suppress(Exception):
            while self._client.status == "running":
                slots = self._client.nthreads(callback_timeout=SILENCE_S)
                self._members = {address: self._member(address, slots[address]) for address in sorted(slots)}
                # Dask would keep these waiting for their worker to come back.
                if orphans := [task for task, address in self._tasks.copy().items() if address not in slots]:
                    self._client.cancel(orphans)
                if self._ended.wait(POLL_S):
                    return
        self.close()

    def _member(self, address: str, slots: int) -> Member:
        if (known := self._members.get(address)) is None:
            visit = f"visit-{uuid.uuid4().hex}"
            self._greetings[address] = self._submit(partial(self._greet, visit), visit, address)
            return Member(address, slots, visit, None)
        greeting, answer = self._greetings[address], known.answer
        if answer is None and greeting.done():
            try:
                answer = greeting.result(timeout=5)
            except TimeoutError:  # it has died since
                pass
            except Exception as error:
                answer = Refusal(f"{type(error).__name__}: {error}; is kernel-harness installed there?")
        return Member(address, slots, known.visit, answer)

    def _loss(self) -> TargetLost:
        return TargetLost(f"lost the scheduler at {self.scheduler}")
