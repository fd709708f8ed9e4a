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

SOURCE = r"""// Inclusive prefix sums in one pass over the data, by decoupled look-back (Merrill and Garland, 2016).
//
// Layout: a block holds one tile in registers. Each of its warps has kRows consecutive rows of 128 values, of
// which a lane has 4, or 16 bytes. The block posts the tile's total as soon as it is loaded, and scans its rows
// while that travels. The first warp then adds up the totals of earlier tiles, 32 * kWindows at a time, back to
// one that has posted the prefix of all up to it. Tiles are large so that this walk keeps up with the memory.
//
// A block takes the tile of its index. Like CUB's scan, this counts on blocks starting in that order, so that one
// only waits for blocks that have started. A status is a float64 whose lowest two bits say what it holds. It is
// thus written at once and needs no fence, and rounding errors do not build up from tile to tile. A warp that is
// cut off by the end of the data, or any warp if a pointer is not aligned to 16 bytes, moves one value at a time.
#include <cuda_runtime.h>
#include <stdint.h>

constexpr int kThreads = 128;  // tune: 128, 256, 512
constexpr int kRows = 24;  // tune: 8, 12, 16, 20, 24, 28
constexpr int kBlocksPerSm = 4;  // tune: 1, 2, 3, 4, 6
constexpr int kWindows = 2;  // tune: 1, 2, 4
// From sm_90 on, a block can ask L2 for the tile this many places on. Zero asks for none.
constexpr int kAhead = 80;  // tune: 0, 32, 48, 64, 72, 80, 88, 96, 128
constexpr bool kEvictLoads = false;  // tune: false, true
constexpr bool kEvictStores = true;  // tune: false, true

constexpr int kWarps = kThreads / 32;
constexpr int kRun = 128 * kRows;  // a warp's values
constexpr int kTile = kWarps * kRun;

using Status = long long;
enum Kind { kEmpty, kTotal, kPrefix };

__device__ Status status_of(double sum, Kind kind) { return (__double_as_longlong(sum) & ~3ll) | kind; }
__device__ double sum_in(Status status) { return __longlong_as_double(status & ~3ll); }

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

// The sum of all tiles before this one. A whole warp calls it.
__device__ double look_back(const volatile Status* statuses, int tile, int lane) {
  double sum = 0;
  for (int nearest = tile - 1 - lane;; nearest -= 32 * kWindows) {
    Status seen[kWindows];
#pragma unroll
    for (int i = 0; i < kWindows; ++i) seen[i] = nearest >= 32 * i ? statuses[nearest - 32 * i] : Status(kPrefix);
#pragma unroll
    for (int i = 0; i < kWindows; ++i) {
      while (__any_sync(~0u, seen[i] == kEmpty))
        if (seen[i] == kEmpty) seen[i] = statuses[nearest - 32 * i];
      unsigned prefixes = __ballot_sync(~0u, seen[i] & kPrefix);
      if (!prefixes || lane < __ffs(prefixes)) sum += sum_in(seen[i]);
      if (prefixes) return warp_sum(sum);
    }
  }
}

__device__ void prefetch_run(const float* run) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(run), "r"(4 * kRun));
#endif
}

// `left` values lie between the lane's first and the end of the data.
__device__ void load_rows(float4 (&rows)[kRows], const float* first, int left, bool whole) {
  if (whole) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const float4* place = reinterpret_cast<const float4*>(first) + 32 * row;
      rows[row] = kEvictLoads ? __ldcs(place) : __ldg(place);
    }
    return;
  }
  auto at = [&](int i) { return i < left ? first[i] : 0.0f; };
#pragma unroll
  for (int row = 0; row < kRows; ++row)
    rows[row] = {at(128 * row), at(128 * row + 1), at(128 * row + 2), at(128 * row + 3)};
}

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

__device__ float4 plus(float4 v, float offset) { return {v.x + offset, v.y + offset, v.z + offset, v.w + offset}; }

__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    scan(const float* values, float* sums, long long n, bool aligned, volatile Status* statuses) {
  __shared__ float of_warp[kWarps];
  __shared__ double before_tile;
  int tile = blockIdx.x, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  long long ahead = ((long long)tile + kAhead) * kTile + warp * kRun;
  if (kAhead && aligned && lane == 0 && ahead + kRun <= n) prefetch_run(values + ahead);

  long long start = (long long)tile * kTile + warp * kRun;
  int left = int(min(n - start, (long long)kRun)) - 4 * lane;
  bool whole = aligned && start + kRun <= n;
  float4 rows[kRows];
  load_rows(rows, values + start + 4 * lane, left, whole);
  float of_lane = 0;
#pragma unroll
  for (float4& v : rows) {
    v.y += v.x;
    v.z += v.y;
    v.w += v.z;
    of_lane += v.w;
  }
  float of_run = warp_sum(of_lane);
  if (lane == 0) of_warp[warp] = of_run;
  __syncthreads();

  // The first warp needs the tile's total, and each other warp the total of those before it.
  float of_warps = warp_sum(lane < (warp ? warp : kWarps) ? of_warp[lane] : 0.0f);
  if (threadIdx.x == 0) statuses[tile] = status_of(of_warps, kTotal);
  float carry = warp ? of_warps : 0.0f;
#pragma unroll
  for (float4& v : rows) {
    float before = sum_before(v.w, lane), of_row = __shfl_sync(~0u, before + v.w, 31);
    v = plus(v, carry + before);
    carry += of_row;
  }
  if (warp == 0) {
    double before = look_back(statuses, tile, lane);
    if (lane == 0) {
      statuses[tile] = status_of(before + of_warps, kPrefix);
      before_tile = before;
    }
  }
  __syncthreads();

  float offset = float(before_tile);
#pragma unroll
  for (float4& v : rows) v = plus(v, offset);
  store_rows(rows, sums + start + 4 * lane, left, whole);
}

static size_t tiles_of(size_t n) { return (n + kTile - 1) / kTile; }

extern "C" size_t workspace_bytes(size_t n) { return tiles_of(n) * sizeof(Status); }

// Returns null, or what went wrong.
extern "C" const char* launch(const float* values, float* sums, Status* statuses, size_t n) {
  if (n == 0) return nullptr;
  if (cudaError_t error = cudaMemsetAsync(statuses, 0, workspace_bytes(n))) return cudaGetErrorString(error);
  bool aligned = (uintptr_t(values) | uintptr_t(sums)) % 16 == 0;
  scan<<<tiles_of(n), kThreads>>>(values, sums, n, aligned, statuses);
  cudaError_t error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
"""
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
