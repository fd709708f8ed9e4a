"""`harness check --target emulate`, as a user runs it on a HIP variant."""

from pathlib import Path

import pytest
from emulated import hip_kernel, needs_clang, shared_cache
from toy import python_kernel

pytestmark = pytest.mark.slow

GUARDED = "if (i < n) out[i] = kFactor * x[i] + y[i];"
KNOB = "constexpr int kFactor = 2;  // tune: 2, 3"


@pytest.fixture(autouse=True)
def _one_cache(toy):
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
    assert case["repeat"].endswith("--set kFactor=3 --target emulate")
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
    toy.add("v1", hip_kernel('asm volatile("s_dcache_inv");'))
    result = check(toy, "--shape", "S1")
    assert result.status == 1 and "cannot emulate inline assembly" in result.out
    assert "Not verified" in result.out and not (toy.root / "results").exists()


@needs_clang
@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"header": "from aiter import gemm", "python": "gemm(out)"}, "aiter.gemm cannot run"),
        ({"header": "from aiter import dtypes", "python": "out.view(dtypes.fp4x2)"}, "aiter.dtypes.fp4x2"),
        ({"header": "import flydsl\n@flydsl.kernel\ndef add(): ...", "python": "add(out)"}, "flydsl.kernel"),
        ({"python": "torch.cuda.CUDAGraph()"}, "graphs"),
        ({"python": "try: torch.cuda.Event()\n    except: out += 1"}, "events"),
        (
            {"header": "import os", "python": "out += not os.path.exists('/home/runner/x')"},
            "the judge's /home/runner/x",
        ),
    ],
)
def test_what_is_lacking_is_named_and_never_blamed(toy, options, named):
    toy.add("v1", hip_kernel(**options))
    result = check(toy, "--shape", "S1", "--json")
    (case,) = result.json["cases"]
    assert case["status"] == "compiled" and named in case["message"], case["message"]
    assert (result.json["passed"], result.json["failed"]) == (False, False)


@needs_clang
def test_a_file_runs_no_other_program(toy):
    mark = toy.folder / "installed"
    toy.add("v1", hip_kernel(header=f"import subprocess\nsubprocess.run(['touch', {str(mark)!r}])"))
    (case,) = check(toy, "--shape", "S1", "--json").json["cases"]
    assert case["status"] == "compiled" and "the command `touch" in case["message"] and not mark.exists()


def test_a_file_that_clears_the_judges_caches_leaves_the_users_alone(toy):
    (kept := Path.home() / ".triton" / "mine").mkdir(parents=True, exist_ok=True)
    clearing = "import shutil, os\nshutil.rmtree(os.path.expanduser('~/.triton'), ignore_errors=True)"
    toy.add("v1", python_kernel(top=clearing))
    result = check(toy, "--gpu", "L4", "--shape", "S1")
    assert result.status == 0 and kept.exists()


@needs_clang
def test_a_fault_counts_only_if_it_came_before_any_skipped_work(toy):
    faulty = hip_kernel("out[i] = x[i + 1];", header="from aiter import gemm", python="gemm(out)")
    statuses = []
    for text in (faulty, faulty.replace("    LIBRARY.launch", "    gemm(out)\n    LIBRARY.launch")):
        toy.add("v1", text)
        statuses.append(check(toy, "--shape", "S1", "--json").json["cases"][0]["status"])
    assert statuses == ["runtime_error", "compiled"]


@needs_clang
def test_a_problems_equivalent_stands_in_for_a_library_call(toy):
    (toy.problem / "equivalents.py").write_text("EQUIVALENTS = {'aiter.ops.add': lambda a, b: a + b}")
    options = {"header": "import aiter", "python": "out = aiter.ops.add(out, data[1])"}
    toy.add("v1", hip_kernel("out[i] = 2 * x[i];", **options))
    result = check(toy, "--shape", "S1")
    assert result.status == 0 and "Plain torch stood in for aiter.ops.add: S1." in result.out
    toy.add("v1", hip_kernel("out[i] = 3 * x[i];", **options))
    assert check(toy, "--shape", "S1", "--json").json["cases"][0]["status"] == "wrong"
    toy.add(
        "v1", hip_kernel("out[i] = 3 * x[i];", **options | {"header": "import aiter\naiter.ops.mode = 1"})
    )
    assert check(toy, "--shape", "S1", "--json").json["cases"][0]["status"] == "compiled"


ORDINARY = '''\
import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <hip/hip_bf16.h>
#include <ATen/cuda/CUDAContext.h>
__global__ void axpy(const float* x, const float* y, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i == 3) printf("lane %d of %s, %.1f%%\\n", i, "four", __bfloat162float(__float2bfloat16(1.5f)));
  if (i < n) out[i] = 2 * x[i] + y[i];
}
torch::Tensor run(torch::Tensor x, torch::Tensor y) {
  TORCH_CHECK(x.is_cuda());
  auto out = torch::empty({x.size(0)}, torch::dtype(torch::kFloat32).device(x.device()));
  axpy<<<(x.numel() + 63) / 64, 64, 0, at::cuda::getCurrentCUDAStream()>>>(
      x.data_ptr<float>(), y.data_ptr<float>(), out.data_ptr<float>(), x.numel());
  return out;
}
"""
DECLARED = "torch::Tensor run(torch::Tensor x, torch::Tensor y);"
OPERATOR = \'\'\'TORCH_LIBRARY(toy, m) { m.def("run(Tensor x, Tensor y) -> Tensor"); }
TORCH_LIBRARY_IMPL(toy, CUDA, m) { m.impl("run", &run); }\'\'\'
BUILD


def custom_kernel(data):
    return module.run(*data)
'''


@needs_clang
@pytest.mark.parametrize(
    "build",
    [
        'module = load_inline("toy", DECLARED, SOURCE, functions=["run"])',
        'module = load_inline("toy", SOURCE, functions=["run"], extra_cflags=["--offload-arch=gfx950"])',
        'load_inline("toy", "", SOURCE + OPERATOR, is_python_module=False)\nmodule = torch.ops.toy',
    ],
)
def test_a_file_with_torchs_types_is_emulated(toy, build):
    toy.add("v1", ORDINARY.replace("BUILD", build))
    (case,) = check(toy, "--shape", "T2", "--json").json["cases"]
    assert (case["status"], case["printed"]) == ("ok", "lane 3 of four, 1.5%\n"), case["message"]


BUILD = 'load_inline("toy", DECLARED, SOURCE + "TAIL", functions=["run"])'
WITH_TAIL = BUILD.replace('"TAIL"', "tail")
FALLING_BACK = "\nmodule = type('Torch', (), {'run': lambda x, y: 2 * x + y})"


@needs_clang
@pytest.mark.parametrize(
    ("build", "status"),
    [
        (f"try:\n    {BUILD}\nexcept Exception:\n    pass{FALLING_BACK}", "compile_error"),
        (f"def later():\n    return {BUILD}{FALLING_BACK}", "compile_error"),
        (f"import no_such_module\nmodule = {BUILD}", "compile_error"),
        (f"try:\n    {BUILD}\nexcept Exception:\n    module = {BUILD.replace('TAIL', '')}", "ok"),
        (f"for tail in ('TAIL', ' TAIL', ''):\n    try: module = {WITH_TAIL}\n    except: pass", "ok"),
        (f"tail = 'TAIL'\ntail = str()\ndef later(): {WITH_TAIL}{FALLING_BACK}", "ok"),
    ],
)
def test_a_source_that_does_not_compile_fails_wherever_it_is_unless_it_is_replaced(toy, build, status):
    toy.add("v1", ORDINARY.replace("BUILD", build.replace("TAIL", "int broken = (1;")))
    (case,) = check(toy, "--shape", "S1", "--json").json["cases"]
    assert case["status"] == status and ("expected ')'" in case["message"]) == (status != "ok"), case[
        "message"
    ]


@needs_clang
@pytest.mark.parametrize(
    ("header", "status"),
    [("ATen/Aten.h", "compile_error"), ("hip/hip_runtim.h", "not_emulated"), ("hip/hip_fp8.h", "ok")],
)
def test_a_header_is_left_out_only_if_it_is_known_to_exist(toy, header, status):
    included = BUILD.replace('"TAIL"', repr(f"\n#include <{header}>\n"))
    toy.add("v1", ORDINARY.replace("BUILD", f"module = {included}"))
    (case,) = check(toy, "--shape", "S1", "--json").json["cases"]
    assert case["status"] == status and (header in case["message"]) == (status != "ok"), case["message"]


@needs_clang
def test_a_misspelt_built_in_is_the_files_fault(toy):
    toy.add("v1", hip_kernel().replace("threadIdx", "thraedIdx"))
    (case,) = check(toy, "--shape", "S1", "--json").json["cases"]
    assert case["status"] == "compile_error" and "thraedIdx" in case["message"]


@needs_clang
def test_a_name_of_torchs_that_the_stand_in_lacks_is_not_the_files_fault(toy):
    text = ORDINARY.replace("BUILD", f"module = {BUILD}").replace("TAIL", "")
    toy.add("v1", text.replace("  return out;", "  return torch::relu(out).neg();"))
    (case,) = check(toy, "--shape", "S1", "--json").json["cases"]
    assert case["status"] == "not_emulated" and "stand-in" in case["message"]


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
