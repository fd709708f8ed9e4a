"""Builds a CUDA or HIP variant without torch's headers, and calls its cuda/launch.cuh or hip/launch.hpp."""

import ctypes
import functools
from collections.abc import Callable

import torch
from torch.utils.cpp_extension import load_inline

HOPPER = "-gencode=arch=compute_90a,code=sm_90a"  # wgmma exists on this architecture alone


def build_gemm(name: str, source: str, *flags: str) -> Callable[[tuple[torch.Tensor, ...]], torch.Tensor]:
    library = ctypes.CDLL(
        load_inline(
            name,
            cpp_sources="",
            cuda_sources=source,
            extra_cuda_cflags=["-O3", "-std=c++17", *flags],
            no_implicit_headers=True,
            is_python_module=False,
        )
    )
    library.workspace_bytes.restype = ctypes.c_size_t
    library.gemm_mxfp4.argtypes = [ctypes.c_void_p] * 5 + [ctypes.c_int] * 3
    library.gemm_mxfp4.restype = ctypes.c_char_p

    @functools.cache
    def workspace(m: int, n: int, k: int, device: torch.device) -> torch.Tensor:
        """Scratch memory. No call reads a value that an earlier call computed."""
        return torch.zeros(library.workspace_bytes(m, n, k), dtype=torch.uint8, device=device)

    def gemm(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
        a, _, _, b_shuffle, b_scale_sh = data
        (m, k), n = a.shape, b_shuffle.shape[0]
        c = torch.empty((m, n), dtype=torch.bfloat16, device=a.device)
        tensors = (a.contiguous(), b_shuffle, b_scale_sh, c, workspace(m, n, k, a.device))
        if error := library.gemm_mxfp4(*(tensor.data_ptr() for tensor in tensors), m, n, k):
            raise RuntimeError(f"{name} did not launch: {error.decode()}")
        return c

    return gemm
