#!POPCORN leaderboard matmul_v2
# Technique: a pipelined TileLang GEMM: TMA into swizzled shared memory, warp specialisation, wgmma
# Hypothesis: large tiles with a deep pipeline match cuBLAS, and adding along k in order matches its bits
# Base: v001_torch
# Requires: sm_90a, tilelang
# Constraint: STAGES * (BLOCK_M + BLOCK_N) * BLOCK_K <= 115000
# Constraint: 32 <= BLOCK_M * BLOCK_N // THREADS <= (128 if OPERANDS == "SS" else 64)
# Constraint: SWIZZLE_BYTES <= 2 * BLOCK_K

import functools
from typing import Any

import tilelang
import tilelang.language as T
from task import input_t, output_t
from tilelang import layout

BLOCK_M = 128  # tune: 64, 128, 256
BLOCK_N = 256  # tune: 64, 128, 256
BLOCK_K = 64  # tune: 32, 64, 128
STAGES = 3  # tune: 2..5
THREADS = 256  # tune: 128, 256
POLICY = "FullRow"  # tune: "FullRow", "FullCol", "Square"
# Where A and B wait for the tensor cores: in Shared memory or Registers. B in registers rules out wgmma.
OPERANDS = "SS"  # tune: "SS", "RS", "SR", "RR"
SWIZZLE_BYTES = 128  # tune: 32, 64, 128
WARP_SPECIALISED = True  # tune: True, False
STAGED_STORE = True  # tune: True, False
# Thread blocks run in panels this many tiles wide, which share their operands in L2.
PANEL = 8  # tune: 1, 4, 8, 16

SWIZZLES = {
    32: layout.make_quarter_bank_swizzled_layout,
    64: layout.make_half_bank_swizzled_layout,
    128: layout.make_full_bank_swizzled_layout,
}
PASSES = {"tl.disable_warp_specialized": not WARP_SPECIALISED}


def program(m: int, n: int, k: int) -> Any:
    """A thread block makes one tile of C. Copies beyond an edge give zeros."""
    policy, swizzled = getattr(T.GemmWarpPolicy, POLICY), SWIZZLES[SWIZZLE_BYTES]

    @T.prim_func
    def matmul(
        a: T.Tensor((m, k), "float16"), b: T.Tensor((k, n), "float16"), c: T.Tensor((m, n), "float16")
    ):
        with T.Kernel(T.ceildiv(n, BLOCK_N), T.ceildiv(m, BLOCK_M), threads=THREADS) as (column, row):
            a_shared = T.alloc_shared((BLOCK_M, BLOCK_K), "float16")
            b_shared = T.alloc_shared((BLOCK_K, BLOCK_N), "float16")
            left = T.alloc_fragment((BLOCK_M, BLOCK_K), "float16") if OPERANDS[0] == "R" else a_shared
            right = T.alloc_fragment((BLOCK_K, BLOCK_N), "float16") if OPERANDS[1] == "R" else b_shared
            sums = T.alloc_fragment((BLOCK_M, BLOCK_N), "float32")
            T.annotate_layout({a_shared: swizzled(a_shared), b_shared: swizzled(b_shared)})
            T.use_swizzle(panel_size=PANEL, enable=PANEL > 1)
            T.clear(sums)
            for step in T.Pipelined(T.ceildiv(k, BLOCK_K), num_stages=STAGES):
                T.copy(a[row * BLOCK_M, step * BLOCK_K], a_shared)
                T.copy(b[step * BLOCK_K, column * BLOCK_N], b_shared)
                if OPERANDS[0] == "R":
                    T.copy(a_shared, left)
                if OPERANDS[1] == "R":
                    T.copy(b_shared, right)
                T.gemm(left, right, sums, policy=policy)
            if STAGED_STORE:
                c_shared = T.alloc_shared((BLOCK_M, BLOCK_N), "float16")
                T.copy(sums, c_shared)
                T.copy(c_shared, c[row * BLOCK_M, column * BLOCK_N])
            else:
                T.copy(sums, c[row * BLOCK_M, column * BLOCK_N])

    return matmul


@functools.cache
def compiled(m: int, n: int, k: int) -> Any:
    return tilelang.compile(program(m, n, k), pass_configs=PASSES)


def custom_kernel(data: input_t) -> output_t:
    a, b, c = data
    compiled(*c.shape, a.shape[1])(a, b, c)
    return c
