// The counts of the 256 values in a vector of bytes, by blocks that each read one run in straight code.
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

#include "../_shared/async.cuh"
#include "gate.cuh"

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
