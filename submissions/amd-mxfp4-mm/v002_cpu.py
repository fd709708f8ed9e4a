#!POPCORN leaderboard amd-mxfp4-mm
# Technique: threaded C++: B is decoded to bytes a panel at a time and multiplied in integers (AVX2)
# Hypothesis: the baseline's time goes on writing B out as floats; decoded bytes can stay in L1
# Base: v001_torch
# Requires: cpu
# Constraint: n % 16 == 0 and k % 64 == 0

import ctypes
import hashlib
import sys
from pathlib import Path

import torch
from task import input_t, output_t
from torch.utils.cpp_extension import load_inline

SOURCE = Path(__file__).with_name("v002_cpu.cpp").read_text()


def build() -> ctypes.CDLL:
    # Apple's compiler has no OpenMP, and the kernel is right without it.
    openmp = ["-fopenmp"] if sys.platform == "linux" else []
    has_avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    flags = ["-O3", *openmp, *(["-mavx2", "-mfma"] if has_avx2 else [])]
    # torch keeps one build folder per name, so two configurations must not share a name.
    fingerprint = hashlib.sha256(repr((SOURCE, flags)).encode()).hexdigest()[:16]
    path = load_inline(
        f"mxfp4_cpu_{fingerprint}",
        cpp_sources=[SOURCE],
        extra_cflags=flags,
        extra_ldflags=openmp,
        no_implicit_headers=True,
        is_python_module=False,
    )
    library = ctypes.CDLL(path)
    library.mxfp4_mm.argtypes = [*[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 3, ctypes.c_int]
    library.mxfp4_mm.restype = None
    return library


LIBRARY = build()


def custom_kernel(data: input_t) -> output_t:
    a, b, _, b_shuffle, b_scale_sh = data
    (m, k), n = a.shape, b.shape[0]
    if not a.is_cpu or n % 16 or k % 64:
        raise ValueError(f"needs CPU tensors, n % 16 == 0 and k % 64 == 0, not {a.device}, n={n} and k={k}")
    inputs = [
        tensor.contiguous() for tensor in (a, b_shuffle.view(torch.uint8), b_scale_sh.view(torch.uint8))
    ]
    c = a.new_empty((m, n))
    LIBRARY.mxfp4_mm(*(tensor.data_ptr() for tensor in (*inputs, c)), m, n, k, torch.get_num_threads())
    return c
