#!POPCORN leaderboard histogram_v2
# Technique: straight code with a window of loads in flight, and a warp of its own at the gate
# Hypothesis: in a loop each wait is for all the rows in flight, so the last three are counted only at the end
# Base: v003_gate
# Requires: sm_80
# Constraint: kInFlight + kGrowth <= kRows and kInStep < kRows
"""Not re-entrant: all calls share one gate on the card, so two calls must not overlap."""

from pathlib import Path

from _launcher import POINTER, SIZE, Launcher
from task import input_t, output_t

SOURCE = Path(__file__).with_name("v004_window.cu").read_text()
kernel = Launcher("histogram_window", SOURCE, [POINTER, POINTER, SIZE])


def custom_kernel(data: input_t) -> output_t:
    values, counts = (tensor.contiguous() for tensor in data)
    kernel.launch(values.data_ptr(), counts.data_ptr(), values.numel())
    return counts
