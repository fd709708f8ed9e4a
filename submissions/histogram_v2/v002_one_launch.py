#!POPCORN leaderboard histogram_v2
# Technique: one launch, with a column of shared counts for each lane and tallies that count their blocks
# Hypothesis: at 10 MB, a memset and bank conflicts each cost a good part of the time to read the data
# Base: v001_torch
# Requires: sm_80
# Constraint: kThreads * kBlocksPerSm <= 1024
"""Not re-entrant: all calls share one set of tallies on the card, so two calls must not overlap."""

import ctypes
from pathlib import Path

import torch
from task import input_t, output_t
from torch.utils.cpp_extension import load_inline

SOURCE = Path(__file__).with_name("v002_one_launch.cu").read_text()
library = ctypes.CDLL(load_inline("histogram", "", SOURCE, no_implicit_headers=True, is_python_module=False))
library.launch.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t, ctypes.c_int]
library.launch.restype = ctypes.c_char_p


def custom_kernel(data: input_t) -> output_t:
    values, counts = (tensor.contiguous() for tensor in data)
    sms = torch.cuda.get_device_properties(values.device).multi_processor_count
    if error := library.launch(values.data_ptr(), counts.data_ptr(), values.numel(), sms):
        raise RuntimeError(f"the kernel did not launch: {error.decode()}")
    return counts
