"""MXFP4 quantise + GEMM in plain torch, for CPU, CUDA and ROCm.

MXFP4 stores each block of 32 values along k as 32 four-bit E2M1 codes and one E8M0 scale byte s,
which means 2^(s - 127). The input tuple:

    A           bfloat16  (m, k)
    B           bfloat16  (n, k)
    B_q         float4    (n, k/2)  B's codes; element 2j is the low nibble of byte j
    B_shuffle   float4    (n, k/2)  B_q as [n/16][k/32][16 rows][16 bytes]
    B_scale_sh  e8m0      (n up to 256, k/32 up to 8)  B's scales, see `shuffle_scales`
"""

import torch
from task import input_t, output_t
from torch import Tensor

BLOCK = 32
TOLERANCE = 1e-2  # absolute and relative
NAN_SCALE = 255
MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def _power_of_two(scale_bytes: Tensor) -> Tensor:
    """2^(byte - 127), built from its bits, because `exp2` and `pow` need not be exact."""
    bits = scale_bytes.to(torch.int32) << 23
    return bits.masked_fill_(bits == 0, 1 << 22).view(torch.float32)


def quantise(x: Tensor) -> tuple[Tensor, Tensor]:
    """Packed codes (rows, k/2) and scale bytes (rows, k/32) of a bfloat16 matrix."""
    rows, k = x.shape
    bits = x.contiguous().view(torch.int16).reshape(rows, k // BLOCK, BLOCK)
    magnitude = bits & 0x7FFF
    # The block's largest magnitude is scaled into [3.5, 7): adding 0x20 carries mantissas from 1.75 up.
    exponent = (magnitude.amax(-1, keepdim=True).to(torch.int32) + 0x20) >> 7
    scales = torch.where(exponent >= 255, 254, (exponent - 2).clamp_(min=0))
    scaled = magnitude.view(torch.bfloat16).float().mul_(_power_of_two(254 - scales))
    # Codes step by 0.5 up to 2, by 1 up to 4 and by 2 after that, so a value's place on the code
    # scale is the least of three lines. `round` sends ties to the even code.
    place = torch.minimum(scaled * 2, scaled + 2).minimum(scaled.mul_(0.5).add_(4))
    codes = place.round_().clamp_(max=7).to(torch.uint8) | ((bits < 0).to(torch.uint8) << 3)
    codes = codes.reshape(rows, k)
    return codes[:, 0::2] | (codes[:, 1::2] << 4), scales.to(torch.uint8).reshape(rows, k // BLOCK)


def dequantise(packed: Tensor, scales: Tensor) -> Tensor:
    rows = packed.shape[0]
    values = torch.tensor([*MAGNITUDES, *(-value for value in MAGNITUDES)], device=packed.device)
    pairs = torch.stack([values.repeat(16), values.repeat_interleave(16)], dim=1)  # by byte: low, high
    blocks = pairs.view(torch.int64).flatten()[packed.int()].view(torch.float32).reshape(rows, -1, BLOCK)
    return blocks.mul_(_power_of_two(scales)[..., None]).reshape(rows, -1)


def shuffle_weights(packed: Tensor) -> Tensor:
    rows, width = packed.shape
    return packed.reshape(rows // 16, 16, width // 16, 16).transpose(1, 2).reshape(rows, width).clone()


def shuffle_scales(scales: Tensor) -> Tensor:
    """Row r, block g goes to [r/32][g/8][g%4][r%16][g/4%2][r/16%2].

    The judge leaves the padding uninitialised. Here it is NaN, so that a kernel which lets
    padding reach a result fails at home.
    """
    rows, blocks = scales.shape
    padded = scales.new_full((-(-rows // 256) * 256, -(-blocks // 8) * 8), NAN_SCALE)
    padded[:rows, :blocks] = scales
    tiles = padded.reshape(-1, 2, 16, padded.shape[1] // 8, 2, 4)
    return tiles.permute(0, 3, 5, 2, 4, 1).reshape(padded.shape)


def unshuffle_scales(shuffled: Tensor, rows: int, blocks: int) -> Tensor:
    tiles = shuffled.reshape(-1, shuffled.shape[1] // 8, 4, 16, 2, 2)
    return tiles.permute(0, 5, 3, 1, 4, 2).reshape(shuffled.shape)[:rows, :blocks]


def make_input(a: Tensor, b: Tensor) -> input_t:
    """The judge's input tuple for two bfloat16 matrices."""
    packed, scales = quantise(b)
    return (
        a,
        b,
        packed.view(torch.float4_e2m1fn_x2),
        shuffle_weights(packed).view(torch.float4_e2m1fn_x2),
        shuffle_scales(scales).view(torch.float8_e8m0fnu),
    )


def generate_input(m: int, n: int, k: int, seed: int) -> input_t:
    if k % 64 or n % 16:
        raise ValueError(f"k must be a multiple of 64 and n of 16, not k={k} and n={n}")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch.Generator(device).manual_seed(seed)
    a = torch.randn((m, k), dtype=torch.bfloat16, device=device, generator=generator)
    b = torch.randn((n, k), dtype=torch.bfloat16, device=device, generator=generator)
    return make_input(a, b)


def ref_kernel(data: input_t) -> output_t:
    a, b, b_q, _, b_scale_sh = data
    n, k = b.shape
    b_scales = unshuffle_scales(b_scale_sh.view(torch.uint8), n, k // BLOCK)
    return (dequantise(*quantise(a)) @ dequantise(b_q.view(torch.uint8), b_scales).T).to(torch.bfloat16)


def check_implementation(data: input_t, output: output_t) -> tuple[bool, str]:
    expected = ref_kernel(data)
    if not isinstance(output, Tensor) or output.shape != expected.shape:
        got = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
        return False, f"expected a tensor of shape {tuple(expected.shape)}, got {got}"
    got, want = output.float(), expected.float()
    wrong = ~torch.isclose(got, want, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True)
    if not wrong.any():
        return True, ""
    places = wrong.nonzero()
    (top, left), (bottom, right) = places.amin(0).tolist(), places.amax(0).tolist()
    errors = (got - want)[wrong].abs().nan_to_num(nan=torch.inf)
    row, column = places[errors.argmax()].tolist()
    return False, (
        f"{len(places)} of {wrong.numel()} elements differ, "
        f"in rows {top}..{bottom} and columns {left}..{right}; "
        f"the worst is at ({row}, {column}): got {got[row, column]:g}, expected {want[row, column]:g}"
    )
