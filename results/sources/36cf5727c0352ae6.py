#!POPCORN leaderboard histogram_v2
# Technique: straight code with a window of loads in flight, and a warp of its own at the gate
# Hypothesis: in a loop each wait is for all the rows in flight, so the last three are counted only at the end
# Base: v003_gate
# Requires: sm_80
# Constraint: kInFlight <= kRows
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
// Layout: each block but the first takes a run of kRows rows. A row is one 16-byte vector for each of its readers,
// which are all its warps but the last. A reader has a window of kInFlight rows on their way, and asks for another
// whenever one arrives. In a loop, ptxas would put all these loads on one scoreboard, and a wait for the first would
// be a wait for all. Counting is in shared memory, as counts[value][lane]. So every lane has a bank of its own, and
// the time does not depend on the values. The block then adds its counts to the answer, and does not wait for that.
//
// The first block clears the answer meanwhile, counting the bytes before the first aligned vector and after the
// last. It then opens a gate, at which the last warp of each other block waits while the readers read. The last to
// pass shuts it for the next call. This counts on the first block being among the first to start.
#include <cuda_runtime.h>
#include <stdint.h>

constexpr int kReaders = 864;  // tune: 736, 864, 992
constexpr int kRows = 7;  // tune: 1, 2, 4, 5, 6, 7, 8, 9
constexpr int kInFlight = 4;  // tune: 1, 2, 3, 4, 5

constexpr int kThreads = kReaders + 32, kRun = kRows * kReaders;
constexpr int kBins = 256, kQuads = 32 / 4;  // a bin's counts are kQuads vectors
constexpr unsigned kBinBytes = kQuads * sizeof(uint4);
constexpr int kCleared = 0, kCounted = 1;  // the barriers

// Zero while it is shut. Then 1, and 1 more for each block that has passed.
__device__ unsigned the_gate;

struct Input {
  const uint4* vectors;
  size_t count;         // of the vectors
  unsigned head, tail;  // the bytes on either side of them
};

__device__ void arrive_at(int barrier) { asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory"); }
__device__ void wait_at(int barrier) { asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory"); }

// One predicated instruction, since a branch would end the straight code.
__device__ uint4 load_or_zero(const uint4* source, bool present) {
  uint4 value = {};
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(value.x), "+r"(value.y), "+r"(value.z), "+r"(value.w)
               : "l"(source), "r"(unsigned(present))
               : "memory");
  return value;
}

// `address` is in shared memory. Given these as pointers, CUDA 13.0's compiler can run without end.
__device__ void count_one(unsigned address) { asm volatile("red.shared.add.u32 [%0], 1;" ::"r"(address) : "memory"); }

__device__ void open_gate(const Input& input, unsigned long long* answer, unsigned* gate) {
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

__device__ void pass_gate(unsigned* gate) {
  unsigned state;
  do asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(state) : "l"(gate) : "memory");
  while (state == 0);
  atomicInc(gate, gridDim.x - 1);  // which wraps round to zero for the last
}

__global__ void __launch_bounds__(kThreads, 1) histogram(unsigned long long* answer, unsigned* gate, Input input) {
  __shared__ __align__(kBinBytes) uint4 counts[kBins * kQuads];
  if (blockIdx.x == 0) return open_gate(input, answer, gate);
  if (threadIdx.x >= kReaders) {
    arrive_at(kCleared);
    if (threadIdx.x == kReaders) pass_gate(gate);
    __syncwarp();
    return arrive_at(kCounted);
  }
  const size_t start = size_t(blockIdx.x - 1) * kRun;
  const unsigned length = min(input.count - start, size_t(kRun));
  const uint4* own = input.vectors + start + threadIdx.x;
  uint4 rows[kRows];
  auto fetch = [&](int row) {
    if (row < kRows) rows[row] = load_or_zero(own + row * kReaders, threadIdx.x + row * kReaders < length);
  };

#pragma unroll
  for (int row = 0; row < kInFlight; ++row) fetch(row);
#pragma unroll
  for (int i = 0; i < kBins * kQuads; i += kReaders)
    if (i + threadIdx.x < kBins * kQuads) counts[i + threadIdx.x] = {0, 0, 0, 0};
  wait_at(kCleared);

  const unsigned table = __cvta_generic_to_shared(counts);
  unsigned column = table + threadIdx.x % 32 * sizeof(unsigned);
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    // This changes nothing, but it keeps ptxas from starting on later rows, and so from waiting for them early.
    column = __shfl_xor_sync(~0u, column, 0);
    const unsigned words[] = {rows[row].x, rows[row].y, rows[row].z, rows[row].w};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      // A dot product of bytes picks a value, scales it and adds the lane's address, in one instruction.
      count_one(__dp4a(words[i / 4], kBinBytes << i % 4 * 8, column));
      if (i > 0) continue;
      __syncwarp();  // keeps ptxas from issuing the load any sooner
      fetch(row + kInFlight);
    }
  }

  const unsigned bin = threadIdx.x;
  if (bin >= kBins) return arrive_at(kCounted);
  unsigned first_quad = table + bin * kBinBytes + bin % kQuads * sizeof(uint4);  // each bin starts at another bank
  unsigned sum = bin == 0 ? (length - kRun) * 16 : 0;  // less the zeros that stood in for vectors past the end
  unsigned long long* total = answer + bin;
  asm volatile("" : "+r"(first_quad), "+r"(sum), "+l"(total));  // worked out before the wait
  wait_at(kCounted);
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    const uint4 quad = *static_cast<const uint4*>(__cvta_shared_to_generic(first_quad ^ i * sizeof(uint4)));
    sum += quad.x + quad.y + quad.z + quad.w;
  }
  asm volatile("red.global.add.u64 [%0], %1;" ::"l"(total), "l"(uint64_t(sum)) : "memory");
}

// Returns null, or what went wrong.
extern "C" const char* launch(const uint8_t* values, unsigned long long* answer, size_t n) {
  const unsigned head = min(n, size_t(-uintptr_t(values) % 16));
  const Input input = {reinterpret_cast<const uint4*>(values + head), (n - head) / 16, head, unsigned((n - head) % 16)};
  // As an argument, its address is at hand from the start. Otherwise looking it up would be a trip to memory.
  unsigned* gate;
  cudaError_t error = cudaGetSymbolAddress(reinterpret_cast<void**>(&gate), the_gate);
  if (error) return cudaGetErrorString(error);
  histogram<<<1 + (input.count + kRun - 1) / kRun, kThreads>>>(answer, gate, input);
  error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
"""
kernel = Launcher("histogram_window", SOURCE, [POINTER, POINTER, SIZE])


def custom_kernel(data: input_t) -> output_t:
    values, counts = (tensor.contiguous() for tensor in data)
    kernel.launch(values.data_ptr(), counts.data_ptr(), values.numel())
    return counts
