#!POPCORN leaderboard amd-mxfp4-mm
# Technique: each warp loads and quantises its own A in registers; shared memory only adds up k
# Hypothesis: with k = 512 the time is one trip to memory plus the instructions after it, so a short
#   path matters more than quantising A only once
# Base: v003_split_k
# Requires: sm_90
# Constraint: k <= 1024
# Constraint: 8 * kBands * kWarpsM <= max(m, 8)
# Constraint: kWarpsM * kWarpsN * kWarpsK <= 16 and (4 // kWarpsK) * (16 * kBands + 10 * kTiles) <= 104

from pathlib import Path

import torch
from _cuda import build_gemm

direct = build_gemm("mxfp4_direct", Path(__file__).with_name("v004_direct.cu").read_text())


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return direct(data)
