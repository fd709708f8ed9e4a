"""Prints what a summary needs of an ncu report, as JSON: `python -m harness.profiler.extract REPORT DIR...`.

NVIDIA's reader is native code, so it gets a process of its own. Each DIR may hold ncu's own copy of it.
"""

import json
import re
import sys
from collections import Counter
from typing import Any

NO_READER = 3  # the exit status
STALL = "smsp__pcsamp_warps_issue_stalled_"
_PEAK = ".avg.pct_of_peak_sustained_elapsed"
_PARTS_OF_AN_SM = f"breakdown:sm__throughput{_PEAK}"
_TENSOR_V2 = f"sm__pipe_tensor_cycles_active_v2{_PEAK}"  # where a card has it, the older one reads half
_GLOBAL_ATOMIC = re.compile(r"(?<![\w.])(ATOM|RED)G?\.")
_OCCUPANCY_LIMITS = ("registers", "shared_mem", "warps", "blocks")
_OF_A_LAUNCH = {
    "ns": "gpu__time_duration.sum",
    "cycles": "gpc__cycles_elapsed.max",
    "active_cycles": "sm__cycles_active.avg",
    "sm": f"sm__throughput{_PEAK}",
    "tensor": f"sm__pipe_tensor_cycles_active{_PEAK}",
    "l1_while_active": "l1tex__throughput.avg.pct_of_peak_sustained_active",
    "l2": f"lts__throughput{_PEAK}",
    "dram": f"gpu__dram_throughput{_PEAK}",
    # Of the busiest slice, since one address belongs to one slice. SpeedOfLight collects it.
    "atomic_unit": "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed",
    "bus_bits": "device__attribute_global_memory_bus_width",
    "memory_khz": "device__attribute_memory_clock_rate",
    "multiprocessors": "device__attribute_multiprocessor_count",
    "registers": "launch__registers_per_thread",
    "static_shared": "launch__shared_mem_per_block_static",
    "dynamic_shared": "launch__shared_mem_per_block_dynamic",
    "occupancy": "sm__maximum_warps_per_active_cycle_pct",
    "achieved_occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    **{f"by_{limit}": f"launch__occupancy_limit_{limit}" for limit in _OCCUPANCY_LIMITS},
    **{f"{part}_{axis}": f"launch__{part}_dim_{axis}" for part in ("grid", "block") for axis in "xyz"},
}
_OF_AN_INSTRUCTION = {
    "instructions": "inst_executed",
    "sectors": "memory_l2_theoretical_sectors_global",
    "ideal_sectors": "memory_l2_theoretical_sectors_global_ideal",
    "local_sectors": "memory_l2_theoretical_sectors_local",
    "wavefronts": "memory_l1_wavefronts_shared",
    "ideal_wavefronts": "memory_l1_wavefronts_shared_ideal",
}


def _launch(action: Any) -> dict[str, Any]:
    names = set(action.metric_names())
    values = {key: action[name].value() for key, name in _OF_A_LAUNCH.items() if name in names}
    if _TENSOR_V2 in names:
        values["tensor"] = action[_TENSOR_V2].value()
    stalls = {name: name for name in names if name.startswith(STALL) and not name.endswith("_not_issued")}
    by_address: dict[int, Counter[str]] = {}
    for key, name in (_OF_AN_INSTRUCTION | stalls).items():
        if name in names and (metric := action[name]).has_correlation_ids():
            addresses = metric.correlation_ids()
            for index in range(metric.num_instances()):
                if count := metric.as_uint64(index):
                    by_address.setdefault(addresses.as_uint64(index), Counter())[key] += count
    runs: list[dict[str, Any]] = []  # of instructions from one line, in the order of the machine code
    for address, counts in sorted(by_address.items()):
        if _GLOBAL_ATOMIC.search(action.sass_by_pc(address) or ""):
            counts["atomics"] = counts["instructions"]
        source = action.source_info(address)
        place = [source.file_name(), source.line()] if source else None
        if not runs or runs[-1]["place"] != place:
            runs.append({"place": place, "counts": Counter()})
        runs[-1]["counts"] += counts
    parts = action[_PARTS_OF_AN_SM].value().split(",") if _PARTS_OF_AN_SM in names else []
    busiest = max(names.intersection(parts), key=lambda name: action[name].value() or 0, default="")
    return {
        "sm_limit": re.sub(r"^\w+?__|(_cycles)?(_active)?(_v2)?\..*", "", busiest),
        "name": action.name(action.NameBase_DEMANGLED),
        "values": {key: value for key, value in values.items() if isinstance(value, int | float)},
        "runs": runs,
        "sources": dict(action.source_files().items()),
    }


def main(path: str, *folders: str) -> int:
    sys.path += folders
    try:
        import ncu_report
    except ImportError:
        return NO_READER
    report = ncu_report.load_report(path)
    ranges = [report.range_by_idx(index) for index in range(report.num_ranges())]
    actions = [span.action_by_idx(index) for span in ranges for index in range(span.num_actions())]
    print(json.dumps([_launch(action) for action in actions]))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
