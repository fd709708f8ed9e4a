"""The HIP variants, compiled for gfx950 and emulated. `--hip-samples 30` tries many more configurations."""

import random
from pathlib import Path

import pytest
import torch
from emulated import load_emulated, needs_clang
from mxfp4 import (
    GOLDEN_FOLDER,
    assert_matches_golden,
    golden_arrays,
    golden_files,
    problem,
    reference,
    registry,
)
from test_cuda_variants import label, random_input

from harness.records import canonical_json
from harness.toolchains.errors import Fault

pytestmark = [pytest.mark.slow, needs_clang]

GEMMS = ("v007", "v008", "v009", "v010")
HYBRID = "v011"
ODD_SHAPES = [(1, 64, 64), (5, 192, 320), (33, 80, 1088), (17, 48, 4160)]


def pytest_generate_tests(metafunc):
    if "config" in metafunc.fixturenames:
        count, is_hybrid = metafunc.config.getoption("--hip-samples"), "hybrid" in metafunc.function.__name__
        cases = [
            (name, one) for name in ([HYBRID] if is_hybrid else GEMMS) for one in configurations(name, count)
        ]
        metafunc.parametrize(
            ("name", "config"), cases if is_hybrid else [*cases, ("v009", {"kAtomics": True})], ids=label
        )


def configurations(name, count):
    """The default, and `count` distinct others that serve some benchmark."""
    rng, spaces, found = random.Random(0), list(map(registry.find(name).space, problem.shapes)), {}
    for _ in range(100 * count):
        space = rng.choice(spaces)
        if len(found) < count and (config := space.sample(rng)) and config != space.default:
            found[canonical_json(config)] = config
    return [{}, *found.values()]


def emulated(name, config, planted=("", "")):
    source = registry.find(name).render(problem.shapes[0], config).source
    assert planted[0] in source
    module, emulation = load_emulated(source.replace(*planted))
    return module, emulation, emulation.watched(module.custom_kernel)


def assert_right(kernel, data):
    assert torch.equal(kernel(data), reference.ref_kernel(data))


def test_it_is_exact_on_golden_vectors_odd_shapes_and_the_tests_that_it_serves(name, config):
    *_, kernel = emulated(name, config)
    for path in golden_files():
        assert_matches_golden(kernel, path)
    for case in ODD_SHAPES:
        assert_right(kernel, random_input(*case))
    for test in problem.tests:
        if registry.find(name).serves(test, config):
            assert_right(kernel, reference.generate_input(**test.args))


@pytest.mark.parametrize("name", GEMMS)
def test_a_default_is_right_on_its_benchmarks_by_the_scaled_instruction_with_no_spills(name):
    module, emulation, kernel = emulated(name, {})
    shapes = [shape for shape in problem.shapes if registry.find(name).serves(shape, {})]
    assert shapes
    for shape in shapes:
        assert_right(kernel, reference.generate_input(**shape.args))
    kernels = emulation.findings.kernels
    isa = Path(kernels[0]["isa"]).read_text()
    assert "v_mfma_scale_f32" in isa and "v_cvt_scalef32_pk_fp4_bf16" in isa
    assert not any(one["spills"] for one in kernels)
    assert "asm" not in module.SOURCE


def test_between_them_the_defaults_serve_every_case():
    for case in (*problem.tests, *problem.shapes):
        assert any(registry.find(name).serves(case, {}) for name in GEMMS), case


def test_the_hybrids_quantiser_gives_the_golden_bytes(name, config):
    module, emulation, _ = emulated(name, config)
    quantise = emulation.watched(module.quantise)
    a = random_input(37, 16, 768)[0]
    cases = [(a, *reference.quantise(a))]
    for arrays in map(golden_arrays, sorted(GOLDEN_FOLDER.glob("*.npz"))):
        cases.append((arrays["a_bf16"], arrays["a_q"], arrays["a_scale"]))
    for values, expected_codes, expected_scales in cases:
        codes, scales = quantise(values)
        assert torch.equal(codes, expected_codes)
        assert torch.equal(reference.unshuffle_scales(scales, *expected_scales.shape), expected_scales)


SWAPPED_NIBBLES = ("Vector<__bf16, 2>, pair)", "Vector<__bf16, 2>, pair << 16 | pair >> 16)")
WRONG_SCALE_LANE = ("scale_offset(lane_row(valid_tile),", "scale_offset(lane_row(valid_tile) ^ 1,")


@pytest.mark.parametrize("planted", [SWAPPED_NIBBLES, WRONG_SCALE_LANE], ids=["nibbles", "scale lane"])
def test_a_planted_slip_in_the_layout_gives_a_wrong_answer(planted):
    *_, kernel = emulated("v007", {}, planted)
    data = random_input(16, 64, 512)
    passed, message = reference.check_implementation(data, kernel(data))
    assert not passed and "elements differ" in message


@pytest.mark.parametrize(
    ("name", "planted", "complaint"),
    [
        ("v008", ("__syncthreads();", ""), "LDS"),
        ("v010", ("__syncthreads();", ""), "LDS"),
        ("v007", ("lesser(lane_row(band), m - 1)", "lane_row(band)"), r"data\[0\]"),
    ],
    ids=["no barrier before the sum", "no barrier in a round", "read past the end"],
)
def test_a_planted_fault_is_named(name, planted, complaint):
    *_, kernel = emulated(name, {}, planted)
    with pytest.raises(Fault, match=complaint):
        kernel(random_input(20, 64, 2048))
