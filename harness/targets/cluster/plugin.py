"""A Dask worker's side: one card, on which each visiting driver gets a local host of its own.

Kernels run in that host's child processes. So a crash is a measurement like any other, and
Dask, which reruns a task whose worker dies, never hears of it.
"""

import platform
import threading
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distributed import WorkerPlugin, get_worker

from harness import records
from harness.errors import UserError
from harness.machine import local_devices, require_workers
from harness.records import Device, digest
from harness.targets.host import card_name
from harness.targets.remote_host import Call, Opening, Reply, describe, refusal, reply_to
from harness.workspace import Workspace

if TYPE_CHECKING:  # a driver imports this module too, and these need Linux
    from harness.targets.local import LocalHost
    from harness.targets.processes import ForkServer

_GREETING = threading.Lock()


class CardPlugin(WorkerPlugin):
    name = "kernel-harness"

    def __init__(self, machine: str, device: Device) -> None:
        self._machine, self.device, self.label = machine, device, card_name(machine, device)
        self.visits: dict[str, LocalHost] = {}
        self._server: ForkServer | None = None

    def admit(self, visit: str, opening: Opening, jobs: int) -> Reply:
        from harness.targets.local import LocalHost
        from harness.targets.processes import ForkServer

        # It outlives the visit, so that only the first waits for torch to be imported.
        if self._server is None or not self._server.is_alive:
            self._server = ForkServer(hide_gpus=self.device.kind == "cpu")
        host = LocalHost(opening.problem, [self.device], machine_cache(), opening.limits, jobs, self._server)
        self.visits[visit] = host
        return describe(host, self._machine, opening.modules)

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        """The scheduler releases a driver's results when it leaves, even by `kill -9`."""
        if finish in ("released", "cancelled", "forgotten") and (host := self.visits.pop(key, None)):
            threading.Thread(target=host.close).start()  # this is Dask's event loop


def dialect() -> str:
    """Differs between versions whose records differ."""
    travellers = (*filter(is_dataclass, vars(records).values()), Opening)
    return digest(repr([[field.name for field in fields(record)] for record in travellers]))


def machine_cache() -> Path:
    """A worker's machine needs no workspace."""
    return Workspace(Path.home()).cache()


def greet(visit: str, drivers_dialect: str, opening: Opening) -> Reply:
    """A task whose key is `visit`. The visit lasts for as long as the driver holds its result."""
    worker = get_worker()
    try:
        if drivers_dialect != dialect():
            raise UserError("it has another version of kernel-harness; install the same one on both")
        with _GREETING:
            if CardPlugin.name not in worker.plugins:  # `harness cluster` did not start this worker
                require_workers()
                device = local_devices("auto", machine_cache())[0]
                worker.plugins[CardPlugin.name] = CardPlugin(platform.node(), device)
            return {"answer": _plugin().admit(visit, opening, worker.state.nthreads)}
    except UserError as error:
        return refusal(error)


def answer(visit: str, call: Call) -> Reply:
    """A task."""
    return reply_to(call, host) if (host := _plugin().visits.get(visit)) else {}


def _plugin() -> CardPlugin:
    plugin = get_worker().plugins[CardPlugin.name]
    assert isinstance(plugin, CardPlugin)
    return plugin
