# Requires: cuda
import ctypes
from pathlib import Path

import torch
from torch.utils.cpp_extension import load_inline

FAULT = 0  # tune: 0..6

library = ctypes.CDLL(
    load_inline(
        "transpose",
        cpp_sources="",
        cuda_sources=Path(__file__).with_name("transpose.cu").read_text(),
        extra_cuda_cflags=["-O3", f"-DFAULT={FAULT}"],
        no_implicit_headers=True,
        is_python_module=False,
    )
)
library.launch.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]


def custom_kernel(data):
    out = torch.empty_like(data)
    library.launch(data.data_ptr(), out.data_ptr(), len(data))
    return out
