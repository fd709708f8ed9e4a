"""Making kernels, with their counters and hottest lines, of the launches in an ncu report."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from harness.profiler.extract import STALL
from harness.profiler.records import Counters, Kernel, Line
from harness.variants.source_map import SourceMap, lines_above

_LIMITS = {"by_warps": "block size", "by_registers": "registers", "by_shared_mem": "shared memory"}
# ncu can give NaN for any counter. Taken for 0, one of these would lead to wrong advice.
_TELL_THE_BOUND = {"ns", "active_cycles", "sm", "l1_while_active", "l2", "dram", "achieved_occupancy"}
_NOT_WAITING = ("selected", "not_selected")
_LINES_KEPT = 5  # of the hottest, and of the worst for each fault


def kernel_of(launch: Mapping[str, Any], source_map: SourceMap) -> Kernel:
    lost = {key for key, value in launch["values"].items() if not math.isfinite(value)}
    values = defaultdict(float, {key: value for key, value in launch["values"].items() if key not in lost})
    has_counters = values["cycles"] and not lost & _TELL_THE_BOUND
    grid, block = ([int(values[f"{part}_{axis}"]) for axis in "xyz"] for part in ("grid", "block"))
    blocks = min((values[key] for key in (*_LIMITS, "by_blocks") if values[key]), default=0)
    limits = [name for key, name in _LIMITS.items() if values[key] == blocks] or ["block size"]
    return Kernel(
        launch["name"],
        "kernel",
        values["ns"] / 1e3,
        grid=grid,
        block=block,
        registers=int(values["registers"]),
        shared_bytes=int(values["static_shared"] + values["dynamic_shared"]),
        occupancy=values["occupancy"] / 100 or None,
        occupancy_limit=" and ".join(limits) if 0 < values["occupancy"] < 100 else None,
        counters=_counters(launch, values, source_map) if has_counters else None,
    )


def _counters(launch: Mapping[str, Any], values: Mapping[str, float], source_map: SourceMap) -> Counters:
    total: Counter[str] = Counter()
    for run in launch["runs"]:
        total.update(run["counts"])
    active, samples = values["active_cycles"] / values["cycles"], _stalls(total).total()
    bytes_a_ns = values["bus_bits"] / 8 * values["memory_khz"] * 2 / 1e6  # on both edges of the clock
    return Counters(
        cycles=int(values["cycles"]),
        sm=values["sm"] / 100,
        tensor=values["tensor"] / 100,
        l1=values["l1_while_active"] / 100 * active,
        l2=values["l2"] / 100,
        dram=values["dram"] / 100,
        sm_limit=launch["sm_limit"],
        sms_active=active,
        achieved_occupancy=values["achieved_occupancy"] / 100,
        dram_bytes=round(values["dram"] / 100 * bytes_a_ns * values["ns"]),
        sectors=total["sectors"],
        excess_sectors=_excess(total, "sectors"),
        local_sectors=total["local_sectors"],
        wavefronts=total["wavefronts"],
        excess_wavefronts=_excess(total, "wavefronts"),
        stalls={name: count / samples for name, count in _waiting(total)},
        lines=_lines(launch, source_map, samples),
        atomic_unit=values["atomic_unit"] / 100,
    )


def _lines(launch: Mapping[str, Any], source_map: SourceMap, samples: int) -> list[Line]:
    above, whole = lines_above(source_map.source), dict(enumerate(source_map.source.split("\n"), 1))
    texts = {file: dict(enumerate(text.split("\n"), 1)) for file, text in launch["sources"].items()}

    @functools.cache
    def own_line(file: str, number: int) -> Line | None:
        compiled, exact = texts.get(file, {}), None
        module = PurePath(file).stem.partition("-")[0]
        if file.endswith(".py") and module in above:  # Triton's: the path may be gone
            compiled, number = whole, above[module] + number
            exact = source_map.place(number)
        places = [exact] if exact else source_map.recognise(compiled, number)
        return Line(*source_map.shown(places[0])) if places else None

    by_line: dict[Line, Counter[str]] = defaultdict(Counter)
    latest = None
    for run in launch["runs"]:
        if not run["place"] or not run["place"][1]:
            continue
        file, number = run["place"]
        if line := own_line(file, number):
            latest = line
        elif latest:  # a report does not say where a library's function was called
            line = replace(latest, inlined=PurePath(file).name)
        if line:
            by_line[line].update(run["counts"])
    lines = [
        replace(
            line,
            share=_stalls(counts).total() / (samples or 1),
            stall=next((name for name, _ in _waiting(counts)), ""),
            excess_sectors=_excess(counts, "sectors"),
            excess_wavefronts=_excess(counts, "wavefronts"),
            local_sectors=counts["local_sectors"],
            atomics=counts["atomics"],
        )
        for line, counts in by_line.items()
    ]
    measures = ("share", "excess_sectors", "excess_wavefronts", "local_sectors", "atomics")
    kept = dict.fromkeys(line for measure in measures for line in worst(lines, measure, _LINES_KEPT))
    return sorted(kept, key=lambda line: -line.share)


def worst(lines: list[Line], measure: str, count: int) -> list[Line]:
    having = (line for line in lines if getattr(line, measure))
    return sorted(having, key=lambda line: -getattr(line, measure))[:count]


def _excess(counts: Counter[str], unit: str) -> int:
    return max(counts[unit] - counts[f"ideal_{unit}"], 0)


def _stalls(counts: Counter[str]) -> Counter[str]:
    return Counter({key.removeprefix(STALL): count for key, count in counts.items() if key.startswith(STALL)})


def _waiting(counts: Counter[str]) -> list[tuple[str, int]]:
    return [(name, count) for name, count in _stalls(counts).most_common() if name not in _NOT_WAITING]
