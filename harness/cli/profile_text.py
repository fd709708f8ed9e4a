"""Showing a profile, whether it was taken here or by the judge."""

import math
from collections.abc import Mapping
from dataclasses import replace

from harness.cli.output import Output, change, counted, latency
from harness.grouping import grouped
from harness.profiler.advice import STALLS
from harness.profiler.changes import is_share
from harness.profiler.records import Counters, Kernel, Profile

_MOST_ROWS, _KERNELS_IN_DETAIL, _LINES, _STALLS = 16, 3, 4, 3
_NOTABLE = 0.05  # of the call's time, or of a kernel's samples
_LONGEST_NAME = 48
_BOUNDS = {"host": "the host", "launch": "the launch"}


def show_profile(output: Output, profile: Profile) -> None:
    _show_headline(output, profile)
    if profile.kernels:
        _show_timeline(output, profile)
    longest: dict[str, Kernel] = {}
    for kernel in sorted(profile.kernels, key=lambda kernel: -kernel.duration_us):
        longest.setdefault(kernel.name, kernel)
    for kernel in list(longest.values())[:_KERNELS_IN_DETAIL]:
        if kernel.counters and kernel.duration_us > _NOTABLE * profile.busy_us:
            _show_counters(output, kernel, kernel.counters)
    for missing in profile.missing:
        output.line(missing, "yellow")
    if profile.kernels:
        output.line("\nTo try:" if profile.advice else "\nNothing that was measured stands out.", "bold")
    for number, advice in enumerate(profile.advice, 1):
        gain = "" if advice.gain_us is None else f" It may save up to {latency(advice.gain_us)}."
        output.line(f"{number}. {advice.action}{gain}", "bold")
        output.line(f"   {f'{advice.kernel}: ' if advice.kernel else ''}{advice.evidence}")
        for line in advice.lines:
            output.line(f"   {line.place}: {line.text}", "cyan")


def show_changes(output: Output, names: tuple[str, str], changes: Mapping[str, tuple[float, float]]) -> None:
    rows = []
    for name, (a, b) in changes.items():
        if is_share(name):
            cells = [f"{a:.0%}", f"{b:.0%}", ""]
        else:
            cells = [latency(value) if name.endswith("_us") else f"{value:,.0f}" for value in (a, b)]
            cells.append(change(b / a - 1) if a else "")
        rows.append([name.removesuffix("_us").replace("_", " "), *cells])
    output.table(("what changed", f">{names[0]}", f">{names[1]}", ">change"), rows)


def _show_headline(output: Output, profile: Profile) -> None:
    parts = [f"It takes {latency(profile.latency_us)} ({profile.protocol})."] if profile.latency_us else []
    if floor := profile.floor:
        times = (
            f"That is {profile.latency_us / floor.floor_us:,.2f} times its"
            if profile.latency_us
            else "It has a"
        )
        parts.append(f"{times} floor of {latency(floor.floor_us)} ({floor.bound}, {floor.basis}).")
    if profile.bound != "unknown":
        parts.append(f"It is bound by {_BOUNDS.get(profile.bound, profile.bound)}.")
    if parts:
        output.line(" ".join(parts))


def _show_timeline(output: Output, profile: Profile) -> None:
    timeline = [(kernel, _name(kernel)) for kernel in profile.kernels]
    if len(timeline) > _MOST_ROWS:
        groups = grouped(profile.kernels, lambda kernel: kernel.short_name)
        totals = ((_total(group), f"{_name(group[0])} ×{len(group)}") for group in groups.values())
        timeline = sorted(totals, key=lambda total: -total[0].duration_us)
    rows = [
        {
            "operator" if kernel.kind == "operator" else "kernel": name,
            ">gap before": kernel.gap_us is not None and latency(kernel.gap_us),
            ">time": latency(kernel.duration_us),
            ">blocks": kernel.grid and f"{math.prod(kernel.grid):,}",
            ">threads": kernel.block and str(math.prod(kernel.block)),
            ">registers": kernel.registers is not None and str(kernel.registers),
            ">shared bytes": kernel.shared_bytes is not None and f"{kernel.shared_bytes:,}",
            ">stack bytes": kernel.stack_bytes is not None and f"{kernel.stack_bytes:,}",
            "occupancy": kernel.occupancy
            and f"{kernel.occupancy:.0%}{f', by {kernel.occupancy_limit}' if kernel.occupancy_limit else ''}",
        }
        for kernel, name in timeline[:_MOST_ROWS]
    ]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    output.table(headings, [[str(row[heading] or "-") for heading in headings] for row in rows])
    if rest_us := [kernel.duration_us for kernel, _ in timeline[_MOST_ROWS:]]:
        output.line(f"{counted(len(rest_us), 'other')}: {latency(sum(rest_us))}", "dim")
    if profile.latency_us and profile.idle_us:
        output.line(f"Outside these: {latency(profile.idle_us)}", "dim")


def _total(group: list[Kernel]) -> Kernel:
    gaps = [kernel.gap_us for kernel in group if kernel.gap_us is not None]
    duration_us = sum(kernel.duration_us for kernel in group)
    longest = max(group, key=lambda kernel: kernel.duration_us)
    return replace(longest, duration_us=duration_us, gap_us=sum(gaps) if gaps else None)


def _name(kernel: Kernel) -> str:
    name = kernel.short_name
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def _show_counters(output: Output, kernel: Kernel, counters: Counters) -> None:
    units = {"DRAM": counters.dram, "L2": counters.l2, "L1": counters.l1, "SM": counters.sm}
    units["tensor cores"] = counters.tensor
    stalls = list(counters.stalls.items())[:_STALLS]
    facts = {
        "of peak": ", ".join(f"{name} {share:.0%}" for name, share in units.items()),
        "occupancy": f"{counters.achieved_occupancy:.0%} achieved",
        "waste": (
            f"{counters.excess_sectors / (counters.sectors or 1):.0%} of global sectors uncoalesced, "
            f"{counters.excess_wavefronts / (counters.wavefronts or 1):.0%} of wavefronts in bank conflicts, "
            f"{counters.local_sectors:,} sectors of spills"
        ),
        "stalls": "; ".join(f"{share:.0%} {_meaning(reason)}" for reason, share in stalls),
    }
    output.line(f"\n{_name(kernel)}", "bold")
    for label, fact in facts.items():
        if fact:
            output.line(f"  {label:<10} {fact}")
    for line in counters.lines[:_LINES]:
        if line.share >= _NOTABLE:
            output.line(f"  {line.share:<10.0%} {line.place}: {line.text}")


def _meaning(reason: str) -> str:
    return STALLS[reason][0] if reason in STALLS else reason.replace("_", " ")
