"""The TileLang variants of matmul_v2: each knob must reach the generated code, which must compile."""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from test_cuda_variants import needs_hopper
from toy import REPOSITORY

from harness.project import Project

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("tilelang"), reason="needs the tilelang extra"),
]

project = Project.open(REPOSITORY, "matmul_v2")
RANKED = project.problem.shapes[-1]
TARGETS = {"v004": {"kind": "hip", "mcpu": "gfx950"}}
SMALLER = {"BLOCK_M": 128, "BLOCK_N": 128}  # so that operands in registers fit


def load(name, config, folder):
    candidate = project.registry.find(name).render(RANKED, config)
    path = folder / f"candidate_{candidate.hash}.py"
    path.write_text(candidate.source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    import tilelang  # noqa: F401  (before the patch, which would unload it again)

    with mock.patch.dict(sys.modules, task=SimpleNamespace(input_t=tuple, output_t=torch.Tensor)):
        spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def lowered(tmp_path_factory):
    import tilelang
    import tilelang.rocm.language
    from tilelang import tvm

    sources = {}

    def lower(name, **config):
        if (key := (name, str(config))) not in sources:
            module = load(name, config, tmp_path_factory.mktemp(name))
            target = tvm.target.Target(TARGETS.get(name, {"kind": "cuda", "arch": "sm_90a"}))
            with target, tvm.transform.PassContext(config=getattr(module, "PASSES", {})):
                sources[key] = tilelang.lower(module.program(512, 1024, 1024), target=target).kernel_source
        return sources[key]

    return lower


@pytest.mark.parametrize("knob", [knob.name for knob in project.registry.find("v002").knobs])
def test_every_knob_changes_the_code(lowered, knob):
    variant = project.registry.find("v002")
    space = variant.space(RANKED)
    start = {**space.default, **SMALLER}
    changed = ({**start, knob: value} for value in space.domains[knob] if value != start[knob])
    assert lowered("v002", **next(filter(space.allows, changed))) != lowered("v002", **start)


def test_the_operands_place_picks_the_instruction(lowered):
    found = {
        operands: set(
            re.findall(r"tl::(wgmma_ss|wgmma_rs|mma_sync)", lowered("v002", **SMALLER, OPERANDS=operands))
        )
        for operands in ("SS", "RS", "SR", "RR")
    }
    assert found == {"SS": {"wgmma_ss"}, "RS": {"wgmma_rs"}, "SR": {"mma_sync"}, "RR": {"mma_sync"}}


def test_each_swizzle_reaches_the_wgmma_descriptor(lowered):
    sources = {size: lowered("v002", SWIZZLE_BYTES=size) for size in (32, 64, 128)}
    modes = {
        size: set(re.findall(r"initialize_wgmma_descriptor<(\d)", text)) for size, text in sources.items()
    }
    assert modes == {32: {"3"}, 64: {"2"}, 128: {"1"}}
    assert all("tma_load" in text for text in sources.values())


@pytest.mark.parametrize("in_flight", [0, 1])
def test_a_stage_is_freed_only_after_the_wait_and_the_roles_never_meet(lowered, in_flight):
    source = lowered("v003", IN_FLIGHT=in_flight)
    assert source.index(f"wait_wgmma<{in_flight}>") < re.search(r"emptied\[.*\]\.arrive", source).start()
    assert "__syncthreads" not in source[source.index("warpgroup_reg_dealloc") :]


@pytest.mark.filterwarnings("ignore:On gfx950")
@pytest.mark.parametrize(("k_pack", "instruction"), [(1, "16x16x16"), (2, "16x16x32")])
def test_k_pack_picks_the_mfma(lowered, k_pack, instruction):
    assert f"mfma_f32_{instruction}" in lowered("v004", K_PACK=k_pack)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("name", ["v002", "v003"])
def test_the_default_compiles_without_spills(lowered, name, tmp_path):
    package = Path(importlib.util.find_spec("tilelang").origin).parent
    (tmp_path / "kernel.cu").write_text(lowered(name))
    flags = ["-std=c++20", "-gencode=arch=compute_90a,code=sm_90a", "-cubin", "-Xptxas=-v"]
    includes = [f"-I{package / part}" for part in ("src", "3rdparty/cutlass/include")]
    done = subprocess.run(
        ["nvcc", *flags, *includes, "kernel.cu"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert " 0 bytes spill stores" in done.stderr and "serialized" not in done.stderr


@needs_hopper
@pytest.mark.parametrize("name", ["v002", "v003"])
def test_the_default_equals_the_library_bit_for_bit(name, tmp_path):
    kernel = load(name, {}, tmp_path).custom_kernel
    for case in (project.problem.tests[3], RANKED):
        m, n, k = (case.args[size] for size in "mnk")
        a, b, c = (torch.rand(size, dtype=torch.float16, device="cuda") for size in ((m, k), (k, n), (m, n)))
        assert torch.equal(kernel((a, b, c)), a @ b)
