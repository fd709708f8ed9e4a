"""`harness check --target emulate`, as a user runs it on a HIP variant."""

import pytest
import torch
from emulated import hip_kernel, load_emulated, needs_clang, shared_cache
from toy import python_kernel

from harness.toolchains.errors import NotEmulated

pytestmark = pytest.mark.slow

GUARDED = "if (i < n) out[i] = kFactor * x[i] + y[i];"
KNOB = "constexpr int kFactor = 2;  // tune: 2, 3"


@pytest.fixture(autouse=True)
def _one_cache(toy, one_fork_server):
    toy.env["HARNESS_CACHE"] = str(shared_cache())


def check(toy, *words):
    return toy.run("check", "v1", "--target", "emulate", "--jobs", "1", *words)


@needs_clang
def test_a_right_variant_passes_with_resources_and_no_latency(toy):
    toy.add("v1", hip_kernel(GUARDED, KNOB))
    result = check(toy, "--shape", "T2,S1")
    assert result.status == 0 and "Passed." in result.out
    assert "VGPRs" in result.out and "axpy" in result.out and "kernels.s" in result.out
    assert "µs" not in result.out and not (toy.root / "results").exists()


@needs_clang
def test_a_wrong_configuration_is_recorded_without_a_latency(toy):
    toy.add("v1", hip_kernel(GUARDED, KNOB))
    result = check(toy, "--shape", "S2", "--set", "kFactor=3", "--json")
    (case,) = result.json["cases"]
    assert (result.status, case["case"], case["config"], case["status"]) == (1, "S2", {"kFactor": 3}, "wrong")
    assert case["kernels"][0]["occupancy"] == 8
    (row,) = toy.rows().itertuples()
    assert (row.target, row.status) == ("emulate", "wrong") and toy.rows().latency_us.isna().all()


@needs_clang
def test_macros_in_extra_cflags_reach_the_kernel_as_on_rocm(toy):
    flags = 'extra_cflags=["-DFACTOR=2", "-D ONE=1", "-fopenmp"], is_python_module'
    toy.add("v1", hip_kernel("out[i] = FACTOR * x[i] + ONE * y[i];").replace("is_python_module", flags))
    (case,) = check(toy, "--shape", "S1", "--json").json["cases"]
    assert case["status"] == "ok", case["message"]


@needs_clang
def test_a_fault_names_the_users_own_line(toy):
    line = hip_kernel().split("\n").index("  out[i] = 2 * x[i] + y[i];") + 1
    toy.add("v1", hip_kernel())
    even, odd = check(toy, "--shape", "T1,T2", "--json").json["cases"]
    assert (even["status"], odd["status"]) == ("ok", "runtime_error")
    assert "out-of-bounds global read" in odd["message"] and f"at v1.py:{line}: out[i]" in odd["message"]


@needs_clang
def test_another_order_exposes_a_race_between_workgroups(toy):
    toy.add("v1", hip_kernel("out[i] = 2 * x[i] + y[i]; if (i + 128 < n) out[i + 128] = 0;"))
    (case,) = check(toy, "--shape", "S1", "--json").json["cases"]
    assert case["status"] == "wrong" and "ran last to first" in case["message"]


@needs_clang
def test_what_cannot_be_emulated_is_neither_wrong_nor_a_pass(toy):
    toy.add("v1", hip_kernel('asm volatile("s_nop 0");'))
    result = check(toy, "--shape", "S1")
    assert result.status == 1 and "cannot emulate inline assembly" in result.out
    assert "Not verified" in result.out and not (toy.root / "results").exists()


@needs_clang
@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"top": "#include <torch/extension.h>"}, "torch's headers"),
        ({"header": "from aiter import gemm", "python": "gemm(out)"}, "aiter.gemm"),
        ({"header": "from aiter import dtypes", "python": "out.view(dtypes.fp4x2)"}, "aiter.dtypes.fp4x2"),
        ({"header": "import helion\n@helion.kernel\ndef add(): ...", "python": "add(out)"}, "helion.kernel"),
        ({"python": "torch.cuda.CUDAGraph()"}, "graphs"),
    ],
)
def test_gpu_libraries_are_named(options, named):
    data = (torch.ones(128),) * 2
    with pytest.raises(NotEmulated, match=named):
        module, emulation = load_emulated(hip_kernel(**options))
        emulation.watched(module.custom_kernel)(data)


def test_without_clang_it_says_what_to_install(toy):
    toy.add("v1", hip_kernel())
    toy.env["PATH"] = toy.env["HARNESS_CLANG"] = ""
    result = check(toy)
    assert result.status == 2 and "apt-get install clang-22 lld-22" in result.err


@needs_clang
def test_a_variant_for_another_card_is_refused(toy):
    toy.add("v1", python_kernel(top="# Requires: sm_90"))
    result = check(toy)
    assert result.status == 2 and "needs sm_90" in result.err


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("--set", "TILE"), "KNOB=VALUE"),
        (("--set", "TILES=2"), "no knob 'TILES'; it has TILE, FAST"),
        (("--set", "TILE=big"), "takes values like 1"),
        (("--set", "FAST=2"), "takes values like True"),
        (("--set", "TILE=9"), "break the constraint `TILE < 8`"),
        (("--shape", "S9"), "no shape 'S9'"),
    ],
)
def test_bad_settings_are_refused(toy, fake, words, complaint):
    knobs = "# Constraint: TILE < 8\nTILE = 1  # tune: 1..4\nFAST = True  # tune: True, False"
    toy.add("v1", python_kernel(top=knobs))
    result = toy.run("check", "v1", *words)
    assert result.status == 2 and complaint in result.err
