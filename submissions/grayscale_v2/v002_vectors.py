#!POPCORN leaderboard grayscale_v2
# Technique: four pixels for each lane, by 16-byte loads and stores
# Hypothesis: only the memory limits it, so what is left to tune is the loads in flight and the cache hints
# Base: v001_torch
# Requires: sm_80
# Constraint: kThreads * kRows <= 2048

import ctypes
from pathlib import Path

from task import input_t, output_t
from torch.utils.cpp_extension import load_inline

SOURCE = Path(__file__).with_name("v002_vectors.cu").read_text()
library = ctypes.CDLL(load_inline("grayscale", "", SOURCE, no_implicit_headers=True, is_python_module=False))
library.launch.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t]
library.launch.restype = ctypes.c_char_p


def custom_kernel(data: input_t) -> output_t:
    image, gray = (tensor.contiguous() for tensor in data)
    if error := library.launch(image.data_ptr(), gray.data_ptr(), gray.numel()):
        raise RuntimeError(f"the kernel did not launch: {error.decode()}")
    return gray
