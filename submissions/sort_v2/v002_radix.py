#!POPCORN leaderboard sort_v2
# Technique: a radix sort with one sweep for each byte that the range of the keys needs
# Hypothesis: a wider look-back, a first pass that keeps no order and fewer passes gain on the library
# Base: v001_torch
# Requires: sm_80
# Constraint: kThreads * kBlocksPerSm <= 1536 and kThreads * kBlocksPerSm * (kRows + 32) <= 65536
# Constraint: kThreads * (kRows + 8) <= 24576 and kBlocksPerSm * kThreads * (kRows + 8) <= 55296

import ctypes
from pathlib import Path

import torch
from task import input_t, output_t
from torch.utils.cpp_extension import load_inline

MOST_VALUES = 10**9  # the kernel's counts have 30 bits
SOURCE = Path(__file__).with_name("v002_radix.cu").read_text()
library = ctypes.CDLL(load_inline("sort", "", SOURCE, no_implicit_headers=True, is_python_module=False))
library.launch.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_size_t, ctypes.c_int]
library.launch.restype = ctypes.c_char_p
library.workspace_bytes.argtypes = [ctypes.c_size_t]
library.workspace_bytes.restype = ctypes.c_size_t


def custom_kernel(data: input_t) -> output_t:
    values, ordered = (tensor.contiguous() for tensor in data)
    n = values.numel()
    if n > MOST_VALUES:
        return torch.sort(values).values
    sms = torch.cuda.get_device_properties(values.device).multi_processor_count
    workspace = torch.empty(library.workspace_bytes(n), dtype=torch.uint8, device=values.device)
    if error := library.launch(values.data_ptr(), ordered.data_ptr(), workspace.data_ptr(), n, sms):
        raise RuntimeError(f"the kernel did not launch: {error.decode()}")
    return ordered
