#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
# Technique: the Triton kernel on gfx950, where tl.dot_scaled is the scaled FP4 matrix instruction
# Hypothesis: the 16 x 16 instruction suits a small m, and the 32 x 32 one a large m
# Base: v012_triton
# Requires: gfx950, triton
# Constraint: BLOCK_M <= max(m, 16) and SPLIT * BLOCK_K <= k
# Constraint: BLOCK_K * (BLOCK_M + BLOCK_N) <= 16384 * WAVES and MFMA_SIDE <= min(BLOCK_M, BLOCK_N)

import torch
from _triton_gemm import gemm

BLOCK_M = 16  # tune: 16, 32, 64, 128
BLOCK_N = 64  # tune: 16, 32, 64, 128
BLOCK_K = 256  # tune: 128, 256, 512
SPLIT = 1  # tune: 1, 2, 4, 7, 14
WAVES = 4  # tune: 1, 2, 4, 8
STAGES = 2  # tune: 1, 2, 3
MFMA_SIDE = 16  # tune: 16, 32
WAVES_PER_SIMD = 0  # tune: 0, 1, 2, 4

BLOCKS = {"BLOCK_M": BLOCK_M, "BLOCK_N": BLOCK_N, "BLOCK_K": BLOCK_K}
AMD_SETTINGS = {"matrix_instr_nonkdim": MFMA_SIDE, "waves_per_eu": WAVES_PER_SIMD}


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return gemm(data, SPLIT, num_warps=WAVES, num_stages=STAGES, **BLOCKS, **AMD_SETTINGS)
