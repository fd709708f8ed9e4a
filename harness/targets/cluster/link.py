"""Dask as a transport: each of the scheduler's workers is a host, whose tasks end when it does."""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial

from distributed import Future, KilledWorker

from harness.errors import UserError
from harness.machine import is_named
from harness.targets.cluster import plugin as plugin
from harness.targets.cluster.connection import SILENCE_S, connect
from harness.targets.cluster.endpoint import Endpoint
from harness.targets.host import Host, card_name
from harness.targets.remote_host import Call, Opening, RemoteHost, Reply
from harness.targets.target import PATIENCE_S, TargetLost

_POLL_S = 0.2
_LOOK_S = 1.0  # between two looks at whether the link has ended
_STRAGGLERS_S = 5.0  # at the start, for the other workers to answer once one has


class SchedulerLink:
    def __init__(self, scheduler: Endpoint, opening: Opening, note: Callable[[str], None]) -> None:
        self._scheduler, self._opening, self._note = scheduler, opening, note
        self._client = connect(scheduler)
        self._greetings: dict[str, Future[Reply]] = {}  # by the address of each worker that is there
        self._answered: dict[str, Host | None] = {}  # None for one that refused
        self._tasks: dict[Future[Reply], str] = {}  # with their worker's address
        self._ended = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def await_workers(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline and not (
            self._greetings and self._greetings.keys() <= {*self._answered}
        ):
            if self.hosts():
                deadline = min(deadline, time.monotonic() + _STRAGGLERS_S)
            self.reach()
        if self.hosts():
            return
        if cards := [f"{_name(host)} ({host.devices[0].name})" for host in self._present()]:
            raise UserError(f"--devices {','.join(self._opening.devices)} names none of: {', '.join(cards)}")
        remedy = f"start one with `harness cluster --join {self._scheduler}`"
        raise UserError(f"the scheduler has no worker that can run kernels; {remedy}")

    def hosts(self) -> Sequence[Host]:
        wanted = self._opening.devices
        return [
            host for host in self._present() if not wanted or any(answers_to(host, word) for word in wanted)
        ]

    def reach(self) -> None:
        """Workers come of themselves."""
        if self._ended.wait(_POLL_S):
            raise self._loss()

    def run(self, address: str, task: Callable[[], Reply]) -> Reply:
        try:
            future = self._client.submit(task, key=f"trial-{uuid.uuid4().hex}", workers=[address])
            self._tasks[future] = address
            try:
                return self._result(future)
            finally:
                del self._tasks[future]
        except KilledWorker:
            return {}
        except Exception as error:
            if self._ended.is_set() or self._client.status != "running":
                raise self._loss() from None
            if not isinstance(error, CancelledError | OSError):
                raise
            if address in self._greetings:  # so it was not we who cancelled it
                raise self._loss() from None
            return {}

    def close(self) -> None:
        """Cancels every task, and ends the visits."""
        self._ended.set()
        with contextlib.suppress(Exception):  # the scheduler may be past saying goodbye to
            self._client.close(timeout=2)

    def _present(self) -> list[Host]:
        addresses = () if self._ended.is_set() else self._greetings
        return sorted(filter(None, map(self._answered.get, addresses)), key=_name)

    def _result(self, future: "Future[Reply]") -> Reply:
        """A client that is too slow to close never cancels its futures, so no wait may be endless."""
        while not future.done():
            if self._ended.is_set():
                raise self._loss()
            with contextlib.suppress(TimeoutError):
                future.exception(timeout=_LOOK_S)
        return future.result(timeout=2 * SILENCE_S)  # a silent worker is given up first

    def _watch(self) -> None:
        # However the connection fails, `reach` and `run` report it.
        with contextlib.suppress(Exception):
            while self._client.status == "running":
                present = self._client.nthreads(callback_timeout=SILENCE_S)
                self._greetings = {
                    address: self._greetings.get(address) or self._greet(address) for address in present
                }
                for address, greeting in self._greetings.items():
                    if address not in self._answered and greeting.done():
                        self._hear(address, greeting)
                # Dask would keep these waiting for their worker to come back.
                if orphans := [
                    task for task, address in self._tasks.copy().items() if address not in present
                ]:
                    self._client.cancel(orphans)
                if self._ended.wait(_POLL_S):
                    return
        self.close()

    def _greet(self, address: str) -> "Future[Reply]":
        self._answered.pop(address, None)  # a new worker may have an old one's port
        visit = f"visit-{uuid.uuid4().hex}"
        task = partial(plugin.greet, visit, plugin.dialect(), self._opening.without_our_paths())
        return self._client.submit(task, key=visit, workers=[address])

    def _hear(self, address: str, greeting: "Future[Reply]") -> None:
        def ask(call: Call) -> Reply:
            return self.run(address, partial(plugin.answer, str(greeting.key), call))

        try:
            reply = greeting.result(timeout=5)
        except TimeoutError:  # it has died since
            return
        except Exception as error:
            reply = {
                "error": {
                    "cause": f"{type(error).__name__}: {error}; is this kernel-harness installed there?"
                }
            }
        if "error" in reply:
            self._note(f"not using the worker at {address}: {reply['error']['cause']}")
            self._answered[address] = None
        else:
            host = RemoteHost("", reply["answer"], ask, self._opening.problem)
            host.label, self._answered[address] = f"the worker {_name(host)}", host

    def _loss(self) -> TargetLost:
        return TargetLost(f"lost the scheduler at {self._scheduler}")


def answers_to(host: Host, word: str) -> bool:
    """To a word of --devices."""
    return word in (host.machine, _name(host)) or is_named(host.devices[0], word)


def _name(host: Host) -> str:
    return card_name(host.machine, host.devices[0])
