"""The CUDA variants: compiled wherever nvcc exists, and run wherever there is a Hopper GPU."""

import ast
import itertools
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from mxfp4 import ROOT, assert_matches_golden, golden_files, load_kernel, problem, reference, registry

from harness.results.archive import Archive
from harness.results.ranking import best
from harness.results.store import Store

pytestmark = pytest.mark.slow

VARIANTS = [
    variant
    for variant in registry.variants()
    if variant.requirements.compiles_for_gpu and variant.requirements.fits("cuda", "sm_90")
]
ODD_SHAPES = [(1, 64, 64), (5, 192, 320), (33, 320, 1088), (130, 64, 4160), (17, 2112, 7168)]
needs_hopper = pytest.mark.skipif(
    not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0), reason="needs a Hopper GPU"
)


def winners():
    index = Archive(Store(ROOT / "results"), registry).index()
    devices = sorted({row.device for row in index.rows if row.target == "cuda"})
    found = [(shape.name, best(index, device, shape)) for device in devices for shape in problem.shapes]
    return [(one.variant.name, shape, one.config) for shape, one in found if one and one.variant in VARIANTS]


def sampled(variant, seed):
    rng = random.Random(seed)
    shapes = rng.sample(problem.shapes, len(problem.shapes))
    return next(
        (variant.name, one.name, config) for one in shapes if (config := variant.space(one).sample(rng))
    )


WRITTEN_FOR = {"v016_spans": "S3", "v017_int8_split_k": "S2"}
DEFAULTS = [(variant.name, WRITTEN_FOR.get(variant.name, "S6"), {}) for variant in VARIANTS]
SAMPLES = [sampled(variant, seed) for variant in VARIANTS for seed in range(3)]
WINNERS = winners()


def label(value):
    return "-".join(map(str, value.values())) or "default" if isinstance(value, dict) else None


def random_input(m, n, k, a_exponent=0, b_exponent=0, first_tile_exponent=0):
    generator = torch.Generator().manual_seed(m + n + k)
    a, b = (torch.randn((rows, k), generator=generator) for rows in (m, n))
    b[:16] *= 2.0**first_tile_exponent
    return reference.make_input((a * 2.0**a_exponent).bfloat16(), (b * 2.0**b_exponent).bfloat16())


def k_of(shape):
    return next(one.args["k"] for one in problem.shapes if one.name == shape)


def near_the_int8_window(k):
    """Rows that fill four scales to both ends, and then one block just beyond. No side is whole tiles."""
    generator = torch.Generator().manual_seed(k)

    def matrix(rows):
        tops = torch.tensor([0.4375, 0.8711, 0.875, 1.742, 1.75, 3.484, 3.5, 6.969, 0])
        top = tops[torch.randint(len(tops), (rows, k // 32, 1), generator=generator)]
        values = top * (2 * torch.rand((rows, k // 32, 32), generator=generator) - 1)
        return values.index_copy(2, torch.tensor([7]), -top).reshape(rows, k).bfloat16()

    a, b = matrix(70), matrix(208)
    a[3], b[5], b[6] = a[3].abs().cummax(0).values, 6.5, -6.5  # the largest sums there are
    yield reference.make_input(a, b)
    for side, start, top in itertools.product((0, 1), (0, k // 4 + 32, k - 32), (0.43, 7)):
        pair = [a.clone(), b.clone()]
        pair[side][-2, start : start + 32] = torch.linspace(-top, top / 2, 32)
        yield reference.make_input(*pair)


def unlike_the_boards(k):
    """Values of other sizes, zeros, and outliers that come early or late in k."""
    generator = torch.Generator().manual_seed(k)
    a, b = (torch.randn((rows, k), generator=generator) for rows in (70, 208))

    def times(matrix, factor, *place):
        changed = matrix.clone()
        changed[place] *= factor
        return changed

    def rows_of_any_size(matrix):
        return matrix * 2.0 ** torch.randint(-40, 40, (len(matrix), 1), generator=generator)

    def some_blocks_zero(matrix):
        return matrix * (torch.rand((len(matrix), k // 32), generator=generator) > 0.1).repeat_interleave(
            32, 1
        )

    every = slice(None)
    pairs = [
        (a * 100, b * 0.02),
        (rows_of_any_size(a), rows_of_any_size(b)),
        (some_blocks_zero(a), some_blocks_zero(times(b, 0, 3))),
        (times(a, 50, every, slice(0, k, 100)), b),
        (times(a, 50, 9, slice(-40, k)), some_blocks_zero(b) * 40),
        (a, times(b, 50, 20, slice(-40, k))),
        (a * 2.0**40, times(b, 2.0**-126, 5)),  # the scale of a block of zeros, with other codes
    ]
    return [reference.make_input(*(one.bfloat16() for one in pair)) for pair in pairs]


def on_gpu(data):
    return tuple(tensor.view(torch.uint8).cuda().view(tensor.dtype) for tensor in data)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(("name", "shape", "config"), DEFAULTS + SAMPLES[::3], ids=label)
def test_the_rendered_source_compiles(name, shape, config, tmp_path):
    rendered = (
        registry.find(name).render(next(one for one in problem.shapes if one.name == shape), config).source
    )
    strings = [node.value for node in ast.walk(ast.parse(rendered)) if isinstance(node, ast.Constant)]
    (source,) = (text for text in strings if isinstance(text, str) and "__global__" in text)
    (tmp_path / "kernel.cu").write_text(source)
    command = ["nvcc", "-std=c++17", "-gencode=arch=compute_90a,code=sm_90a", "-Xptxas=-v", "-c", "kernel.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "stream" not in rendered.lower()
    assert "serialized" not in done.stderr  # ptxas says so when it must wait after every wgmma
    assert config or " 0 bytes spill stores" in done.stderr


@needs_hopper
@pytest.mark.parametrize(("name", "shape", "config"), DEFAULTS + SAMPLES + WINNERS, ids=label)
def test_it_is_exact_on_golden_vectors_odd_shapes_and_extreme_scales(name, shape, config, tmp_path):
    kernel = load_kernel(name, shape, config, tmp_path)
    for path in golden_files():
        assert_matches_golden(kernel, path, "cuda")
    # Some variants have a path of their own for the k that they are tuned for, and whole thread blocks of n.
    exponents = ((124, -126), (-127, 124), (-130, 100), (60, 50))
    extremes = [(9, *sizes, *pair) for sizes in ((64, 192), (192, 512)) for pair in exponents]
    one_warp_meets_huge_scales = [(64, 192, k, 0, 0, 10) for k in (512, 1024)]
    inputs = (random_input(*case) for case in [*ODD_SHAPES, *extremes, *one_warp_meets_huge_scales])
    for data in [*inputs, *near_the_int8_window(k_of(shape)), *unlike_the_boards(k_of(shape))]:
        torch.testing.assert_close(kernel(on_gpu(data)).cpu(), reference.ref_kernel(data), rtol=0, atol=0)


def run_under_the_sanitizer(name, shape, config, folder):
    kernel, k = load_kernel(name, shape, config, Path(folder)), k_of(shape)
    cases = [*ODD_SHAPES[:4], (70, 208, k), (70, 208, k, 0, 0, 10), (35, 192, 512)]
    inputs = [random_input(*case) for case in cases]
    for data in [*inputs, *(unlike_the_boards(k) if "int8" in name else [])]:
        assert torch.equal(kernel(on_gpu(data)).cpu(), reference.ref_kernel(data))


@needs_hopper
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(("name", "shape", "config"), WINNERS or DEFAULTS, ids=label)
def test_the_sanitizer_finds_nothing(name, shape, config, tool, tmp_path, monkeypatch):
    """One winner at a time, so that they can build side by side, and a slow one has a name."""
    monkeypatch.setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")  # or a read past a tensor stays within its pool
    script = f"""
import sys
sys.path[:0] = {[str(ROOT), str(ROOT / "tests/support"), str(ROOT / "tests/kernels")]!r}
import test_cuda_variants
test_cuda_variants.run_under_the_sanitizer(*{(name, shape, dict(config), str(tmp_path))!r})
"""
    command = [
        "compute-sanitizer",
        f"--tool={tool}",
        "--error-exitcode=1",
        "--target-processes=application-only",
    ]
    done = subprocess.run([*command, sys.executable, "-c", script], capture_output=True, text=True)
    clean = {"memcheck": "SUMMARY: 0 errors", "racecheck": "(0 errors, 0 warnings)"}[tool]
    assert done.returncode == 0 and clean in done.stdout, done.stdout[:3000] + done.stderr[-2000:]
