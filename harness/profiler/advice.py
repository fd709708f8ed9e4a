"""What bounds a call, and what to try. Each rule gives its evidence and the most that it could gain.

A cause, such as bank conflicts, is charged with the time that a unit spends on the waste. Stalls are
symptoms, and are charged only with the time that no cause explains.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from harness.profiler.counters import worst
from harness.profiler.records import Advice, Bound, Counters, Kernel, Profile

MOST_ADVICE = 3
_WORTH_TRYING = 0.05  # of the call's time
_BUSY, _ATTAINABLE = 0.6, 0.9  # of a unit's peak
_NEAR_THE_FLOOR = 1.3
_USUAL_LAUNCH_US = 3.0  # an empty kernel between two events, for want of a floor
_RAMP_US = 2.5  # in which even a full grid leaves SMs idle, as it starts and drains
_ATOMICS_QUEUE = 1 / 3  # of its peak. Atomics on one address wait for each other, so their unit has gaps
_SECTOR = 32

_MORE_IN_FLIGHT = "Have more loads in flight: issue them all before the first use, widen them, or prefetch."
_FEWER_ACCESSES = "Issue fewer and wider memory instructions, and fewer atomics."
_INDEPENDENT_WORK = "Give each thread independent chains of arithmetic, or run more warps."
STALLS = {  # what each of ncu's reasons means, and what helps
    "long_scoreboard": ("waiting for global memory", _MORE_IN_FLIGHT),
    "short_scoreboard": ("waiting for shared memory or a special function", _FEWER_ACCESSES),
    "mio_throttle": ("the queue to shared memory is full", _FEWER_ACCESSES),
    "lg_throttle": ("the queue to global memory is full", _FEWER_ACCESSES),
    "tex_throttle": ("the queue to the texture unit is full", _FEWER_ACCESSES),
    "drain": ("waiting for its stores at the end", _FEWER_ACCESSES),
    "barrier": ("waiting at a barrier", "Use fewer barriers, and balance the warps' work between them."),
    "membar": ("waiting at a memory fence", "Use fewer fences, or ones of a narrower scope."),
    "wait": ("waiting for the last instruction's result", _INDEPENDENT_WORK),
    "math_pipe_throttle": ("an arithmetic pipe is full", "Move work to other pipes, or do less of it."),
    "no_instructions": ("waiting for instructions", "Shrink the code: unroll less, and inline less."),
    "imc_miss": ("waiting for constants", "Pass fewer parameters, and read fewer constants."),
}


def advised(profile: Profile) -> Profile:
    found = [*_on_the_host(profile), *_on_launches(profile)]
    for kernel in profile.kernels:
        found += [replace(advice, kernel=kernel.short_name) for advice in _on_a_kernel(profile, kernel)]
    # A kernel that is launched many times gets one piece of advice for each rule.
    merged: dict[tuple[str, str | None], Advice] = {}
    for advice in sorted(found, key=_by_gain):
        first = merged.setdefault(key := (advice.rule, advice.kernel), advice)
        if first is not advice and first.gain_us:
            merged[key] = replace(first, gain_us=first.gain_us + (advice.gain_us or 0))
    room_us, worthwhile = profile.total_us - _sound_floor_us(profile), []
    for advice in sorted(merged.values(), key=_by_gain):
        gain_us = None if advice.gain_us is None else round(min(advice.gain_us, room_us), 2)
        if gain_us is None or gain_us >= _WORTH_TRYING * profile.total_us:
            worthwhile.append(replace(advice, gain_us=gain_us))
    return replace(profile, bound=_bound(profile), advice=worthwhile[:MOST_ADVICE])


def _by_gain(advice: Advice) -> float:
    return -(advice.gain_us or 0)


def _sound_floor_us(profile: Profile) -> float:
    """0 for the judge's profile, which has no time of the whole call, and for a call far below its floor."""
    floor, latency_us = profile.floor, profile.latency_us
    return floor.floor_us if floor and latency_us and not floor.is_far_above(latency_us) else 0


def _is_near_the_floor(profile: Profile) -> bool:
    return profile.total_us < _NEAR_THE_FLOOR * _sound_floor_us(profile)


def _is_on_cpu(profile: Profile) -> bool:
    return any(kernel.kind == "operator" for kernel in profile.kernels)


def _host_us(profile: Profile) -> float:
    """The time in which the GPU waited for the host."""
    launch_us = profile.floor.launch_us if profile.floor else _USUAL_LAUNCH_US
    return max(profile.idle_us - launch_us, 0) if profile.launch_counted and profile.kernels else 0


def _bound(profile: Profile) -> Bound:
    kernel, floor = profile.longest, profile.floor
    if kernel is None or _is_on_cpu(profile):
        return "unknown"
    if _host_us(profile) > profile.total_us / 3:
        return "host"
    if profile.latency_us and profile.idle_us + len(profile.kernels) > profile.total_us / 2:
        return "launch"  # even an empty kernel lasts about a microsecond
    if (counters := kernel.counters) and max(counters.memory, counters.sm) >= _BUSY:
        return "memory" if counters.memory >= counters.sm else "arithmetic"
    if floor and _is_near_the_floor(profile):
        return floor.bound
    return "latency" if counters or _idle_sms(profile, kernel) > 1 / 2 else "unknown"


def _on_the_host(profile: Profile) -> Iterator[Advice]:
    if not (host_us := _host_us(profile)):
        return
    idle = f"the GPU is idle for {profile.idle_us:,.1f} of the {profile.total_us:,.1f} µs"
    if profile.waits:
        calls = (f"{wait.operator} ({wait.call})" if wait.operator else wait.call for wait in profile.waits)
        action = "Remove the synchronisation with the host. After it, nothing hides the host's time."
        evidence = f"The host waits in {', '.join(dict.fromkeys(calls))}, and {idle}."
        lines = list(dict.fromkeys(line for wait in profile.waits for line in wait.lines))[:3]
        yield Advice("host_sync", action, evidence, host_us, lines=lines)
    else:
        action = "Shorten the host's path: make fewer calls of torch, and keep what can be made once."
        yield Advice("host", action, f"The judge's flush does not hide the launches, and {idle}.", host_us)


def _on_launches(profile: Profile) -> Iterator[Advice]:
    if len(profile.kernels) < 2:
        return
    longest, *others = sorted(profile.kernels, key=lambda kernel: -kernel.duration_us)
    others_us, on_cpu = sum(other.duration_us for other in others), _is_on_cpu(profile)
    # Fusing saves the others' trips through memory, but not their arithmetic.
    saved_us = others_us - sum(other.duration_us * other.counters.sm for other in others if other.counters)
    gaps_us = sum(kernel.gap_us or 0 for kernel in profile.kernels[1:])
    if profile.launch_counted or on_cpu:  # the gaps are then other code's time
        gaps_us = 0
    names = list(dict.fromkeys(other.short_name for other in others))
    listed = ", ".join(names[:3] + ["…"] * (len(names) > 3))
    gaps = f", and {gaps_us:,.1f} µs in gaps" if gaps_us else ""
    spent = f"{others_us:,.1f} µs in {len(others)} more ({listed}){gaps}"
    action = "Fuse the operators into one pass." if on_cpu else "Fuse the launches into one kernel."
    # A trace slows small operators, so its times are shares of the call and not microseconds.
    gain_us = (saved_us + gaps_us) * min(profile.total_us / (profile.busy_us + gaps_us or 1), 1)
    yield Advice("launches", action, f"Besides {longest.short_name}, it spends {spent}.", gain_us)


def _idle_sms(profile: Profile, kernel: Kernel) -> float:
    """The share that get no block."""
    if not kernel.grid or not profile.multiprocessors:
        return 0
    return max(1 - math.prod(kernel.grid) / profile.multiprocessors, 0)


def _on_a_kernel(profile: Profile, kernel: Kernel) -> Iterator[Advice]:
    causes = []
    if idle := _idle_sms(profile, kernel):
        action = "Launch more blocks: use smaller tiles, or split the longest loop across blocks."
        evidence = f"Its {math.prod(kernel.grid or ()):,} blocks leave {idle:.0%} of the SMs idle"
        # No number of blocks makes a kernel shorter than its ramp.
        gain_us = max(kernel.duration_us - _RAMP_US, 0) * idle
        causes.append(
            Advice("few_blocks", action, f"{evidence} ({profile.multiprocessors} in all).", gain_us)
        )
    causes += _waste(profile, kernel, kernel.counters) if kernel.counters else _stack(profile, kernel)
    yield from causes
    if kernel.counters and not _is_near_the_floor(profile):
        yield from _symptoms(profile, kernel, kernel.counters, sum(cause.gain_us or 0 for cause in causes))


_SPILLS = (
    "Stop the spills: hold fewer values in a thread, allow more registers, or index arrays by constants."
)


def _stack(profile: Profile, kernel: Kernel) -> Iterator[Advice]:
    """Without counters, it assumes that each thread writes and reads its stack once."""
    if kernel.stack_bytes:
        moved = 2 * kernel.stack_bytes * math.prod([*(kernel.grid or ()), *(kernel.block or ())])
        floor = profile.floor if kernel.grid else None
        gain_us = kernel.duration_us * moved / (moved + floor.bytes) if floor else None
        yield Advice("spills", _SPILLS, f"Each thread has a stack of {kernel.stack_bytes:,} bytes.", gain_us)


def _waste(profile: Profile, kernel: Kernel, counters: Counters) -> Iterator[Advice]:
    # Bulk copies reach DRAM without asking for sectors.
    sectors = max(counters.sectors + counters.local_sectors, counters.dram_bytes / _SECTOR, 1)
    sector_us = kernel.duration_us * counters.memory / sectors
    needed = counters.sectors - counters.excess_sectors
    # Mending an access leaves the arithmetic, and the bytes that had to come from DRAM anyway.
    unavoidable = max(counters.sm, counters.dram * min(needed * _SECTOR / (counters.dram_bytes or 1), 1))
    room_us = kernel.duration_us * max(1 - unavoidable / _ATTAINABLE, 0)
    if (queued := min(counters.atomic_unit / _ATOMICS_QUEUE, 1)) > 1 / 4:
        yield Advice(
            "atomics",
            "Make fewer atomics on one address: add up in registers, shared memory or private copies first.",
            f"Global atomics queue in one slice of L2, whose atomic unit is {counters.atomic_unit:.0%} busy.",
            min(kernel.duration_us * queued, room_us),
            lines=worst(counters.lines, "atomics", 2),
        )
    if counters.excess_sectors:
        yield Advice(
            "uncoalesced",
            "Coalesce the global accesses: neighbouring threads should touch neighbouring addresses.",
            f"It asks for {counters.sectors:,} sectors of global memory where {needed:,} would do.",
            min(counters.excess_sectors * sector_us, room_us),
            lines=worst(counters.lines, "excess_sectors", 2),
        )
    if counters.local_sectors:
        share = counters.local_sectors / sectors
        evidence = f"Local memory is {share:.0%} of its traffic, at {kernel.registers} registers a thread."
        lines = worst(counters.lines, "local_sectors", 2)
        yield Advice("spills", _SPILLS, evidence, counters.local_sectors * sector_us, lines=lines)
    if counters.excess_wavefronts:
        # An SM passes one wavefront in a cycle.
        sms = (profile.multiprocessors or 1) * (1 - _idle_sms(profile, kernel))
        ideal = counters.wavefronts - counters.excess_wavefronts
        yield Advice(
            "bank_conflicts",
            "Remove the bank conflicts: pad or swizzle the array in shared memory.",
            f"Shared memory takes {counters.wavefronts:,} wavefronts where {ideal:,} would do.",
            min(kernel.duration_us * counters.excess_wavefronts / sms / counters.cycles, room_us),
            lines=worst(counters.lines, "excess_wavefronts", 2),
        )
    if profile.floor and (moved := needed * _SECTOR) > 2 * profile.floor.bytes:
        yield Advice(
            "rereads",
            "Read each value fewer times: use larger tiles, and reuse them from registers or shared memory.",
            f"It moves {moved / 1e6:,.1f} MB, and the problem needs {profile.floor.bytes / 1e6:,.1f} MB.",
            (moved - profile.floor.bytes) / _SECTOR * sector_us,
        )


def _symptoms(profile: Profile, kernel: Kernel, counters: Counters, explained_us: float) -> Iterator[Advice]:
    busiest, hottest = max(counters.memory, counters.sm), counters.lines[:1]
    if counters.sm >= _BUSY and counters.tensor < counters.sm / 2:
        has_products = profile.floor and profile.floor.bound == "arithmetic"
        action = (
            "Use the tensor cores." if has_products else "Execute fewer instructions in the hottest lines."
        )
        evidence = f"The SMs run at {counters.sm:.0%} of their peak, which is set by {counters.sm_limit}."
        gain_us = kernel.duration_us * (counters.sm - max(counters.dram, counters.tensor)) - explained_us
        yield Advice("instructions", action, evidence, gain_us, lines=hottest)
    unused_us = (kernel.duration_us - _RAMP_US) * (1 - busiest / _ATTAINABLE) - explained_us
    if busiest >= _BUSY or unused_us <= 0:
        return
    calm = f"No unit is over {busiest:.0%} busy"
    uneven_us = min(kernel.duration_us * (1 - counters.sms_active) - _RAMP_US, unused_us)
    if uneven_us > 0 and not _idle_sms(profile, kernel):
        action = "Even out the work: give every SM as many blocks as the next, and each block as much to do."
        evidence = f"An SM has no warp for {1 - counters.sms_active:.0%} of the kernel's time."
        yield Advice("imbalance", action, evidence, uneven_us)
        unused_us -= uneven_us
    if counters.achieved_occupancy < 1 / 2 and not _idle_sms(profile, kernel):
        is_capped = kernel.occupancy and counters.achieved_occupancy > 0.75 * kernel.occupancy
        limit = kernel.occupancy_limit if is_capped and kernel.occupancy_limit else "the size of the grid"
        evidence = f"{calm}, and occupancy is {counters.achieved_occupancy:.0%}, limited by {limit}."
        gain_us = unused_us * (1 - 2 * counters.achieved_occupancy)
        yield Advice("occupancy", f"Run more warps on each SM, by changing {limit}.", evidence, gain_us)
    for reason in [reason for reason in counters.stalls if reason in STALLS][:2]:
        (meaning, action), share = STALLS[reason], counters.stalls[reason]
        lines = [line for line in counters.lines if line.stall == reason][:1]
        evidence = f"{calm}, and in {share:.0%} of the samples a warp is stalled: {meaning}."
        yield Advice(f"stall_{reason}", action, evidence, unused_us * share, lines=lines)
