"""Both ends of a call to the `LocalHost` of another machine. Replies are plain data, which JSON can carry."""

import importlib.metadata
import importlib.util
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.records import Device, Job, Limits, Measurement, Problem
from harness.targets.host import Host
from harness.targets.target import HostLost

Call = tuple[Any, ...]  # the name of a method of `Host`, and its arguments
Reply = Mapping[str, Any]  # it has an `answer` or an `error`, or neither if the host was lost


@dataclass(frozen=True)
class Opening:
    """What the other machine is told first."""

    problem: Problem
    limits: Limits
    devices: tuple[str, ...]
    jobs: int | None
    modules: tuple[str, ...]  # that the variants need

    def without_our_paths(self) -> "Opening":
        return replace(self, problem=replace(self.problem, paths={}, starter=None))


class RemoteHost(Host):
    def __init__(self, label: str, described: Reply, ask: Callable[[Call], Reply], problem: Problem) -> None:
        self.label, self._ask, self._paths = label, ask, problem.paths
        self.machine, self.jobs = str(described["machine"]), int(described["jobs"])
        modules = tuple(described["modules"])
        self.devices = [Device(**fields | {"modules": modules}) for fields in described["devices"]]

    def run(self, card: int, job: Job) -> Measurement:
        measurement = Measurement(job, **self._call("run", card, job))
        return replace(measurement, samples_us=tuple(measurement.samples_us))

    def fingerprints(self, names: Sequence[str]) -> Mapping[str, str]:
        return self._call("fingerprints", names)

    def _call(self, *call: object) -> dict[str, Any]:
        reply = self._ask(call)
        if "answer" in reply:
            return dict(reply["answer"])
        if not (error := reply.get("error")):
            raise HostLost(self.label)
        if path := self._paths.get(error["path"]):
            raise UserError(error["cause"], path, error["line"])
        there = UserError(error["cause"], Path(error["path"]) if error["path"] else None, error["line"])
        raise UserError(f"on {self.label}: {there}")


def describe(host: Host, machine: str, modules: Sequence[str]) -> Reply:
    importlib.invalidate_caches()  # one may have been installed since the last driver asked
    # A file that is given by its path is not among the variants, so all that can be listed is told too.
    found = {module.name for module in pkgutil.iter_modules()}.union(
        importlib.metadata.packages_distributions(), filter(importlib.util.find_spec, modules)
    )
    devices = list(map(asdict, host.devices))
    return {"machine": machine, "jobs": host.jobs, "devices": devices, "modules": sorted(found)}


def reply_to(call: Call, host: Host) -> Reply:
    try:
        answer = getattr(host, call[0])(*call[1:])
    except HostLost:
        return {}
    except Exception as error:
        return refusal(error)
    if isinstance(answer, Measurement):
        answer = {name: value for name, value in vars(answer).items() if name != "job"}
    return {"answer": answer}


def refusal(error: Exception) -> Reply:
    known = error if isinstance(error, UserError) else UserError(f"{type(error).__name__}: {error}")
    return {"error": {"cause": known.cause, "path": str(known.path or ""), "line": known.line}}
