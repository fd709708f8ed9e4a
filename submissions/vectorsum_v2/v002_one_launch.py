#!POPCORN leaderboard vectorsum_v2
# Technique: one launch, in which a block of its own gathers the others' float64 sums as they arrive
# Hypothesis: a second launch or a memset is most of what lies between the library and the floor
# Base: v001_torch
# Requires: sm_80
# Constraint: 1024 <= kThreads * kLoads * kBlocksPerSm
"""Not re-entrant: all calls share one set of slots on the card, so two calls must not overlap."""

from pathlib import Path

from _launcher import INT, POINTER, SIZE, Launcher, multiprocessors
from task import input_t, output_t

SOURCE = Path(__file__).with_name("v002_one_launch.cu").read_text()
kernel = Launcher("vectorsum", SOURCE, [POINTER, POINTER, SIZE, INT])


def custom_kernel(data: input_t) -> output_t:
    values, total = (tensor.contiguous() for tensor in data)
    kernel.launch(values.data_ptr(), total.data_ptr(), values.numel(), multiprocessors(values.device))
    return total[0]
