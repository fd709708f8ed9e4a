#!POPCORN leaderboard amd-mxfp4-mm
# Technique: Triton: fused quantising, tl.dot_scaled and split-K. Hopper has no FP4, so Triton widens to bf16
# Hypothesis: a page of Triton comes within twice the time of the CUDA variants
# Base: v001_torch
# Requires: sm_90, triton
# Constraint: BLOCK_M <= max(m, 16) and SPLIT * BLOCK_K <= k
# Constraint: BLOCK_K * (BLOCK_M + BLOCK_N) <= 8192 * WARPS

import torch
from _triton_gemm import gemm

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
