#!POPCORN leaderboard matmul_v2
# Technique: persistent wgmma on tiles of 128 x 256, fed by TMA, with B multicast within a cluster
# Hypothesis: if one tile's stores overlap the next one's loads, the tensor cores all but never wait
# Base: v001_torch
# Requires: sm_90a
# Constraint: 48 * kStages + 16 * kOutgoing <= 226
"""The constraint is in KiB of shared memory: a stage has 48, and a box of C for each of 8 warps 16."""

import functools
from pathlib import Path

import torch
from _launcher import INT, POINTER, Launcher
from task import input_t, output_t

SOURCE = Path(__file__).with_name("v006_wgmma.cu").read_text()
FLAGS = ["-std=c++17", "-gencode=arch=compute_90a,code=sm_90a"]  # wgmma exists on this architecture alone
kernel = Launcher("matmul", SOURCE, [POINTER, POINTER, POINTER, INT, INT, INT, INT], *FLAGS)

# With too few tiles to fill the card, torch's own call may split k, and the answer must have its bits.
FEWEST_OUTPUTS = 2048 * 2048


@functools.cache
def hopper_multiprocessors(device: torch.device) -> int:
    """Zero on any other card."""
    card = torch.cuda.get_device_properties(device)
    return card.multi_processor_count if card.major == 9 else 0


def custom_kernel(data: input_t) -> output_t:
    a, b, c = data
    (m, k), n = a.shape, b.shape[1]
    suits_tma = all(one.is_contiguous() and one.data_ptr() % 16 == one.shape[1] % 8 == 0 for one in data)
    multiprocessors = hopper_multiprocessors(a.device)
    if not (multiprocessors and suits_tma and m * n >= FEWEST_OUTPUTS and 0 < k <= min(m, n)):
        return torch.matmul(a, b, out=c)
    kernel.launch(a.data_ptr(), b.data_ptr(), c.data_ptr(), m, n, k, multiprocessors)
    return c
