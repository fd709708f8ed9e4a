#!POPCORN leaderboard vectoradd_v2
# Technique: 16-byte loads and stores, one tile for each block
# Hypothesis: only the memory limits it, so what is left to tune is the loads in flight and the cache hints
# Base: v001_torch
# Requires: sm_80

import ctypes
from pathlib import Path

from task import input_t, output_t
from torch.utils.cpp_extension import load_inline

SOURCE = Path(__file__).with_name("v002_vectors.cu").read_text()
library = ctypes.CDLL(load_inline("vectoradd", "", SOURCE, no_implicit_headers=True, is_python_module=False))
library.launch.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_size_t]
library.launch.restype = ctypes.c_char_p


def custom_kernel(data: input_t) -> output_t:
    a, b, c = (tensor.contiguous() for tensor in data)
    if error := library.launch(a.data_ptr(), b.data_ptr(), c.data_ptr(), c.numel()):
        raise RuntimeError(f"the kernel did not launch: {error.decode()}")
    return c
