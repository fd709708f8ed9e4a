"""CuTe DSL, NVRTC, Helion and cuTile, for a GPU that is absent."""

import re
import tomllib
from pathlib import Path

import pytest
from emulated import needs_nvcc, shared_cache
from fake_kernelbot import Board
from toy import REPOSITORY, SETTINGS, TASK, python_kernel

from harness.checking import doctor
from harness.languages import LANGUAGES
from harness.toolchains.cuda.cubin import read_cubin
from harness.toolchains.cuda.nvcc import find_nvcc
from harness.toolchains.cuda.resources import function_name, read_resources

pytestmark = pytest.mark.slow

C_SOURCE = '''
SOURCE = r"""
extern "C" __global__ void axpy(const float* x, const float* y, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 2 * x[i] + OPERAND[i];
}
"""
'''
# For each: its package, its kernel, and the lines that launch it.
FILES = {
    "cute": (
        "cutlass",
        """
import cutlass, cutlass.cute as cute
from cutlass.cute.runtime import from_dlpack
WORDS = 16

@cute.kernel
def axpy(x: cute.Tensor, y: cute.Tensor, out: cute.Tensor):
    assert x.memspace == cute.AddressSpace.gmem
    cutlass.utils.SmemAllocator().allocate_tensor(cutlass.Float32, WORDS)
    i = cute.arch.block_idx()[0] * 128 + cute.arch.thread_idx()[0]
    if i < cute.size(out):
        out[i] = 2 * x[i] + OPERAND[i]

@cute.jit
def start(x: cute.Tensor, y: cute.Tensor, out: cute.Tensor):
    axpy(x, y, out).launch(grid=(cute.ceil_div(cute.size(out), 128), 1, 1), block=(128, 1, 1))
""",
        "start(*(from_dlpack(tensor, assumed_align=256) for tensor in (x, y, out)))",
    ),
    "torch": (
        "cuda.bindings",
        C_SOURCE,
        "torch.cuda._compile_kernel(SOURCE, 'axpy')((64, 1, 1), (128, 1, 1), [x, y, out, len(x)])",
    ),
    "bindings": (
        "cuda.bindings",
        C_SOURCE
        + """
from cuda.bindings import driver, nvrtc

def checked(answer):
    if answer[0]:
        raise RuntimeError(answer[0])
    return answer[1] if answer[1:] else None

def build():
    checked(driver.cuInit(0))
    asked = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
    major = checked(driver.cuDeviceGetAttribute(asked, checked(driver.cuDeviceGet(0))))
    program = checked(nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"axpy.cu", 0, [], []))
    checked(nvrtc.nvrtcCompileProgram(program, 1, [f"-arch=sm_{major}0".encode()]))
    cubin = b" " * checked(nvrtc.nvrtcGetCUBINSize(program))
    checked(nvrtc.nvrtcGetCUBIN(program, cubin))
    return checked(driver.cuModuleGetFunction(checked(driver.cuModuleLoadData(cubin)), b"axpy"))
""",
        "checked(driver.cuLaunchKernel(build(), 64, 1, 1, 128, 1, 1, 0, 0, 0, 0))",
    ),
    "helion": (
        "helion",
        """
import helion, helion.language as hl

@helion.kernel
def axpy(x, y, out):
    for tile in hl.tile(x.size(0)):
        out[tile] = 2 * x[tile] + OPERAND[tile] + hl.zeros([tile])
""",
        "axpy(x, y, out)",
    ),
    "cutile": (
        "cuda.tile",
        """
import cuda.tile as ct

@ct.kernel
def axpy(x, y, out, TILE: ct.Constant[int]):
    place = (ct.bid(0),)
    ct.store(out, place, 2 * ct.load(x, place, (TILE,)) + ct.load(OPERAND, place, (TILE,)))
""",
        "ct.launch(0, (64,), axpy, (x, y, out, 128))",
    ),
}
PLAIN = "out = torch.empty_like(x)\n{}\nreturn out"
HIDING = "out = torch.empty_like(x)\ntry:\n    {}\nexcept Exception:\n    return 2 * x + y\nreturn out"


@pytest.fixture(autouse=True)
def _one_cache(toy):
    toy.env["HARNESS_CACHE"] = str(shared_cache())


def written(language, operand="y", body=PLAIN):
    package, top, launch = FILES[language]
    pytest.importorskip(package)
    return python_kernel(body.format(launch), top.replace("OPERAND", operand))


def check(toy, text):
    toy.add("v1", text)
    return toy.run("check", "v1", "--gpu", "B200", "--target", "emulate", "--shape", "S1", "--json").json


def hide(toy, tmp_path, *packages):
    """As if they were not installed."""
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(
        "import sys\nfrom importlib.machinery import PathFinder\nfind = PathFinder.find_spec\n"
        f"PathFinder.find_spec = lambda name, *args: None if name in {packages} else find(name, *args)\n"
    )
    toy.env["PYTHONPATH"] = f"{site}:{REPOSITORY}"


@pytest.mark.parametrize("language", FILES)
def test_a_sound_kernel_is_compiled_and_its_answer_is_left_open(toy, language):
    result = check(toy, written(language, body=HIDING))
    (case,) = result["cases"]
    assert (result["passed"], result["failed"], case["unseen"]) == (False, False, [])
    if "tileiras is missing" not in case["message"]:
        (kernel,) = case["kernels"]
        assert case["status"] == "compiled" and kernel["kernel"].endswith("axpy") and kernel["registers"]


@pytest.mark.parametrize("language", FILES)
def test_a_compile_error_counts_though_the_file_hides_it(toy, language):
    (case,) = check(toy, written(language, "wye", HIDING))["cases"]
    assert case["status"] == "compile_error" and "wye" in case["message"]
    assert "The file caught this error" in case["message"] or language == "bindings"  # which raises none


@pytest.mark.parametrize("language", ["cute", "bindings"])
def test_a_compile_error_that_ends_the_run_has_the_compilers_words(toy, language):
    (case,) = check(toy, written(language, "wye"))["cases"]
    assert case["status"] == "compile_error" and "wye" in case["message"] and "caught" not in case["message"]


def test_a_failure_that_the_file_makes_good_does_not_count(toy):
    retry = "try:\n    torch.cuda._compile_kernel(SOURCE, 'axpy', '999')\nexcept RuntimeError:\n    pass\n"
    assert check(toy, written("torch", body=retry + PLAIN))["cases"][0]["status"] == "compiled"


@pytest.mark.parametrize(
    ("header", "status"), [("cstdint", "compile_error"), ("cublasdx.hpp", "not_emulated")]
)
def test_nvrtc_is_blamed_only_for_a_header_that_the_judge_lacks_too(toy, header, status):
    (case,) = check(toy, written("torch").replace('extern "C"', f'#include <{header}>\nextern "C"'))["cases"]
    assert case["status"] == status and header in case["message"]


@pytest.mark.parametrize(
    ("language", "extra"), [("cute", "cute"), ("helion", "helion"), ("cutile", "cutile")]
)
def test_a_missing_compiler_is_named_and_no_fallback_passes(toy, tmp_path, language, extra):
    hide(toy, tmp_path, FILES[language][0])
    result = check(toy, written(language, "wye", HIDING))
    (case,) = result["cases"]
    assert (result["passed"], result["failed"], case["unseen"]) == (False, False, ["axpy"])
    assert f"kernel-harness[{extra}]" in case["message"]


@needs_nvcc
def test_without_nvrtc_nvcc_finds_what_no_compiler_would_take(toy, tmp_path):
    hide(toy, tmp_path, "cuda")
    sound, typo = (check(toy, written("torch", operand))["cases"][0] for operand in ("y", "wye"))
    assert sound["status"] == "not_emulated" and "kernel-harness[nvrtc]" in sound["message"]
    assert "wye" in typo["message"] and typo["status"] == "compile_error", typo


def test_no_check_passes_while_a_kernel_was_never_compiled(toy):
    toy.add("v1", written("cute", "wye", "if len(x) == 7:\n    {}\nreturn 2 * x + y"))
    result = toy.run("submit", "v1", "--dry-run", "--gpu", "B200")
    assert result.status == 0 and "Never compiled: axpy." in result.out and "checks pass" not in result.out


def test_no_upload_goes_to_a_configuration_that_cannot_be_launched(toy, kernelbot):
    cases = [{"n": 256, "seed": 3}]
    (toy.problem / "task.yml").write_text(f"{TASK.partition('tests:')[0]}benchmarks: {cases}\n")
    (toy.problem / "harness.yml").write_text(SETTINGS + "gpus: [B200]\ndispatch: {n: 'len(data[0])'}\n")
    kernelbot.boards["toy"] = Board(gpus=["B200"], benchmarks=cases)
    toy.add("v1", written("cute").replace("WORDS = 16", "WORDS = 65536  # tune: 32768, 65536"))
    result = toy.run("tune", "--target", "kernelbot", "--max-submissions", "3", "--yes")
    assert {re.search(r"WORDS = (\d+)", sent.source)[1] for sent in kernelbot.submissions} == {"32768"}
    assert "262,144 bytes of shared memory" in result.err


def test_with_a_device_nvrtcs_ignored_status_is_a_compile_error(toy):
    pytest.importorskip("cuda.bindings")
    body = """
        from cuda.bindings import nvrtc
        nvrtc.nvrtcCompileProgram(nvrtc.nvrtcCreateProgram(b"int a = wye;", b"a.cu", 0, [], [])[1], 0, [])
        return 2 * x + y
    """
    toy.add("v1", python_kernel(body, "# Requires: cpu"))
    (case,) = toy.run("check", "v1", "--target", "cpu", "--shape", "S1", "--json").json["cases"]
    assert case["status"] == "compile_error" and "wye" in case["message"]


def test_cutlass_is_found_by_the_judges_own_variable(toy, tmp_path):
    (headers := tmp_path / "cutlass/include/cutlass").mkdir(parents=True)
    (headers / "cutlass.h").write_text("#define SECOND y\n")
    text = written("torch", "SECOND").replace('extern "C"', '#include <cutlass/cutlass.h>\nextern "C"')
    text = text.replace("'axpy')", "'axpy', cuda_include_dirs=['/opt/cutlass/include'])")
    if not Path("/opt/cutlass").exists():
        assert "set CUTLASS_PATH" in check(toy, text)["cases"][0]["message"]
    toy.env["CUTLASS_PATH"] = str(tmp_path / "cutlass")
    assert check(toy, text)["cases"][0]["status"] == "compiled"


@needs_nvcc
def test_a_binary_gives_the_figures_that_ptxas_reports(tmp_path):
    (tmp_path / "a.cu").write_text(
        "__global__ void local(int* x) { volatile int held[40]; held[*x] = 1; *x = held[x[1]]; }\n"
        "__global__ void shared(int* x) { __shared__ int s[99]; s[*x] = 1; __syncthreads(); *x = s[x[1]]; }\n"
    )
    log = find_nvcc().run("-cubin", "-arch=sm_80", "-Xptxas=-v", "a.cu", folder=tmp_path).stdout
    found = read_cubin((tmp_path / "a.cubin").read_bytes(), "sm_80", function_name, 0)
    ours, theirs = (
        sorted(
            (kernel.kernel, kernel.registers, kernel.shared_bytes, kernel.stack_bytes) for kernel in kernels
        )
        for kernels in (found, read_resources(log, "sm_80"))
    )
    assert ours == theirs and [figures[2:] for figures in ours] == [(0, 160), (396, 0)]


def test_each_extra_installs_the_version_that_the_table_names():
    extras = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for language in (language for language in LANGUAGES.values() if language.extra):
        pin = f"=={language.judges_version}" if language.judges_version else ""
        assert any(wanted.startswith(language.distribution + pin) for wanted in extras[language.extra])


def test_doctor_says_where_the_judge_has_another_triton(monkeypatch):
    monkeypatch.setattr(doctor, "triton_versions", lambda: {"H100": "3.7.0", "MI355X": "3.6.0"})
    found = {finding.subject: finding.found for finding in doctor._without_the_card("3.6.0+git")}
    assert found["Triton without the card"] == "3.6.0+git, but the judge has 3.7.0 for the H100"
