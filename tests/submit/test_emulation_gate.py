"""No upload goes to code that fails without the card. The judge here is the fake one."""

import pytest
from emulated import hip_kernel, needs_clang, needs_nvcc, shared_cache
from fake_kernelbot import Board
from toy import SETTINGS, TASK, finish

from harness.submit.without_card import applies

pytestmark = pytest.mark.slow

CASES = [{"n": 256, "seed": 3}]
# The default spills, 1 does not compile, 2 is wrong, and only 3 is sound.
FOUR_WAYS = hip_kernel(
    """static_assert(kWay != 1, "planted");
  if constexpr (kWay == 0) { volatile float held[64]; held[n % 64] = 0; }
  if (i < n) out[i] = 2 * x[i] + y[i] + (kWay == 2);""",
    "constexpr int kWay = 0;  // tune: 0..3",
)


@pytest.fixture(autouse=True)
def _one_shape_on_mi355x(toy, kernelbot):
    (toy.problem / "task.yml").write_text(
        f"{TASK.partition('tests:')[0]}tests: {CASES}\nbenchmarks: {CASES}\n"
    )
    (toy.problem / "harness.yml").write_text(SETTINGS + "gpus: [MI355X]\ndispatch: {n: 'len(data[0])'}\n")
    kernelbot.boards["toy"] = Board(tests=CASES, benchmarks=CASES)
    toy.env["HARNESS_CACHE"] = str(shared_cache())


def tune(toy):
    return toy.run("tune", "--target", "kernelbot", "--max-submissions", "9", "--trials", "4", "--yes")


@needs_clang
def test_tuning_uploads_only_what_passes_and_tries_spills_last(toy, kernelbot):
    toy.add("v1", FOUR_WAYS)
    result = tune(toy)
    ways = [one.source.partition("kWay = ")[2][0] for one in kernelbot.submissions]
    assert list(dict.fromkeys(ways)) == ["3", "0"]
    assert "planted" in result.err and "wrong" in result.err and "registers spill" in result.err


TRITON_TWO_WAYS = """
import torch, triton, triton.language as tl
WIDTH = 100  # tune: 100, 128

@triton.jit
def axpy(x, y, out, WIDTH: tl.constexpr):
    places = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + places, 2 * tl.load(x + places) + tl.load(y + places))

def custom_kernel(data):
    out = torch.empty_like(data[0])
    axpy[(len(out) // WIDTH,)](*data, out, WIDTH)
    return out
"""


@needs_clang
def test_triton_that_does_not_compile_for_the_card_is_not_uploaded(toy, kernelbot):
    pytest.importorskip("triton")
    toy.add("v1", TRITON_TWO_WAYS)
    result = tune(toy)
    assert {one.source.partition("WIDTH = ")[2][:3] for one in kernelbot.submissions} == {"128"}
    assert "power of 2" in result.err and "axpy cannot run without the card" in result.err


@needs_clang
def test_submit_sends_nothing_that_fails_unless_it_is_told_to(toy, kernelbot):
    toy.add("v1", hip_kernel("out[i] = 2 * x[i + 1] + y[i];"))
    result = toy.run("submit", "v1")
    assert (result.status, kernelbot.posts) == (1, 0)
    assert "out-of-bounds" in result.err and "at v1.py:" in result.err

    assert toy.run("submit", "v1", "--dry-run").status == 1
    toy.env["HARNESS_EMULATE"] = "0"
    assert (toy.run("submit", "v1").status, kernelbot.posts) == (0, 1)


@needs_clang
def test_what_cannot_be_emulated_is_sent_with_a_warning(toy, kernelbot):
    toy.add("v1", hip_kernel(top="#include <hip/hip_fp8.h>\n__hip_fp8_e4m3 unused;"))
    result = toy.run("submit", "v1")
    assert (result.status, kernelbot.posts) == (0, 1) and "hip/hip_fp8.h" in result.err
    dry = toy.run("submit", "v1", "--dry-run")
    assert "Could not check: T1." in dry.out and "checks pass" not in dry.out and dry.status == 0


@needs_clang
def test_a_dry_run_says_what_it_verified_and_remembers_that(toy, monkeypatch):
    toy.add("v1", hip_kernel())
    result = toy.run("submit", "v1", "--dry-run")
    assert "Answer verified on the CPU: T1." in result.out and "the checks pass" in result.out
    monkeypatch.setattr("harness.submit.without_card.open_target", None)
    (case,) = toy.run("submit", "v1", "--dry-run", "--json").json["checked"]
    assert (case["case"], case["status"]) == ("T1", "ok")


@needs_nvcc
def test_cuda_that_does_not_compile_is_not_sent_to_an_nvidia_gpu(toy):
    (toy.problem / "harness.yml").write_text(SETTINGS + "gpus: [L4]\n")
    sound = hip_kernel().replace("hip/hip_runtime.h", "cuda_runtime.h")
    toy.add("v1", sound)
    result = toy.run("submit", "v1", "--dry-run")
    assert result.status == 0 and "Compiled, but the answer was not checked: T1." in result.out
    toy.add("v1", sound.replace("y[i];", "y[i]"))
    result = toy.run("submit", "v1", "--dry-run")
    assert result.status == 1 and 'expected a ";"' in result.err and "the checks fail" in result.out


def test_without_clang_it_warns_and_goes_on(toy):
    toy.add("v1", FOUR_WAYS)
    toy.env["HARNESS_CLANG"] = "no-such-clang"
    result = finish(toy.start("submit", "v1", "--dry-run"))
    assert result.status == 0 and result.err.count("apt-get install clang-22") == 1
    assert "Could not check: T1." in result.out


def test_it_applies_to_any_file_with_kernels_for_a_gpu_that_is_known():
    assert all(
        applies(*pair)
        for pair in (("mi355x", FOUR_WAYS), ("H100", TRITON_TWO_WAYS), ("MI355X", "import aiter"))
    )
    assert not any(applies(*pair) for pair in (("", FOUR_WAYS), ("H100", "import torch")))


@needs_clang
@pytest.mark.parametrize("header", ["", 'import os\nos.environ["PYTORCH_ROCM_ARCH"] = "gfx950"'])
def test_builtins_draw_a_warning_unless_the_architecture_is_set(toy, header):
    body = "__builtin_amdgcn_sched_barrier(0); if (i < n) out[i] = 2 * x[i] + y[i];"
    toy.add("v1", hip_kernel(body, header=header))
    result = toy.run("submit", "v1", "--dry-run")
    assert result.status == 0 and ("compiles for every card" in result.err) == (not header)
