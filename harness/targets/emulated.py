"""The emulated target: the local workers, with a gfx950 emulator for their device. It never times."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.records import Device, Measurement
from harness.toolchains.gfx950.build import Builder
from harness.toolchains.gfx950.toolchain import find_clang
from harness.variants.variant import Variant

EMULATE = "emulate"


def emulated_device() -> Device:
    """It has the CPU's uuid, and so its lock: emulating must not disturb a timing there."""
    return Device(EMULATE, "gfx950 (emulated)", "gfx950", "cpu", {"clang": find_clang().version})


def prepare(cache: Path) -> None:
    """Builds the emulator if it is not cached, which the workers would do only after importing torch."""
    Builder(find_clang(), cache).runtime()


def skip_reason(variant: Variant) -> str | None:
    """A missing module is none, since the emulator names it if the file gets as far as using it."""
    if not variant.requirements.fits("rocm", "gfx950"):
        return f"needs {' or '.join(variant.requirements.devices)}; the emulator is a gfx950"
    return None


def was_emulated(measurement: Measurement) -> bool:
    """If not, its status says nothing about the candidate."""
    return not measurement.extra.get("not_emulated")


def kernels(measurement: Measurement) -> Iterator[dict[str, Any]]:
    """The fields of each kernel's `Resources`, with `spills` and the path of its `isa`."""
    yield from measurement.extra.get("kernels", ())
