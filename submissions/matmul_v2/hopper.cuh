// Hopper's instructions by name: barriers, the copy engine (TMA) and the warpgroup's tensor cores.
#pragma once
#include <cuda.h>
#include <stdint.h>

#define DEVICE __device__ __forceinline__

DEVICE uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// ---- Barriers ----

DEVICE void barrier_init(uint64_t* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}
DEVICE void barrier_arrive_expecting(uint64_t* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}
// At the same barrier in the cluster's thread block of that rank.
DEVICE void barrier_arrive_in(uint64_t* barrier, unsigned rank) {
  asm volatile("{ .reg .u32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }"
               ::"r"(shared_address(barrier)), "r"(rank)
               : "memory");
}
DEVICE void barrier_wait(uint64_t* barrier, unsigned parity) {
  uint32_t done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(shared_address(barrier)), "r"(parity)
                 : "memory");
  } while (!done);
}
DEVICE void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// ---- TMA, which reads zeros beyond a matrix's edges and writes nothing there ----

DEVICE void prefetch(const CUtensorMap& matrix) { asm volatile("prefetch.tensormap [%0];" ::"l"(&matrix)); }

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
DEVICE void show_to_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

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
// Writes both. Lane L gives the place of row L % 16 of fragment L / 16.
DEVICE void store_fragments(void* row, uint4 both) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
               "r"(both.x), "r"(both.y), "r"(both.z), "r"(both.w)
               : "memory");
}

DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kPending>
DEVICE void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory"); }
// Keeps the compiler from moving a register's other uses in among the wgmmas that own it.
DEVICE void pin(float4& v) { asm volatile("" : "+f"(v.x), "+f"(v.y), "+f"(v.z), "+f"(v.w)::"memory"); }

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
    static_assert(kFragments == 32);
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
