#!POPCORN leaderboard amd-mxfp4-mm
# Technique: fused quantise + mma.sync, with k split across warps and across a cluster
# Hypothesis: a small m with a long k is bound by reading B, so every SM should have all its loads
#   in flight at once, and quantise only its own slice of A
# Base: v001_torch
# Requires: sm_90
# Constraint: m <= 16
# Constraint: k < 4096 or 0.85 <= k / (128 * kPassSteps * kSplit) <= 1 or k > 8192
# Constraint: 4 <= kWarpsN * kWarpsK <= 24 and 3 <= kWarpsN * kTiles <= 12 and kWarpsK <= kPassSteps
# Constraint: kWarpsN * kWarpsK * 4 >= 2 * kPassSteps
# Constraint: kPassSteps * (4096 + 1280 * kWarpsN * kTiles) +
#   (2 * kWarpsN * kTiles + kSplit) * kWarpsK * 512 <= 232000

from pathlib import Path

import torch
from _cuda import build_gemm

split_k = build_gemm("mxfp4_split_k", Path(__file__).with_name("v003_split_k.cu").read_text())


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return split_k(data)
