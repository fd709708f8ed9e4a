"""KernelBot's GPUs: the names that it gives them, and what each is in the terms of `Requires`."""

import re
from collections.abc import Iterable

from harness.records import Device

_MODEL = re.compile(r"\b(?:(?:T4|L4|A100|H100|B200)\b|MI250|MI300|MI355)")
_ARCHITECTURES = {
    "sm_75": ("T4",),
    "sm_89": ("L4", "L4x4"),
    "sm_80": ("A100",),
    "sm_90": ("H100",),
    "sm_100": ("B200", "B200_Nebius", "NVIDIA"),
    "gfx90a": ("MI250",),
    "gfx942": ("MI300", "MI300x8"),
    "gfx950": ("MI355X",),
}
GPUS = tuple(name for names in _ARCHITECTURES.values() for name in names)


def spell_gpu(name: str, others: Iterable[str] = ()) -> str:
    """In KernelBot's case, since `mi355x` and `MI355X` would otherwise be two devices."""
    name = name.strip()
    return next((known for known in (*GPUS, *others) if known.lower() == name.lower()), name)


def gpu_of_model(model: str) -> str:
    """`H100` from the driver's `NVIDIA H100 80GB HBM3`; empty if it is none of KernelBot's.

    A card that its driver cannot name is filed as in `AMD gfx950`, and is taken for KernelBot's of that kind.
    """
    if found := _MODEL.search(model):
        return "MI355X" if found[0] == "MI355" else found[0]
    return _ARCHITECTURES.get(model.rpartition(" ")[2], ("",))[0]


def is_model_of(model: str, gpu: str) -> bool:
    """One model may serve under several names, such as B200, B200_Nebius and NVIDIA."""
    return any(gpu in names and gpu_of_model(model) in names for names in _ARCHITECTURES.values())


def judge_device(gpu: str) -> Device | None:
    """None if KernelBot has no GPU of that name."""
    name = spell_gpu(gpu)
    for arch, names in _ARCHITECTURES.items():
        if name in names:
            return Device("cuda" if arch.startswith("sm_") else "rocm", name, arch, "", {})
    return None
