// One read of the input gives the range of the keys, and the counts of the digits of each of their bytes.
//
// Layout: shared memory holds counts[digit][32], where columns 8b to 8b + 7 are eight copies for byte b. Each
// quarter of a warp starts at another byte of its keys, so every lane always has a bank of its own.
// It reads from the end, which leaves the first pass's first tiles in L2.
#pragma once
#include "keys.cuh"

constexpr int kSummaryThreads = 512;
constexpr int kSummaryLoads = 8;  // tune: 2, 4, 8
constexpr int kSummaryBlocksPerSm = 2;  // tune: 2, 3, 4

// `head` values come before the first vector that is aligned to 16 bytes.
__global__ void __launch_bounds__(kSummaryThreads)
    summarise(const unsigned* values, unsigned n, unsigned head, Summary* summary) {
  __shared__ unsigned counts[kDigits][32];
  for (int digit = threadIdx.x / 32; digit < kDigits; digit += kSummaryThreads / 32)
    counts[digit][threadIdx.x % 32] = 0;
  __syncthreads();

  unsigned lowest = ~0u, highest = 0;
  auto count = [&](unsigned bits) {
    unsigned key = key_of(bits);
    lowest = min(lowest, key);
    highest = max(highest, key);
#pragma unroll
    for (int turn = 0; turn < kMostPasses; ++turn) {
      unsigned column = (threadIdx.x + 8 * turn) % 32;
      atomicAdd(&Byte(column / 8).entry<32>(&counts[0][column], key), 1u);
    }
  };
  const uint4* vectors = reinterpret_cast<const uint4*>(values + head);
  unsigned whole = (n - head) / 4, width = gridDim.x * kSummaryThreads;
  for (unsigned first = blockIdx.x * kSummaryThreads + threadIdx.x; first < whole; first += kSummaryLoads * width) {
    uint4 rows[kSummaryLoads] = {};
#pragma unroll
    for (int row = 0; row < kSummaryLoads; ++row)
      if (first + row * width < whole) rows[row] = __ldg(vectors + (whole - 1 - first - row * width));
#pragma unroll
    for (int row = 0; row < kSummaryLoads; ++row) {
      if (first + row * width >= whole) break;
      count(rows[row].x);
      count(rows[row].y);
      count(rows[row].z);
      count(rows[row].w);
    }
  }
  if (blockIdx.x == 0) {
    unsigned tail = head + 4 * whole + threadIdx.x;
    if (threadIdx.x < head) count(values[threadIdx.x]);
    if (tail < n) count(values[tail]);
  }
  __syncthreads();

  lowest = __reduce_min_sync(~0u, lowest);
  highest = __reduce_max_sync(~0u, highest);
  if (threadIdx.x % 32 == 0) {
    atomicMax(&summary->lowest_inverted, ~lowest);
    atomicMax(&summary->highest, highest);
  }
  for (int i = threadIdx.x; i < kMostPasses * kDigits; i += kSummaryThreads) {
    int digit = i / kMostPasses, byte = i % kMostPasses;
    unsigned sum = 0;
#pragma unroll
    for (int copy = 0; copy < 8; ++copy) sum += counts[digit][8 * byte + (copy + digit) % 8];
    if (sum) atomicAdd(&summary->counts[byte][digit], sum);
  }
}
