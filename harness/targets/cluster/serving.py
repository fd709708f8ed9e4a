"""Offering this machine's devices to drivers elsewhere."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.errors import UserError
from harness.machine import default_jobs, every_device, pick, require_workers
from harness.public import Record
from harness.targets.cluster.endpoint import Endpoint, require_dask


@dataclass(frozen=True)
class Cluster(Record):
    scheduler: str
    workers: list[dict[str, str]]  # the names of each `card` and its `device`


def serve(
    here: Endpoint,
    join: Endpoint | None,
    target: str | None,
    devices: Sequence[str],
    jobs: int | None,
    name: str | None,
    ready: Callable[[Cluster], None],
    note: Callable[[str], None],
) -> None:
    """Until it is stopped: a scheduler unless there is one to `join`, and workers if there is a `target`.

    `jobs` is for each device, and `name` is this machine's.
    """
    if join and not target:
        raise UserError("--join with --no-workers leaves nothing to start")
    if join and here.is_loopback and not join.is_loopback:
        raise UserError(
            f"the scheduler must reach these workers; pass --host with an address that {join} can"
        )
    require_dask()
    from harness.targets.cluster.node import run_node
    from harness.targets.cluster.plugin import CardPlugin, machine_cache

    cards = []
    if target:
        require_workers()
        chosen = pick(every_device(target, machine_cache()), devices)
        cards = [CardPlugin(name or platform.node(), device) for device in chosen]
    slots = jobs or max(default_jobs() // max(len(cards), 1), 1)
    workers = [{"card": card.label, "device": card.device.name} for card in cards]
    run_node(here, join, cards, slots, lambda scheduler: ready(Cluster(str(scheduler), workers)), note)
