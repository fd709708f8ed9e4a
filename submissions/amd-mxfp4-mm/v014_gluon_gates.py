#!POPCORN leaderboard amd-mxfp4-mm
# Technique: Gluon, one launch: some programs quantise A, and the rest multiply as its chunks become ready
# Hypothesis: gates on the device quantise A only once, without the cost of a second launch
# Base: v006_two_launches
# Requires: sm_90, triton
# Constraint: BLOCK_M <= max(m, 16) and BLOCK_N >= 16 * WARPS
# Constraint: BLOCK_K * (BLOCK_M + BLOCK_N // WARPS) <= 16384
"""This is an example of gates in Gluon, and no contender: it is several times slower than the CUDA variants.

A chunk is BLOCK_M rows of A, and has one writer for each BLOCK_K of k.

Each program draws a ticket from a counter that only grows. The ticket gives the call's number and the
program's role, so nothing is reset between calls. Writers hold a call's first tickets and wait for
nobody, so whoever a reader waits for is already running: there is no way to deadlock.
"""

import functools

import torch
import triton
from _triton_fp4 import fp4_code, scale_byte, scale_offset
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import mma_v2

BLOCK_M = 16  # tune: 16, 32, 64
BLOCK_N = 64  # tune: 16, 32, 64, 128
BLOCK_K = 256  # tune: 128, 256, 512
WARPS = 4  # tune: 1, 2, 4, 8

block_barrier = getattr(gl, "barrier", None) or gl.thread_barrier  # renamed after Triton 3.6


@gluon.jit
def fp4_value(codes, byte):
    """Moved into a float32, a code reads 2^126 times too small. Scale byte 0 is a subnormal."""
    tiny = ((codes & 7) << 22 | (codes & 8) << 28).to(gl.float32, bitcast=True)
    scale = gl.maximum(byte << 23, 1 << 22).to(gl.float32, bitcast=True)
    return (tiny * 8.507059173023462e37 * scale).to(gl.bfloat16)


@gluon.jit
def block_indices(ROWS: gl.constexpr, BLOCKS: gl.constexpr, WIDTH: gl.constexpr):
    """The three indices of a [row][block][item] tile, in which each thread holds whole blocks."""
    layout: gl.constexpr = gl.BlockedLayout([1, 1, WIDTH], [8, 4, 1], [gl.num_warps(), 1, 1], [2, 1, 0])
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, gl.SliceLayout(2, layout)))[:, None, None]
    blocks = gl.arange(0, BLOCKS, gl.SliceLayout(0, gl.SliceLayout(2, layout)))[None, :, None]
    return rows, blocks, gl.arange(0, WIDTH, gl.SliceLayout(0, gl.SliceLayout(1, layout)))[None, None, :]


@gluon.jit
def write_piece(a, planes, m, k, first_row, step, BLOCK_M: gl.constexpr, BLOCK_K: gl.constexpr):
    """Even and odd values go to two planes, which meet the low and the high nibbles of B."""
    rows, blocks, items = block_indices(BLOCK_M, BLOCK_K // 32, 32)
    rows, depth = first_row + rows, step * BLOCK_K + 32 * blocks + items
    inside = (rows < m) & (depth < k)
    values = gl.load(a + rows * k + depth, inside, other=0).to(gl.float32)
    byte = scale_byte(gl.max(gl.abs(values), axis=2))[:, :, None]
    gl.store(
        planes + (depth % 2 * m + rows) * (k // 2) + depth // 2,
        fp4_value(fp4_code(values, byte), byte),
        inside,
    )


@gluon.jit
def multiply_tile(
    planes, b_q, b_scales, c, m, n, k, first_row, first_column,
    BLOCK_M: gl.constexpr, BLOCK_N: gl.constexpr, BLOCK_K: gl.constexpr,
):  # fmt: skip
    """C transposed: B is the left operand, so that a small m wastes little."""
    mma: gl.constexpr = gl.NVMMADistributedLayout([2, 0], [gl.num_warps(), 1], [16, 8])
    left: gl.constexpr = gl.DotOperandLayout(0, mma, 8)
    right: gl.constexpr = gl.DotOperandLayout(1, mma, 8)
    columns, blocks, items = block_indices(BLOCK_N, BLOCK_K // 32, 16)
    b_rows = (first_column + columns) % n
    a_rows = (first_row + gl.arange(0, BLOCK_M, gl.SliceLayout(0, right))[None, :]) % m
    a_pairs = gl.arange(0, BLOCK_K // 2, gl.SliceLayout(1, right))[:, None]
    row_pairs = k // 32 * 16  # written so that the compiler sees the alignment
    sums = gl.zeros([BLOCK_N, BLOCK_M], gl.float32, mma)
    for step in range(gl.cdiv(k, BLOCK_K)):
        block, pairs = step * (BLOCK_K // 32) + blocks, step * (BLOCK_K // 2) + a_pairs
        packed = gl.load(b_q + b_rows * row_pairs + 16 * block + items, block < k // 32, other=0).to(gl.int32)
        byte = gl.load(b_scales + scale_offset(b_rows, block, k), block < k // 32, other=0).to(gl.int32)
        for odd in gl.static_range(2):
            b_values = fp4_value(packed >> 4 * odd, byte).reshape([BLOCK_N, BLOCK_K // 2])
            a_values = gl.load(planes + (odd * m + a_rows) * row_pairs + pairs, pairs < row_pairs, other=0)
            sums = mma_v2(gl.convert_layout(b_values, left), a_values, sums)
    rows = first_row + gl.arange(0, BLOCK_M, gl.SliceLayout(0, mma))[None, :]
    own_columns = first_column + gl.arange(0, BLOCK_N, gl.SliceLayout(1, mma))[:, None]
    gl.store(c + rows * n + own_columns, sums.to(gl.bfloat16), (rows < m) & (own_columns < n))


@gluon.jit
def gated_gemm(
    a, b_q, b_scales, c, planes, counters, m, n, k,
    BLOCK_M: gl.constexpr, BLOCK_N: gl.constexpr, BLOCK_K: gl.constexpr,
):  # fmt: skip
    """`counters` holds the tickets drawn; then for each chunk the pieces written, and its last ready call."""
    chunks, pieces = gl.cdiv(m, BLOCK_M), gl.cdiv(k, BLOCK_K)
    ticket = gl.atomic_add(counters, 1, sem="relaxed", scope="gpu")
    call, role = ticket // gl.num_programs(0) + 1, (ticket % gl.num_programs(0)).to(gl.int32)
    chunk, turn = role % chunks, role // chunks
    written, ready = counters + 1 + 2 * chunk, counters + 2 + 2 * chunk
    if turn < pieces:
        write_piece(a, planes, m, k, chunk * BLOCK_M, turn, BLOCK_M, BLOCK_K)
        block_barrier()
        # Acquiring here puts every other writer's piece before the flag too.
        if gl.atomic_add(written, 1, sem="acq_rel", scope="gpu") + 1 == call * pieces:
            gl.atomic_xchg(ready, call, sem="release", scope="gpu")
    else:
        while gl.atomic_add(ready, 0, sem="acquire", scope="gpu") < call:
            pass
        block_barrier()
        first_row, first_column = chunk * BLOCK_M, (turn - pieces) * BLOCK_N
        multiply_tile(planes, b_q, b_scales, c, m, n, k, first_row, first_column, BLOCK_M, BLOCK_N, BLOCK_K)


@functools.cache
def counters_for(m: int, n: int, k: int, device: torch.device) -> torch.Tensor:
    """They only count calls, and hold nothing of any input."""
    return torch.zeros(1 + 2 * triton.cdiv(m, BLOCK_M), dtype=torch.int64, device=device)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, b, b_q, _, b_scale_sh = data
    m, (n, k) = a.shape[0], b.shape
    c = torch.empty((m, n), dtype=torch.bfloat16, device=a.device)
    planes = torch.empty((2, m, k // 2), dtype=torch.bfloat16, device=a.device)
    operands = a.contiguous(), b_q.view(torch.uint8), b_scale_sh.view(torch.uint8), c, planes
    grid = (triton.cdiv(m, BLOCK_M) * (triton.cdiv(k, BLOCK_K) + triton.cdiv(n, BLOCK_N)),)
    gated_gemm[grid](
        *operands, counters_for(m, n, k, a.device), m, n, k, BLOCK_M, BLOCK_N, BLOCK_K, num_warps=WARPS
    )
    return c
