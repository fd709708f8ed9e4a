// The counts of the 256 values in a vector of bytes, added straight into the answer in one launch.
//
// Layout: the readers, which are all blocks but the first (gate.cuh), read rows of one 16-byte vector for each thread,
// with kLoads rows in flight. Each then adds its counts to the answer, and does not wait for that.
constexpr int kThreads = 1024;  // tune: 512, 768, 1024
constexpr int kLoads = 4;  // tune: 2, 3, 4, 5, 6
// The readers for each 100 SMs. Fewer keep the memory as busy, and have fewer counts to add up at the end.
constexpr int kReadersPercent = 70;  // tune: 61, 70, 76, 81, 85, 91, 97

#include "gate.cuh"

struct Rows {
  unsigned width, whole, in_last;  // in vectors, in rows and in vectors
};

__global__ void __launch_bounds__(kThreads, 1)
    histogram(unsigned* gate, unsigned long long* answer, Input input, Rows all) {
  __shared__ __align__(kBinBytes) uint4 counts[kBins * kQuads];
  if (blockIdx.x == 0) return open_gate(input, answer, gate);
  const unsigned own = (blockIdx.x - 1) * kThreads + threadIdx.x;
  const uint4* next = input.vectors + own;
  int left = all.whole + (own < all.in_last);

  // The first loads are in flight while the counts are cleared.
  uint4 rows[kLoads] = {};
#pragma unroll
  for (int row = 0; row < kLoads; ++row, next += all.width)
    if (row < left) rows[row] = __ldcs(next);
  clear<kThreads>(counts);
  __syncthreads();
  if (threadIdx.x == 0) pass_gate(gate);
  __syncwarp();

  const unsigned column = column_of(counts);
#pragma unroll 1
  for (; left > 0; left -= kLoads) {
#pragma unroll
    for (int row = 0; row < kLoads; ++row, next += all.width) {
      if (row > 0 && row >= left) break;  // with `continue`, each row would wait for the loads just issued
      unsigned addresses[16];
#pragma unroll
      for (int i = 0; i < 16; ++i) addresses[i] = address_for(rows[row], i, column);
      if (row + kLoads < left) rows[row] = __ldcs(next);
#pragma unroll
      for (int i = 0; i < 16; ++i) count_one(addresses[i]);
    }
  }
  __syncthreads();
  if (threadIdx.x < kBins) atomicAdd(answer + threadIdx.x, total_of(counts, threadIdx.x));
}

// Returns null, or what went wrong.
extern "C" const char* launch(const uint8_t* values, unsigned long long* answer, size_t n, int sms) {
  const Input input(values, n);
  // Each reader has under 2^32 bytes, or its counts could overflow.
  const size_t most = max(size_t(sms * kReadersPercent / 100), (n >> 31) + 1);
  const unsigned readers = min(input.count / kThreads + 1, most), width = readers * kThreads;
  const Rows all = {width, unsigned(input.count / width), unsigned(input.count % width)};
  return launch_with_gate(histogram, readers, kThreads, answer, input, all);
}
