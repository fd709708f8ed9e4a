// What lets blocks add their counts straight into an answer that nobody has cleared, within one launch.
//
// The first block only clears the answer, counting the bytes before the first aligned vector and after the last. It
// then opens a gate, which one thread of each other block passes while that block reads. The last to pass shuts it
// for the next call. This counts on the first block being among the first to start.
//
// The other blocks count in shared memory, as counts[value][lane]. So every lane has a bank of its own, and the time
// does not depend on the values.
#pragma once
#include <cuda_runtime.h>

#include "../_shared/ptx.cuh"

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
