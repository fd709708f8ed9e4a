#!POPCORN leaderboard amd-mxfp4-mm
# Technique: eight warps split k = 512 in straight code, and quantise A while B is still on its way
# Hypothesis: only the instructions after B's arrival count, so each warp should have few of them
# Base: v004_direct
# Requires: sm_90
# Constraint: k == 512 and n % (8 * kStrips) == 0
# Constraint: min(m, 16) <= 8 * kBands < 2 * m + 8
# Constraint: 80 <= cdiv(m, 8 * kBands) * n // (8 * kStrips) <= 400
# Constraint: -cdiv(m, 8 * kBands) * n // (8 * kStrips) % 132 <= 60
"""What the constraints say, in their order:

1. Any other k, or an n that leaves a thread block short of strips, takes a loop that is right but slower.
2. A band is 8 rows of A. The tensor cores take two at once, so one is only for an m that fits it.
3. Most of an H100's 132 SMs should have work, and few of them more than three thread blocks.
4. The SMs with the most thread blocks set the time, so over half of them should have that many.
"""

from pathlib import Path

import torch
from _cuda import build_gemm

spans = build_gemm("mxfp4_spans", Path(__file__).with_name("v016_spans.cu").read_text())


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return spans(data)
