"""The emulated target: the local workers, which check a file for a GPU that is not here. It never times."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.errors import UserError
from harness.kernelbot.gpus import GPUS, judge_device
from harness.kernelbot.runners import runner_for
from harness.records import Device, Measurement, Problem
from harness.toolchains.gfx950.build import Builder
from harness.toolchains.gfx950.toolchain import find_clang
from harness.toolchains.libraries import find_aiter
from harness.variants.variant import Variant

EMULATE = "emulate"
UNCHECKED = ("compiled", "not_emulated")  # neither says anything against the file


def emulated_device(gpu: str | None, problem: Problem) -> Device:
    """With a `gpu`, it asks only what that GPU's judge would.

    It has the CPU's uuid, and so its lock: emulating must not disturb a timing there.
    """
    if (judges := judge_device(gpu or "MI355X")) is None:
        raise UserError(f"KernelBot has no GPU {gpu!r}; choose from: {', '.join(GPUS)}")
    find_aiter()  # a mistaken setting is said now, and not as a part of the file's verdict
    runner = runner_for(judges.name, problem)
    facts = {"triton": runner.triton, "toolkit": runner.toolkit} if runner else {}
    facts |= {"folders": " ".join(runner.paths), "packages": " ".join(runner.packages)} if runner else {}
    versions = {f"judge's {name}": fact for name, fact in facts.items()} | (
        {"stands for": judges.name} if gpu else {}
    )
    how = "emulated" if judges.kind == "rocm" else "without the card"
    return Device(EMULATE, f"{judges.arch} ({how})", judges.arch, "cpu", versions)


def prepare(cache: Path) -> None:
    """Builds the emulator if it is not cached, which the workers would do only after importing torch."""
    Builder(find_clang(), cache).runtime()


def skip_reason(variant: Variant, device: Device) -> str | None:
    """A missing module is none, since the check names it if the file gets as far as using it."""
    kind = "rocm" if device.arch.startswith("gfx") else "cuda"
    if variant.header.get("requires") and not variant.requirements.fits(kind, device.arch):
        return f"needs {' or '.join(variant.requirements.devices)}, and this check is for a {device.arch}"
    return None


def status_of(measurement: Measurement) -> str:
    """The CPU is slower than the card, and traps where it does not, as on an integer division by zero."""
    if measurement.status in ("timeout", "crash"):
        return "not_emulated"
    return str(measurement.extra.get("unchecked", measurement.status))


def kernels(measurement: Measurement) -> Iterator[dict[str, Any]]:
    """The fields of each kernel's `Resources`, with `spills` and the path of its `isa`."""
    yield from measurement.extra.get("kernels", ())


def notes(measurement: Measurement, of_all_cases: Sequence[Measurement]) -> list[str]:
    """What was not compiled, and the like."""
    unlaunched = _unlaunched(measurement, of_all_cases)
    guesses = {True: "compiles", False: "does not compile, which proves nothing"}
    return [
        *measurement.extra.get("notes", ()),
        *(
            f"no case launched {name}, so its arguments were guessed; with them it {guesses[compiles]}"
            for name, compiles in unlaunched.items()
            if compiles is not None
        ),
    ]


def unseen(measurement: Measurement, of_all_cases: Sequence[Measurement]) -> list[str]:
    """The file's kernels that no case compiled. While there is one, nothing may say that it passes."""
    return [name for name, compiles in _unlaunched(measurement, of_all_cases).items() if not compiles]


def _unlaunched(measurement: Measurement, of_all_cases: Sequence[Measurement]) -> dict[str, bool | None]:
    seen = {kernel["kernel"] for result in of_all_cases for kernel in kernels(result)}
    seen = seen.union(*(result.extra.get("built", ()) for result in of_all_cases))
    return {
        name: found for name, found in measurement.extra.get("unlaunched", {}).items() if name not in seen
    }
