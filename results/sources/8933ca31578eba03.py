#!POPCORN leaderboard matmul_v2
# Technique: persistent wgmma on tiles of 128 x 256, fed by TMA, with B multicast within a cluster
# Hypothesis: if one tile's stores overlap the next one's loads, the tensor cores all but never wait
# Base: v001_torch
# Requires: sm_90a
# Constraint: 48 * kStages + 16 * kOutgoing <= 226
"""The constraint is in KiB of shared memory: a stage has 48, and a box of C for each of 8 warps 16."""

import functools
from pathlib import Path

import torch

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

SOURCE = r"""// C = A x B in float16, all row-major, adding along k in order in float32.
//
// Layout: a thread block stays on its SM and takes one tile of 128 x 256 after another. One thread has TMA fill a
// ring of stages, each kDepth along k. Two warpgroups multiply 64 rows each. A warp rounds its 16 rows of a finished
// tile, and sends them out box by box over the course of the next: if all SMs stored at once, their loads would
// wait. A cluster's tiles lie one above another, so each of its thread blocks loads a share of B for all.
//
// Everything in shared memory is a box of 64 columns, or 128 bytes a row. The 16-byte words of row r are swapped
// by xor with r % 8, which TMA and wgmma both know as the 128-byte swizzle.
constexpr int kStages = 4;    // tune: 3, 4
constexpr int kCluster = 2;   // tune: 1, 2
// The boxes of C that a warp may have on their way out.
constexpr int kOutgoing = 2;  // tune: 1, 2, 4
// The stages that are asked of L2 at once, while the thread block is still setting up TMA.
constexpr int kFirstStages = 1;  // tune: 0, 1, 2, 4
// Clusters go down this many rows of their tiles before they move right, so that a wave shares A and B in L2.
constexpr int kBandRows = 8;  // tune: 1, 2, 4, 8, 16
// If the last wave would leave SMs idle, cut each seven of its tiles into eight narrower ones.
constexpr bool kNarrowEnd = true;  // tune: false, true

#include <cuda_runtime.h>

#ifndef INCLUDED_HOPPER_CUH_0ED5BA
#define INCLUDED_HOPPER_CUH_0ED5BA
// What the product needs of Hopper beyond async.cuh: TMA on matrices, and wgmma on float16 in shared memory.

#include <cuda.h>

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

// ---- TMA, which reads zeros beyond a matrix's edges and writes nothing there ----

DEVICE void prefetch(const CUtensorMap& matrix) { asm volatile("prefetch.tensormap [%0];" ::"l"(&matrix)); }
DEVICE void prefetch_line(const void* line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

// To the same place and barrier in each of the cluster's first kRanks thread blocks, or in this one alone.
template <int kRanks>
DEVICE void load_box(void* place, const CUtensorMap& matrix, int row, int column, uint64_t* barrier) {
#define COPY "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define OPERANDS "r"(shared_address(place)), "l"(&matrix), "r"(column), "r"(row), "r"(shared_address(barrier))
  if constexpr (kRanks == 1) {
    asm volatile(COPY " [%0], [%1, {%2, %3}], [%4];" ::OPERANDS : "memory");
  } else {
    asm volatile(COPY ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::OPERANDS, "h"(uint16_t((1 << kRanks) - 1))
                 : "memory");
  }
#undef OPERANDS
#undef COPY
}
DEVICE void store_box(const void* box, const CUtensorMap& matrix, int row, int column) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0]; cp.async.bulk.commit_group;"
               ::"r"(shared_address(box)), "l"(&matrix), "r"(column), "r"(row)
               : "memory");
}
// Afterwards, all but the last kPending boxes that this thread stored have left shared memory.
template <int kPending>
DEVICE void wait_for_stores() { asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory"); }

// ---- Tensor cores ----

// A fragment is 16 x 8 sums, of which each lane has four. This rounds two that lie side by side.
DEVICE uint4 in_float16(float4 first, float4 second) {
  auto pair = [](float low, float high) {
    uint32_t bits;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
    return bits;
  };
  return {pair(first.x, first.y), pair(first.z, first.w), pair(second.x, second.y), pair(second.z, second.w)};
}

// sums (64 x 8 kFragments) = left (64 x 16) * right, plus the old sums if `adds`. Both operands are row-major.
template <int kFragments>
DEVICE void wgmma(float4 (&sums)[kFragments], uint64_t left, uint64_t right, bool adds) {
#define WGMMA(n, flag) \
  "{ .reg .pred adds; setp.ne.u32 adds, %" #flag ", 0; wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {"
#define TEN(n) "%" #n "0, %" #n "1, %" #n "2, %" #n "3, %" #n "4, %" #n "5, %" #n "6, %" #n "7, %" #n "8, %" #n "9, "
#define FIRST_110 TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10)
#define SUM(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define FOUR(i) SUM(i), SUM(i + 1), SUM(i + 2), SUM(i + 3)
#define FIRST_28 FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24)
  if constexpr (kFragments == 28) {
    asm volatile(WGMMA(224, 114) FIRST_110 "%110, %111}, %112, %113, adds, 1, 1, 0, 1; }"
                 : FIRST_28
                 : "l"(left), "l"(right), "r"(uint32_t(adds)));
  } else {
    static_assert(kFragments == 32, "wgmma is written out for 224 and 256 columns");
    asm volatile(WGMMA(256, 130) FIRST_110 TEN(11)
                 "%120, %121, %122, %123, %124, %125, %126, %127}, %128, %129, adds, 1, 1, 0, 1; }"
                 : FIRST_28, FOUR(28)
                 : "l"(left), "l"(right), "r"(uint32_t(adds)));
  }
#undef FIRST_28
#undef FOUR
#undef SUM
#undef FIRST_110
#undef TEN
#undef WGMMA
}

// ---- Registers, which one warpgroup can leave to the others ----

template <int kCount>
DEVICE void shrink_registers_to() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount)); }
template <int kCount>
DEVICE void grow_registers_to() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount)); }
#endif  // INCLUDED_HOPPER_CUH_0ED5BA

constexpr int kRows = 128, kColumns = 256, kDepth = 64, kBoxColumns = 64, kBoxes = kColumns / kBoxColumns;
constexpr int kMultipliers = 8, kWarpRows = kRows / kMultipliers, kThreads = 32 * (kMultipliers + 4);
constexpr int kNarrowColumns = kColumns * 7 / 8;

template <int kBoxRows>
struct Box {
  uint4 words[kBoxRows][8];

  // For wgmma. Its fields are the swizzle and then, in words: to 8 rows on, to the next box, and to the start.
  DEVICE uint64_t descriptor(int row, int word) const {
    constexpr uint64_t kLayout = 1ull << 62 | 64ull << 32 | sizeof(Box) / 16 << 16;
    return kLayout | (shared_address(this) & 0x3FFFF) / 16 + 8 * row + word;
  }
};

struct Stage {
  Box<kRows> a;
  Box<kDepth> b[kBoxes];
};

struct Shared {
  Stage stages[kStages];
  Box<kWarpRows> c[kMultipliers][kOutgoing];
  uint64_t filled[kStages], emptied[kStages];
};

// A place in the ring. The parity flips with each lap.
struct Cursor {
  unsigned stage = 0, parity = 0;

  DEVICE void advance() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }
};

struct Corner {
  int row, column;
};

struct Product {
  CUtensorMap a, b, c;
  const uint16_t *values_of_a, *values_of_b;
  int m, n, k;
  int down, across, steps;  // the clusters' whole tiles in C, and the stages along k
  int last_top;             // the first row of tiles in the last band
  int tiles, wide_tiles;    // the narrow ones are at the end of the last band

  // Of this thread block's part of a cluster's tile. The last band goes from left to right, and each other band
  // goes the opposite way to the next, which thus starts with columns of B that are in L2.
  DEVICE Corner corner_of(int tile) const {
    const int top = min(tile / (kBandRows * across) * kBandRows, last_top), height = min(kBandRows, down - top);
    const int place = tile - top * across, before = place / height;
    const int narrow_before = tile < wide_tiles ? 0 : (tile - wide_tiles) / height;
    const bool goes_left = (last_top - top) / kBandRows % 2;
    return {((top + place % height) * kCluster + int(blockIdx.x % kCluster)) * kRows,
            (goes_left ? across - 1 - before : before) * kColumns - narrow_before * (kColumns - kNarrowColumns)};
  }

  template <typename Work>
  DEVICE void for_each_tile(Work work) const {
#pragma unroll 1
    for (int tile = blockIdx.x / kCluster; tile < tiles; tile += gridDim.x / kCluster) work(tile);
  }
};

// TMA's first copy waits for its map, and then for the pages of A and B to be looked up. This overlaps the two.
// Each multiplying thread asks for one row of a box, for each of the first stages.
DEVICE void prefetch_first_stages(const Product& product) {
  const Corner corner = product.corner_of(blockIdx.x / kCluster);
  const int row = corner.row + threadIdx.x, column = corner.column + threadIdx.x % kBoxes * kBoxColumns;
#pragma unroll
  for (int first = 0; first < kFirstStages * kDepth; first += kDepth) {
    const int depth = first + threadIdx.x / kBoxes;
    if (threadIdx.x < kRows && row < product.m && first < product.k)
      prefetch_line(product.values_of_a + size_t(row) * product.k + first);
    if (depth < product.k && column < product.n && threadIdx.x % kCluster == blockIdx.x % kCluster)
      prefetch_line(product.values_of_b + size_t(depth) * product.n + column);
  }
}

DEVICE void load_tile(const Product& product, Shared& shared, Cursor& cursor, int tile) {
  const auto [row, column] = product.corner_of(tile);
  for (int step = 0; step < product.steps; ++step, cursor.advance()) {
    Stage& stage = shared.stages[cursor.stage];
    uint64_t* filled = &shared.filled[cursor.stage];
    barrier_wait(&shared.emptied[cursor.stage], cursor.parity ^ 1);  // the first lap passes at once
    barrier_arrive_expecting(filled, sizeof(Stage));
    load_box<1>(&stage.a, product.a, row, step * kDepth, filled);
#pragma unroll
    for (int i = 0; i < kBoxes; i += kCluster) {
      const int box = i + blockIdx.x % kCluster;
      load_box<kCluster>(&stage.b[box], product.b, step * kDepth, column + box * kBoxColumns, filled);
    }
  }
}

// A warp's rows of a finished tile. A narrow tile's last box overlaps the one before, with the same values.
struct Finished {
  uint4 fragments[kBoxes][4];
  int width = 0;
  Corner corner;

  // It divides, so it is called while the tensor cores are busy.
  DEVICE void locate(const Product& product, int tile, unsigned warp) {
    corner = product.corner_of(tile);
    corner.row += warp * kWarpRows;
  }

  DEVICE void store(int i, const CUtensorMap& c, Box<kWarpRows> (&boxes)[kOutgoing]) const {
    const unsigned lane = lane_index();
    Box<kWarpRows>& box = boxes[i % kOutgoing];
    wait_for_stores<kOutgoing - 1>();
    __syncwarp();
#pragma unroll
    for (int j = 0; j < 4; ++j) store_matrices(&box.words[lane % 16][(2 * j + lane / 16) ^ lane % 8], fragments[i][j]);
    show_stores_to_wgmma();  // and to TMA
    __syncwarp();
    if (lane == 0) store_box(&box, c, corner.row, corner.column + min(i * kBoxColumns, width - kBoxColumns));
  }
};

// Stores the tile that `finished` holds, if any, and leaves its own sums there.
template <int kWidth>
DEVICE void multiply_tile(const Product& product, Shared& shared, Cursor& cursor, unsigned warp, int tile,
                          Finished& finished) {
  float4 sums[kWidth / 8];
  unsigned previous;
  auto hand_back = [&] {
    if (threadIdx.x % 32 < kCluster) barrier_arrive_in_peer(&shared.emptied[previous], threadIdx.x % 32);
  };
  // A stage is handed back once the next one's wgmmas are queued, so the tensor cores never wait for it.
  auto take_step = [&](bool is_first) {
    const Stage& stage = shared.stages[cursor.stage];
    barrier_wait(&shared.filled[cursor.stage], cursor.parity);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < kDepth / 16; ++i)
      wgmma(sums, stage.a.descriptor(warp / 4 * 64, 2 * i), stage.b[0].descriptor(16 * i, 0), i > 0 || !is_first);
    wgmma_commit();
    wgmma_wait<1>();
    if (!is_first) hand_back();
    previous = cursor.stage;
    cursor.advance();
  };
  take_step(true);
  int step = 1;
#pragma unroll
  for (int i = 0; i < kBoxes; ++i) {  // each box leaves in the middle of its share of the steps
#pragma unroll 1
    for (; step < product.steps * (2 * i + 1) / (2 * kBoxes); ++step) take_step(false);
    if (finished.width) finished.store(i, product.c, shared.c[warp]);
  }
  finished.locate(product, tile, warp);
#pragma unroll 1
  for (; step < product.steps; ++step) take_step(false);
  wgmma_wait<0>();
  hand_back();
#pragma unroll
  for (float4& sum : sums) pin(sum);
#pragma unroll
  for (int i = 0; i < 4 * kBoxes; ++i) {
    const int first = min(i / 4 * kBoxColumns, kWidth - kBoxColumns) / 8 + i % 4 * 2;
    finished.fragments[i / 4][i % 4] = in_float16(sums[first], sums[first + 1]);
  }
  finished.width = kWidth;
}

__global__ void __cluster_dims__(kCluster) __launch_bounds__(kThreads, 1)
    multiply(const __grid_constant__ Product product) {
  extern __shared__ __align__(1024) uint4 memory[];  // the swizzle repeats every 1024 bytes
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const unsigned warp = warp_index();
  const bool is_loader = threadIdx.x == 32 * kMultipliers;
  if (is_loader) {
    prefetch(product.a), prefetch(product.b);
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
      barrier_init(&shared.filled[stage], 1);
      barrier_init(&shared.emptied[stage], kMultipliers * kCluster);
    }
    show_stores_to_wgmma();  // and to TMA
  }
  __syncthreads();
  cluster_arrive_after_barrier_init();
  if (warp < kMultipliers) prefetch_first_stages(product);
  cluster_wait();
  Cursor cursor;
  if (warp < kMultipliers) {
    grow_registers_to<232>();
    Finished finished;
    product.for_each_tile([&](int tile) {
      const bool is_wide = !kNarrowEnd || tile < product.wide_tiles;
      if (is_wide) multiply_tile<kColumns>(product, shared, cursor, warp, tile, finished);
      else multiply_tile<kNarrowColumns>(product, shared, cursor, warp, tile, finished);
    });
#pragma unroll
    for (int i = 0; i < kBoxes; ++i) finished.store(i, product.c, shared.c[warp]);
    wait_for_stores<0>();
  } else {
    shrink_registers_to<40>();
    if (!is_loader) return;
    product.for_each_tile([&](int tile) { load_tile(product, shared, cursor, tile); });
    // The thread block must outlast the peers' handing back of its stages.
    for (int i = 0; i < kStages; ++i, cursor.advance()) barrier_wait(&shared.emptied[cursor.stage], cursor.parity ^ 1);
  }
}

static bool describe(CUtensorMap& map, void* matrix, int rows, int columns, unsigned box_rows) {
  static void* encode = nullptr;  // from the driver, which spares linking to it
  if (!encode) cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
  const cuuint64_t sizes[] = {cuuint64_t(columns), cuuint64_t(rows)}, row_bytes = 2 * sizes[0];
  const cuuint32_t box[] = {kBoxColumns, box_rows}, every_element[] = {1, 1};
  return encode && !reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
                       &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, matrix, sizes, &row_bytes, box, every_element,
                       CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                       CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

// Every row must start at a multiple of 16 bytes, and no size may be zero. Returns null, or what went wrong.
extern "C" const char* launch(uint16_t* a, uint16_t* b, uint16_t* c, int m, int n, int k, int multiprocessors) {
  const int down = ceil_div(m, kRows * kCluster), across = ceil_div(n, kColumns), whole_tiles = down * across;
  const int last_top = (down - 1) / kBandRows * kBandRows, height = down - last_top;
  const int clusters = min(multiprocessors / kCluster, whole_tiles);
  // How often seven columns of tiles become eight.
  const int idle = ceil_div(whole_tiles, clusters) * clusters - whole_tiles;
  const int recuts = kNarrowEnd ? min(idle / height, across / 7) : 0;
  Product product = {{}, {}, {}, a, b, m, n, k, down, across, ceil_div(k, kDepth), last_top,
                     whole_tiles + recuts * height, whole_tiles - 7 * recuts * height};
  if (!describe(product.a, a, m, k, kRows) || !describe(product.b, b, k, n, kDepth) ||
      !describe(product.c, c, m, n, kWarpRows))
    return "the driver could not describe the matrices to TMA";
  cudaFuncSetAttribute(multiply, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared));
  multiply<<<clusters * kCluster, kThreads, sizeof(Shared)>>>(product);
  const cudaError_t error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
"""
FLAGS = ["-std=c++17", "-gencode=arch=compute_90a,code=sm_90a"]  # wgmma exists on this architecture alone
kernel = Launcher("matmul", SOURCE, [POINTER, POINTER, POINTER, INT, INT, INT, INT], *FLAGS)

# With too few tiles to fill the card, torch's own call may split k, and the answer must have its bits.
FEWEST_OUTPUTS = 2048 * 2048


@functools.cache
def hopper_multiprocessors(device: torch.device) -> int:
    """Zero on any other card."""
    card = torch.cuda.get_device_properties(device)
    return card.multi_processor_count if card.major == 9 else 0


def custom_kernel(data: input_t) -> output_t:
    a, b, c = data
    (m, k), n = a.shape, b.shape[1]
    suits_tma = all(one.is_contiguous() and one.data_ptr() % 16 == one.shape[1] % 8 == 0 for one in data)
    multiprocessors = hopper_multiprocessors(a.device)
    if not (multiprocessors and suits_tma and m * n >= FEWEST_OUTPUTS and 0 < k <= min(m, n)):
        return torch.matmul(a, b, out=c)
    kernel.launch(a.data_ptr(), b.data_ptr(), c.data_ptr(), m, n, k, multiprocessors)
    return c
