"""The MXFP4 variants that run on a CPU, rendered and built as the tuner would."""

from functools import cache
from unittest import mock

import pytest
import torch
from mxfp4 import assert_matches_golden, golden_files, load_module, problem, reference, registry

pytestmark = pytest.mark.slow

KNOBS = ("kTileRows", "kTileColumns", "kPanelBlocks", "kPrefetchBlocks", "kStripsPerTask")
SAMPLES = [(1, 8, 1, 0, 1), (2, 16, 4, 32, 16), (3, 8, 16, 8, 1)]
# By name: the variant, its configuration, and whether to hide AVX2 from it.
BUILDS = {
    "v001": ("v001_torch", {}, False),
    "v002": ("v002_cpu", {}, False),
    **{f"v002{values}": ("v002_cpu", dict(zip(KNOBS, values, strict=True)), False) for values in SAMPLES},
    "v002-portable": ("v002_cpu", {}, True),
    "v002-portable-narrow": ("v002_cpu", {"kTileRows": 3, "kTileColumns": 8}, True),
}


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    """Builds each module once, when a test first asks for it."""

    @cache
    def build(name):
        variant, config, portable = BUILDS[name]
        capability = "DEFAULT" if portable else torch.backends.cpu.get_cpu_capability()
        with mock.patch("torch.backends.cpu.get_cpu_capability", return_value=capability):
            return load_module(variant, "S2", config, tmp_path_factory.mktemp("variant"))

    return build


@pytest.fixture(params=BUILDS)
def kernel(request, modules):
    return modules(request.param).custom_kernel


def normal(rows, k, seed):
    return torch.randn((rows, k), generator=torch.Generator().manual_seed(seed)).bfloat16()


def assert_exact(kernel, a, b):
    data = reference.make_input(a, b)
    torch.testing.assert_close(kernel(data), reference.ref_kernel(data), rtol=0, atol=0)


@pytest.mark.parametrize("path", golden_files(), ids=lambda path: path.stem)
def test_golden_vectors(kernel, path):
    assert_matches_golden(kernel, path)


@pytest.mark.parametrize(("m", "n", "k"), [(1, 16, 64), (5, 80, 192), (33, 304, 1088), (7, 48, 576)])
def test_shapes_that_fill_no_tile_or_panel(kernel, m, n, k):
    assert_exact(kernel, normal(m, k, seed=1), normal(n, k, seed=2))


def test_a_is_quantised_exactly_under_every_scale(kernel):
    """B is the identity, so C is A after quantising. Maxima from 0x7F60 may quantise to infinity."""
    largest = torch.arange(0, 0x7F60, 0x10)[:, None] + torch.tensor([0, 0xF])
    # Each block falls from its maximum through five octaves, landing on ties or just beside them.
    bits = (largest[..., None] - torch.arange(32) * 0x10 - (torch.arange(32) >= 16) * 0x80).clamp(min=0)
    a = bits.short().view(torch.bfloat16).flatten(1)
    a[:, ::3] *= -1
    assert_exact(kernel, a, torch.eye(64, dtype=torch.bfloat16))


@pytest.mark.parametrize("exponent", [-126, -60, 60, 124])
def test_extreme_scales_that_cancel(kernel, exponent):
    a, b = normal(3, 128, seed=1) * 2.0**exponent, normal(16, 128, seed=2) * 2.0 ** min(-exponent, 124)
    assert_exact(kernel, a, b)
    assert_exact(kernel, b, a.repeat(16, 1))


def test_a_zero_dot_product_stays_zero_when_its_scales_overflow(kernel):
    a, b = torch.zeros((2, 64), dtype=torch.bfloat16), torch.zeros((16, 64), dtype=torch.bfloat16)
    a[:, 0] = b[:, 1] = 2.0**100
    assert not kernel(reference.make_input(a, b)).any()


def test_the_largest_products_do_not_saturate(kernel):
    a = torch.full((2, 64), 6, dtype=torch.bfloat16)
    a[1] = -6
    assert_exact(kernel, a, a.repeat(8, 1))


def test_a_need_not_be_contiguous(kernel):
    assert_exact(kernel, normal(128, 5, seed=1).T, normal(16, 128, seed=2))


def test_each_call_reads_its_inputs_and_leaves_them_alone(kernel):
    data = reference.make_input(normal(4, 128, seed=1), normal(32, 128, seed=2))
    fresh = reference.make_input(normal(4, 128, seed=3), normal(32, 128, seed=4))
    first, first_expected = kernel(data), reference.ref_kernel(data)
    pairs = [(old.view(torch.uint8), new.view(torch.uint8)) for old, new in zip(data, fresh, strict=True)]
    for old, new in pairs:
        old.copy_(new)
    assert torch.equal(kernel(data), reference.ref_kernel(fresh))
    assert torch.equal(first, first_expected)
    assert all(torch.equal(old, new) for old, new in pairs)


@pytest.mark.parametrize("threads", [1, 3])
def test_any_number_of_threads(modules, threads):
    with mock.patch("torch.get_num_threads", return_value=threads):
        assert_exact(modules("v002").custom_kernel, normal(5, 320, seed=1), normal(208, 320, seed=2))


def test_avx2_is_built_only_where_the_cpu_has_it(modules):
    has_avx2 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    assert modules("v002").LIBRARY.mxfp4_uses_avx2() == has_avx2
    assert not modules("v002-portable").LIBRARY.mxfp4_uses_avx2()


def test_the_cpp_kernel_refuses_a_shape_that_it_would_misread(modules):
    data = reference.make_input(normal(1, 96, seed=1), normal(16, 96, seed=2))
    with pytest.raises(ValueError, match="k=96"):
        modules("v002").custom_kernel(data)


def test_the_tested_configurations_are_in_every_shapes_space():
    for name, config, _ in BUILDS.values():
        variant = registry.find(name)
        for shape in problem.shapes:
            assert variant.complete(shape, config) in variant.space(shape)
            assert config.keys() <= variant.knobs_for(shape).keys()


@pytest.mark.parametrize("name", ["v001_torch", "v002_cpu"])
def test_the_judge_would_not_refuse_the_text(name):
    assert "stream" not in registry.find(name).source.lower()
