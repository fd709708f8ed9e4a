"""Makes a kernel of a CUDA or HIP source that includes cuda/launch.cuh or hip/launch.hpp."""

import functools
from collections.abc import Callable

import torch
from _launcher import INT, POINTER, SIZE, Launcher

HOPPER = "-gencode=arch=compute_90a,code=sm_90a"  # wgmma exists on this architecture alone


def build_gemm(name: str, source: str, *flags: str) -> Callable[[tuple[torch.Tensor, ...]], torch.Tensor]:
    kernel = Launcher(name, source, [POINTER] * 5 + [INT] * 3, "-O3", "-std=c++17", *flags)
    kernel.library.workspace_bytes.restype = SIZE

    @functools.cache
    def workspace(m: int, n: int, k: int, device: torch.device) -> torch.Tensor:
        """Scratch memory. No call reads a value that an earlier call computed."""
        return torch.zeros(kernel.library.workspace_bytes(m, n, k), dtype=torch.uint8, device=device)

    def gemm(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
        a, _, _, b_shuffle, b_scale_sh = data
        (m, k), n = a.shape, b_shuffle.shape[0]
        c = torch.empty((m, n), dtype=torch.bfloat16, device=a.device)
        tensors = (a.contiguous(), b_shuffle, b_scale_sh, c, workspace(m, n, k, a.device))
        kernel.launch(*(tensor.data_ptr() for tensor in tensors), m, n, k)
        return c

    return gemm
