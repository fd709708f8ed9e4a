"""Reading traces, and finding the user's lines."""

import json
import math
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from harness.profiler.counters import kernel_of
from harness.profiler.extract import _OF_A_LAUNCH, STALL, _launch
from harness.profiler.records import Kernel, Profile
from harness.profiler.timeline import with_counters
from harness.variants.source_map import SourceMap
from harness.worker.profiling.trace import typical_call

TRACES = json.loads((Path(__file__).with_name("saved") / "traces.json").read_text())


def test_a_call_has_its_own_kernels_and_not_the_flush():
    call = typical_call(TRACES["launches"], on_gpu=True)
    first, second = call["steps"]
    assert (first["name"][:9], second["name"][:5], call["waits"]) == ("transpose", "scale", [])
    assert 0 < first["start_us"] < 4 and 0 < second["start_us"] - first["start_us"] - first["duration_us"] < 3


def test_a_launch_that_the_trace_leaves_out_still_counts():
    events = [one for one in TRACES["bank_conflicts"] if one["name"] != "cudaLaunchKernel"]
    assert [step["registers"] for step in typical_call(events, on_gpu=True)["steps"]] == [32]


@pytest.mark.parametrize("name", ["kernel", "Kernel"])
def test_a_kernel_that_the_trace_calls_kernel_gets_its_counters(name):
    events = [one | {"name": "Kernel"} if one.get("cat") == "kernel" else one for one in TRACES["launches"]]
    traced = Kernel(typical_call(events, on_gpu=True)["steps"][0]["name"], "kernel", 1.0)
    counted = replace(traced, name=name, occupancy=0.5)
    (joined,) = with_counters(Profile([traced]), [counted]).kernels
    assert (joined.name, joined.occupancy) == ("kernel", 0.5)


def test_a_wait_names_its_operator():
    call = typical_call(TRACES["item"], on_gpu=True)
    assert call["waits"] == [{"call": "cudaStreamSynchronize", "operator": "aten::item"}]
    assert [step["kind"] for step in call["steps"]] == ["copy", "kernel", "kernel"]


@pytest.mark.parametrize(
    "name",
    [
        "void at::native::(anonymous namespace)::gemm<4, at::F<(int)1>>(int, char*)",
        "void <unnamed>::gemm<4>(int)",
        "std::enable_if<!(false), void>::type inner::gemm<int>(P<int>)",
        "void at::native::gemm<4, at...",
    ],
)
def test_short_names(name):
    assert Kernel(name, "kernel", 1).short_name == "gemm"


def source_map(source, files):
    return SourceMap(source, {Path(name): text.split("\n") for name, text in files.items()})


def test_lines_survive_inlining_knobs_and_repeats():
    header, main = (
        "int twice(int x) {\n  sync();\n  return x * 2;\n}",
        "load(a);\nsync();\nstep<4>(a);\nsync();",
    )
    files = source_map("", {"v.py": f'import torch\nSOURCE = f"""\n{main}\n"""', "twice.cuh": header})
    compiled = f"#line 2\n{header}\n{main.replace('4', '16')}\nreturn elsewhere;".split("\n")
    found = [files.recognise(dict(enumerate(compiled, 1)), number) for number in (3, 7, 8, 9, 10, 99)]
    assert [" ".join(map(str, places)) for places in found] == [
        "twice.cuh:2",
        "v.py:4",
        "v.py:5",
        "v.py:6",
        "",
        "",
    ]


def test_triton_lines_need_no_file_and_a_librarys_go_to_the_line_before():
    source = "def kernel(x):\n    v = tl.load(x)\n    tl.store(x, v)\n"
    runs = [(["/gone/submission.py", 2], 1), (["/triton/standard.py", 200], 3)]
    runs = [{"place": place, "counts": {f"{STALL}wait": count}} for place, count in runs]
    launch = {"name": "kernel", "sm_limit": "", "values": {"cycles": 9}, "runs": runs, "sources": {}}
    lines = kernel_of(launch, source_map(source, {"v.py": f"# one more line\n{source}"})).counters.lines
    assert [(one.place, one.share) for one in lines] == [
        ("v.py:3 or near it, in standard.py", 0.75),
        ("v.py:3", 0.25),
    ]


@pytest.mark.parametrize("counter", _OF_A_LAUNCH)
def test_a_counter_that_is_nan_is_left_out_and_never_read_as_idle(counter):
    values = dict.fromkeys(_OF_A_LAUNCH, 50) | {counter: math.nan}
    launch = {"name": "kernel", "sm_limit": "", "values": values, "runs": [], "sources": {}}
    kernel = kernel_of(launch, source_map("", {}))
    assert "nan" not in repr(kernel)
    assert kernel.counters is None or (kernel.counters.sm, kernel.counters.dram) == (0.5, 0.5)
    assert kernel.counters or counter != "tensor"


@pytest.mark.parametrize(("readings", "busy"), [({"": 40.0}, 40.0), ({"": 40.0, "_v2": 80.0}, 80.0)])
def test_the_tensor_cores_are_read_by_the_newer_metric_where_there_is_one(readings, busy):
    peak = ".avg.pct_of_peak_sustained_elapsed"
    metrics = {f"sm__pipe_tensor_cycles_active{version}{peak}": value for version, value in readings.items()}
    metrics[f"breakdown:sm__throughput{peak}"] = ",".join(metrics)
    action = mock.MagicMock(metric_names=lambda: metrics)
    action.__getitem__ = lambda _, name: mock.Mock(value=lambda: metrics[name])
    launch = _launch(action)
    assert (launch["values"]["tensor"], launch["sm_limit"]) == (busy, "pipe_tensor")


@pytest.mark.parametrize(
    ("machine_code", "atomics"),
    [
        ("@P0  REDG.E.ADD.64.STRONG.GPU desc[UR4][R2.64], R4", 7),
        ("     RED.E.ADD.F32.FTZ.RN.STRONG.GPU [R2.64], R5", 7),
        ("     ATOMG.E.ADD.STRONG.GPU PT, R3, desc[UR4][R2.64], R7", 7),
        ("     ATOMS.ADD R3, [R2], R7", 0),
        ("     REDUX.SUM UR4, R0", 0),
        ("     BAR.RED.POPC.DEFER_BLOCKING 0x0, P0", 0),
    ],
)
def test_a_line_has_its_global_atomics_even_on_a_card_without_their_metric(machine_code, atomics):
    metrics = {
        "gpc__cycles_elapsed.max": mock.Mock(value=lambda: 9),
        **dict.fromkeys(
            ("inst_executed", f"{STALL}wait"), mock.Mock(num_instances=lambda: 1, as_uint64=lambda _: 7)
        ),
    }
    action = mock.MagicMock(metric_names=lambda: metrics, sass_by_pc=lambda _: machine_code)
    action.__getitem__ = lambda _, name: metrics[name]
    action.source_info.return_value = mock.Mock(file_name=lambda: "submission.py", line=lambda: 1)
    counters = kernel_of(_launch(action), source_map("add(x)", {"v.py": "add(x)"})).counters
    assert (counters.atomic_unit, counters.lines[0].atomics) == (0, atomics)
