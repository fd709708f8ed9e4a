#!POPCORN leaderboard amd-mxfp4-mm
# Technique: quantise A once in a kernel of its own
# Hypothesis: the fused kernel quantises A again for every tile of columns, and that costs more
#   than a second launch
# Base: v005_wgmma
# Requires: sm_90a
# Constraint: m >= 64
# Constraint: kTileM <= m
# Constraint: 90 <= kSplit * kSharers * cdiv(n, 64 * kGroups * kSharers) * cdiv(m, kTileM) <= 132
# Constraint: (4 * kGroups + 4) * (kTileM // 2 + 8 * kBatch + 32) <= 2048
# Constraint: kStages * kTileM * 512 + kAhead * kGroups * 9216 +
#   max(cdiv(4 * kGroups, kSplit) * (kSplit - 1), 1) * kTileM * 64 <= 232000

from pathlib import Path

import torch
from _cuda import HOPPER, build_gemm

two_launches = build_gemm(
    "mxfp4_two_launches", Path(__file__).with_name("v006_two_launches.cu").read_text(), HOPPER
)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return two_launches(data)
