#!POPCORN leaderboard prefixsum_v2
# Technique: decoupled look-back over large tiles that stay in registers
# Hypothesis: with few, large tiles the look-back keeps up with the memory, and the scan costs about a copy
# Base: v001_torch
# Requires: sm_80
# Constraint: 512 <= kThreads * kBlocksPerSm <= 1536 and kThreads * kRows >= 1024
# Constraint: kThreads * kBlocksPerSm * (4 * kRows + 20) <= 65536
"""The constraints: an SM has enough loads in flight, and registers for its tiles and 20 more a thread."""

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

#ifndef INCLUDED_ASYNC_CUH_C61360
#define INCLUDED_ASYNC_CUH_C61360
// Hopper's asynchronous instructions: copies into shared memory, and the warpgroup's tensor cores.

#ifndef INCLUDED_PTX_CUH_6E8B5F
#define INCLUDED_PTX_CUH_6E8B5F
// Hopper instructions by name. CUDA's own bf16 and barrier headers would double the build time.

#include <stdint.h>

#define DEVICE __device__ __forceinline__

constexpr __host__ __device__ int ceil_div(int a, int b) { return (a + b - 1) / b; }

DEVICE unsigned lane_index() { return threadIdx.x % 32; }
// The shuffle tells the compiler that the whole warp agrees.
DEVICE int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }
// True in one lane. Unlike a test of the lane's index, it lets the compiler use uniform registers.
DEVICE bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, ~0; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}
DEVICE uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }
// From C++, the compiler merges the mask with later ones, and then needs two instructions.
DEVICE uint32_t select_bits(uint32_t mask, uint32_t where_set, uint32_t elsewhere) {
  asm("lop3.b32 %0, %0, %1, %2, 0xE4;" : "+r"(where_set) : "r"(elsewhere), "r"(mask));
  return where_set;
}

// ---- Two bf16 values in one register ----

using Pair = uint32_t;

DEVICE Pair pair_mul(Pair a, Pair b) {
  asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
DEVICE Pair pair_fma(Pair a, Pair b, Pair c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}
// Compares magnitudes. The result's sign is the product of the two signs.
DEVICE Pair pair_larger(Pair a, Pair b) {
  asm("max.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
DEVICE Pair pair_of(float low, float high) {
  Pair pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}

// ---- Global memory ----

// One predicated instruction each. From C++, the compiler branches or computes the address once more.
DEVICE uint4 load_or_zero(const uint4* source, bool present) {
  uint4 value = {};
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(value.x), "+r"(value.y), "+r"(value.z), "+r"(value.w)
               : "l"(source), "r"(uint32_t(present)));
  return value;
}
DEVICE uint2 load_or_zero(const uint2* source, bool present) {
  uint2 value = {};
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p ld.global.nc.v2.u32 {%0, %1}, [%2]; }"
               : "+r"(value.x), "+r"(value.y)
               : "l"(source), "r"(uint32_t(present)));
  return value;
}
DEVICE void store_if(bool wanted, uint32_t* place, uint32_t value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u32 [%1], %2; }" ::"r"(uint32_t(wanted)),
               "l"(place), "r"(value));
}

// ---- mbarrier ----

DEVICE void barrier_init(uint64_t* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}
DEVICE void barrier_arrive(uint64_t* barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}
DEVICE void barrier_arrive_expecting(uint64_t* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}
DEVICE void barrier_wait(uint64_t* barrier, int parity) {
  uint32_t done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(shared_address(barrier)), "r"(parity)
                 : "memory");
  } while (!done);
}

// ---- Clusters ----

DEVICE void cluster_arrive_after_barrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::: "memory");
}
DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

DEVICE uint32_t address_in_peer(const void* own, int rank) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(own)), "r"(rank));
  return address;
}
DEVICE void barrier_arrive_in_peer(uint64_t* barrier, int rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_peer(barrier, rank)) : "memory");
}
// Counts its 16 bytes on the peer's barrier, so neither side needs a memory fence.
DEVICE void store_in_peer(uint32_t place, float4 value, uint32_t barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];"
               ::"r"(place), "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(barrier)
               : "memory");
}
DEVICE void store_in_peer(float4* place, float4 value, uint64_t* barrier, int rank) {
  store_in_peer(address_in_peer(place, rank), value, address_in_peer(barrier, rank));
}

// ---- Tensor cores, one warp at a time ----

// sum (16 x 8) += left (16 x 16) * right (16 x 8)
DEVICE void mma(float4& sum, const Pair (&left)[4], Pair right_low, Pair right_high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_low), "r"(right_high));
}
#endif  // INCLUDED_PTX_CUH_6E8B5F

// These write zeros if `present` is false. They take no L2 hint: with one, CUDA 13.0's ptxas can
// emit an illegal instruction.
DEVICE void copy_async(uint4* place, const uint4* source, bool present) {
  asm volatile("{ .reg .pred absent; setp.eq.u32 absent, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, absent; }"
               ::"r"(shared_address(place)), "l"(source), "r"(uint32_t(present))
               : "memory");
}
DEVICE void copy_async(uint2* place, const uint2* source, bool present) {
  asm volatile("{ .reg .pred absent; setp.eq.u32 absent, %2, 0; cp.async.ca.shared.global [%0], [%1], 8, absent; }"
               ::"r"(shared_address(place)), "l"(source), "r"(uint32_t(present))
               : "memory");
}
DEVICE void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Afterwards, every lane sees what the warp copied in all but its last kPending groups.
template <int kPending>
DEVICE void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
  __syncwarp();
}

// One thread has the copy engine (TMA) move a run of bytes, and count them on the barrier.
DEVICE void copy_bulk(void* place, const void* source, int bytes, uint64_t* barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               ::"r"(shared_address(place)), "l"(source), "r"(bytes), "r"(shared_address(barrier))
               : "memory");
}
// The same, to the same place and barrier in each thread block of the cluster whose bit is set.
DEVICE void multicast_bulk(void* place, const void* source, int bytes, uint64_t* barrier, uint16_t ranks) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
               "[%0], [%1], %2, [%3], %4;"
               ::"r"(shared_address(place)), "l"(source), "r"(bytes), "r"(shared_address(barrier)), "h"(ranks)
               : "memory");
}

// Has it bring a run of bytes into L2.
DEVICE void prefetch_bulk(const void* source, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(source), "r"(bytes));
}

// Writes four 8 x 8 matrices, one from each register. Lane L gives the place of row L % 8 of matrix L / 8.
DEVICE void store_matrices(void* row, uint4 matrices) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
               "r"(matrices.x), "r"(matrices.y), "r"(matrices.z), "r"(matrices.w)
               : "memory");
}
DEVICE void show_stores_to_wgmma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// As `__syncthreads`, which is number 0, for some of a thread block's warps.
DEVICE void sync_warps(unsigned number, int warps) {
  asm volatile("barrier.sync.aligned %0, %1;" ::"r"(number), "r"(32 * warps) : "memory");
}

// Counts as one of those warps, but does not wait.
DEVICE void arrive_warps(unsigned number, int warps) {
  asm volatile("barrier.arrive.aligned %0, %1;" ::"r"(number), "r"(32 * warps) : "memory");
}

// The four warps of a warpgroup must run the very same wgmma instructions, so they branch on a vote.
DEVICE bool any_in_warpgroup(bool own, unsigned warp) {
  uint32_t any;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.or.aligned.pred p, %2, 128, p; "
               "selp.u32 %0, 1, 0, p; }"
               : "=r"(any)
               : "r"(uint32_t(own)), "r"(1 + warp / 4));
  // This vote tells the compiler that the warp agrees, so wgmma's descriptors stay in uniform registers.
  return __any_sync(~0u, any);
}

DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kPending>
DEVICE void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory"); }
// Keeps the compiler from moving a register's other uses in among the wgmmas that own it.
DEVICE void pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }
DEVICE void pin(float4& v) { asm volatile("" : "+f"(v.x), "+f"(v.y), "+f"(v.z), "+f"(v.w)::"memory"); }

// sums (64 x 8 kBands) += left (64 x 16, in registers) * right (16 x 8 kBands, in shared memory)
template <int kBands>
DEVICE void wgmma(float4* sums, const Pair (&left)[4], uint64_t right) {
#define SUM(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define OPERANDS "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right)
  if constexpr (kBands == 2) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7}, "
                 "{%8, %9, %10, %11}, %12, 1, 1, 1, 0;"
                 : SUM(0), SUM(1)
                 : OPERANDS);
  } else if constexpr (kBands == 4) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n32k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, "
                 "%8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19}, %20, 1, 1, 1, 0;"
                 : SUM(0), SUM(1), SUM(2), SUM(3)
                 : OPERANDS);
  } else {
    static_assert(kBands == 8, "wgmma is written out for 2, 4 and 8 bands");
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, "
                 "%8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, "
                 "%24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, 0;"
                 : SUM(0), SUM(1), SUM(2), SUM(3), SUM(4), SUM(5), SUM(6), SUM(7)
                 : OPERANDS);
  }
#undef OPERANDS
#undef SUM
}
#endif  // INCLUDED_ASYNC_CUH_C61360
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
"""
kernel = Launcher("prefixsum", SOURCE, [POINTER, POINTER, POINTER, SIZE])


def custom_kernel(data: input_t) -> output_t:
    values, sums = (tensor.contiguous() for tensor in data)
    n = values.numel()
    workspace = kernel.workspace(n, values.device)
    kernel.launch(values.data_ptr(), sums.data_ptr(), workspace.data_ptr(), n)
    return sums
