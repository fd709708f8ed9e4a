"""Plain torch for aiter's calls that need the card, so that a file's own kernels can be checked without it.

Each gives what aiter does at the judge's commit. The choice of an assembly kernel and of a split is ignored.
"""

import re
import struct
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
    a_scales, b_scales = _plain_scales(A_scale, A), _plain_scales(B_scale, B)
    return gemm_afp4wfp4(A, _plain_weights(B), a_scales, b_scales, dtype)


def _plain_weights(shuffled: Tensor) -> Tensor:
    rows, width = shuffled.shape
    return shuffled.view(torch.uint8).reshape(rows // 16, -1, 16, 16).transpose(1, 2).reshape(rows, width)


def _plain_scales(shuffled: Tensor, packed: Tensor) -> Tensor:
    return unshuffle_scales(shuffled.view(torch.uint8), packed.shape[0], 2 * packed.shape[1] // BLOCK)


def gemm_afp4wfp4(
    x: Tensor,
    w: Tensor,
    x_scales: Tensor,
    w_scales: Tensor,
    dtype: torch.dtype = torch.bfloat16,
    y: Tensor | None = None,
    config: object = None,
) -> Tensor:
    """Nothing is shuffled, and the scales may be padded."""
    a, b = (
        dequantise(
            packed.view(torch.uint8), scales.view(torch.uint8)[: len(packed), : 2 * packed.shape[1] // BLOCK]
        )
        for packed, scales in ((x, x_scales), (w, w_scales))
    )
    return (a @ b.T).to(dtype) if y is None else y.copy_(a @ b.T)


def gemm_a16wfp4(
    x: Tensor,
    w: Tensor,
    w_scales: Tensor,
    atomic_add: bool = False,
    dtype: torch.dtype = torch.bfloat16,
    y: Tensor | None = None,
    config: object = None,
) -> Tensor:
    if atomic_add:
        raise ValueError("what atomics add up to depends on the split")
    packed, scales = dynamic_mxfp4_quant(x)
    return gemm_afp4wfp4(packed, w, scales, w_scales, dtype, y)


def gemm_a16wfp4_preshuffle(
    x: Tensor,
    w: Tensor,
    w_scales: Tensor,
    prequant: bool = True,
    dtype: torch.dtype = torch.bfloat16,
    y: Tensor | None = None,
    config: object = None,
) -> Tensor:
    """A row of `w` holds 16 of B's, and a row of `w_scales` holds 32."""
    weights = _plain_weights(w.reshape(16 * len(w), -1))
    scales = _plain_scales(w_scales.view(torch.uint8).reshape(32 * len(w_scales), -1), weights)
    return gemm_a16wfp4(x, weights, scales, False, dtype, y)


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


def f4gemm(
    name: str, arguments: bytes, grid: tuple[int, ...], memory: Callable[[int, int], memoryview]
) -> None:
    """The assembly GEMM, launched straight from its code object. Each of its arguments has 16 bytes."""
    out, _, a, b, alpha, beta, _, _, out_stride, _, a_stride, _, b_stride, _, m, n, k, *rest = (
        struct.unpack_from(
            "<" + "Q8x" * 4 + "f12x" * 2 + "I12x" * 11 + "Q8x" * 2 + "I12x" * 4 + "I", arguments
        )
    )
    a_scales, b_scales, a_scale_stride, _, b_scale_stride, _, log2_split = rest
    tile_m, tile_n = map(int, re.findall(r"(\d+)x(\d+)E$", name)[0])
    is_whole = grid[0] * tile_n >= n and grid[1] * tile_m >= m and grid[2] == 1 and not log2_split
    if not is_whole or "_BpreShuffle" not in name or (out_stride, a_stride, b_stride) != (n, k, k):
        raise ValueError("only one launch for a whole product of contiguous matrices has an equivalent")

    def matrix(address: int, rows: int, width: int) -> Tensor:
        return torch.frombuffer(memory(address, rows * width), dtype=torch.uint8).view(rows, width)

    operands = matrix(a, m, k // 2), matrix(b, n, k // 2)
    scales = (
        matrix(a_scales, -(-m // 32) * 32, a_scale_stride),
        matrix(b_scales, -(-n // 32) * 32, b_scale_stride),
    )
    matrix(out, m, 2 * n).view(torch.bfloat16).copy_(gemm_a4w4(*operands, *scales, alpha=alpha, beta=beta))


MACHINE_CODE = {"f4gemm_bf16_per1x32Fp4": f4gemm}
DTYPES = {
    "fp4x2": FP4,
    "fp8_e8m0": E8M0,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp32": torch.float32,
}
COMPILED_TOO = {
    "aiter.ops.triton.gemm.basic.gemm_afp4wfp4.gemm_afp4wfp4": gemm_afp4wfp4,
    "aiter.ops.triton.gemm.basic.gemm_a16wfp4.gemm_a16wfp4": gemm_a16wfp4,
    "aiter.ops.triton.gemm.basic.gemm_a16wfp4.gemm_a16wfp4_preshuffle": gemm_a16wfp4_preshuffle,
}
EQUIVALENTS: dict[str, Any] = {
    **COMPILED_TOO,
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
