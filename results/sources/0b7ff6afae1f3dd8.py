#!POPCORN leaderboard histogram_v2
# Technique: fewer blocks than SMs, which add straight into an answer that a block of its own has cleared
# Hypothesis: what lies above the floor is the end, where every block's atomics queue for the same 256 counts
# Base: v002_one_launch
# Requires: sm_80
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

SOURCE = r"""// The counts of the 256 values in a vector of bytes, added straight into the answer in one launch.
//
// Layout: the readers, which are all blocks but the first, read rows of one 16-byte vector for each thread, with
// kLoads rows in flight. Each counts in shared memory, as counts[value][lane]. So every lane has a bank of its own,
// and the time does not depend on the values. It then adds its counts to the answer, and does not wait for that.
//
// The first block clears the answer meanwhile, counting the bytes before the first aligned vector and after the
// last. It then opens a gate, which one thread of each reader passes while its block reads. When all have passed,
// it shuts the gate for the next call. This counts on the first block being among the first to start.
#include <cuda_runtime.h>
#include <stdint.h>

constexpr int kThreads = 1024;  // tune: 512, 768, 1024
constexpr int kLoads = 4;  // tune: 2, 3, 4, 5, 6
// The readers for each 100 SMs. Fewer keep the memory as busy, and have fewer counts to add up at the end.
constexpr int kReadersPercent = 70;  // tune: 61, 70, 76, 81, 85, 91, 97

constexpr int kBins = 256, kQuads = 32 / 4;  // a bin's counts are kQuads vectors
constexpr unsigned kBinBytes = kQuads * sizeof(uint4);

// Zero while it is shut. Then 1, and 1 more for each reader that has passed.
__device__ unsigned the_gate;

struct Input {
  const uint4* vectors;
  unsigned width, whole_rows, in_last_row;  // of the vectors
  unsigned head, tail;                      // the bytes on either side of them
  size_t count;
};

// `address` is in shared memory. Given these as pointers, CUDA 13.0's compiler can run without end.
__device__ void count_one(unsigned address) { asm volatile("red.shared.add.u32 [%0], 1;" ::"r"(address) : "memory"); }

__device__ unsigned state_of(const unsigned* gate) {
  unsigned state;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(state) : "l"(gate) : "memory");
  return state;
}

__device__ void keep_gate(const Input& input, unsigned long long* answer, unsigned* gate) {
  const uint8_t* start = reinterpret_cast<const uint8_t*>(input.vectors);
  unsigned sum = 0;
#pragma unroll 1
  for (unsigned i = 1; i <= input.head; ++i) sum += *(start - i) == threadIdx.x;
#pragma unroll 1
  for (unsigned i = 0; i < input.tail; ++i) sum += start[16 * input.count + i] == threadIdx.x;
  if (threadIdx.x < kBins) answer[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;
  asm volatile("st.release.gpu.global.u32 [%0], 1;" ::"l"(gate) : "memory");
  while (state_of(gate) != gridDim.x) {}
  *gate = 0;
}

__device__ void pass_gate(unsigned* gate) {
  while (state_of(gate) == 0) {}
  atomicAdd(gate, 1u);
}

__global__ void __launch_bounds__(kThreads, 1) histogram(unsigned long long* answer, unsigned* gate, Input input) {
  __shared__ uint4 counts[kBins * kQuads];
  if (blockIdx.x == 0) return keep_gate(input, answer, gate);
  const unsigned own = (blockIdx.x - 1) * kThreads + threadIdx.x;
  const uint4* next = input.vectors + own;
  int left = input.whole_rows + (own < input.in_last_row);

  // The first loads are in flight while the counts are cleared.
  uint4 rows[kLoads] = {};
#pragma unroll
  for (int row = 0; row < kLoads; ++row, next += input.width)
    if (row < left) rows[row] = __ldcs(next);
#pragma unroll
  for (int i = 0; i < kBins * kQuads; i += kThreads)
    if (i + threadIdx.x < kBins * kQuads) counts[i + threadIdx.x] = {0, 0, 0, 0};
  __syncthreads();
  if (threadIdx.x == 0) pass_gate(gate);
  __syncwarp();

  // A dot product of bytes picks a value, scales it and adds the lane's address, in one instruction.
  const unsigned column = __cvta_generic_to_shared(counts) + threadIdx.x % 32 * sizeof(unsigned);
#pragma unroll 1
  for (; left > 0; left -= kLoads) {
#pragma unroll
    for (int row = 0; row < kLoads; ++row, next += input.width) {
      if (row > 0 && row >= left) break;  // with `continue`, each row would wait for the loads just issued
      const unsigned words[] = {rows[row].x, rows[row].y, rows[row].z, rows[row].w};
      unsigned addresses[16];
#pragma unroll
      for (int i = 0; i < 16; ++i) addresses[i] = __dp4a(words[i / 4], kBinBytes << i % 4 * 8, column);
      if (row + kLoads < left) rows[row] = __ldcs(next);
#pragma unroll
      for (int i = 0; i < 16; ++i) count_one(addresses[i]);
    }
  }
  __syncthreads();

  const unsigned bin = threadIdx.x;
  if (bin >= kBins) return;
  unsigned sum = 0;
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    uint4 quad = counts[bin * kQuads + (i + bin) % kQuads];  // each bin starts at another bank
    sum += quad.x + quad.y + quad.z + quad.w;
  }
  atomicAdd(answer + bin, sum);
}

// Returns null, or what went wrong.
extern "C" const char* launch(const uint8_t* values, unsigned long long* answer, size_t n, int sms) {
  const unsigned head = min(n, size_t(-uintptr_t(values) % 16));
  const size_t count = (n - head) / 16;
  // Each reader has under 2^32 bytes, or its counts could overflow.
  const size_t most = max(size_t(sms * kReadersPercent / 100), (n >> 31) + 1);
  const unsigned readers = min(count / kThreads + 1, most), width = readers * kThreads;
  const Input input = {reinterpret_cast<const uint4*>(values + head), width, unsigned(count / width),
                       unsigned(count % width), head, unsigned((n - head) % 16), count};
  // As an argument, its address is at hand from the start. Otherwise looking it up would be a trip to memory.
  unsigned* gate;
  cudaError_t error = cudaGetSymbolAddress(reinterpret_cast<void**>(&gate), the_gate);
  if (error) return cudaGetErrorString(error);
  histogram<<<1 + readers, kThreads>>>(answer, gate, input);
  error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
"""
kernel = Launcher("histogram_gate", SOURCE, [POINTER, POINTER, SIZE, INT])


def custom_kernel(data: input_t) -> output_t:
    values, counts = (tensor.contiguous() for tensor in data)
    kernel.launch(values.data_ptr(), counts.data_ptr(), values.numel(), multiprocessors(values.device))
    return counts
