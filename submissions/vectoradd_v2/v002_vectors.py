#!POPCORN leaderboard vectoradd_v2
# Technique: 16-byte loads and stores, one tile for each block
# Hypothesis: only the memory limits it, so what is left to tune is the loads in flight and the cache hints
# Base: v001_torch
# Requires: sm_80

from pathlib import Path

from _launcher import POINTER, SIZE, Launcher
from task import input_t, output_t

SOURCE = Path(__file__).with_name("v002_vectors.cu").read_text()
kernel = Launcher("vectoradd", SOURCE, [POINTER, POINTER, POINTER, SIZE])


def custom_kernel(data: input_t) -> output_t:
    a, b, c = (tensor.contiguous() for tensor in data)
    kernel.launch(a.data_ptr(), b.data_ptr(), c.data_ptr(), c.numel())
    return c
