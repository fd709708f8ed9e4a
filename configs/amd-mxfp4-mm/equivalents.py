"""Plain torch for aiter's calls that need the card, so that a file's own kernels can be checked without it.

Each gives what aiter does at the judge's commit. The choice of an assembly kernel and of a split is ignored.
"""

from collections.abc import Callable
from typing import Any

import torch
from reference import BLOCK, dequantise, quantise, shuffle_scales, shuffle_weights, unshuffle_scales
from torch import Tensor

FP4, E8M0 = torch.float4_e2m1fn_x2, torch.float8_e8m0fnu
MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)


def dynamic_mxfp4_quant(x: Tensor, scaling_mode: str = "even") -> tuple[Tensor, Tensor]:
    """The judge's own quantiser. Its scales are stored column by column."""
    packed, scales = quantise(_as_bfloat16(x))
    return packed, scales.T.contiguous().T


def quant_rounding_ties_away(
    x: Tensor, scaling_mode: str = "even", shuffle: bool = False
) -> tuple[Tensor, Tensor]:
    """The one in `fp4_utils`, whose ties are not the reference's. So the judge refuses its products."""
    rows, k = x.shape
    scales = quantise(_as_bfloat16(x))[1]
    sizes = x.double().abs().reshape(rows, -1, BLOCK) / 2.0 ** (scales[..., None].double() - 127)
    codes = torch.bucketize(sizes, sizes.new_tensor(MIDPOINTS), right=True).reshape(rows, k) + 8 * x.signbit()
    packed = (codes[:, 0::2] + 16 * codes[:, 1::2]).to(torch.uint8)
    if shuffle:
        return packed.view(FP4), shuffle_scales(scales).view(E8M0)
    padded = scales.new_zeros(-(-rows // 256) * 256, -(-k // BLOCK // 8) * 8)
    padded[:rows, : k // BLOCK] = scales
    return packed.view(FP4), padded.view(E8M0)


def get_triton_quant(kind: object) -> Callable[..., tuple[Tensor, Tensor]]:
    if not str(kind).endswith("per_1x32"):
        raise ValueError(f"only per_1x32 has an equivalent, and not {kind}")
    return lambda x, scale=None, quant_dtype=FP4, shuffle=False: quant_rounding_ties_away(x, shuffle=shuffle)


def _as_bfloat16(x: Tensor) -> Tensor:
    if x.dtype != torch.bfloat16:
        raise ValueError(f"the reference quantises bfloat16, and not {x.dtype}")
    return x


def e8m0_shuffle(scale: Tensor) -> Tensor:
    return shuffle_scales(scale.view(torch.uint8)).view(scale.dtype)


def shuffle_weight(x: Tensor, layout: tuple[int, int] = (16, 16)) -> Tensor:
    if tuple(layout) != (16, 16) or x.element_size() != 1:
        raise ValueError("only the layout (16, 16) of bytes has an equivalent")
    return shuffle_weights(x.view(torch.uint8)).view(x.dtype)


def gemm_a4w4(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    bias: Tensor | None = None,
    dtype: torch.dtype = torch.bfloat16,
    alpha: float = 1.0,
    beta: float = 0.0,
    bpreshuffle: bool = True,
) -> Tensor:
    """B and both scales are shuffled, and A is not."""
    if bias is not None or alpha != 1 or beta or not bpreshuffle:
        raise ValueError("only the plain product of a shuffled B has an equivalent")
    (m, width), n = A.shape, B.shape[0]
    a, b = (
        A.view(torch.uint8),
        B.view(torch.uint8).reshape(n // 16, -1, 16, 16).transpose(1, 2).reshape(n, width),
    )
    a_scales, b_scales = (
        unshuffle_scales(one.view(torch.uint8), rows, 2 * width // BLOCK)
        for one, rows in ((A_scale, m), (B_scale, n))
    )
    return (dequantise(a, a_scales) @ dequantise(b, b_scales).T).to(dtype)


def gemm_a4w4_asm(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    out: Tensor,
    kernelName: str,
    bias: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    bpreshuffle: bool = True,
    log2_k_split: int | None = None,
) -> Tensor:
    out[: A.shape[0]] = gemm_a4w4(A, B, A_scale, B_scale, bias, out.dtype, alpha, beta, bpreshuffle)
    return out


DTYPES = {
    "fp4x2": FP4,
    "fp8_e8m0": E8M0,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp32": torch.float32,
}
EQUIVALENTS: dict[str, Any] = {
    **{
        f"aiter.{module}.{name}": one
        for module in ("dtypes", "utility.dtypes")
        for name, one in DTYPES.items()
    },
    "aiter.ops.triton.quant.dynamic_mxfp4_quant": dynamic_mxfp4_quant,
    "aiter.ops.triton.quant.quant.dynamic_mxfp4_quant": dynamic_mxfp4_quant,
    "aiter.utility.fp4_utils.dynamic_mxfp4_quant": quant_rounding_ties_away,
    "aiter.utility.fp4_utils.e8m0_shuffle": e8m0_shuffle,
    "aiter.ops.shuffle.shuffle_weight": shuffle_weight,
    "aiter.get_triton_quant": get_triton_quant,
    "aiter.ops.quant.get_triton_quant": get_triton_quant,
    "aiter.gemm_a4w4": gemm_a4w4,
    "aiter.gemm_a4w4_asm": gemm_a4w4_asm,
    "aiter.ops.gemm_op_a4w4.gemm_a4w4": gemm_a4w4,
    "aiter.ops.gemm_op_a4w4.gemm_a4w4_asm": gemm_a4w4_asm,
}
