"""The names that KernelBot gives its GPUs."""

import re
from collections.abc import Iterable

GPUS = (
    *("T4", "L4", "L4x4", "A100", "H100", "B200", "B200_Nebius", "NVIDIA"),
    *("MI250", "MI300", "MI300x8", "MI355X"),
)
_MODEL = re.compile(r"\b(?:(?:T4|L4|A100|H100|B200|MI355X)\b|MI250|MI300)")


def spell_gpu(name: str, others: Iterable[str] = ()) -> str:
    """In KernelBot's case, since `mi355x` and `MI355X` would otherwise be two devices."""
    name = name.strip()
    return next((known for known in (*GPUS, *others) if known.lower() == name.lower()), name)


def gpu_of_model(model: str) -> str:
    """`H100` from the driver's `NVIDIA H100 80GB HBM3`; empty if it is none of KernelBot's."""
    found = _MODEL.search(model)
    return found[0] if found else ""
