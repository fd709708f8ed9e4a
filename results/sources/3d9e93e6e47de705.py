#!POPCORN leaderboard grayscale_v2
# Technique: four pixels for each lane, by 16-byte loads and stores
# Hypothesis: only the memory limits it, so what is left to tune is the loads in flight and the cache hints
# Base: v001_torch
# Requires: sm_80
# Constraint: kThreads * kRows <= 2048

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

SOURCE = r"""// The gray level of each pixel of an interleaved RGB image.
//
// Layout: four pixels are three vectors of 16 bytes in and one out, which is a lane's share of a row. A warp owns
// kRows consecutive rows of 128 pixels, and issues all its loads before the first use. With kStaged, the lanes
// read consecutive vectors and exchange them through shared memory, where the stride of three has no bank
// conflict. Without it, each lane reads its own 48 bytes, and L1 joins the halves of each sector. A warp that is
// cut off by the end of the image, or any warp if a pointer is not aligned to 16 bytes, takes single pixels.
#include <cuda_runtime.h>
#include <stdint.h>

constexpr int kThreads = 256;  // tune: 128, 256, 512, 1024
constexpr int kRows = 1;  // tune: 1, 2, 4
constexpr bool kStaged = true;  // tune: false, true
constexpr bool kEvictLoads = false;  // tune: false, true
constexpr bool kEvictStores = false;  // tune: false, true

constexpr int kWarps = kThreads / 32;
constexpr int kRun = 128 * kRows;  // a warp's pixels

__device__ float gray_of(float red, float green, float blue) {
  return 0.2989f * red + 0.5870f * green + 0.1140f * blue;
}

__global__ void __launch_bounds__(kThreads) to_gray(const float* image, float* gray, size_t n, bool aligned) {
  __shared__ float4 staged[kStaged ? kWarps : 1][96];
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  size_t start = (size_t(blockIdx.x) * kWarps + warp) * kRun;
  if (!aligned || start + kRun > n) {
#pragma unroll 1
    for (size_t i = start + lane; i < start + kRun && i < n; i += 32)
      gray[i] = gray_of(image[3 * i], image[3 * i + 1], image[3 * i + 2]);
    return;
  }
  float4 rows[kRows][3];
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const float4* place =
          reinterpret_cast<const float4*>(image + 3 * start) + 96 * row + (kStaged ? 32 * i + lane : 3 * lane + i);
      rows[row][i] = kEvictLoads ? __ldcs(place) : __ldg(place);
    }
  }
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    float4(&v)[3] = rows[row];
    if (kStaged) {
#pragma unroll
      for (int i = 0; i < 3; ++i) staged[warp][32 * i + lane] = v[i];
      __syncwarp();
#pragma unroll
      for (int i = 0; i < 3; ++i) v[i] = staged[warp][3 * lane + i];
      __syncwarp();
    }
    float4 levels = {gray_of(v[0].x, v[0].y, v[0].z), gray_of(v[0].w, v[1].x, v[1].y),
                     gray_of(v[1].z, v[1].w, v[2].x), gray_of(v[2].y, v[2].z, v[2].w)};
    float4* place = reinterpret_cast<float4*>(gray + start) + 32 * row + lane;
    if (kEvictStores) __stcs(place, levels);
    else *place = levels;
  }
}

// Returns null, or what went wrong.
extern "C" const char* launch(const float* image, float* gray, size_t n) {
  if (n == 0) return nullptr;
  bool aligned = (uintptr_t(image) | uintptr_t(gray)) % 16 == 0;
  to_gray<<<(n + kWarps * kRun - 1) / (kWarps * kRun), kThreads>>>(image, gray, n, aligned);
  cudaError_t error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
"""
kernel = Launcher("grayscale", SOURCE, [POINTER, POINTER, SIZE])


def custom_kernel(data: input_t) -> output_t:
    image, gray = (tensor.contiguous() for tensor in data)
    kernel.launch(image.data_ptr(), gray.data_ptr(), gray.numel())
    return gray
