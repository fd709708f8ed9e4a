#!POPCORN leaderboard matmul_v2
# Technique: the vendor's library, through torch
# Hypothesis: the baseline, and right on any device

import torch
from task import input_t, output_t


def custom_kernel(data: input_t) -> output_t:
    a, b, c = data
    if not a.is_cuda:
        return c.copy_(a.float() @ b.float())  # most CPUs lack float16 arithmetic
    return torch.matmul(a, b, out=c)
