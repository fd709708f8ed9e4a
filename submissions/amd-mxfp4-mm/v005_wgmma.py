#!POPCORN leaderboard amd-mxfp4-mm
# Technique: warp-specialised wgmma: B dequantised in registers, A quantised into swizzled shared
#   memory, cp.async pipelines, k split across a cluster
# Hypothesis: from m = 64 the tensor cores are the limit, and only wgmma feeds them at full rate.
#   Wide tiles over a part of k keep down how much of A each thread block must quantise
# Base: v003_split_k
# Requires: sm_90a
# Constraint: kTileM // 4 >= kQuantisers and kTileM // 16 <= kQuantisers and kLead < kStages
# Constraint: (kGroups + kQuantisers // 4) * (kTileM // 2 + 8 * kBatch + 48) <= 512
# Constraint: kStages * kTileM * 512 + kAhead * kGroups * 9216 +
#   max(cdiv(4 * kGroups, kSplit) * (kSplit - 1), 1) * kTileM * 64 <= 232000
# Constraint: m * n * k < 5 * 10**8 and k < 4096 or m * n * k > 2 * 10**9 or
#   kTileM <= m and 90 <= kSplit * cdiv(n, 64 * kGroups) * cdiv(m, kTileM) <= 132

from pathlib import Path

import torch
from _cuda import HOPPER, build_gemm

fused = build_gemm("mxfp4_wgmma", Path(__file__).with_name("v005_wgmma.cu").read_text(), HOPPER)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return fused(data)
