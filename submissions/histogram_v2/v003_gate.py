#!POPCORN leaderboard histogram_v2
# Technique: fewer blocks than SMs, which add straight into an answer that a block of its own has cleared
# Hypothesis: what lies above the floor is the end, where every block's atomics queue for the same 256 counts
# Base: v002_one_launch
# Requires: sm_80
"""Not re-entrant: all calls share one gate on the card, so two calls must not overlap."""

from pathlib import Path

from _launcher import INT, POINTER, SIZE, Launcher, multiprocessors
from task import input_t, output_t

SOURCE = Path(__file__).with_name("v003_gate.cu").read_text()
kernel = Launcher("histogram_gate", SOURCE, [POINTER, POINTER, SIZE, INT])


def custom_kernel(data: input_t) -> output_t:
    values, counts = (tensor.contiguous() for tensor in data)
    kernel.launch(values.data_ptr(), counts.data_ptr(), values.numel(), multiprocessors(values.device))
    return counts
