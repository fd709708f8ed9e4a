"""KernelBot's GPUs: the names that it gives them, and what each is in the terms of `Requires`."""

import re
from collections.abc import Iterable

from harness.records import Device

GPUS = (
    *("T4", "L4", "L4x4", "A100", "H100", "B200", "B200_Nebius", "NVIDIA"),
    *("MI250", "MI300", "MI300x8", "MI355X"),
)
_MODEL = re.compile(r"\b(?:(?:T4|L4|A100|H100|B200|MI355X)\b|MI250|MI300)")
_ARCHITECTURES = {
    "sm_75": ("T4",),
    "sm_80": ("A100",),
    "sm_89": ("L4", "L4x4"),
    "sm_90": ("H100",),
    "sm_100": ("B200", "B200_Nebius", "NVIDIA"),
    "gfx90a": ("MI250",),
    "gfx942": ("MI300", "MI300x8"),
    "gfx950": ("MI355X",),
}


def spell_gpu(name: str, others: Iterable[str] = ()) -> str:
    """In KernelBot's case, since `mi355x` and `MI355X` would otherwise be two devices."""
    name = name.strip()
    return next((known for known in (*GPUS, *others) if known.lower() == name.lower()), name)


def gpu_of_model(model: str) -> str:
    """`H100` from the driver's `NVIDIA H100 80GB HBM3`; empty if it is none of KernelBot's."""
    found = _MODEL.search(model)
    return found[0] if found else ""


def judge_device(gpu: str) -> Device | None:
    """None if KernelBot has no GPU of that name."""
    name = spell_gpu(gpu)
    for arch, names in _ARCHITECTURES.items():
        if name in names:
            return Device("cuda" if arch.startswith("sm_") else "rocm", name, arch, "", {})
    return None
