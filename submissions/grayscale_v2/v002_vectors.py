#!POPCORN leaderboard grayscale_v2
# Technique: four pixels for each lane, by 16-byte loads and stores
# Hypothesis: only the memory limits it, so what is left to tune is the loads in flight and the cache hints
# Base: v001_torch
# Requires: sm_80
# Constraint: kThreads * kRows <= 2048

from pathlib import Path

from _launcher import POINTER, SIZE, Launcher
from task import input_t, output_t

SOURCE = Path(__file__).with_name("v002_vectors.cu").read_text()
kernel = Launcher("grayscale", SOURCE, [POINTER, POINTER, SIZE])


def custom_kernel(data: input_t) -> output_t:
    image, gray = (tensor.contiguous() for tensor in data)
    kernel.launch(image.data_ptr(), gray.data_ptr(), gray.numel())
    return gray
