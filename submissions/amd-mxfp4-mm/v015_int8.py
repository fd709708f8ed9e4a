#!POPCORN leaderboard amd-mxfp4-mm
# Technique: wgmma in int8, with a window of scales for each row and every load issued at the start
# Hypothesis: scales within four powers of two make MXFP4 exact in int8, which halves the tensor cores' time
#   and the instructions that unpack B, and leaves room in shared memory for a thread block's whole part
# Base: v005_wgmma
# Requires: sm_90a
# Constraint: m > 32 and k == 256 * kChunks * kSplit
# Constraint: 2 * kGroups % kSplit == 0 and kGroups >= kSplit
# Constraint: kHeldFor <= 2 * kChunks and kEager <= kGroups
# Constraint: kChunks * (32768 + 4 * kGroups * 2304) + (2 * kGroups - 2 * kGroups // kSplit) * 8192 <=
#   226 * 1024
# Constraint: kSplit * cdiv(n, 64 * kGroups) * cdiv(m, 64) <= 132
"""What the constraints say, in their order:

1. A thread block takes 64 rows of A. A chunk is 256 of k, and the parts cover k exactly.
2. A warpgroup's sums are 2 halves. The thread blocks of a cluster store equally many, and at least 2.
3. A chunk is 2 steps. These knobs count steps and warpgroups that exist.
4. In bytes, a chunk is 32768 of A and 2304 for each of a warpgroup's 4 tiles, and a peer's half is 8192.
   A thread block has 227 KiB, of which 1 is left for the barriers and the rows' units.
5. A warpgroup takes 64 rows of B. All thread blocks run at once, on an H100's 132 SMs.
"""

from pathlib import Path

import torch
from _cuda import HOPPER, build_gemm

gemm = build_gemm("mxfp4_int8", Path(__file__).with_name("v015_int8.cu").read_text(), HOPPER)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return gemm(data)
