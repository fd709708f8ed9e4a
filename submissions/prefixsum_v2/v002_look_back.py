#!POPCORN leaderboard prefixsum_v2
# Technique: decoupled look-back over large tiles that stay in registers
# Hypothesis: with few, large tiles the look-back keeps up with the memory, and the scan costs about a copy
# Base: v001_torch
# Requires: sm_80
# Constraint: 512 <= kThreads * kBlocksPerSm <= 1536 and kThreads * kRows >= 1024
# Constraint: kThreads * kBlocksPerSm * (4 * kRows + 20) <= 65536
"""The constraints: an SM has enough loads in flight, and registers for its tiles and 20 more a thread."""

from pathlib import Path

from _launcher import POINTER, SIZE, Launcher
from task import input_t, output_t

SOURCE = Path(__file__).with_name("v002_look_back.cu").read_text()
kernel = Launcher("prefixsum", SOURCE, [POINTER, POINTER, POINTER, SIZE])


def custom_kernel(data: input_t) -> output_t:
    values, sums = (tensor.contiguous() for tensor in data)
    n = values.numel()
    workspace = kernel.workspace(n, values.device)
    kernel.launch(values.data_ptr(), sums.data_ptr(), workspace.data_ptr(), n)
    return sums
