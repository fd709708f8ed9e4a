#!POPCORN leaderboard amd-mxfp4-mm
# Technique: quantise A once in a kernel of its own, overlapped by programmatic dependent launch
# Hypothesis: the fused kernel quantises A again for every tile of columns, and that costs more
#   than a second launch
# Base: v005_wgmma
# Requires: sm_90a
# Constraint: m >= 64 and kTileM <= m and 90 <= kSplit * cdiv(n, 64 * kGroupsN) * cdiv(m, kTileM) <= 264
# Constraint: (4 * kGroupsN * kGroupsK + 4) * (kTileM // 2 + 64) <= 2048
# Constraint: (kAhead + 2) * kGroupsK * kTileM * 256 + (kAhead + 1) * kGroupsN * kGroupsK * 5120 +
#   cdiv(kGroupsN * kTileM // 2, kSplit) * kSplit * kGroupsK * 512 <= 232000

from pathlib import Path

import torch
from _cuda import HOPPER, build_gemm

two_launches = build_gemm(
    "mxfp4_two_launches", Path(__file__).with_name("v006_two_launches.cu").read_text(), HOPPER
)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return two_launches(data)
