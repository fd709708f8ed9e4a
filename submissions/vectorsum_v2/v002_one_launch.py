#!POPCORN leaderboard vectorsum_v2
# Technique: one launch, in which a block of its own gathers the others' float64 sums as they arrive
# Hypothesis: a second launch or a memset is most of what lies between the library and the floor
# Base: v001_torch
# Requires: sm_80
# Constraint: 1024 <= kThreads * kLoads * kBlocksPerSm
"""Not re-entrant: all calls share one set of slots on the card, so two calls must not overlap."""

import ctypes
from pathlib import Path

import torch
from task import input_t, output_t
from torch.utils.cpp_extension import load_inline

SOURCE = Path(__file__).with_name("v002_one_launch.cu").read_text()
library = ctypes.CDLL(load_inline("vectorsum", "", SOURCE, no_implicit_headers=True, is_python_module=False))
library.launch.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t, ctypes.c_int]
library.launch.restype = ctypes.c_char_p


def custom_kernel(data: input_t) -> output_t:
    values, total = (tensor.contiguous() for tensor in data)
    sms = torch.cuda.get_device_properties(values.device).multi_processor_count
    if error := library.launch(values.data_ptr(), total.data_ptr(), values.numel(), sms):
        raise RuntimeError(f"the kernel did not launch: {error.decode()}")
    return total[0]
