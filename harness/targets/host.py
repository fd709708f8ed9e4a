"""What the pool runs jobs on, and how it is reached. A new way to other machines is one more `Transport`."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from harness.records import Device, Job, Measurement

# An Instinct card serves 11 processes and 24 queues. Beyond that it swaps them, which stalls a timed call.
_MOST_ON_AN_AMD_CARD = 8


class Host(Protocol):
    """A process that runs jobs on like cards of its machine: this one, an agent, or a Dask worker."""

    label: str  # for messages
    machine: str  # for the results. This machine has no name
    devices: Sequence[Device]
    jobs: int  # that it takes at once

    def run(self, card: int, job: Job) -> Measurement:
        """On `devices[card]`. It raises `HostLost` if the host goes first."""

    def fingerprints(self, names: Sequence[str]) -> Mapping[str, str]:
        """Of dependencies, as they are on its machine."""


class Transport(Protocol):
    def hosts(self) -> Sequence[Host]:
        """Those that are there now. Finalists meet on the first card of the first."""

    def reach(self) -> None:
        """Tries for another host. A `UserError` says why this try failed, and `TargetLost` that all will."""

    def close(self) -> None:
        """Ends whatever its hosts are running."""


def card_name(machine: str, device: Device) -> str:
    return f"{machine}/{device.index}/{device.uuid[:8]}"


def most_on_a_card(host: Host) -> int:
    return min(host.jobs, _MOST_ON_AN_AMD_CARD) if host.devices[0].kind == "rocm" else host.jobs
