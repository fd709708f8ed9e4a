"""The emulated target: the local workers, which check a file for a GPU that is not here. It never times."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.errors import UserError
from harness.kernelbot.gpus import GPUS, judge_device
from harness.kernelbot.runners import runner_for
from harness.records import Device, Measurement, Problem
from harness.toolchains.libraries import find_aiter
from harness.variants.variant import Variant

EMULATE = "emulate"
UNCHECKED = ("compiled", "not_emulated")  # neither says anything against the file
_GUESSED = {True: "compiles", False: "does not compile, which proves nothing"}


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


def skip_reason(variant: Variant, device: Device) -> str | None:
    """A missing module is none, since the check names it if the file gets as far as using it."""
    kind = "rocm" if device.arch.startswith("gfx") else "cuda"
    if variant.header.get("requires") and not variant.requirements.fits(kind, device.arch):
        return f"needs {' or '.join(variant.requirements.devices)}, and this check is for a {device.arch}"
    return None


@dataclass(frozen=True)
class CardlessResult:
    """Of one case, with a status as `harness check` gives it."""

    case: str
    status: str
    message: str = ""
    notes: Sequence[str] = ()  # what was not compiled, and the like
    stood_in: Sequence[str] = ()
    spilling: Sequence[str] = ()  # kernels
    unseen: Sequence[str] = ()  # the kernels that no case compiled. While there is one, nothing passes

    @classmethod
    def of(cls, measured: Measurement, of_all_cases: Sequence[Measurement]) -> "CardlessResult":
        extra = measured.extra
        seen = {kernel["kernel"] for other in of_all_cases for kernel in other.extra.get("kernels", ())}
        seen = seen.union(*(other.extra.get("built", ()) for other in of_all_cases))
        unlaunched = {name: found for name, found in extra.get("unlaunched", {}).items() if name not in seen}
        guesses = (
            f"no case launched {name}, so its arguments were guessed; with them it {_GUESSED[compiles]}"
            for name, compiles in unlaunched.items()
            if compiles is not None
        )
        # The CPU is slower than the card, and traps where it does not, as on an integer division by zero.
        is_the_cpus = measured.status in ("timeout", "crash")
        return cls(
            case=measured.job.shape.name,
            status="not_emulated" if is_the_cpus else extra.get("unchecked", measured.status),
            message=measured.message,
            notes=[*extra.get("notes", ()), *guesses],
            stood_in=extra.get("stood_in", ()),
            spilling=list(dict.fromkeys(it["kernel"] for it in extra.get("kernels", ()) if it["spills"])),
            unseen=[name for name, compiles in unlaunched.items() if not compiles],
        )

    @property
    def failed(self) -> bool:
        return self.status not in ("ok", *UNCHECKED)
