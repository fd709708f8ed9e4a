// Hopper instructions by name. CUDA's own bf16 and barrier headers would double the build time.
#pragma once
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
