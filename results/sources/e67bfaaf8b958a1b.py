#!POPCORN leaderboard histogram_v2
# Technique: straight code with a window of loads in flight, and a warp of its own at the gate
# Hypothesis: in a loop each wait is for all the rows in flight, so the last three are counted only at the end
# Base: v003_gate
# Requires: sm_80
# Constraint: kInFlight + kGrowth <= kRows and kInStep < kRows
"""Not re-entrant: all calls share one gate on the card, so two calls must not overlap."""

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

SOURCE = r"""// The counts of the 256 values in a vector of bytes, by blocks that each read one run in straight code.
//
// Layout: each block but the first (gate.cuh) takes a run of kRows rows. A row is one 16-byte vector for each of its
// readers, which are all its warps but the last. That one waits at the gate. A reader has a window of rows on their
// way, and asks for another whenever it has counted one. In a loop, ptxas would put all these loads on one scoreboard,
// and a wait for the first would be a wait for all. The block then adds its counts to the answer, and does not wait
// for that.
constexpr int kReaders = 864;  // tune: 704, 800, 832, 864, 928
constexpr int kRows = 7;       // tune: 1, 2, 4, 6, 7, 8
// The window at the start, and the rows by which it grows after the first.
constexpr int kInFlight = 4;   // tune: 1, 2, 3, 4, 5
constexpr int kGrowth = 1;     // tune: 0, 1, 2
// After each of the first so many rows, the readers wait for one another before they ask for more.
constexpr int kInStep = 1;     // tune: 0, 1, 2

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
#ifndef INCLUDED_GATE_CUH_3D0CCD
#define INCLUDED_GATE_CUH_3D0CCD
// What lets blocks add their counts straight into an answer that nobody has cleared, within one launch.
//
// The first block only clears the answer, counting the bytes before the first aligned vector and after the last. It
// then opens a gate, which one thread of each other block passes while that block reads. The last to pass shuts it
// for the next call. This counts on the first block being among the first to start.
//
// The other blocks count in shared memory, as counts[value][lane]. So every lane has a bank of its own, and the time
// does not depend on the values.

#include <cuda_runtime.h>



constexpr int kBins = 256, kQuads = 32 / 4;  // a bin's counts are kQuads vectors
constexpr unsigned kBinBytes = kQuads * sizeof(uint4);

// Zero while it is shut. Then 1, and 1 more for each block that has passed.
__device__ unsigned the_gate;

struct Input {
  const uint4* vectors;
  size_t count;         // of the vectors
  unsigned head, tail;  // the bytes on either side of them

  Input(const uint8_t* values, size_t n) {
    head = min(n, size_t(-uintptr_t(values) % 16));
    vectors = reinterpret_cast<const uint4*>(values + head), count = (n - head) / 16, tail = (n - head) % 16;
  }
};

DEVICE void open_gate(const Input& input, unsigned long long* answer, unsigned* gate) {
  const uint8_t* start = reinterpret_cast<const uint8_t*>(input.vectors);
  unsigned sum = 0;
#pragma unroll 1
  for (unsigned i = 1; i <= input.head; ++i) sum += *(start - i) == threadIdx.x;
#pragma unroll 1
  for (unsigned i = 0; i < input.tail; ++i) sum += start[16 * input.count + i] == threadIdx.x;
  if (threadIdx.x < kBins) answer[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x == 0 && gridDim.x > 1) asm volatile("st.release.gpu.global.u32 [%0], 1;" ::"l"(gate) : "memory");
}

DEVICE void pass_gate(unsigned* gate) {
  unsigned state;
  do asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(state) : "l"(gate) : "memory");
  while (state == 0);
  atomicInc(gate, gridDim.x - 1);  // which wraps round to zero for the last
}

// By the block's first kThreads threads.
template <int kThreads>
DEVICE void clear(uint4* counts) {
#pragma unroll
  for (int i = 0; i < kBins * kQuads; i += kThreads)
    if (i + threadIdx.x < kBins * kQuads) counts[i + threadIdx.x] = {0, 0, 0, 0};
}

// The address of the lane's count of zeros. Given pointers in place of addresses, CUDA 13.0's compiler can run
// without end.
DEVICE unsigned column_of(const uint4* counts) { return shared_address(counts) + lane_index() * sizeof(unsigned); }

// A dot product of bytes picks value i of a vector, scales it and adds the column, in one instruction.
DEVICE unsigned address_for(uint4 vector, int i, unsigned column) {
  const unsigned words[] = {vector.x, vector.y, vector.z, vector.w};
  return __dp4a(words[i / 4], kBinBytes << i % 4 * 8, column);
}

DEVICE void count_one(unsigned address) { asm volatile("red.shared.add.u32 [%0], 1;" ::"r"(address) : "memory"); }

// `counts` must be aligned to kBinBytes.
DEVICE unsigned total_of(const uint4* counts, unsigned bin) {
  const unsigned first = shared_address(counts + bin * kQuads + bin % kQuads);  // each bin starts at another bank
  unsigned sum = 0;
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    const uint4 quad = *static_cast<const uint4*>(__cvta_shared_to_generic(first ^ i * sizeof(uint4)));
    sum += quad.x + quad.y + quad.z + quad.w;
  }
  return sum;
}

// Starts the first block and `blocks` more. Returns null, or what went wrong.
template <typename... Rest>
const char* launch_with_gate(void (*kernel)(unsigned*, Rest...), unsigned blocks, int threads, Rest... rest) {
  // As an argument, its address is at hand from the start. Otherwise looking it up would be a trip to memory.
  unsigned* gate;
  cudaError_t error = cudaGetSymbolAddress(reinterpret_cast<void**>(&gate), the_gate);
  if (error) return cudaGetErrorString(error);
  kernel<<<1 + blocks, threads>>>(gate, rest...);
  error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
#endif  // INCLUDED_GATE_CUH_3D0CCD

constexpr int kThreads = kReaders + 32, kWarps = kThreads / 32, kRun = kRows * kReaders;
constexpr unsigned kCleared = 0, kCounted = 1, kStepped = 2;  // the barriers

// As `load_or_zero`, but L2 evicts these lines first, and so writes back fewer of those that it held.
DEVICE uint4 load_once_or_zero(const uint4* source, bool present) {
  uint4 value = {};
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(value.x), "+r"(value.y), "+r"(value.z), "+r"(value.w)
               : "l"(source), "r"(unsigned(present))
               : "memory");
  return value;
}

// `in_last` is the vectors of the last run.
__global__ void __launch_bounds__(kThreads, 1)
    histogram(unsigned* gate, unsigned long long* answer, Input input, unsigned last_block, unsigned in_last) {
  __shared__ __align__(kBinBytes) uint4 counts[kBins * kQuads];
  if (blockIdx.x == 0 | threadIdx.x >= kReaders) {  // so that only one branch lies before the first load
    if (blockIdx.x == 0) return open_gate(input, answer, gate);
    arrive_warps(kCleared, kWarps);
    if (threadIdx.x == kReaders) pass_gate(gate);
    __syncwarp();
    return arrive_warps(kCounted, kWarps);
  }
  const unsigned length = blockIdx.x < last_block ? kRun : in_last;
  const uint4* own = input.vectors + size_t(blockIdx.x - 1) * kRun + threadIdx.x;
  uint4 rows[kRows];
  auto fetch = [&](int from, int to) {
#pragma unroll
    for (int row = from; row < min(to, kRows); ++row)
      rows[row] = load_once_or_zero(own + row * kReaders, threadIdx.x + row * kReaders < length);
  };

  fetch(0, kInFlight);
  clear<kReaders>(counts);
  sync_warps(kCleared, kWarps);

  const unsigned column = column_of(counts);
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
#pragma unroll
    for (int i = 0; i < 16; ++i) count_one(address_for(rows[row], i, column));
    __syncwarp();  // keeps ptxas from issuing the loads any sooner
    if (row < kInStep) sync_warps(kStepped, kWarps - 1);
    fetch(row + kInFlight + (row ? kGrowth : 0), row + kInFlight + kGrowth + 1);
  }

  const unsigned bin = threadIdx.x;
  if (bin >= kBins) return arrive_warps(kCounted, kWarps);
  const unsigned padding = bin == 0 ? (kRun - length) * 16 : 0;  // the zeros that stood in for vectors past the end
  sync_warps(kCounted, kWarps);
  atomicAdd(answer + bin, total_of(counts, bin) - padding);
}

// Returns null, or what went wrong.
extern "C" const char* launch(const uint8_t* values, unsigned long long* answer, size_t n) {
  const Input input(values, n);
  const unsigned blocks = (input.count + kRun - 1) / kRun, in_last = (input.count + kRun - 1) % kRun + 1;
  return launch_with_gate(histogram, blocks, kThreads, answer, input, blocks, in_last);
}
"""
kernel = Launcher("histogram_window", SOURCE, [POINTER, POINTER, SIZE])


def custom_kernel(data: input_t) -> output_t:
    values, counts = (tensor.contiguous() for tensor in data)
    kernel.launch(values.data_ptr(), counts.data_ptr(), values.numel())
    return counts
