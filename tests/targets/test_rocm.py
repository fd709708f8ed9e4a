"""The ROCm target, through torch's real hipify and `load_inline`, on the stand-ins in rocm/.

They show that the right files are built with the right flags, and nothing about a real card. The target
follows the source of torch 2.10.0, of HIP's runtime (not at release 7.1), and of aiter at f3be04a12a0c.
"""

import json
import shutil
from pathlib import Path

import pytest
from toy import Toy, python_kernel

from harness import machine

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("three_rounds")]

STAND_INS = Path(__file__).with_name("rocm")
MI355X = {"name": "AMD Instinct MI355X", "gcnArchName": "gfx950:sramecc+:xnack-"}
RYZEN = {"name": "AMD Radeon Graphics", "gcnArchName": "gfx1036", "uuid": "XX"}
CARDS = [MI355X | {"uuid": "a"}, MI355X | {"uuid": "b"}, RYZEN, MI355X | {"uuid": "c"}]


@pytest.fixture
def rocm(toy, monkeypatch):
    home, driver = toy.folder / "rocm", toy.folder / "kfd"
    shutil.copytree(STAND_INS, home)
    (home / "lib").mkdir()
    for library in ("amdhip64", "c10_hip", "torch_hip"):
        (home / "lib" / f"lib{library}.a").write_text("!<arch>\n")
    driver.touch()
    monkeypatch.setattr(machine, "_GPU_DRIVERS", (str(driver),))
    monkeypatch.setattr("harness.checking.doctor.AMD_DRIVER", str(driver))
    for name in machine._GPU_SETTINGS:
        monkeypatch.delenv(name, raising=False)
    # Searched before torch's own headers, which are given with -isystem.
    (home / "light").mkdir()
    shutil.move(home / "include" / "torch", home / "light" / "torch")
    toy.env |= {
        "ROCM_HOME": str(home),
        "CPATH": str(home / "light"),
        "PYTHONPATH": str(home / "python"),
        "STAND_IN_CARDS": json.dumps(CARDS[:1]),
    }
    machine._environment.cache_clear()
    yield toy
    machine._environment.cache_clear()


def hip_kernel(top: str, implicit_headers: bool = False) -> str:
    """Written for CUDA, so that it builds only if hipify has translated it."""
    return f'''\
# Requires: gfx950
import ctypes
import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
#include <cuda_runtime.h>
{top}
__global__ void add(const float* x, const float* y, float* out, unsigned n) {{
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = SCALE * x[i] + y[i];
}}
extern "C" int launch(const float* x, const float* y, float* out, int n) {{
  add<<<(n + 63) / 64, 64>>>(x, y, out, n);
  return cudaGetLastError();
}}
"""
LIBRARY = ctypes.CDLL(
    load_inline("toy", "", SOURCE, no_implicit_headers={not implicit_headers}, is_python_module=False)
)


def custom_kernel(data):
    out = torch.empty_like(data[0])
    assert not LIBRARY.launch(*(ctypes.c_void_p(one.data_ptr()) for one in (*data, out)), out.numel())
    return out
'''


def compiles(toy: Toy) -> list[str]:
    return (toy.folder / "rocm" / "compiles").read_text().splitlines()


def findings(toy: Toy) -> dict[str, dict[str, str]]:
    return {one["subject"]: one for one in toy.run("doctor", "--json").json["findings"]}


def test_tuning_builds_each_translation_once_for_this_card_alone(rocm):
    rocm.add("hip", hip_kernel('#define SCALE 2  // tune: 2, 3, 4\nstatic_assert(SCALE != 4, "too large");'))
    assert rocm.tune("--sampler", "grid", target="rocm").status == 0
    screened, confirmed = rocm.rows(stage="screen"), rocm.rows(stage="confirm")
    assert list(screened.status) == ["ok", "wrong", "compile_error"]
    assert "too large" in screened.message.iloc[2]
    assert set(zip(confirmed.target, confirmed.device, confirmed.status, strict=True)) == {
        ("rocm", "AMD Instinct MI355X", "ok")
    }
    assert json.loads(confirmed.environment.iloc[0])["hipcc"] == "HIP version: 7.1.0-stand-in"
    assert len(compiles(rocm)) == 3
    for command in compiles(rocm):
        assert "/hip.hip " in command
        assert [word for word in command.split() if "offload-arch" in word] == ["--offload-arch=gfx950"]


def test_screening_skips_torchs_header_and_confirming_does_not(rocm):
    top = "#define SCALE 2\n#ifdef HEAVY_HEADER\n#error it was included\n#endif"
    rocm.add("hip", hip_kernel(top, implicit_headers=True))
    rocm.tune(target="rocm")
    assert list(rocm.rows(stage="screen").status) == ["ok"]
    assert "it was included" in rocm.rows(stage="confirm").message.iloc[0]


def test_the_self_test_sees_an_edit_to_a_header_that_only_hipcc_read(rocm):
    header = rocm.folder / "scale.h"
    rocm.add("hip", "# Constraint: n == 1024\n" + hip_kernel(f"#include <{header}>"))
    for scale, status in (("2", "ok"), ("2.5f", "wrong")):
        header.write_text(f"#define SCALE {scale}\n")
        report = rocm.run("doctor", "--self-test", "--jobs", "1", "--json").json["self_test"]
        assert {case["status"] for case in report["cases"]} == {status}
    assert len(compiles(rocm)) == 2


def test_the_cards_are_those_that_hip_opens_and_that_are_like_the_first(rocm):
    unnamed = MI355X | {"name": RYZEN["name"], "uuid": "d"}
    rocm.env["STAND_IN_CARDS"] = json.dumps([CARDS[0] | {"forbidden": True}, unnamed, RYZEN, unnamed])
    cards = {subject: one["found"] for subject, one in findings(rocm).items() if subject.startswith("rocm")}
    assert cards == {"rocm 0": "AMD gfx950 (gfx950)", "rocm 2": "AMD gfx950 (gfx950)"}


@pytest.mark.parametrize(("target", "seen"), [("rocm", ["c"]), ("cpu", [])])
def test_a_worker_sees_its_own_card_and_no_other(rocm, target, seen):
    rocm.env |= {"STAND_IN_CARDS": json.dumps(CARDS), "ROCR_VISIBLE_DEVICES": "1,3"}
    rocm.env["CUDA_VISIBLE_DEVICES"] = "1,0"
    body = f"assert [card['uuid'] for card in visible_cards()] == {seen}\nreturn 2 * x + y"
    top = "# Requires: cpu, rocm\n# Constraint: n == 512\nfrom sitecustomize import visible_cards"
    rocm.add("looks", python_kernel(body, top))
    result = rocm.run("check", "looks", "--target", target, "--jobs", "1")
    assert result.status == 0, result.out + result.err


def test_a_rocm_torch_without_the_toolkit_is_told_to_install_it(rocm):
    (rocm.folder / "rocm" / "bin" / "hipcc").unlink()
    rocm.add("hip", hip_kernel("#define SCALE 2"))
    result = rocm.run("doctor", "--self-test")
    assert result.status == 1
    assert "skipped hip: needs hipcc; install ROCm" in result.out


def test_a_driver_that_torch_cannot_use_is_pointed_out(rocm):
    rocm.env["STAND_IN_CARDS"] = "[]"
    assert "ROCm build of torch" in findings(rocm)["AMD driver"]["remedy"]


def test_what_aiter_compiles_in_its_first_call_counts_as_a_build(toy):
    package = toy.folder / "site" / "aiter" / "jit"
    package.mkdir(parents=True)
    (package / "core.py").write_text("def build_module(name):\n    raise RuntimeError(f'{name} failed')\n")
    top = f"# Requires: cpu\nimport sys\nsys.path.append({str(package.parents[1])!r})\nimport aiter.jit.core"
    toy.add("hybrid", python_kernel("aiter.jit.core.build_module('gemm')", top))
    toy.tune()
    assert list(toy.rows().status) == ["compile_error"]
