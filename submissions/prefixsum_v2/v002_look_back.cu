// Inclusive prefix sums in one pass over the data, by decoupled look-back (Merrill and Garland, 2016).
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

#include "../_shared/async.cuh"
#include "warp_sums.cuh"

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
  prefetch_bulk(run, sizeof(float) * kRun);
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
    scan_vector(v);
    of_lane += v.w;
  }
  float of_run = warp_sum(of_lane);
  if (lane == 0) of_warp[warp] = of_run;
  __syncthreads();

  // The first warp needs the tile's total, and each other warp the total of those before it.
  float of_warps = warp_sum(lane < (warp ? warp : kWarps) ? of_warp[lane] : 0.0f);
  if (threadIdx.x == 0) statuses[tile] = status_of(of_warps, kTotal);
  scan_rows(rows, warp ? of_warps : 0.0f, lane);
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
  store_rows<kEvictStores>(rows, sums + start + 4 * lane, left, whole);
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
