#!POPCORN leaderboard vectoradd_v2
# Technique: 16-byte loads and stores, one tile for each block
# Hypothesis: only the memory limits it, so what is left to tune is the loads in flight and the cache hints
# Base: v001_torch
# Requires: sm_80

from pathlib import Path


# ---- _launcher.py ----
import ctypes
import functools
from collections.abc import Sequence

import torch
from torch.utils.cpp_extension import load_inline

POINTER, SIZE, INT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


@functools.cache
def multiprocessors(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count


class Launcher:
    """The source defines `const char* launch(...)` with these parameters, which returns null or an error."""

    def __init__(self, name: str, source: str, parameters: Sequence[type], *flags: str) -> None:
        self.library = ctypes.CDLL(
            load_inline(
                name, "", source, extra_cuda_cflags=[*flags], no_implicit_headers=True, is_python_module=False
            )
        )
        self.library.launch.argtypes, self.library.launch.restype = parameters, ctypes.c_char_p

    def launch(self, *arguments: int) -> None:
        if error := self.library.launch(*arguments):
            raise RuntimeError(f"the kernel did not launch: {error.decode()}")

    def workspace(self, n: int, device: torch.device) -> torch.Tensor:
        """New scratch memory, for a source that defines `size_t workspace_bytes(size_t n)`."""
        self.library.workspace_bytes.restype = SIZE
        return torch.empty(self.library.workspace_bytes(SIZE(n)), dtype=torch.uint8, device=device)
# ---- end of _launcher.py ----

from task import input_t, output_t

SOURCE = r"""// C = A + B in float16.
//
// Layout: a block owns kLoads rows of kThreads vectors, and a vector is 16 bytes, or 8 values. Thread t takes
// vector t of each row, and issues all its loads before the first add. A block that is cut off by the end of the
// data, or any block if a pointer is not aligned to 16 bytes, takes one value at a time.
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <stdint.h>

constexpr int kThreads = 512;  // tune: 128, 256, 512, 1024
constexpr int kLoads = 1;  // tune: 1, 2, 4
constexpr bool kEvictLoads = false;  // tune: false, true
constexpr bool kEvictStores = false;  // tune: false, true

constexpr int kTile = 8 * kThreads * kLoads;

__device__ uint4 load(const uint4* place) { return kEvictLoads ? __ldcs(place) : __ldg(place); }

__device__ unsigned add_pairs(unsigned a, unsigned b) {
  __half2 sum = __hadd2(reinterpret_cast<__half2&>(a), reinterpret_cast<__half2&>(b));
  return reinterpret_cast<unsigned&>(sum);
}

__global__ void __launch_bounds__(kThreads) add(const __half* a, const __half* b, __half* c, size_t n, bool aligned) {
  size_t start = size_t(blockIdx.x) * kTile;
  if (!aligned || start + kTile > n) {
#pragma unroll 1
    for (size_t i = start + threadIdx.x; i < start + kTile && i < n; i += kThreads) c[i] = __hadd(a[i], b[i]);
    return;
  }
  uint4 x[kLoads], y[kLoads];
#pragma unroll
  for (int row = 0; row < kLoads; ++row) {
    x[row] = load(reinterpret_cast<const uint4*>(a + start) + row * kThreads + threadIdx.x);
    y[row] = load(reinterpret_cast<const uint4*>(b + start) + row * kThreads + threadIdx.x);
  }
#pragma unroll
  for (int row = 0; row < kLoads; ++row) {
    uint4 sum = {add_pairs(x[row].x, y[row].x), add_pairs(x[row].y, y[row].y), add_pairs(x[row].z, y[row].z),
                 add_pairs(x[row].w, y[row].w)};
    uint4* place = reinterpret_cast<uint4*>(c + start) + row * kThreads + threadIdx.x;
    if (kEvictStores) __stcs(place, sum);
    else *place = sum;
  }
}

// Returns null, or what went wrong.
extern "C" const char* launch(const __half* a, const __half* b, __half* c, size_t n) {
  if (n == 0) return nullptr;
  bool aligned = (uintptr_t(a) | uintptr_t(b) | uintptr_t(c)) % 16 == 0;
  add<<<(n + kTile - 1) / kTile, kThreads>>>(a, b, c, n, aligned);
  cudaError_t error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
"""
kernel = Launcher("vectoradd", SOURCE, [POINTER, POINTER, POINTER, SIZE])


def custom_kernel(data: input_t) -> output_t:
    a, b, c = (tensor.contiguous() for tensor in data)
    kernel.launch(a.data_ptr(), b.data_ptr(), c.data_ptr(), c.numel())
    return c
