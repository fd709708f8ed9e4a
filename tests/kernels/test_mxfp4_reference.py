"""The MXFP4 reference against aiter's golden vectors, and against the format's rules written out afresh."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mxfp4 import GOLDEN_FOLDER, assert_matches_golden, golden_arrays, golden_files, reference

pytestmark = pytest.mark.slow

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32 - 1)
E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


def random_bytes(rows, columns, seed):
    """Never 255, so that padding stands out."""
    return torch.from_numpy(np.random.default_rng(seed).integers(0, 255, (rows, columns), dtype=np.uint8))


def bf16_from_bits(bits):
    return torch.from_numpy(np.asarray(bits, dtype=np.uint16)).view(torch.bfloat16)


def scalar_scale(largest):
    if largest == 0:
        return 0
    half_mantissa, exponent = math.frexp(largest)
    exponent += (2 * half_mantissa >= 1.75) - 1
    return 254 if exponent > 127 else max(exponent - 2 + 127, 0)


def scalar_code(value, scale):
    scaled = math.ldexp(abs(value), 127 - scale)
    nearest = min(range(8), key=lambda code: (abs(E2M1[code] - scaled), code % 2))
    return nearest + 8 * (math.copysign(1, value) < 0)


def assert_follows_scalar_rule(blocks, columns=32):
    """`blocks` has one block in each row. Codes are compared in its first `columns`."""
    packed, scales = reference.quantise(blocks)
    codes = torch.stack([packed & 15, packed >> 4], dim=-1).flatten(1)
    expected_scales = [scalar_scale(largest) for largest in blocks.double().abs().amax(1).tolist()]
    assert scales.flatten().tolist() == expected_scales
    for row, got, scale in zip(blocks[:, :columns].tolist(), codes.tolist(), expected_scales, strict=True):
        assert got[:columns] == [scalar_code(value, scale) for value in row], row


@pytest.mark.parametrize("path", sorted(GOLDEN_FOLDER.glob("*.npz")), ids=lambda path: path.stem)
def test_a_is_quantised_as_aiter_does(path):
    golden = golden_arrays(path)
    packed, scales = reference.quantise(golden["a_bf16"])
    assert torch.equal(packed, golden["a_q"])
    assert torch.equal(scales, golden["a_scale"])


@pytest.mark.parametrize("path", golden_files(), ids=lambda path: path.stem)
def test_b_is_quantised_and_shuffled_as_aiter_does(path):
    golden = golden_arrays(path)
    data = reference.make_input(golden["a_bf16"], golden["b_bf16"])
    b_q, b_shuffle, b_scale_sh = (tensor.view(torch.uint8) for tensor in data[2:])
    assert torch.equal(b_q, golden["b_q"])
    assert torch.equal(b_shuffle, golden["b_shuffle"])
    assert torch.equal(b_scale_sh, golden["b_scale_sh"].masked_fill(~golden["b_scale_sh_valid"], 255))
    assert torch.equal(reference.unshuffle_scales(b_scale_sh, *golden["b_scale"].shape), golden["b_scale"])


@pytest.mark.parametrize("path", golden_files(), ids=lambda path: path.stem)
def test_the_product_is_the_golden_one(path):
    assert_matches_golden(reference.ref_kernel, path)


def test_every_finite_maximum_follows_the_scalar_rule():
    bits = np.zeros((0x7F80, 32), dtype=np.uint16)
    bits[:, 0] = np.arange(0x7F80)
    bits[:, 1] = (bits[:, 0] - np.minimum(bits[:, 0], 0x140)) | 0x8000  # negative, and some 6 times smaller
    assert_follows_scalar_rule(bf16_from_bits(bits), columns=2)


def test_every_value_below_a_maximum_follows_the_scalar_rule():
    """From 2^-5 up to 7 under a scale of 1, in both signs: every tie, and the values beside it."""
    values = bf16_from_bits(np.arange(0x3D00, 0x40E0))
    blocks = torch.full((len(values), 32), 4, dtype=torch.bfloat16)
    blocks[:, 0], blocks[:, 1] = values, -values
    assert_follows_scalar_rule(blocks, columns=2)


@quick
@given(top=st.integers(0, 0x7F7F), seed=seeds)
def test_random_blocks_follow_the_scalar_rule(top, seed):
    rng = np.random.default_rng(seed)
    magnitudes = rng.integers(max(top - 0x300, 0), top + 1, (4, 32))
    assert_follows_scalar_rule(bf16_from_bits(magnitudes | rng.integers(0, 2, (4, 32)) << 15))


@quick
@given(blocks=st.integers(1, 4), seed=seeds)
def test_dequantising_multiplies_each_code_by_its_scale(blocks, seed):
    packed, scales = random_bytes(3, 16 * blocks, seed), random_bytes(3, blocks, seed + 1).clamp(max=252)
    packed[0, 0], scales[0, 0] = 255, 0
    codes = np.stack([packed.numpy() & 15, packed.numpy() >> 4], axis=-1).reshape(3, -1)
    values = np.array(E2M1)[codes & 7] * np.where(codes & 8, -1, 1)
    expected = np.ldexp(values, scales.numpy().astype(int).repeat(32, axis=1) - 127)
    assert np.array_equal(reference.dequantise(packed, scales).numpy(), expected)


@quick
@given(strips=st.integers(1, 5), k_steps=st.integers(1, 6), seed=seeds)
def test_weights_lie_at_the_formats_offsets(strips, k_steps, seed):
    rows, width = 16 * strips, 32 * k_steps
    packed = random_bytes(rows, width, seed)
    r, j = np.indices((rows, width))
    offsets = (r // 16) * 16 * width + (j // 16) * 256 + (r % 16) * 16 + j % 16
    shuffled = reference.shuffle_weights(packed)
    assert shuffled.shape == packed.shape and shuffled.is_contiguous()
    assert torch.equal(shuffled.flatten()[offsets], packed)


@quick
@given(rows=st.integers(1, 600), blocks=st.integers(1, 26), seed=seeds)
def test_scales_lie_at_the_formats_offsets_and_padding_is_255(rows, blocks, seed):
    scales, padded_blocks = random_bytes(rows, blocks, seed), math.ceil(blocks / 8) * 8
    r, g = np.indices((rows, blocks))
    piece = (r // 32) * 32 * padded_blocks + (g // 8) * 256
    offsets = piece + (g % 4) * 64 + (r % 16) * 4 + (g // 4 % 2) * 2 + r // 16 % 2
    expected = torch.full((math.ceil(rows / 256) * 256, padded_blocks), 255, dtype=torch.uint8)
    expected.view(-1)[offsets] = scales
    shuffled = reference.shuffle_scales(scales)
    assert torch.equal(shuffled, expected) and shuffled.is_contiguous()
    assert torch.equal(reference.unshuffle_scales(shuffled, rows, blocks), scales)


def test_inputs_have_the_judges_shapes_and_follow_the_seed():
    data = reference.generate_input(m=3, n=48, k=192, seed=1)
    assert [(tensor.dtype, *tensor.shape) for tensor in data] == [
        (torch.bfloat16, 3, 192),
        (torch.bfloat16, 48, 192),
        (torch.float4_e2m1fn_x2, 48, 96),
        (torch.float4_e2m1fn_x2, 48, 96),
        (torch.float8_e8m0fnu, 256, 8),
    ]
    assert torch.equal(data[1], reference.generate_input(3, 48, 192, seed=1)[1])
    assert not torch.equal(data[1], reference.generate_input(3, 48, 192, seed=2)[1])


@pytest.mark.parametrize(("n", "k"), [(24, 64), (16, 96)])
def test_shapes_that_cannot_be_shuffled_are_refused(n, k):
    with pytest.raises(ValueError, match=f"k={k} and n={n}"):
        reference.generate_input(1, n, k, seed=0)


@pytest.fixture
def solved():
    data = reference.generate_input(m=4, n=32, k=128, seed=0)
    return data, reference.ref_kernel(data).float()


@pytest.mark.parametrize(("tolerances", "passes"), [(0, True), (0.9, True), (1.1, False), (-1.1, False)])
def test_the_checker_has_the_judges_tolerance(solved, tolerances, passes):
    data, output = solved
    output[1, 2] += tolerances * (0.01 + 0.01 * output[1, 2].abs())
    passed, message = reference.check_implementation(data, output)
    assert (passed, message == "") == (passes, passes)


def test_the_checker_says_where_the_errors_are(solved):
    data, output = solved
    expected = output[3, 5].item()
    output[1, 20] += 5
    output[3, 5] = 1000
    assert reference.check_implementation(data, output) == (
        False,
        "2 of 128 elements differ, in rows 1..3 and columns 5..20; "
        f"the worst is at (3, 5): got 1000, expected {expected:g}",
    )


def test_the_checker_counts_nan_as_the_worst_error(solved):
    data, output = solved
    output[0, 0], output[2, 7] = 1000, torch.nan
    passed, message = reference.check_implementation(data, output)
    assert not passed and "the worst is at (2, 7): got nan" in message


@pytest.mark.parametrize(
    ("spoil", "got"),
    [(lambda c: c.T, "shape (32, 4)"), (lambda c: c[None], "shape (1, 4, 32)"), (lambda c: None, "NoneType")],
)
def test_the_checker_rejects_misshapen_output(solved, spoil, got):
    data, output = solved
    message = f"expected a tensor of shape (4, 32), got {got}"
    assert reference.check_implementation(data, spoil(output)) == (False, message)
