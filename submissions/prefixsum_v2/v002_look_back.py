#!POPCORN leaderboard prefixsum_v2
# Technique: decoupled look-back over large tiles that stay in registers
# Hypothesis: with few, large tiles the look-back keeps up with the memory, and the scan costs about a copy
# Base: v001_torch
# Requires: sm_80
# Constraint: 512 <= kThreads * kBlocksPerSm <= 1536 and kThreads * kRows >= 1024
# Constraint: kThreads * kBlocksPerSm * (4 * kRows + 20) <= 65536

import ctypes
from pathlib import Path

import torch
from task import input_t, output_t
from torch.utils.cpp_extension import load_inline

SOURCE = Path(__file__).with_name("v002_look_back.cu").read_text()
library = ctypes.CDLL(load_inline("prefixsum", "", SOURCE, no_implicit_headers=True, is_python_module=False))
library.launch.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_size_t]
library.launch.restype = ctypes.c_char_p
library.workspace_bytes.argtypes = [ctypes.c_size_t]
library.workspace_bytes.restype = ctypes.c_size_t


def custom_kernel(data: input_t) -> output_t:
    values, sums = (tensor.contiguous() for tensor in data)
    n = values.numel()
    workspace = torch.empty(library.workspace_bytes(n), dtype=torch.uint8, device=values.device)
    if error := library.launch(values.data_ptr(), sums.data_ptr(), workspace.data_ptr(), n):
        raise RuntimeError(f"the kernel did not launch: {error.decode()}")
    return sums
