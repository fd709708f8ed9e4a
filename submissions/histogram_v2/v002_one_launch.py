#!POPCORN leaderboard histogram_v2
# Technique: one launch, with a column of shared counts for each lane and tallies that count their blocks
# Hypothesis: at 10 MB, a memset and bank conflicts each cost a good part of the time to read the data
# Base: v001_torch
# Requires: sm_80
# Constraint: kThreads * kBlocksPerSm <= 1024
"""Not re-entrant: all calls share one set of tallies on the card, so two calls must not overlap."""

from pathlib import Path

from _launcher import INT, POINTER, SIZE, Launcher, multiprocessors
from task import input_t, output_t

SOURCE = Path(__file__).with_name("v002_one_launch.cu").read_text()
kernel = Launcher("histogram", SOURCE, [POINTER, POINTER, SIZE, INT])


def custom_kernel(data: input_t) -> output_t:
    values, counts = (tensor.contiguous() for tensor in data)
    kernel.launch(values.data_ptr(), counts.data_ptr(), values.numel(), multiprocessors(values.device))
    return counts
