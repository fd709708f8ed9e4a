"""What each of KernelBot's GPUs is, in the terms of `Requires`."""

from harness.kernelbot.gpus import spell_gpu
from harness.records import Device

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


def judge_device(gpu: str) -> Device | None:
    """None if KernelBot has no GPU of that name."""
    name = spell_gpu(gpu)
    for arch, names in _ARCHITECTURES.items():
        if name in names:
            return Device("cuda" if arch.startswith("sm_") else "rocm", name, arch, "", {})
    return None
