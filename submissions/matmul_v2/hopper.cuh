// What the product needs of Hopper beyond async.cuh: TMA on matrices, and wgmma on float16 in shared memory.
#pragma once
#include <cuda.h>

#include "../_shared/async.cuh"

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
