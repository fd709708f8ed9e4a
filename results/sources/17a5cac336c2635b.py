#!POPCORN leaderboard prefixsum_v2
# Technique: resident blocks in rounds, which post each tile's total while it waits in a ring in shared memory
# Hypothesis: a total that is posted rounds ahead is never waited for, so the loads never pause
# Base: v002_look_back
# Requires: sm_90
# Constraint: 1024 <= kThreads * kRows <= 4096 and 16 * kThreads * kRows * (kLag + kInFlight) <= 224 * 1024
"""The constraint: a tile has 16 to 64 KiB, and the ring leaves 3 KiB of a block's shared memory free."""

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

SOURCE = r"""// Inclusive prefix sums in one pass over the data, with one resident block on each SM.
//
// Layout: in each round, the blocks take consecutive tiles in the order of their indices. Each warp has kRows
// consecutive rows of a tile. A row is 128 values, of which a lane has 4, or 16 bytes. A tile passes through a
// ring in shared memory, over several rounds:
//   1. each thread copies its own share of it, kLag + kInFlight rounds before its own;
//   2. kLag rounds before its own, the block adds it up and posts its total;
//   3. in its own round, the block reads all totals of that round at once, scans the tile and stores it.
// By then the totals have long been posted, so the memory is kept busy while no block waits for another. Each block
// keeps its own sum of all earlier rounds, in float64, so rounding errors do not build up from tile to tile.
//
// The launch is cooperative, which ensures that all blocks run at once. A tile that is cut off by the end of the
// data, or any tile if a pointer is not aligned to 16 bytes, moves one value at a time.
#include <cuda_pipeline_primitives.h>
#include <cuda_runtime.h>
#include <stdint.h>

#ifndef INCLUDED_WARP_SUMS_CUH_8826E8
#define INCLUDED_WARP_SUMS_CUH_8826E8
// A warp's sums over a run of rows. A row is 128 values, of which a lane has 4.

#include <cuda_runtime.h>

template <typename T>
__device__ T warp_sum(T value) {
#pragma unroll
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

// The sum over the lanes before this one. Taking `value` off an inclusive sum would turn infinities into NaN.
__device__ float sum_before(float value, int lane) {
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    float other = __shfl_up_sync(~0u, value, step);
    if (lane >= step) value += other;
  }
  value = __shfl_up_sync(~0u, value, 1);
  return lane ? value : 0.0f;
}

__device__ float4 plus(float4 v, float offset) { return {v.x + offset, v.y + offset, v.z + offset, v.w + offset}; }

__device__ void scan_vector(float4& v) {
  v.y += v.x;
  v.z += v.y;
  v.w += v.z;
}

// Turns scanned vectors into the prefix sums of the whole run, from `carry` on.
template <int kRows>
__device__ void scan_rows(float4 (&rows)[kRows], float carry, int lane) {
#pragma unroll
  for (float4& v : rows) {
    float before = sum_before(v.w, lane), of_row = __shfl_sync(~0u, before + v.w, 31);
    v = plus(v, carry + before);
    carry += of_row;
  }
}

// `left` values lie between the lane's first and the end of the data.
template <bool kEvictStores, int kRows>
__device__ void store_rows(const float4 (&rows)[kRows], float* first, int left, bool whole) {
  if (whole) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      float4* place = reinterpret_cast<float4*>(first) + 32 * row;
      if (kEvictStores) __stcs(place, rows[row]);
      else *place = rows[row];
    }
    return;
  }
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (128 * row < left) first[128 * row] = rows[row].x;
    if (128 * row + 1 < left) first[128 * row + 1] = rows[row].y;
    if (128 * row + 2 < left) first[128 * row + 2] = rows[row].z;
    if (128 * row + 3 < left) first[128 * row + 3] = rows[row].w;
  }
}
#endif  // INCLUDED_WARP_SUMS_CUH_8826E8

constexpr int kThreads = 256;  // tune: 256, 512, 1024
constexpr int kRows = 8;       // tune: 2, 3, 4, 6, 8
constexpr int kLag = 3;        // tune: 2, 3, 4
constexpr int kInFlight = 2;   // tune: 2, 3
constexpr bool kEvictStores = false;  // tune: false, true

constexpr int kWarps = kThreads / 32, kStages = kLag + kInFlight;
constexpr int kRun = 128 * kRows;  // a warp's values
constexpr int kTile = kWarps * kRun;
constexpr int kGatherers = 6;  // the warps that read a round's totals, of which each thread has one block's

// Zero until it is posted, and then a float64 with its lowest bit set. It is written at once, and needs no fence.
using Total = long long;

struct Shared {
  float4 tiles[kStages][kRows][kThreads];
  float of_warp[kStages][kWarps];
  double2 of_blocks[kGatherers];  // the totals of 32 blocks: of those before this one, and of all
};

struct Scan {
  const float* values;
  float* sums;
  volatile Total* totals;
  size_t n;
  unsigned tiles, whole_tiles;  // the latter move 16 bytes at a time

  __device__ static unsigned tile_of(unsigned round) { return round * gridDim.x + blockIdx.x; }
  __device__ static unsigned own_start() { return threadIdx.x / 32 * kRun + threadIdx.x % 32 * 4; }

  // One group of copies. Beyond the end of the data, it leaves zeros.
  __device__ void fetch(Shared& shared, unsigned round) const {
    const size_t first = size_t(tile_of(round)) * kTile + own_start();
    auto& rows = shared.tiles[round % kStages];
    if (tile_of(round) < whole_tiles) {
#pragma unroll
      for (int row = 0; row < kRows; ++row)
        __pipeline_memcpy_async(&rows[row][threadIdx.x], values + first + 128 * row, 16);
    } else {
#pragma unroll 1
      for (int i = 0; i < 4 * kRows; ++i) {
        float* place = &rows[i / 4][threadIdx.x].x + i % 4;
        const size_t index = first + i / 4 * 128 + i % 4;
        if (index < n) __pipeline_memcpy_async(place, values + index, 4);
        else *place = 0;
      }
    }
    __pipeline_commit();
  }

  __device__ void store(unsigned round, const float4 (&rows)[kRows]) const {
    const size_t first = size_t(tile_of(round)) * kTile + own_start();
    const int left = first < n ? int(min(n - first, size_t(kRun))) : 0;
    store_rows<kEvictStores>(rows, sums + first, left, tile_of(round) < whole_tiles);
  }
};

__device__ void read_rows(const Shared& shared, unsigned round, float4 (&rows)[kRows]) {
#pragma unroll
  for (int row = 0; row < kRows; ++row) rows[row] = shared.tiles[round % kStages][row][threadIdx.x];
}

// kInFlight groups of copies may be pending, of which this round's is the first.
__device__ void add_up_runs(Shared& shared, unsigned round) {
  __pipeline_wait_prior(kInFlight - 1);
  float4 rows[kRows];
  read_rows(shared, round, rows);
  float sum = 0;
#pragma unroll
  for (float4 v : rows) sum += (v.x + v.y) + (v.z + v.w);
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) shared.of_warp[round % kStages][threadIdx.x / 32] = sum;
}

// The sum of a tile's first runs. A whole warp calls it, once all have been added up.
__device__ float sum_of_runs(const Shared& shared, unsigned round, unsigned count) {
  return warp_sum(threadIdx.x % 32 < count ? shared.of_warp[round % kStages][threadIdx.x % 32] : 0.0f);
}

// The last warp does this, since the first ones have the totals to gather.
__device__ void post_total(const Scan& scan, const Shared& shared, unsigned round) {
  if (threadIdx.x / 32 != kWarps - 1 || Scan::tile_of(round) >= scan.tiles) return;
  const double total = sum_of_runs(shared, round, kWarps);
  if (threadIdx.x % 32 == 0) scan.totals[Scan::tile_of(round)] = __double_as_longlong(total) | 1;
}

__global__ void __launch_bounds__(kThreads, 1) scan_in_rounds(Scan scan) {
  extern __shared__ __align__(128) uint4 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  for (int round = 0; round < kInFlight; ++round) scan.fetch(shared, round);
  for (int round = 0; round < kLag; ++round) {
    add_up_runs(shared, round);
    scan.fetch(shared, round + kInFlight);
    __syncthreads();
    post_total(scan, shared, round);
  }

  double of_earlier_rounds = 0;
  for (unsigned round = 0; Scan::tile_of(round) < scan.tiles; ++round) {
    // Thread b gathers the total of block b. It asks now, and looks at the answer after the scan.
    const unsigned gathered = round * gridDim.x + threadIdx.x;
    Total total = threadIdx.x < gridDim.x && gathered < scan.tiles ? scan.totals[gathered] : 1;
    add_up_runs(shared, round + kLag);
    float4 rows[kRows];
    read_rows(shared, round, rows);
    __syncthreads();
    post_total(scan, shared, round + kLag);
    scan.fetch(shared, round + kStages);

#pragma unroll
    for (float4& v : rows) scan_vector(v);
    scan_rows(rows, sum_of_runs(shared, round, warp), lane);
    if (warp < kGatherers) {
      while (total == 0) total = scan.totals[gathered];
      const double value = __longlong_as_double(total & ~1ll);
      const double2 sums = {warp_sum(threadIdx.x < blockIdx.x ? value : 0.0), warp_sum(value)};
      if (lane == 0) shared.of_blocks[warp] = sums;
    }
    __syncthreads();

    double before_tile = of_earlier_rounds;
#pragma unroll
    for (double2 sums : shared.of_blocks) {
      before_tile += sums.x;
      of_earlier_rounds += sums.y;
    }
#pragma unroll
    for (float4& v : rows) v = plus(v, float(before_tile));
    scan.store(round, rows);
  }
}

static size_t tiles_of(size_t n) { return (n + kTile - 1) / kTile; }

extern "C" size_t workspace_bytes(size_t n) { return tiles_of(n) * sizeof(Total); }

// Returns null, or what went wrong.
extern "C" const char* launch(const float* values, float* sums, Total* totals, size_t n, int sms) {
  if (n == 0) return nullptr;
  const bool aligned = (uintptr_t(values) | uintptr_t(sums)) % 16 == 0;
  Scan scan = {values, sums, totals, n, unsigned(tiles_of(n)), aligned ? unsigned(n / kTile) : 0};
  const unsigned blocks = min(scan.tiles, unsigned(min(sms, 32 * kGatherers)));
  void* arguments[] = {&scan};
  cudaError_t error = cudaFuncSetAttribute(scan_in_rounds, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared));
  if (!error) error = cudaMemsetAsync(totals, 0, workspace_bytes(n));
  if (!error) error = cudaLaunchCooperativeKernel(scan_in_rounds, blocks, kThreads, arguments, sizeof(Shared));
  return error ? cudaGetErrorString(error) : nullptr;
}
"""
kernel = Launcher("prefixsum_ring", SOURCE, [POINTER, POINTER, POINTER, SIZE, INT])


def custom_kernel(data: input_t) -> output_t:
    values, sums = (tensor.contiguous() for tensor in data)
    n, sms = values.numel(), multiprocessors(values.device)
    workspace = kernel.workspace(n, values.device)
    kernel.launch(values.data_ptr(), sums.data_ptr(), workspace.data_ptr(), n, sms)
    return sums
