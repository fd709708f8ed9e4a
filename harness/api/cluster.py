"""Offering this machine's devices to drivers elsewhere."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.errors import UserError
from harness.machine import default_jobs, every_device, pick, require_workers
from harness.records import Device
from harness.targets.cluster.endpoint import Endpoint, require_dask


@dataclass(frozen=True)
class ClusterOptions:
    target: str
    devices: Sequence[str]
    jobs: int | None  # for each device
    host: str
    port: int
    join: str | None  # the address of a scheduler, in place of starting one
    tls: Path | None
    name: str | None  # of this machine
    workers: bool


def serve(
    offer: ClusterOptions, ready: Callable[[str, dict[str, Device]], None], note: Callable[[str], None]
) -> None:
    """Until it is stopped. `ready` gets the scheduler's address, and the devices by their cards' names."""
    here = Endpoint.to_listen(offer.host, offer.port, offer.tls)
    join = Endpoint.to_reach(offer.join, offer.tls) if offer.join else None
    if join and not offer.workers:
        raise UserError("--join with --no-workers leaves nothing to start")
    if join and here.is_loopback and not join.is_loopback:
        raise UserError(
            f"the scheduler must reach these workers; pass --host with an address that {join} can"
        )
    require_dask()
    from harness.targets.cluster.node import run_node
    from harness.targets.cluster.plugin import Card, machine_cache

    cards = []
    if offer.workers:
        require_workers()
        devices = pick(every_device(offer.target, machine_cache()), offer.devices)
        cards = [Card(offer.name or platform.node(), device) for device in devices]
    slots = offer.jobs or max(default_jobs() // max(len(cards), 1), 1)
    by_name = {card.name: card.device for card in cards}
    run_node(here, join, cards, slots, lambda scheduler: ready(str(scheduler), by_name), note)
