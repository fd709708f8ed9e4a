"""What differs between two profiles."""

import math

from harness.profiler.advice import STALLS
from harness.profiler.records import Profile

_OF_A_KERNEL = ("registers", "shared_bytes", "stack_bytes", "occupancy")
_TOTALS = ("dram_bytes", "sectors", "excess_sectors", "local_sectors", "excess_wavefronts")
_SHARES = ("occupancy", "achieved_occupancy", "sm", "tensor", "l1", "l2", "dram")
_NOISE = 0.05


def changes(a: Profile, b: Profile) -> dict[str, tuple[float, float]]:
    """The time, and whichever other figures both have and that differ by more than noise."""
    before, after = _figures(a), _figures(b)
    found = {}
    for name in (name for name in before if name in after):
        least = _NOISE if is_share(name) else _NOISE * max(before[name], after[name])
        if name == "latency_us" or abs(after[name] - before[name]) > least:
            found[name] = before[name], after[name]
    return found


def is_share(name: str) -> bool:
    return name in _SHARES or name.startswith("stall_")


def _figures(profile: Profile) -> dict[str, float]:
    """Counts are of the whole call, and the rest is of its longest kernel."""
    found: dict[str, float | None] = {"latency_us": profile.latency_us, "kernels": len(profile.kernels)}
    found |= {"busy_us": profile.busy_us, "idle_us": profile.idle_us, "waits": len(profile.waits)}
    if kernel := profile.longest:
        found["blocks"] = math.prod(kernel.grid) if kernel.grid else None
        found |= {name: getattr(kernel, name) for name in _OF_A_KERNEL}
    if kernel and (counters := kernel.counters):
        every = [launch.counters for launch in profile.kernels if launch.counters]
        found |= {name: sum(getattr(counted, name) for counted in every) for name in _TOTALS}
        found |= {name: getattr(counters, name) for name in _SHARES[1:]}
        found |= {f"stall_{reason}": counters.stalls.get(reason, 0) for reason in STALLS}
    return {name: value for name, value in found.items() if value is not None}
