#!POPCORN leaderboard matmul_v2
# Technique: the pipelined TileLang GEMM on AMD's matrix cores
# Hypothesis: packing two steps of k into each MFMA doubles the width of the reads from LDS
# Base: v002_tilelang
# Requires: rocm, tilelang
# Constraint: STAGES * (BLOCK_M + BLOCK_N) * BLOCK_K <= 32768
# Constraint: 16 <= BLOCK_M * BLOCK_N // THREADS <= 128

import functools
from typing import Any

import tilelang
import tilelang.rocm.language as T
from task import input_t, output_t

BLOCK_M = 128  # tune: 64, 128, 256
BLOCK_N = 128  # tune: 64, 128, 256
BLOCK_K = 64  # tune: 32, 64
STAGES = 2  # tune: 1, 2, 3
THREADS = 256  # tune: 256, 512
POLICY = "Square"  # tune: "Square", "FullRow", "FullCol"
K_PACK = 2  # tune: 1, 2


def program(m: int, n: int, k: int) -> Any:
    """A workgroup makes one tile of C. Copies beyond an edge give zeros."""

    @T.prim_func
    def matmul(
        a: T.Tensor((m, k), "float16"), b: T.Tensor((k, n), "float16"), c: T.Tensor((m, n), "float16")
    ):
        with T.Kernel(T.ceildiv(n, BLOCK_N), T.ceildiv(m, BLOCK_M), threads=THREADS) as (column, row):
            a_shared = T.alloc_shared((BLOCK_M, BLOCK_K), "float16")
            b_shared = T.alloc_shared((BLOCK_K, BLOCK_N), "float16")
            sums = T.alloc_fragment((BLOCK_M, BLOCK_N), "float32")
            T.clear(sums)
            for step in T.Pipelined(T.ceildiv(k, BLOCK_K), num_stages=STAGES):
                T.copy(a[row * BLOCK_M, step * BLOCK_K], a_shared)
                T.copy(b[step * BLOCK_K, column * BLOCK_N], b_shared)
                T.gemm(a_shared, b_shared, sums, policy=getattr(T.GemmWarpPolicy, POLICY), k_pack=K_PACK)
            T.copy(sums, c[row * BLOCK_M, column * BLOCK_N])

    return matmul


@functools.cache
def compiled(m: int, n: int, k: int) -> Any:
    return tilelang.compile(program(m, n, k))


def custom_kernel(data: input_t) -> output_t:
    a, b, c = data
    compiled(*c.shape, a.shape[1])(a, b, c)
    return c
