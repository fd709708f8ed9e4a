#!POPCORN leaderboard amd-mxfp4-mm
#!POPCORN gpu MI355X
# Technique: our quantise kernel, which writes shuffled scales, and then aiter's assembly GEMM
# Hypothesis: for a larger m aiter's GEMM is hard to beat, and one small launch can replace the
#   quantising and shuffling that cost the starter code most of its time
# Base: v010_hip_staged
# Requires: gfx950, aiter
# Constraint: k % 256 == 0 and TILE_M < m + 32
# Constraint: TILE_M <= 128 or TILE_N <= 256
# Constraint: TILE_M != 128 or TILE_N != 512 or n % 512 == 0

import os
from pathlib import Path

import torch
from _launcher import INT, POINTER, Launcher
from aiter.ops.gemm_op_a4w4 import gemm_a4w4_asm

# Splitting k is no knob. Only the tiles 128x512 and 256x256 can, and they add the parts up in the bf16
# output, which misses the judge's tolerance wherever the parts nearly cancel.
TILE_M = 32  # tune: 32, 64, 96, 128, 192, 256
TILE_N = 128  # tune: 128, 256, 384, 512

GEMM = f"f4gemm_bf16_per1x32Fp4_BpreShuffle_{TILE_M}x{TILE_N}"
MANGLED_GEMM = f"_ZN5aiter{len(GEMM)}{GEMM}E"

# Otherwise torch builds for every card that it knows, and the others have no FP4 instructions.
os.environ["PYTORCH_ROCM_ARCH"] = "gfx950"
SOURCE = Path(__file__).with_name("v011_hip_aiter.hip").read_text()
quantiser = Launcher("mxfp4_hip_quantise", SOURCE, [POINTER] * 3 + [INT] * 2, "-O3", "-std=c++17")


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def quantise(a: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    m, k = a.shape
    codes = torch.empty((m, k // 2), dtype=torch.uint8, device=a.device)
    scales = torch.empty((round_up(m, 256), round_up(k // 32, 8)), dtype=torch.uint8, device=a.device)
    quantiser.launch(a.data_ptr(), codes.data_ptr(), scales.data_ptr(), m, k)
    return codes, scales


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, _, _, b_shuffle, b_scale_sh = data
    m, n = a.shape[0], b_shuffle.shape[0]
    codes, scales = quantise(a.contiguous())
    # aiter wants the rows padded to 32. Without a split it overwrites them, so they need no zeroing.
    c = torch.empty((round_up(m, 32), n), dtype=torch.bfloat16, device=a.device)
    operands = codes.view(b_shuffle.dtype), b_shuffle, scales.view(b_scale_sh.dtype), b_scale_sh
    gemm_a4w4_asm(*operands, c, MANGLED_GEMM, bpreshuffle=True, log2_k_split=0)
    return c[:m]
