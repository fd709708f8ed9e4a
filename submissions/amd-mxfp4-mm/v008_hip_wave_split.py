#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
# Technique: k split across the waves of a workgroup, and added up through LDS
# Hypothesis: a small m is bound by load latency, so more waves with fewer loads each win, in one launch
# Base: v007_hip_direct
# Requires: gfx950
# Constraint: m <= 32
# Constraint: 64 * kWaves <= k
# Constraint: cdiv(kWaves, 4) * (kDepth * (16 + 5 * kTiles) + 32) <= 512

import os
from pathlib import Path

import torch
from _cuda import build_gemm

# Else torch also compiles for every other card that it knows, and those lack the FP4 instructions.
os.environ["PYTORCH_ROCM_ARCH"] = "gfx950"
SOURCE = Path(__file__).with_name("v008_hip_wave_split.hip").read_text()
wave_split = build_gemm("mxfp4_hip_wave_split", SOURCE)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return wave_split(data)
