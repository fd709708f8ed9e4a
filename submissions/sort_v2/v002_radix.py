#!POPCORN leaderboard sort_v2
# Technique: a radix sort with one sweep for each byte that the range of the keys needs
# Hypothesis: a wider look-back, a first pass that keeps no order and fewer passes gain on the library
# Base: v001_torch
# Requires: sm_80
# Constraint: kThreads * kBlocksPerSm <= 1536 and kThreads * kBlocksPerSm * (kRows + 32) <= 65536
# Constraint: kThreads * (kRows + 8) <= 24576 and kBlocksPerSm * kThreads * (kRows + 8) <= 55296
"""The constraints: an SM holds all its blocks' threads, and their keys with 32 more registers each. In words
of shared memory, a thread needs its keys and 8 places, a block has 96 KiB, and an SM 216.
"""

from pathlib import Path

import torch
from _launcher import INT, POINTER, SIZE, Launcher, multiprocessors
from task import input_t, output_t

MOST_VALUES = 10**9  # the kernel's counts have 30 bits
SOURCE = Path(__file__).with_name("v002_radix.cu").read_text()
kernel = Launcher("sort", SOURCE, [POINTER, POINTER, POINTER, SIZE, INT])


def custom_kernel(data: input_t) -> output_t:
    values, ordered = (tensor.contiguous() for tensor in data)
    n = values.numel()
    if n > MOST_VALUES:
        return torch.sort(values).values
    workspace = kernel.workspace(n, values.device)
    sms = multiprocessors(values.device)
    kernel.launch(values.data_ptr(), ordered.data_ptr(), workspace.data_ptr(), n, sms)
    return ordered
