"""The CUDA variants of the open boards: compiled wherever nvcc exists, and run wherever there is a GPU."""

import ast
import importlib.util
import itertools
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from toy import REPOSITORY

from harness.authoring.setup import init
from harness.project import Project
from harness.results.ranking import best_of

pytestmark = pytest.mark.slow

BOARDS = ["histogram_v2", "prefixsum_v2", "vectorsum_v2", "sort_v2", "vectoradd_v2", "grayscale_v2"]
LATER = [("histogram_v2", "v003"), ("histogram_v2", "v004"), ("prefixsum_v2", "v003")]
COMPILED = [*((board, "v002") for board in BOARDS), *LATER]
PRODUCTS = ["v005_cublaslt", "v006_wgmma"]
ARCHITECTURES = [80, 89, 90, 100]  # the A100, L4, H100 and B200
SIZES = [0, 1, 3, 17, 1023, 4097, 32768, 100_003, 7_000_003]
OFFSETS = [0, 1]  # in elements, from an aligned address
DEVICE = "cuda"
MARGIN = 64


def rendered(board, name, seed=None):
    """At its best on the H100, or with a random configuration."""
    project = Project.open(REPOSITORY, board)
    variant = project.registry.find(name)
    shape = project.problem.shapes[-1]
    if seed is not None:
        return variant.render(shape, variant.space(shape).sample(random.Random(seed))).source
    tuned = best_of(project.index, "NVIDIA H100 80GB HBM3", shape, variant)
    return variant.render(shape, tuned.config if tuned else {}).source


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(("board", "name"), [*COMPILED, ("matmul_v2", "v006")])
def test_it_compiles_for_each_of_the_boards_gpus(board, name, tmp_path):
    # The product names its own architecture, and calls torch on any other.
    architectures = ["90a"] if board == "matmul_v2" else ARCHITECTURES
    text = rendered(board, name)
    strings = [node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant)]
    (source,) = (one for one in strings if isinstance(one, str) and "__global__" in one)
    (tmp_path / "kernel.cu").write_text(source)
    targets = [f"-gencode=arch=compute_{one},code=sm_{one}" for one in architectures]
    command = ["nvcc", "-std=c++17", *targets, "-Xptxas=-v", "-fatbin", "kernel.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(re.findall(r"(\d+) bytes spill stores", done.stderr)) == {"0"}
    assert "serialized" not in done.stderr  # ptxas says so when it must wait after every wgmma
    assert "stream" not in text.lower()


def load(board, name, seed, folder, monkeypatch):
    (folder / "submission.py").write_text(rendered(board, name, seed), encoding="utf-8")
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(folder / "build"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # for ninja
    for path in (REPOSITORY / "configs" / board / "task.py", folder / "submission.py"):
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
    return module.custom_kernel


# Each of these yields the inputs, a buffer for the output, and the exact answer.


def histogram_v2(n):
    for values in (torch.randint(256, (n,), dtype=torch.uint8), torch.full((n,), 255, dtype=torch.uint8)):
        yield [values], torch.empty(256, dtype=torch.int64), values.bincount(minlength=256)


def prefixsum_v2(n):
    values = torch.randint(-2, 4, (n,)).float()  # small whole numbers add up exactly in any order
    yield [values], torch.empty(n), values.cumsum(0)
    values = values.index_fill(0, torch.arange(n)[n // 2 :][:1], torch.inf)
    yield [values], torch.empty(n), values.cumsum(0)


def vectorsum_v2(n):
    half = torch.randint(2**24, (n // 2,)).float()
    for values in (torch.cat([half, torch.ones(n % 2), -half]), torch.randint(99, (n,)).float()):
        yield [values], torch.empty(1), values.double().sum().float()


def sort_v2(n):
    any_bits = torch.randint(-(2**31), 2**31, (n,), dtype=torch.int32).view(torch.float32)
    special = torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan, -torch.nan, 1e-45, -1e-45])
    # These need one, two, three and four passes, and each range crosses a carry into the next byte.
    narrow = [
        (torch.randint(-span, span, (n,), dtype=torch.int32) + 0x45FFFFFF).view(torch.float32)
        for span in (100, 30_000, 8_000_000, 2**23)
    ]
    for values in (any_bits, special[torch.randint(8, (n,))], *narrow, -narrow[2], torch.ones(n)):
        yield [values], torch.empty(n), values.sort().values


def vectoradd_v2(n):
    a, b = torch.randn(2, n).half()
    yield [a, b], torch.empty_like(a), a + b


def grayscale_v2(n):
    channels = torch.randint(3, (n,))  # with one lit in each pixel, rounding cannot depend on the order
    yield [torch.eye(3)[channels]], torch.empty(n), torch.tensor([0.2989, 0.5870, 0.1140])[channels]


def placed(tensor, offset):
    """A copy on the device, and the margins around it."""
    whole = torch.full((tensor.numel() + 2 * MARGIN + offset,), 77, dtype=tensor.dtype, device=DEVICE)
    before, middle, after = whole.split([MARGIN + offset, tensor.numel(), MARGIN])
    return middle.view(tensor.shape).copy_(tensor), (before, after)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", [None, 1, 2])
@pytest.mark.parametrize(("board", "name"), COMPILED)
def test_it_is_exact_on_odd_sizes_at_odd_addresses(board, name, seed, tmp_path, monkeypatch):
    kernel = load(board, name, seed, tmp_path, monkeypatch)
    torch.manual_seed(0)
    for n, offset in itertools.product(SIZES, OFFSETS):
        for inputs, buffer, expected in globals()[board](n):
            data, margins = zip(*(placed(one, offset) for one in (*inputs, buffer.fill_(55))), strict=True)
            output = kernel(data).cpu()
            torch.testing.assert_close(output, expected, rtol=0, atol=0, equal_nan=True)
            assert all((margin == 77).all() for margin in itertools.chain(*margins)), (n, offset)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["v002", "v003"])
def test_the_prefix_sums_errors_do_not_build_up(name, tmp_path, monkeypatch):
    kernel = load("prefixsum_v2", name, None, tmp_path, monkeypatch)
    normal = torch.randn(SIZES[-1], device=DEVICE, generator=torch.Generator(DEVICE).manual_seed(0))
    signs = 1 - 2 * (torch.arange(len(normal), device=DEVICE) % 2)
    for values in (normal, normal.abs(), -normal.abs(), normal.abs() * signs, normal * (normal.abs() > 2.5)):
        expected, energy = values.double().cumsum(0), values.double().square().cumsum(0).sqrt()
        error = (kernel((values, torch.empty_like(values))) - expected).abs()
        assert (error <= 2e-6 * (expected.abs() + energy)).all()


@pytest.mark.gpu
@pytest.mark.parametrize("seed", [None, 1, 2])
@pytest.mark.parametrize("name", PRODUCTS)
def test_the_product_has_the_bits_of_torchs(name, seed, tmp_path, monkeypatch):
    kernel = load("matmul_v2", name, seed, tmp_path, monkeypatch)
    odd = [(16, 48, 80), (2064, 3088, 1040), (4100, 5000, 72), (2049, 2051, 33), (6400, 2304, 136)]
    for (m, n, k), offset in itertools.product([*odd, (2048, 2048, 2048), (4096, 5120, 4096)], OFFSETS):
        tensors = (torch.randn(size, device=DEVICE).half() for size in ((m, k), (k, n), (m, n)))
        (a, b, c), margins = zip(*(placed(one, offset) for one in tensors), strict=True)
        assert torch.equal(kernel((a, b, c)), a @ b), (m, n, k, offset)
        assert all((margin == 77).all() for margin in itertools.chain(*margins)), (m, n, k, offset)
    if name == "v005_cublaslt":
        assert sys.modules["submission"].plan(4096, 5120, 4096).algorithms, "it can only fall back to torch"


def torch_calls(kernel):
    """Those that it makes for a large product."""
    data, calls = torch.empty(3, 4096, 4096, dtype=torch.float16, device="meta").unbind(), []

    class Recorded(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            calls.append((function, args[0].dtype))
            return function(*args, **kwargs or {})

    with Recorded():
        kernel(data)
    return calls


def test_without_cublaslt_the_product_is_still_torchs_own_in_float16(tmp_path, monkeypatch):
    kernel = load("matmul_v2", "v005", None, tmp_path, monkeypatch)
    monkeypatch.setattr(torch.version, "cuda", "0.0")  # no such library can be loaded
    assert torch_calls(kernel) == [(torch.ops.aten.mm.out, torch.float16)]


@pytest.mark.parametrize(("major", "launches"), [(8, 0), (9, 1), (10, 0)])
def test_only_hopper_runs_the_wgmma_product(major, launches, tmp_path, monkeypatch):
    library, card = Mock(**{"launch.return_value": None}), Mock(major=major, multi_processor_count=132)
    monkeypatch.setattr("torch.utils.cpp_extension.load_inline", Mock())
    monkeypatch.setattr("ctypes.CDLL", lambda _: library)
    monkeypatch.setattr("torch.cuda.get_device_properties", lambda _: card)
    calls = torch_calls(load("matmul_v2", "v006", None, tmp_path, monkeypatch))
    assert library.launch.call_count == launches
    assert calls == [(torch.ops.aten.mm.out, torch.float16)] * (1 - launches)


def test_a_new_workspace_renders_the_shared_files_from_their_one_copy(tmp_path):
    init(tmp_path)
    shared = [path.name for path in (tmp_path / "submissions/_shared").iterdir()]
    assert sorted(path.name for name in shared for path in tmp_path.rglob(name)) == sorted(shared)
    for board, name in [("matmul_v2", "v006"), ("amd-mxfp4-mm", "v003")]:
        project = Project.open(tmp_path, board)
        text = project.registry.find(name).render(project.problem.shapes[-1], {}).source
        for definition in ("class Launcher", "DEVICE bool elect_one(", "DEVICE void wgmma_begin("):
            assert text.count(definition) == 1
