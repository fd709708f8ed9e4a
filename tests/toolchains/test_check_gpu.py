"""`harness check --gpu`, on a machine without that GPU."""

import re

import pytest
from emulated import hip_kernel, needs_clang, needs_nvcc, shared_cache
from toy import REFERENCE, REPOSITORY, python_kernel

from harness.files import read_text

pytestmark = pytest.mark.slow
RANKED = REPOSITORY.parent / "shared" / "real" / "ranked_hip_submission.py"
CUDA = hip_kernel().replace("hip/hip_runtime.h", "cuda_runtime.h")
TRITON = """\
import torch, triton, triton.language as tl
HEADER

@triton.autotune([triton.Config({"WIDTH": 64}), triton.Config({"WIDTH": 512}, num_warps=8)], key=["n"])
@triton.jit
def axpy(x, y, out, n, WIDTH: tl.constexpr):
    places = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.store(out + places, 2 * tl.load(x + places) + tl.load(y + places), places < n)

def custom_kernel(data):
    out = torch.empty_like(data[0])
    axpy[lambda meta: (triton.cdiv(len(out), meta["WIDTH"]),)](*data, out, len(out))
    return out
"""


@pytest.fixture(autouse=True)
def _one_cache(toy):
    toy.env["HARNESS_CACHE"] = str(shared_cache())


def check(toy, text, gpu, *words, shape="S1"):
    """The target is named, so that the tests do the same on a machine with a GPU."""
    toy.add("v1", text)
    return toy.run("check", "v1", "--gpu", gpu, "--target", "emulate", "--shape", shape, *words)


def case_of(toy, text, gpu):
    return check(toy, text, gpu, "--json").json["cases"][0]


def triton(header=""):
    pytest.importorskip("triton")
    return TRITON.replace("HEADER", header)


@needs_nvcc
def test_cuda_is_compiled_and_that_is_told_from_a_pass_and_from_a_failure(toy):
    result = check(toy, CUDA, "h100")
    assert result.status == 0 and "warps/SM" in result.out and "Not verified" in result.out
    document = check(toy, CUDA, "H100", "--json").json
    assert (document["passed"], document["failed"], document["cases"][0]["status"]) == (
        False,
        False,
        "compiled",
    )

    broken = CUDA.replace("2 * x[i]", "2 * z[i]")
    line = broken.split("\n").index("  out[i] = 2 * z[i] + y[i];") + 1
    result = check(toy, broken, "H100")
    assert (
        result.status == 1
        and f'v1.py:{line}: error: identifier "z"' in result.out
        and "Failed." in result.out
    )


@pytest.mark.parametrize(
    ("gpu", "text"),
    [
        pytest.param(
            "A100", f"import os; os.environ['TORCH_CUDA_ARCH_LIST'] = '9.0a'\n{CUDA}", marks=needs_nvcc
        ),
        (
            "MI355X",
            hip_kernel().replace("is_python", "extra_cuda_cflags=['--offload-arch=gfx942'], is_python"),
        ),
    ],
)
def test_an_architecture_that_the_gpu_cannot_run_is_an_error(toy, gpu, text):
    case = case_of(toy, text, gpu)
    assert case["status"] == "compile_error" and "cannot run" in case["message"]


@pytest.mark.parametrize(("gpu", "figure"), [("MI355X", "vgprs"), ("L4", "registers"), ("B200", "registers")])
def test_each_configuration_of_an_autotuner_is_compiled(toy, gpu, figure):
    case = case_of(toy, triton(), gpu)
    assert case["status"] == "compiled", case["message"]
    assert len({one["isa"] for one in case["kernels"]}) == 2 and all(one[figure] for one in case["kernels"])


def test_a_helper_of_aiters_is_not_blamed_without_a_checkout_and_is_compiled_with_one(toy):
    text = triton("from aiter.ops.triton.helpers import twice").replace("2 * tl.load(x + places)", "twice(n)")
    case = case_of(toy, text, "MI355X")
    assert case["status"] == "not_emulated" and "HARNESS_AITER" in case["message"]

    package = toy.folder / "checkout" / "aiter"
    (package / "ops" / "triton").mkdir(parents=True)
    (package / "__init__.py").write_text("from .jit import core")
    helper = "import triton\n@triton.jit\ndef twice(x):\n    return 2 * x\nSETTINGS = __file__ + '.json'"
    (package / "ops" / "triton" / "helpers.py").write_text(helper)
    toy.env["HARNESS_AITER"] = str(package.parent)
    writing = text.replace("import twice", "import twice, SETTINGS\nopen(SETTINGS, 'w')")
    assert case_of(toy, writing, "MI355X")["status"] == "compiled"
    assert not list(package.rglob("*.json"))


@pytest.mark.parametrize(
    ("gpu", "status"),
    [("MI355X", "compile_error"), ("B200_Nebius", "not_emulated"), ("MI300", "not_emulated")],
)
def test_a_name_that_triton_lacks_counts_only_if_the_judge_has_this_version(toy, gpu, status):
    if not pytest.importorskip("triton").__version__.startswith("3.6"):
        pytest.skip("needs the Triton of the judge's MI355X")
    assert case_of(toy, triton().replace("2 * tl.load", "2 * tl.new_load"), gpu)["status"] == status


def test_a_triton_kernel_that_cannot_be_guessed_at_keeps_the_checks_from_passing(toy):
    top = "from triton import jit\nclass Kernels:\n    @jit\n    def axpy(x):\n        wye\n"
    body = "if len(data[0]) == 7:\n        Kernels.axpy[(1,)](data[0])\n    return 2 * data[0] + data[1]"
    toy.add("v1", f"{top}def custom_kernel(data):\n    {body}\n")
    result = toy.run("submit", "v1", "--dry-run", "--gpu", "H100")
    assert result.status == 0 and "Never compiled: axpy." in result.out and "checks pass" not in result.out


def test_a_kernel_that_is_never_launched_is_compiled_with_guesses(toy):
    unlaunched = triton().replace("    axpy[lambda", "    return 2 * data[0] + data[1]\n    axpy[lambda")
    case = case_of(toy, unlaunched, "H100")
    assert case["status"] == "ok" and "guessed; with them it compiles" in case["notes"][0]
    case = case_of(toy, unlaunched.replace("places < n", "plaecs < n"), "H100")
    assert case["status"] == "compile_error" and "plaecs" in case["message"]


@pytest.mark.parametrize(
    ("line", "status", "named"),
    [
        ("torch.cuda.get_device_properties(0).L2_cache_size", "not_emulated", "L2_cache_size"),
        ("x = x + getattr(torch.cuda.get_device_properties(0), 'L2_cache_size', 1)", "wrong", ""),
        ("int(torch.cuda.current_stream())", "not_emulated", "its card"),
        ("x.record_stream(torch.cuda.current_stream())", "ok", ""),
        ("with torch.cuda.stream(torch.cuda.current_stream()): pass", "ok", ""),
        ("def wait(event: torch.cuda.Event | None): pass", "ok", ""),
        ("torch.brand_new(x)", "not_emulated", "brand_new"),
        ("x.contiguos()", "runtime_error", "contiguos"),
        ("CUDA_SOURCE, meta", "runtime_error", "CUDA_SOURCE"),
        ("{}['meta']", "runtime_error", "KeyError"),
    ],
)
def test_a_gap_of_a_stand_in_is_told_from_a_mistake_whatever_its_words(toy, line, status, named):
    case = case_of(toy, python_kernel(f"{line}\nreturn 2 * x + y", "import torch"), "H100")
    assert case["status"] == status and named in case["message"], case["message"]


def test_a_large_input_is_not_made(toy):
    sizes_only = "x = torch.empty(2**38 + n, device='cuda'); return x, x\n    device ="
    (toy.problem / "reference.py").write_text(REFERENCE.replace("device =", sizes_only))
    case = case_of(toy, triton(), "H100")
    assert case["status"] == "compiled" and "an input of 2,097,152 MiB" in case["message"]


def test_what_the_judge_would_pass_is_not_called_wrong(toy):
    body = "if id(y) not in KEPT: KEPT[id(y)] = y, y.clone()\nreturn 2 * x + KEPT[id(y)][1]"
    case = case_of(toy, python_kernel(body, "KEPT = {}"), "H100")
    assert case["status"] == "ok" and "same ones get new values" in case["notes"][0]
    stale = python_kernel("KEPT.append(y.clone())\nreturn 2 * x + KEPT[0]", "KEPT = []")
    assert case_of(toy, stale, "H100")["status"] == "wrong"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("--gpu", "H1000"), "no GPU 'H1000'"),
        (("--gpu", "H100", "--target", "cpu"), "leave out --target cpu"),
    ],
)
def test_bad_options_are_refused(toy, words, complaint):
    toy.add("v1", python_kernel())
    result = toy.run("check", "v1", *words)
    assert result.status == 2 and complaint in result.err


def test_a_setting_that_names_no_checkout_is_refused(toy):
    toy.env["HARNESS_AITER"] = str(toy.folder)
    result = check(toy, python_kernel(), "MI355X")
    assert result.status == 2 and "no checkout of aiter" in result.err


@needs_clang
@pytest.mark.skipif(not RANKED.exists(), reason="needs the ranked submission")
def test_a_ranked_submission_is_verified_as_it_is(toy):
    toy.add("ranked", read_text(RANKED))
    problem = str(REPOSITORY / "configs" / "amd-mxfp4-mm")
    words = ("--problem", problem, "--gpu", "MI355X", "--target", "emulate", "--shape", "S1,S6", "--json")
    cases = toy.run("check", str(toy.variants / "ranked.py"), *words).json["cases"]
    assert [(one["status"], len(one["stood_in"])) for one in cases] == [("ok", 0), ("ok", 1)], cases


WGMMA = """
import torch
from torch.utils.cpp_extension import load_inline

SOURCE = '__global__ void k() { asm("wgmma.fence.sync.aligned;"); }'

def build(**options):
    return load_inline("hopper", "", SOURCE, no_implicit_headers=True, **options)

AT_IMPORT

def custom_kernel(data):
    WHEN_CALLED
    return 2 * data[0] + data[1]
"""


@needs_nvcc
@pytest.mark.parametrize(
    ("at_import", "when_called", "builds"),
    [
        ("build()", "", True),
        ("", "build()", False),
        ("build(extra_ldflags=['-lcuda'])", "", False),
        ("import os; os.environ['TORCH_CUDA_ARCH_LIST'] = '9.0'; build()", "", False),
    ],
)
def test_wgmma_needs_no_flag_where_the_judge_builds_ahead(toy, at_import, when_called, builds):
    case = case_of(toy, WGMMA.replace("AT_IMPORT", at_import).replace("WHEN_CALLED", when_called), "H100")
    assert case["status"] == ("ok" if builds else "compile_error"), case["message"]
    assert builds or "not supported on" in case["message"]


@pytest.mark.parametrize(("limit", "status"), [(0, "compile_error"), (64, "compiled")])
def test_a_triton_kernel_that_never_compiles_fails_the_file_though_it_is_caught(toy, limit, status):
    text = triton().replace("    places =", f"    tl.static_assert(WIDTH <= {limit})\n    places =")
    text = re.sub(r"(?m)^    (axpy\[.*)", r"    try: \1\n    except Exception: pass", text)
    assert case_of(toy, text, "H100")["status"] == status


@pytest.mark.parametrize(
    ("text", "gpu", "status"),
    [
        pytest.param(CUDA, "H100", "compiled", marks=needs_nvcc, id="cuda"),
        pytest.param(hip_kernel(), "MI355X", "ok", marks=needs_clang, id="hip"),
    ],
)
def test_damaged_builds_are_made_again(toy, text, gpu, status):
    toy.env["HARNESS_CACHE"] = str(cache := toy.folder / "own cache")
    assert case_of(toy, text, gpu)["status"] == status
    for path in (
        *cache.glob("cuda/*/*.json"),
        *cache.glob("gfx950/*/*/*.json"),
        *cache.glob("gfx950/*/findings/*"),
        *cache.rglob("*-kernels.so"),
    ):
        path.write_bytes(path.read_bytes()[:20])
    assert case_of(toy, text, gpu)["status"] == status
