#!POPCORN leaderboard vectorsum_v2
# Technique: one launch, in which a block of its own gathers the others' float64 sums as they arrive
# Hypothesis: a second launch or a memset is most of what lies between the library and the floor
# Base: v001_torch
# Requires: sm_80
# Constraint: 1024 <= kThreads * kLoads * kBlocksPerSm
"""Not re-entrant: all calls share one set of slots on the card, so two calls must not overlap."""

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

SOURCE = r"""// The sum of a float32 vector in one launch. It adds in float64, so values that nearly cancel stay in tolerance.
//
// Layout: the data is cut into tiles of kLoads rows of kThreads vectors, and a vector is 16 bytes. All blocks but
// the first take the tiles in turn, and each posts its sum in a slot of its own. The first block reads no tile. It
// adds the values before the first tile and after the last whole one, and then the slots as they fill. So the
// end costs one store and one load, with no fence or counter, and the order of the sum is fixed. No other block
// waits, so any order of blocks finishes.
#include <cuda_runtime.h>
#include <stdint.h>

constexpr int kThreads = 1024;  // tune: 256, 512, 768, 1024
constexpr int kLoads = 3;  // tune: 1, 2, 3, 4, 8
constexpr int kBlocksPerSm = 32;  // tune: 1, 2, 4, 8, 16, 32, 64, 128
constexpr bool kEvictLoads = true;  // tune: false, true

constexpr int kTile = kThreads * kLoads;  // in vectors
constexpr int kMostBlocks = 32768;

// Zero while empty, and otherwise a sum with its lowest bit set. The first block empties each slot that it reads.
__device__ volatile long long slots[kMostBlocks];

// (8 x 4) times (4 x 8). Each four lanes give a row of the left and a column of the right, and get a row back.
__device__ double2 mma(double left, double right) {
  double2 product;
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%4, %4};"
               : "=d"(product.x), "=d"(product.y)
               : "d"(left), "d"(right), "d"(0.0));
  return product;
}

// A block cannot make way for the next until it has its sum, and two products with ones end sooner than five rounds
// of shuffles. The first adds up each four lanes, and gives each four all eight of those sums.
__device__ double warp_sum(double value) {
  __syncwarp();
  const double2 of_fours = mma(1, value);
  return mma(of_fours.x + of_fours.y, 1).x;
}

// Only the first warp gets the answer.
__device__ double block_sum(double value) {
  __shared__ double of_warp[kThreads / 32];
  value = warp_sum(value);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  return threadIdx.x < 32 ? warp_sum(threadIdx.x < kThreads / 32 ? of_warp[threadIdx.x] : 0.0) : 0.0;
}

// The host works this out, since most blocks live for one tile, and the time before their loads counts.
struct Input {
  const float4* vectors;
  unsigned tiles;
  unsigned head, tail;  // the values on either side of the tiles

  Input(const float* values, size_t n) {
    head = min(n, size_t(-uintptr_t(values) % 16 / 4));
    vectors = reinterpret_cast<const float4*>(values + head);
    tiles = (n - head) / (4 * kTile), tail = (n - head) % (4 * kTile);
  }
};

// There are no more readers than tiles.
__device__ double sum_of_tiles(const Input& input, unsigned tile, unsigned readers) {
  double sum = 0;
#pragma unroll 1
  do {
    const float4* first = input.vectors + size_t(tile) * kTile + threadIdx.x;
    float4 rows[kLoads];
#pragma unroll
    for (int row = 0; row < kLoads; ++row)
      rows[row] = kEvictLoads ? __ldcs(first + row * kThreads) : __ldg(first + row * kThreads);
#pragma unroll
    for (float4 v : rows) sum += (double(v.x) + double(v.y)) + (double(v.z) + double(v.w));
  } while ((tile += readers) < input.tiles);
  return sum;
}

__device__ double sum_of_ends(const Input& input) {
  const float* start = reinterpret_cast<const float*>(input.vectors);
  double sum = threadIdx.x < input.head ? *(start - 1 - threadIdx.x) : 0.0f;
#pragma unroll 4
  for (unsigned i = threadIdx.x; i < input.tail; i += kThreads) sum += start[size_t(input.tiles) * 4 * kTile + i];
  return sum;
}

__device__ double sum_of_slots(unsigned readers) {
  double sum = 0;
  for (unsigned i = threadIdx.x; i < readers; i += kThreads) {
    long long posted;
    do posted = slots[i];
    while (posted == 0);
    slots[i] = 0;
    sum += __longlong_as_double(posted & ~1ll);
  }
  return sum;
}

// Without the bound of one block, ptxas saves registers by waiting for each load before it issues the next.
__global__ void __launch_bounds__(kThreads, 1) add_up(Input input, float* total) {
  unsigned readers = gridDim.x - 1;
  if (blockIdx.x > 0) {
    unsigned reader = blockIdx.x - 1;
    double sum = block_sum(sum_of_tiles(input, reader, readers));
    if (threadIdx.x == 0) slots[reader] = __double_as_longlong(sum) | 1;
  } else {
    double ends = sum_of_ends(input);
    double sum = block_sum(ends + sum_of_slots(readers));
    if (threadIdx.x == 0) *total = float(sum);
  }
}

// Returns null, or what went wrong.
extern "C" const char* launch(const float* values, float* total, size_t n, int sms) {
  Input input(values, n);
  unsigned blocks = min(input.tiles + 1, unsigned(min(max(sms * kBlocksPerSm, 2), kMostBlocks)));
  add_up<<<blocks, kThreads>>>(input, total);
  cudaError_t error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
"""
kernel = Launcher("vectorsum", SOURCE, [POINTER, POINTER, SIZE, INT])


def custom_kernel(data: input_t) -> output_t:
    values, total = (tensor.contiguous() for tensor in data)
    kernel.launch(values.data_ptr(), total.data_ptr(), values.numel(), multiprocessors(values.device))
    return total[0]
