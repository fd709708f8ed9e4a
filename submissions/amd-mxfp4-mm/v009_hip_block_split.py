#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
# Technique: k split across workgroups too, and added up by a second launch or by atomics
# Hypothesis: S2 has only 132 tiles for 256 CUs, and each would quantise all of A. Parts of k give
#   every CU work and a seventh of A, which is worth the meeting in global memory
# Base: v008_hip_wave_split
# Requires: gfx950
# Constraint: m <= 16 and k >= 2048
# Constraint: kSplit * kWaves * (kDepth - 1) < k // 128 and kSplit * kWaves <= k // 128

import os
from pathlib import Path

import torch
from _cuda import build_gemm

# Else torch also compiles for every other card that it knows, and those lack the FP4 instructions.
os.environ["PYTORCH_ROCM_ARCH"] = "gfx950"
SOURCE = Path(__file__).with_name("v009_hip_block_split.hip").read_text()
block_split = build_gemm("mxfp4_hip_block_split", SOURCE)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return block_split(data)
