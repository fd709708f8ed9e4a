#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
# Technique: fused hardware FP4 conversion + scaled MFMA, in registers, one or two waves a workgroup
# Hypothesis: with k = 512 the time is a launch and one trip to memory, so the shortest path wins
# Base: v004_direct
# Requires: gfx950
# Constraint: k <= 1024
# Constraint: 16 * kBands <= max(m, 16)

import os
from pathlib import Path

import torch
from _cuda import build_gemm

# Else torch also compiles for every other card that it knows, and those lack the FP4 instructions.
os.environ["PYTORCH_ROCM_ARCH"] = "gfx950"
SOURCE = Path(__file__).with_name("v007_hip_direct.hip").read_text()
direct = build_gemm("mxfp4_hip_direct", SOURCE)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return direct(data)
