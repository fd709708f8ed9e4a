"""The pool of like cards on which every target runs its jobs. It alone places a job, or runs one again."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace

from harness.errors import UserError
from harness.memory import says_memory_ran_out
from harness.records import Job, Measurement
from harness.targets.admission import Admission, Place
from harness.targets.host import Host, Transport, card_name
from harness.targets.target import PATIENCE_S, CardLost, HostLost, TargetLost
from harness.toolchains.torch_api.sources import names_torch_in_cpp

_MOST_LOSSES = 3  # of hosts under one job, before the job is blamed
_MOST_JOBS = 1024
_PAUSE_S = 5.0  # after a failed try for a host
_AT_RUN_TIME = ("wrong", "runtime_error", "crash")


class Pool:
    def __init__(
        self,
        name: str,
        transport: Transport,
        note: Callable[[str], None] = lambda _: None,
        jobs: int | None = None,
        modules: Sequence[str] = (),
        patience_s: float = PATIENCE_S,
    ) -> None:
        """It uses the commonest kind of GPU. Like hosts have the same of the `modules`."""
        self.name, self._transport, self._note = name, transport, note
        self._modules, self._patience_s = modules, patience_s
        self._most_jobs = min(jobs or _MOST_JOBS, _MOST_JOBS)
        self._threads, self._admission = ThreadPoolExecutor(self._most_jobs), Admission()
        self._choosing, self._noting, self._closed = threading.Lock(), threading.Lock(), threading.Event()
        self._is_usable: dict[Host, bool] = {}
        self._reported_lost: set[Host] = set()
        self._last_refusal = ""
        self._finalists_card: str | None = None
        self._finalists_have_met = False
        self._stand_in_suffices: dict[str, bool] = {}  # by variant
        if not (kinds := {host: self._traits(host) for host in transport.hosts()}):
            raise TargetLost(f"lost the target {name} just after reaching it")
        counts = Counter(kinds.values())
        self._model = min(
            kinds, key=lambda host: (host.devices[0].kind == "cpu", -counts[kinds[host]], kinds[host])
        )
        self.device = self._model.devices[0]

    def evaluate(self, jobs: Iterable[Job]) -> Iterator[Measurement]:
        waiting, shape = iter(jobs), ""
        running: set[Future[Measurement]] = set()
        while True:
            width = sum(self._admission.width(host, shape) for host in self._usable())
            job = next(waiting, None) if len(running) < min(width or 1, self._most_jobs) else None
            if job is not None:
                running.add(self._threads.submit(self._measure, job))
                shape = job.shape.key
            elif not running:
                return
            done, running = wait(running, timeout=None if job is None else 0, return_when=FIRST_COMPLETED)
            if self._closed.is_set():  # another thread did that, and so no failure is the job's own
                raise InterruptedError
            for future in sorted(done, key=lambda future: future.exception() is not None):
                if isinstance(future.exception(), CardLost):
                    self._finalists_card, self._finalists_have_met = None, False
                yield future.result()

    def fingerprints(self, names: Sequence[str]) -> Mapping[str, str]:
        """Of dependencies, on the machine where the finalists will meet."""
        return self._model.fingerprints(names)

    def close(self) -> None:
        self._closed.set()
        self._transport.close()
        self._threads.shutdown(wait=False)  # cancelling a job would not wake a thread that waits for it

    def join(self) -> None:
        """After `close`, waits until every job has ended."""
        self._threads.shutdown()

    def _measure(self, job: Job) -> Measurement:
        """Until a variant has passed with the stand-in for torch's headers, it fails only with the real."""
        variant = job.candidate.label
        if job.stage != "screen" or not names_torch_in_cpp(job.candidate.source):
            return self._run_with_room(job)
        if self._stand_in_suffices.get(variant) is False:
            return self._run_with_room(replace(job, with_real_headers=True))
        measurement = self._run_with_room(job)
        if measurement.status == "ok":
            self._stand_in_suffices[variant] = True
        elif measurement.status in _AT_RUN_TIME and not self._stand_in_suffices.get(variant):
            measurement = self._run_with_room(replace(job, with_real_headers=True))
            if measurement.status == "ok":
                self._stand_in_suffices[variant] = False
        return measurement

    def _run_with_room(self, job: Job) -> Measurement:
        """One that ran out of memory beside others runs again alone. If it then fits, they were too many."""
        measurement, place = self._run(job, alone=False)
        if place.crowd == 1 or not says_memory_ran_out(measurement.message):
            return measurement
        measurement, _ = self._run(job, alone=True)
        if not says_memory_ran_out(measurement.message):
            self._admission.was_too_crowded(place, job.shape.key)
        return replace(measurement, extra={**measurement.extra, "out_of_memory_among": place.crowd})

    def _run(self, job: Job, alone: bool) -> tuple[Measurement, Place]:
        """One whose host is lost runs again on another."""
        lost: list[Host] = []
        while len(lost) < _MOST_LOSSES:
            place = self._admission.take(lambda: self._cards_for(job, lost), job.shape.key, alone)
            try:
                measurement = place.host.run(place.card, job)
            except HostLost:
                lost.append(place.host)
                self._report_loss(place.host)
                continue
            finally:
                self._admission.leave(place)
            self._finalists_have_met |= job.stage == "confirm"
            return replace(measurement, extra={**measurement.extra, **self._origin(place)}), place
        message = f"{_MOST_LOSSES} workers in a row were lost while they ran it"
        return Measurement(job, "crash", message=message, extra={"lost_workers": _MOST_LOSSES}), place

    def _cards_for(self, job: Job, lost: Collection[Host]) -> list[tuple[Host, int]]:
        """Finalists all meet on one card, since even like cards differ."""
        deadline = time.monotonic() + self._patience_s
        with self._choosing:
            hosts = self._await_hosts(lost, deadline)
            cards = [(host, card) for host in hosts for card in range(len(host.devices))]
            if job.stage != "confirm":
                return cards
            names = [card_name(host.machine, host.devices[card]) for host, card in cards]
            if self._finalists_card not in names:
                if self._finalists_have_met:
                    raise CardLost(f"lost {self._finalists_card}, the card on which the finalists met")
                self._finalists_card = names[0]
            return [card for card, name in zip(cards, names, strict=True) if name == self._finalists_card]

    def _await_hosts(self, lost: Collection[Host], deadline: float) -> list[Host]:
        while not self._closed.is_set():
            if hosts := [host for host in self._usable() if host not in lost]:
                self._last_refusal = ""
                return hosts
            if time.monotonic() > deadline:
                lack = f"there has been no worker with {self.device.name} for {self._patience_s:g} s"
                raise TargetLost(lack + self._last_refusal)
            try:
                self._transport.reach()
            except TargetLost:
                raise
            except UserError as error:
                self._last_refusal = f": {error}"
                self._closed.wait(_PAUSE_S)
        raise InterruptedError

    def _usable(self) -> list[Host]:
        hosts = self._transport.hosts()
        with self._noting:
            for host in hosts:
                if host not in self._is_usable:
                    self._is_usable[host] = not (difference := self._difference(host))
                    if difference:
                        self._note(f"not using {host.label}: {difference}")
        return [host for host in hosts if self._is_usable[host]]

    def _report_loss(self, host: Host) -> None:
        with self._noting:
            if host not in self._reported_lost and not self._closed.is_set():
                self._reported_lost.add(host)
                self._note(f"lost {host.label}; its unfinished trials will run again")

    def _traits(self, host: Host) -> tuple[tuple[str, str], ...]:
        """What must be equal for two cards' results to be pooled."""
        device = host.devices[0]
        software = sorted((name, version) for name, version in device.environment.items() if name != "cpu")
        modules = [
            (f"the module {name}", "installed") for name in self._modules if name in (device.modules or ())
        ]
        return ("the device", f"{device.name} ({device.arch})"), *software, *modules

    def _difference(self, host: Host) -> str | None:
        its, ours = dict(self._traits(host)), dict(self._traits(self._model))
        for trait in ours | its:
            if (there := its.get(trait, "missing")) != (here := ours.get(trait, "missing")):
                return f"{trait} is {there} there, and {here} in this run"
        return None

    def _origin(self, place: Place) -> dict[str, str | int]:
        """Every row gets `self.device`'s environment, in which only the host's CPU can be another's."""
        host, device = place.host, place.host.devices[place.card]
        if not host.machine:
            return {"card": device.index} if len(host.devices) > 1 else {}
        cpu, usual_cpu = (card.environment.get("cpu", "") for card in (device, self.device))
        return {"card": card_name(host.machine, device), **({} if cpu == usual_cpu else {"cpu": cpu})}
