#!POPCORN leaderboard matmul_v2
# Technique: warp specialisation by hand, so that one stage's wgmma is still running when the next is issued
# Hypothesis: the automatic pipeline drains the tensor cores after every stage. It cannot be told to wait
#   later, since it then frees the stage while wgmma still reads it
# Base: v002_tilelang
# Requires: sm_90a, tilelang
# Constraint: STAGES * (BLOCK_M + BLOCK_N) * BLOCK_K + BLOCK_M * BLOCK_N <= 115000
# Constraint: BLOCK_M * BLOCK_N <= 128 * 256

import functools
from typing import Any

import tilelang
import tilelang.language as T
from task import input_t, output_t

BLOCK_M = 128  # tune: 128, 256
BLOCK_N = 256  # tune: 128, 256
BLOCK_K = 64  # tune: 32, 64, 128
STAGES = 3  # tune: 2..7
IN_FLIGHT = 1  # tune: 0, 1
PANEL = 8  # tune: 1, 4, 8, 16

MULTIPLIERS = 256  # two warpgroups; a third one copies
PASSES = {"tl.disable_warp_specialized": True}


def program(m: int, n: int, k: int) -> Any:
    """A thread block makes one tile of C, through a ring of stages. Copies beyond an edge give zeros."""
    steps = -(-k // BLOCK_K)

    @T.prim_func
    def matmul(
        a: T.Tensor((m, k), "float16"), b: T.Tensor((k, n), "float16"), c: T.Tensor((m, n), "float16")
    ):
        with T.Kernel(T.ceildiv(n, BLOCK_N), T.ceildiv(m, BLOCK_M), threads=MULTIPLIERS + 128) as (
            column,
            row,
        ):
            a_shared = T.alloc_shared((STAGES, BLOCK_M, BLOCK_K), "float16")
            b_shared = T.alloc_shared((STAGES, BLOCK_K, BLOCK_N), "float16")
            c_shared = T.alloc_shared((BLOCK_M, BLOCK_N), "float16")
            sums = T.alloc_fragment((BLOCK_M, BLOCK_N), "float32")
            filled = T.alloc_barrier([128] * STAGES)
            emptied = T.alloc_barrier([MULTIPLIERS] * STAGES)
            T.use_swizzle(panel_size=PANEL, enable=PANEL > 1)
            # One if and else: between two `T.ws` blocks the compiler puts a barrier, which deadlocks.
            if T.get_thread_binding() >= MULTIPLIERS:
                T.dec_max_nreg(24)
                for step in T.serial(steps):
                    stage = step % STAGES
                    T.barrier_wait(emptied[stage], (step // STAGES + 1) % 2)
                    top, left, depth = row * BLOCK_M, column * BLOCK_N, step * BLOCK_K
                    a_tile = a[top : top + BLOCK_M, depth : depth + BLOCK_K]
                    b_tile = b[depth : depth + BLOCK_K, left : left + BLOCK_N]
                    T.tma_copy(a_tile, a_shared[stage, :, :], barrier=filled[stage])
                    T.tma_copy(b_tile, b_shared[stage, :, :], barrier=filled[stage])
                    T.barrier_arrive(filled[stage])
            else:
                T.inc_max_nreg(240)
                T.clear(sums)
                for step in T.serial(steps):
                    stage = step % STAGES
                    T.barrier_wait(filled[stage], step // STAGES % 2)
                    T.wgmma_gemm(
                        a_shared[stage, :, :], b_shared[stage, :, :], sums, policy=T.GemmWarpPolicy.FullRow
                    )
                    T.wait_wgmma(IN_FLIGHT)
                    if step >= IN_FLIGHT:
                        T.barrier_arrive(emptied[(step - IN_FLIGHT) % STAGES])
                T.wait_wgmma(0)
                T.warpgroup_fence_operand(sums, num_regs=BLOCK_M * BLOCK_N // MULTIPLIERS)
                T.copy(sums, c_shared)
                T.copy(c_shared, c[row * BLOCK_M, column * BLOCK_N])

    return matmul


@functools.cache
def compiled(m: int, n: int, k: int) -> Any:
    return tilelang.compile(program(m, n, k), pass_configs=PASSES)


def custom_kernel(data: input_t) -> output_t:
    a, b, c = data
    compiled(*c.shape, a.shape[1])(a, b, c)
    return c
