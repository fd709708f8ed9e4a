#!POPCORN leaderboard amd-mxfp4-mm
# Technique: mma.sync in int8, with a window of scales for each row, and k split across a cluster
# Hypothesis: B arrives out of order, so some warps still have several steps to do when its last bytes come,
#   and int8 halves the instructions of each
# Base: v003_split_k
# Requires: sm_90
# Constraint: m <= 16 and k == 128 * kSteps * kSplit
# Constraint: 64 <= kSplit * cdiv(n, 16 * kTiles) <= 120
"""What the constraints say, in their order:

1. A thread block takes 16 rows of A. A step is 128 of k, and the parts cover k exactly.
2. A tile is 16 rows of B. All thread blocks run at once, and clusters this large fill only 120 of an H100's
   132 SMs.
"""

from pathlib import Path

import torch
from _cuda import build_gemm

gemm = build_gemm("mxfp4_int8_split_k", Path(__file__).with_name("v017_int8_split_k.cu").read_text())


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return gemm(data)
