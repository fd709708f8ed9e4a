"""What each kernel takes of an NVIDIA multiprocessor, as ptxas reports it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

_REGISTERS, _REGISTER_STEP, _QUARTERS = 65_536, 8, 4
_RESERVED_SHARED_BYTES = 1024


class Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_bytes: int  # the most that one block may have


MULTIPROCESSORS = {
    "sm_75": Multiprocessor(32, 16, 64 * 1024),
    "sm_80": Multiprocessor(64, 32, 163 * 1024),
    "sm_89": Multiprocessor(48, 24, 99 * 1024),
    "sm_90": Multiprocessor(64, 32, 227 * 1024),
    "sm_100": Multiprocessor(64, 32, 227 * 1024),
}


@dataclass(frozen=True)
class Resources:
    kernel: str
    symbol: str
    registers: int
    shared_bytes: int  # static, where a CUDA launch may add more
    spill_bytes: int  # of a thread
    stack_bytes: int  # of a thread: spilled registers, and arrays that are indexed at run time
    occupancy: int  # warps on a multiprocessor

    @property
    def spills(self) -> bool:
        return bool(self.spill_bytes)


def occupancy(arch: str, registers: int, shared_bytes: int = 0, warps_in_block: int = 0) -> int:
    """Without the size of a block, it is the limit that the registers set."""
    unit = MULTIPROCESSORS[arch]
    allocated = max(-(-registers // _REGISTER_STEP), 1) * _REGISTER_STEP * 32
    warps = min(unit.warps, _REGISTERS // _QUARTERS // allocated * _QUARTERS)
    if not warps_in_block:
        return warps
    by_memory = (unit.shared_bytes + _RESERVED_SHARED_BYTES) // (shared_bytes + _RESERVED_SHARED_BYTES)
    return warps_in_block * min(warps // warps_in_block, unit.blocks, by_memory)


def read_resources(log: str, arch: str) -> list[Resources]:
    """From the output of `ptxas -v`."""
    found = []
    for symbol, text in re.findall(
        r"Compiling entry function '(\w+)'(.*?Used .*?)$", log, re.DOTALL | re.MULTILINE
    ):
        registers, shared, spilled, stack = (
            int(number[1]) if (number := re.search(rf"(\d+) {label}", text)) else 0
            for label in ("registers", "bytes smem", "bytes spill stores", "bytes stack frame")
        )
        name = function_name(symbol)
        found.append(Resources(name, symbol, registers, shared, spilled, stack, occupancy(arch, registers)))
    return found


def function_name(symbol: str) -> str:
    """A mangled function starts with its namespaces and its name, each after its length."""
    name, place = symbol, len(prefix[0]) if (prefix := re.match(r"_Z[NL]*", symbol)) else len(symbol)
    while length := re.match(r"L?(\d+)", symbol[place:]):
        start = place + length.end()
        name, place = symbol[start : start + int(length[1])], start + int(length[1])
        if not symbol.startswith("_ZN"):
            break
    return name
