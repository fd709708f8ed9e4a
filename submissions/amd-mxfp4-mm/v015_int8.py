#!POPCORN leaderboard amd-mxfp4-mm
# Technique: wgmma in int8, with a window of scales for each row and every load issued at the start
# Hypothesis: scales within four powers of two make MXFP4 exact in int8, which halves the tensor cores' time
#   and the instructions that unpack B, and leaves room in shared memory for a thread block's whole part
# Base: v005_wgmma
# Requires: sm_90a
# Constraint: k == 256 * kChunks * kSplit and (kSplit == 1 or k > 1024)
# Constraint: kWarpsPerBand * kBatch > 1 and 2 * kChunks % (kWarpsPerBand * kBatch) == 0
# Constraint: kLead * kWarpsPerBand * kBatch <= 2 * kChunks
# Constraint: 4 * kGroups + kBands * kWarpsPerBand <= 20 and (kGroups == 1 or kBands == 8)
# Constraint: 2 * kChunks * kBands * (2048 if kWarpsPerBand == 1 else 3200) +
#   4 * kGroups * (kChunks * 2304 + kBands // kSplit * 512) <= 226 * 1024
# Constraint: kSplit * cdiv(n, 64 * kGroups) * cdiv(m, 8 * kBands) <= 132
"""What the constraints say, in their order:

1. A chunk is 256 of k, and the parts cover k exactly. Splitting pays only above 1024.
2. A turn is whole chunks, of 2 steps each, and a part is whole turns.
3. A is ahead of B by no more turns than there are.
4. A warpgroup is 4 warps. Up to 20 warps get 96 registers each. Only 8 bands are worth several warpgroups.
5. In bytes, a `Patch` of A is 2048 or 3200, a `StagedB` chunk 2304, and a fragment from the peer 512.
   A thread block has 227 KiB, of which 1 is left for the barriers and the rows' units.
6. A warpgroup takes 64 rows of B and a band is 8 of A. All thread blocks run at once, on an H100's 132 SMs.
"""

from pathlib import Path

import torch
from _cuda import HOPPER, build_gemm

gemm = build_gemm("mxfp4_int8", Path(__file__).with_name("v015_int8.cu").read_text(), HOPPER)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return gemm(data)
