#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
# Technique: A quantised once for each workgroup, into double-buffered LDS; B prefetched in registers
# Hypothesis: from m = 32, quantising A again in every wave costs more than a barrier a round
# Base: v007_hip_direct
# Requires: gfx950
# Constraint: m > 16 and 16 * kBands <= m + 15
# Constraint: cdiv(kWaves, 4) * (kDepth * (16 * cdiv(kSteps * kBands, kWaves) + 5 * kSteps * kTiles) +
#   4 * kBands * kTiles + 64) <= 384

import os
from pathlib import Path

import torch
from _cuda import build_gemm

# Else torch also compiles for every other card that it knows, and those lack the FP4 instructions.
os.environ["PYTORCH_ROCM_ARCH"] = "gfx950"
SOURCE = Path(__file__).with_name("v010_hip_staged.hip").read_text()
staged = build_gemm("mxfp4_hip_staged", SOURCE)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return staged(data)
