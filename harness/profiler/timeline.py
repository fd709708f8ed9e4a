"""A profile from a worker's trace, and adding ncu's counters to it."""

import math
from collections.abc import Sequence
from dataclasses import replace

from harness.profiler.records import Kernel, Line, Profile, Wait
from harness.records import Measurement
from harness.toolchains.cuda.resources import MULTIPROCESSORS, occupancy
from harness.variants.source_map import SourceMap

_LONGER_FLUSH = "It took a longer flush than the judge's to hide the launch, so the host may count there."


def traced(measured: Measurement, arch: str, source_map: SourceMap) -> Profile:
    extra, kernels, end = measured.extra, [], 0.0
    for step in extra["trace"]["steps"]:
        kernel = Kernel(**step, gap_us=round(max(step["start_us"] - end, 0), 3))
        kernels.append(_with_occupancy(kernel, arch))
        end = max(end, step["start_us"] + step["duration_us"])
    waits = []
    for wait in extra["trace"]["waits"]:
        names = wait["call"], wait["operator"].rpartition("::")[2], "synchronize"
        places = next(filter(None, (source_map.calling(name) for name in names if name)), [])
        waits.append(Wait(wait["call"], wait["operator"], [Line(*source_map.shown(at)) for at in places]))
    timing = measured.latency_us, measured.protocol, bool(extra.get("launch_counted"))
    missing = [_LONGER_FLUSH] if extra.get("launch_may_count") else []
    return Profile(kernels, *timing, waits, extra.get("multiprocessors"), missing=missing)


def with_counters(profile: Profile, counted: Sequence[Kernel]) -> Profile:
    """The times stay the trace's, since ncu empties the caches even between one kernel and the next."""
    if not profile.kernels:
        return replace(profile, kernels=list(counted))
    kernels, waiting = [], list(counted)
    for kernel in profile.kernels:
        if twin := next((other for other in waiting if _identity(other) == _identity(kernel)), None):
            waiting.remove(twin)
            kernel = replace(
                kernel, occupancy=twin.occupancy, occupancy_limit=twin.occupancy_limit, counters=twin.counters
            )
        kernels.append(kernel)
    return replace(profile, kernels=kernels)


def _identity(kernel: Kernel) -> tuple[object, ...]:
    """The two profilers spell a C++ name differently, and torch's cannot tell `Kernel` from `kernel`."""
    return kernel.short_name.lower(), kernel.grid, kernel.block


def _with_occupancy(kernel: Kernel, arch: str) -> Kernel:
    if arch not in MULTIPROCESSORS or not kernel.block or not kernel.registers:
        return kernel
    warps, most = math.ceil(math.prod(kernel.block) / 32), MULTIPROCESSORS[arch].warps
    allowed = {
        "block size": occupancy(arch, 1, 0, warps),
        "registers": occupancy(arch, kernel.registers, 0, warps),
        "shared memory": occupancy(arch, 1, kernel.shared_bytes or 0, warps),
    }
    limit = min(allowed, key=allowed.__getitem__)
    return replace(
        kernel, occupancy=allowed[limit] / most, occupancy_limit=limit if allowed[limit] < most else None
    )
