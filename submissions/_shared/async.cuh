// Hopper's asynchronous instructions: copies into shared memory, and the warpgroup's tensor cores.
#pragma once
#include "ptx.cuh"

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
