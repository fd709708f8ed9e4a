#!POPCORN leaderboard prefixsum_v2
# Technique: resident blocks in rounds, which post each tile's total while it waits in a ring in shared memory
# Hypothesis: a total that is posted rounds ahead is never waited for, so the loads never pause
# Base: v002_look_back
# Requires: sm_90
# Constraint: 1024 <= kThreads * kRows <= 4096 and 16 * kThreads * kRows * (kLag + kInFlight) <= 224 * 1024
"""The constraint: a tile has 16 to 64 KiB, and the ring leaves 3 KiB of a block's shared memory free."""

from pathlib import Path

from _launcher import INT, POINTER, SIZE, Launcher, multiprocessors
from task import input_t, output_t

SOURCE = Path(__file__).with_name("v003_ring.cu").read_text()
kernel = Launcher("prefixsum_ring", SOURCE, [POINTER, POINTER, POINTER, SIZE, INT])


def custom_kernel(data: input_t) -> output_t:
    values, sums = (tensor.contiguous() for tensor in data)
    n, sms = values.numel(), multiprocessors(values.device)
    workspace = kernel.workspace(n, values.device)
    kernel.launch(values.data_ptr(), sums.data_ptr(), workspace.data_ptr(), n, sms)
    return sums
