#!POPCORN leaderboard amd-mxfp4-mm
# Technique: Triton: fused quantising, tl.dot_scaled and split-K. Hopper has no FP4, so Triton widens to bf16
# Hypothesis: a page of Triton comes within twice the time of the CUDA variants
# Base: v001_torch
# Requires: sm_90, triton
# Constraint: BLOCK_M <= max(m, 16) and SPLIT * BLOCK_K <= k
# Constraint: BLOCK_K * (BLOCK_M + BLOCK_N) <= 8192 * WARPS

import torch

# ---- _triton_gemm.py ----
import torch
import triton
import triton.language as tl

# ---- _triton_fp4.py ----
import triton
import triton.language as tl


@triton.jit
def scale_offset(row, block, k):
    """Shuffled scales lie as [row / 32][block / 8][block % 4][row % 16][block / 4 % 2][row / 16 % 2]."""
    piece = row // 32 * ((k + 255) // 256) + block // 8
    return piece * 256 + block % 4 * 64 + row % 16 * 4 + block // 4 % 2 * 2 + row // 16 % 2


@triton.jit
def scale_byte(largest):
    """From a block's largest magnitude, which is 3.5 to 7 times the scale."""
    exponent = (largest.to(tl.int32, bitcast=True) + 0x200000) >> 23  # carries mantissas from 1.75 up
    return (exponent - 2) * (exponent > 2)


@triton.jit
def fp4_code(values, byte):
    """The nearest code to a float32 over its scale, with ties to even."""
    scaled = (values * ((254 - byte) << 23).to(tl.float32, bitcast=True)).to(tl.int32, bitcast=True)
    magnitude = (scaled & 0x7FFFFFFF).to(tl.float32, bitcast=True)
    binade = (magnitude >= 2).to(tl.int32) + (magnitude >= 4).to(tl.int32)
    # Near this number, float32 has the steps that FP4 has here: 0.5, 1 or 2. So the addition rounds.
    rounder = ((149 + binade) << 23).to(tl.float32, bitcast=True)
    steps = (magnitude + rounder).to(tl.int32, bitcast=True) & 7
    return steps + 2 * binade | scaled >> 28 & 8
# ---- end of _triton_fp4.py ----


SUMS_PER_PROGRAM = 512


@triton.jit
def quantise(a, ROWS: tl.constexpr, DEPTH: tl.constexpr):
    """Two codes in each byte, the first in the low nibble, and a scale byte for each 32 values."""
    blocks = a.to(tl.float32).reshape(ROWS, DEPTH // 32, 32)
    scales = scale_byte(tl.max(tl.abs(blocks), axis=2))
    low, high = fp4_code(blocks, scales[:, :, None]).reshape(ROWS, DEPTH // 2, 2).split()
    return (low | high << 4).to(tl.uint8), scales.to(tl.uint8)


@triton.jit
def multiply(
    a, b_q, b_scales, out, m, n, k, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr
):
    """The grid is [tile of columns][tile of rows][part of k]. The parts take turns along k."""
    columns = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    rows = tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)
    part = tl.program_id(2)
    # Beyond an edge, rows and columns wrap around. Their sums are never stored.
    a_rows, b_rows = rows % m, columns % n
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(part, tl.cdiv(k, BLOCK_K), tl.num_programs(2)):
        values = step * BLOCK_K + tl.arange(0, BLOCK_K)[None, :]
        pairs = step * (BLOCK_K // 2) + tl.arange(0, BLOCK_K // 2)[:, None]
        blocks = step * (BLOCK_K // 32) + tl.arange(0, BLOCK_K // 32)[None, :]
        a_tile = tl.load(a + a_rows[:, None] * k + values, values < k, other=0)
        row_bytes = tl.multiple_of(k // 2, 32)
        b_codes = tl.load(b_q + b_rows[None, :] * row_bytes + pairs, pairs < row_bytes, other=0)
        b_bytes = tl.load(b_scales + scale_offset(b_rows[:, None], blocks, k), blocks < k // 32, other=127)
        a_codes, a_bytes = quantise(a_tile, BLOCK_M, BLOCK_K)
        sums = tl.dot_scaled(a_codes, a_bytes, "e2m1", b_codes, b_bytes, "e2m1", sums)
    places = out + (part * m + rows[:, None]) * n + columns[None, :]
    tl.store(places, sums.to(out.dtype.element_ty), (rows[:, None] < m) & (columns[None, :] < n))


@triton.jit
def add_parts(parts, c, size, SPLIT: tl.constexpr, WIDTH: tl.constexpr):
    places = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    total = tl.zeros((WIDTH,), tl.float32)
    for part in tl.static_range(SPLIT):
        total += tl.load(parts + part * size + places, places < size)
    tl.store(c + places, total.to(tl.bfloat16), places < size)


def gemm(data: tuple[torch.Tensor, ...], split: int, **options: int) -> torch.Tensor:
    """`options` holds the three block sizes, and any settings of the compiler."""
    a, b, b_q, _, b_scale_sh = data
    m, (n, k) = a.shape[0], b.shape
    c = torch.empty((m, n), dtype=torch.bfloat16, device=a.device)
    out = c if split == 1 else torch.empty((split, m, n), dtype=torch.float32, device=a.device)
    grid = triton.cdiv(n, options["BLOCK_N"]), triton.cdiv(m, options["BLOCK_M"]), split
    multiply[grid](
        a.contiguous(), b_q.view(torch.uint8), b_scale_sh.view(torch.uint8), out, m, n, k, **options
    )
    if split > 1:
        add_parts[(triton.cdiv(m * n, SUMS_PER_PROGRAM),)](out, c, m * n, split, SUMS_PER_PROGRAM)
    return c
# ---- end of _triton_gemm.py ----


BLOCK_M = 16  # tune: 16, 32, 64, 128
BLOCK_N = 64  # tune: 16, 32, 64, 128
BLOCK_K = 256  # tune: 128, 256, 512
SPLIT = 1  # tune: 1, 2, 4, 7, 14
WARPS = 4  # tune: 2, 4, 8
STAGES = 2  # tune: 1..4


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return gemm(
        data, SPLIT, BLOCK_M=BLOCK_M, BLOCK_N=BLOCK_N, BLOCK_K=BLOCK_K, num_warps=WARPS, num_stages=STAGES
    )
