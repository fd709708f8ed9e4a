#!POPCORN leaderboard amd-mxfp4-mm
# Technique: eager torch: round A to MXFP4 values, expand B through a look-up table, call matmul
# Hypothesis: the baseline: right on any device, and bound by launches and by writing B out in full

from functools import cache

import torch
from task import input_t, output_t
from torch import Tensor

BLOCK = 32
MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
EXPONENT_BITS = 0x7F800000  # of a float32

# A library GEMM that splits k may otherwise round its partial sums to bf16, which breaks the tolerance.
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


@cache
def value_table(device: torch.device, dtype: torch.dtype) -> Tensor:
    """The two E2M1 values in each byte, low nibble first."""
    values = [*MAGNITUDES, *(-value for value in MAGNITUDES)]
    return torch.tensor([(low, high) for high in values for low in values], dtype=dtype, device=device)


@cache
def scale_table(device: torch.device, dtype: torch.dtype) -> Tensor:
    """The value of each E8M0 byte."""
    return torch.tensor(
        [*(2.0 ** (byte - 127) for byte in range(255)), torch.nan], dtype=dtype, device=device
    )


def round_to_mxfp4(a: Tensor) -> Tensor:
    """A, quantised and dequantised again, in float32."""
    blocks = a.unflatten(1, (-1, BLOCK))
    largest = blocks.abs().amax(-1, keepdim=True).view(torch.int16).int()
    # The largest magnitude is scaled into [3.5, 7): adding 0x20 carries mantissas from 1.75 up.
    exponent = (largest + 0x20) >> 7
    scale_bytes = (exponent - 2).clamp_(min=0).masked_fill_(exponent >= 255, 254)
    scale = scale_table(a.device, torch.float32)[scale_bytes]
    scaled = blocks / scale
    # E2M1 steps by 0.5 up to 2, by 1 up to 4 and by 2 after that. `round` sends ties to the even code.
    step = (scaled.view(torch.int32) & EXPONENT_BITS).view(torch.float32).clamp_(min=1) / 2
    return ((scaled / step).round_().mul_(step).clamp_(-6, 6) * scale).flatten(1)


def unshuffle_scales(shuffled: Tensor, rows: int, blocks: int) -> Tensor:
    """Row r, block g is stored at [r/32][g/8][g%4][r%16][g/4%2][r/16%2]. The padding is cut off."""
    tiles = shuffled.reshape(-1, shuffled.shape[1] // 8, 4, 16, 2, 2)
    return tiles.permute(0, 5, 3, 1, 4, 2).reshape(shuffled.shape)[:rows, :blocks]


def dequantise(packed: Tensor, scale_bytes: Tensor, dtype: torch.dtype) -> Tensor:
    values = torch.nn.functional.embedding(packed.int(), value_table(packed.device, dtype))
    scales = scale_table(packed.device, dtype)[scale_bytes.int()]
    return values.view(*scales.shape, BLOCK).mul_(scales[..., None]).flatten(1)


def custom_kernel(data: input_t) -> output_t:
    a, b, b_q, _, b_scale_sh = data
    n, k = b.shape
    # MXFP4 values are exact in bf16, but most CPUs multiply float32 far faster.
    dtype = torch.bfloat16 if a.is_cuda else torch.float32
    b_scales = unshuffle_scales(b_scale_sh.view(torch.uint8), n, k // BLOCK)
    b_values = dequantise(b_q.view(torch.uint8), b_scales, dtype)
    return (round_to_mxfp4(a).to(dtype) @ b_values.T).to(torch.bfloat16)
