"""What each kernel takes of a compute unit, as the compiler reports it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_REMARK = re.compile(r"remark: +([^:\n]+): (.*?) \[-Rpass-analysis")


@dataclass(frozen=True)
class Resources:
    kernel: str
    symbol: str
    vgprs: int
    agprs: int
    sgprs: int
    lds_bytes: int  # static; a launch may add more
    scratch_bytes: int  # of a lane: spilled registers, and arrays that are indexed at run time
    vgpr_spills: int
    sgpr_spills: int  # these go to spare VGPR lanes, and cost little
    occupancy: int  # waves on a SIMD

    @property
    def spills(self) -> bool:
        return bool(self.vgpr_spills or self.scratch_bytes)


def read_resources(remarks: str, names: Mapping[str, str]) -> list[Resources]:
    """`names` holds the kernels, by symbol."""
    functions: dict[str, dict[str, int]] = {}
    figures: dict[str, int] = {}
    for label, value in _REMARK.findall(remarks):
        if label == "Function Name":
            figures = functions[value] = {}
        else:
            # With calls that were not inlined, a figure can be a formula for the linker.
            figures[label.partition(" [")[0]] = int(value) if value.isdecimal() else 0
    labels = (
        "VGPRs",
        "AGPRs",
        "TotalSGPRs",
        "LDS Size",
        "ScratchSize",
        "VGPRs Spill",
        "SGPRs Spill",
        "Occupancy",
    )
    return [
        Resources(name, symbol, *(functions[symbol].get(label, 0) for label in labels))
        for symbol, name in names.items()
    ]


def lds_bytes(arch: str) -> int:
    """Of a compute unit."""
    return (160 if arch == "gfx950" else 64) * 1024
