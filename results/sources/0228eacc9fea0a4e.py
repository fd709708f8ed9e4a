#!POPCORN leaderboard sort_v2
# Technique: a radix sort with one sweep for each byte that the range of the keys needs
# Hypothesis: a wider look-back, a first pass that keeps no order and fewer passes gain on the library
# Base: v001_torch
# Requires: sm_80
# Constraint: kThreads * kBlocksPerSm <= 1536 and kThreads * kBlocksPerSm * (kRows + 32) <= 65536
# Constraint: kThreads * (kRows + 8) <= 24576 and kBlocksPerSm * kThreads * (kRows + 8) <= 55296
"""The constraints: an SM holds all its blocks' threads, and their keys with 32 more registers each. In words
of shared memory, a thread needs its keys and 8 places, a block has 96 KiB, and an SM 216.
"""

from pathlib import Path

import torch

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

MOST_VALUES = 10**9  # the kernel's counts have 30 bits
SOURCE = r"""// A radix sort of any float32 values, lowest byte first, in the manner of Onesweep (Adinets and Merrill, 2022).
//
// summarise.cuh counts the digits. Each pass then reads and writes the keys once. Keys that span under about 2^24
// steps of float32 need only three passes, and so on: the launches that are not needed return at once.
//
// Layout of a pass: blocks stay resident, and take tiles from a counter, so they only wait for tiles that have
// started. Each warp holds kRows consecutive rows of 32 keys in registers. For each tile:
//   1. each warp counts its digits in shared memory;
//   2. thread d posts the tile's count of digit d, and turns the warps' counts into their first places in the tile;
//   3. each warp moves its keys to those places in shared memory, keeping the order of equal digits;
//   4. thread d adds up the counts of earlier tiles, kWindow at a time, back to one that has posted its prefix;
//   5. the block writes the tile out, so that keys with one digit go to consecutive addresses.
#ifndef INCLUDED_SUMMARISE_CUH_84E349
#define INCLUDED_SUMMARISE_CUH_84E349
// One read of the input gives the range of the keys, and the counts of the digits of each of their bytes.
//
// Layout: shared memory holds counts[digit][32], where columns 8b to 8b + 7 are eight copies for byte b. Each
// quarter of a warp starts at another byte of its keys, so every lane always has a bank of its own.
// It reads from the end, which leaves the first pass's first tiles in L2.

#ifndef INCLUDED_KEYS_CUH_B2D420
#define INCLUDED_KEYS_CUH_B2D420
// Floats as unsigned keys, and what the passes need to know about all of them.

#include <cuda_runtime.h>
#include <stdint.h>

constexpr int kDigits = 256;  // a digit is one byte of a key
constexpr int kMostPasses = 4;

// Keys are in the order of their floats. Taking this off makes minus infinity key 0, and wraps the NaNs that have
// a sign bit round to the top, so that every NaN comes last, as in torch.
constexpr unsigned kSignedNans = 0x007FFFFF;

__device__ unsigned key_of(unsigned bits) { return (bits ^ (unsigned(int(bits) >> 31) | 0x80000000)) - kSignedNans; }

__device__ unsigned bits_of(unsigned key) {
  key += kSignedNans;
  return key ^ (unsigned(int(~key) >> 31) | 0x80000000);
}

// One byte of every key. A dot product of bytes picks it, scales it and adds an address, in one instruction.
struct Byte {
  unsigned one;  // a 1 in that byte

  __device__ explicit Byte(int index) : one(1u << 8 * index) {}
  __device__ unsigned of(unsigned key) const { return __dp4a(key, one, 0u); }
  // table[kStride * of(key)], for a table in shared memory.
  template <int kStride = 1>
  __device__ unsigned& entry(unsigned* table, unsigned key) const {
    static_assert(4 * kStride < 256, "the bytes from one entry to the next must fit in a byte");
    const unsigned start = __cvta_generic_to_shared(table);
    return *static_cast<unsigned*>(__cvta_shared_to_generic(__dp4a(key, 4 * kStride * one, start)));
  }
};

// It starts as zeros in each call.
struct __align__(128) Summary {
  unsigned counts[kMostPasses][kDigits];
  unsigned highest, lowest_inverted;
  unsigned tickets[kMostPasses];  // the next tile of each pass
};

// Less `base`, every key fits in `passes` bytes. Only the highest of those bytes changes by the subtraction, so
// the counts of the keys as they were still serve: that byte's are only rotated.
struct Plan {
  int passes;
  unsigned base;
};

__device__ Plan plan_of(const Summary& summary) {
  unsigned lowest = ~summary.lowest_inverted;
  int shift = 0;
  while ((summary.highest >> shift) - (lowest >> shift) >= kDigits) shift += 8;
  return {shift / 8 + 1, lowest >> shift << shift};
}
#endif  // INCLUDED_KEYS_CUH_B2D420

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
#endif  // INCLUDED_SUMMARISE_CUH_84E349

constexpr int kThreads = 384;  // tune: 256, 384, 512
constexpr int kRows = 40;  // tune: 12, 16, 20, 24, 28, 32, 40
constexpr int kBlocksPerSm = 2;  // tune: 2, 3, 4
constexpr int kWindow = 2;  // tune: 2, 4, 8, 16
constexpr bool kEvictLoads = false;  // tune: false, true

constexpr int kWarps = kThreads / 32;
constexpr int kTile = kThreads * kRows;
constexpr int kBatch = 4;  // the rows whose atomic adds are under way at once
static_assert(kRows % kBatch == 0, "the rows must be whole batches");

struct Shared {
  unsigned keys[kTile];
  unsigned places[kWarps][kDigits];
  unsigned to_output[kDigits];  // what turns a place in the tile into one in the output
  unsigned of_warp[kDigits / 32];
  unsigned ticket;
  unsigned pass, all_ones;  // read from here where the compiler must not know them
};

// A status is a count under two bits that say what it is. A pass leaves only prefixes, and the next marks its own
// differently, so the statuses are cleared once for all passes.
constexpr unsigned kCountMask = (1u << 30) - 1, kOfTile = 1u << 30;
__device__ unsigned prefix_mark(int pass) { return (2u + pass % 2) << 30; }

// How many keys with this thread's digit lie in earlier tiles. `column` is that digit's status in the first tile.
__device__ unsigned look_back(const volatile unsigned* column, int tile, unsigned prefix) {
  unsigned sum = 0;
  for (int nearest = tile - 1;; nearest -= kWindow) {
    unsigned seen[kWindow];
#pragma unroll
    for (int i = 0; i < kWindow; ++i) seen[i] = nearest >= i ? column[(nearest - i) * kDigits] : prefix;
#pragma unroll
    for (int i = 0; i < kWindow; ++i) {
      while ((seen[i] & ~kCountMask) != kOfTile && (seen[i] & ~kCountMask) != prefix)
        seen[i] = column[(nearest - i) * kDigits];
      sum += seen[i] & kCountMask;
      if ((seen[i] & ~kCountMask) == prefix) return sum;
    }
  }
}

// Thread d gets the sum of the counts of the digits below d. The whole block calls it.
__device__ unsigned sum_below(unsigned count, Shared& shared) {
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  unsigned sum = count;
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    unsigned other = __shfl_up_sync(~0u, sum, step);
    if (lane >= step) sum += other;
  }
  if (lane == 31 && threadIdx.x < kDigits) shared.of_warp[warp] = sum;
  __syncthreads();
  return sum - count + __reduce_add_sync(~0u, lane < min(warp, kDigits / 32) ? shared.of_warp[lane] : 0u);
}

// The lanes that agree with this one on whether `digit & bit` is set. Votes and logic share one pipe, which limits
// the ranking, so the mask is inverted on the multiplier's: -1 x - 1 is ~x.
__device__ unsigned lanes_agreeing(unsigned digit, unsigned bit, unsigned all_ones) {
  unsigned lanes;
  asm volatile(
      "{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
      "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set mad.lo.u32 %0, %0, %3, %3; }"
      : "=&r"(lanes)
      : "r"(digit), "r"(bit), "r"(all_ones));
  return lanes;
}

// From C++, each `&` would get an instruction of its own.
__device__ unsigned in_all_three(unsigned a, unsigned b, unsigned c) {
  asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// Takes the next places for a row's keys, in the order of the lanes. Eight votes find the lanes with equal
// digits, since the time of __match_any_sync grows with the number of different ones.
__device__ unsigned place_in_order(unsigned* places, unsigned key, Byte byte, unsigned all_ones) {
  const unsigned digit = byte.of(key), own = 1u << threadIdx.x % 32, below = own - 1, above = ~below - own;
  auto on = [&](int bit) { return lanes_agreeing(digit, 1u << bit, all_ones); };
  unsigned peers = on(0);
#pragma unroll
  for (int bit = 1; bit < 7; bit += 2) peers = in_all_three(peers, on(bit), on(bit + 1));
  const unsigned last = on(7);
  unsigned& next = byte.entry(places, key);
  const unsigned place = next + __popc(in_all_three(peers, last, below));
  __syncwarp();
  if (!(peers & last & above)) next = place + 1;
  __syncwarp();
  return place;
}

// `left` keys lie between the lane's first and the end of the data.
__device__ void load_keys(unsigned (&keys)[kRows], const unsigned* first, int left, bool is_whole) {
  auto load = [&](int row) { return kEvictLoads ? __ldcs(first + 32 * row) : __ldg(first + 32 * row); };
  if (is_whole) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) keys[row] = load(row);
  } else {
#pragma unroll
    for (int row = 0; row < kRows; ++row) keys[row] = 32 * row < left ? load(row) : 0;
  }
}

// The first pass turns floats into keys. Past the end are keys with the highest digits, which stay last.
__device__ void prepare_keys(unsigned (&keys)[kRows], int left, bool is_whole, bool are_floats, unsigned base) {
  if (are_floats) {
#pragma unroll
    for (unsigned& key : keys) key = key_of(key) - base;
  }
  if (is_whole) return;
#pragma unroll
  for (int row = 0; row < kRows; ++row)
    if (32 * row >= left) keys[row] = ~0u;
}

// Step 3. Had the compiler seen this byte in step 1, it would have kept all the addresses, in registers that it lacks.
__device__ void move_keys(const unsigned (&keys)[kRows], Shared& shared, unsigned* places, bool keeps_order) {
  const Byte byte(shared.pass);
  if (keeps_order) {
    const unsigned all_ones = shared.all_ones;
#pragma unroll
    for (unsigned key : keys) shared.keys[place_in_order(places, key, byte, all_ones)] = key;
    return;
  }
#pragma unroll
  for (int row = 0; row < kRows; row += kBatch) {
    unsigned taken[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) taken[i] = atomicAdd(&byte.entry(places, keys[row + i]), 1u);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) shared.keys[taken[i]] = keys[row + i];
  }
}

template <bool kAsFloats>
__device__ void store_keys(Shared& shared, unsigned* target, unsigned size, Byte byte, unsigned base) {
  auto store = [&](unsigned place) {
    unsigned key = shared.keys[place];
    target[place + byte.entry(shared.to_output, key)] = kAsFloats ? bits_of(key + base) : key;
  };
  if (size == kTile) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) store(row * kThreads + threadIdx.x);
  } else {
#pragma unroll 1
    for (unsigned place = threadIdx.x; place < size; place += kThreads) store(place);
  }
}

struct Buffers {
  const unsigned* values;
  unsigned *ordered, *spare;
  Summary* summary;
  volatile unsigned* statuses;  // [tile][digit]
};

__global__ void __launch_bounds__(kThreads, kBlocksPerSm) sort_by_byte(Buffers buffers, unsigned n, int pass) {
  extern __shared__ uint4 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  Summary& summary = *buffers.summary;
  Plan plan = plan_of(summary);
  if (pass >= plan.passes) return;
  // The two buffers take turns, so that the last pass writes the answer.
  bool to_ordered = (plan.passes - pass) % 2;
  const unsigned* source = pass == 0 ? buffers.values : to_ordered ? buffers.spare : buffers.ordered;
  unsigned* target = to_ordered ? buffers.ordered : buffers.spare;

  int warp = threadIdx.x / 32, lane = threadIdx.x % 32, digit = threadIdx.x;
  bool has_digit = digit < kDigits;
  unsigned* places = shared.places[warp];
  unsigned in_all = has_digit ? summary.counts[pass][(digit + Byte(pass).of(plan.base)) % kDigits] : 0;
  const bool takes_tickets = threadIdx.x == kThreads - 1;
  if (threadIdx.x == 0) shared.pass = pass, shared.all_ones = ~0u;
  if (takes_tickets) shared.ticket = atomicAdd(&summary.tickets[pass], 1u);
  unsigned first_in_output = sum_below(in_all, shared);

  const Byte byte(pass);
  const int first = warp * 32 * kRows + lane;
  for (int tile = shared.ticket; tile * kTile < int(n); tile = shared.ticket) {
    const int size = min(int(n) - tile * kTile, kTile);
    unsigned keys[kRows];
    load_keys(keys, source + tile * kTile + first, size - first, size == kTile);
#pragma unroll
    for (int i = 0; i < kDigits; i += 32) places[i + lane] = 0;
    __syncwarp();
    prepare_keys(keys, size - first, size == kTile, pass == 0, plan.base);
#pragma unroll
    for (unsigned key : keys) atomicAdd(&byte.entry(places, key), 1u);
    __syncthreads();

    unsigned in_tile = 0;
    if (has_digit) {
#pragma unroll
      for (int other = 0; other < kWarps; ++other) in_tile += shared.places[other][digit];
      buffers.statuses[tile * kDigits + digit] = kOfTile | in_tile;
    }
    unsigned first_in_tile = sum_below(in_tile, shared);
    if (has_digit) {
      unsigned place = first_in_tile;
#pragma unroll
      for (int other = 0; other < kWarps; ++other) {
        unsigned count = shared.places[other][digit];
        shared.places[other][digit] = place;
        place += count;
      }
    }
    __syncthreads();

    // A whole tile of the first pass has no earlier order to keep, and no padding to keep last.
    move_keys(keys, shared, places, pass > 0 || size < kTile);

    if (has_digit) {
      unsigned earlier = look_back(buffers.statuses + digit, tile, prefix_mark(pass));
      buffers.statuses[tile * kDigits + digit] = prefix_mark(pass) | (earlier + in_tile);
      shared.to_output[digit] = first_in_output + earlier - first_in_tile;
    }
    __syncthreads();

    // It arrives during the stores. Taken before the look-back, it would make later tiles wait for that too.
    unsigned ticket = takes_tickets ? atomicAdd(&summary.tickets[pass], 1u) : 0;
    if (pass == plan.passes - 1) store_keys<true>(shared, target, size, byte, plan.base);
    else store_keys<false>(shared, target, size, byte, plan.base);
    if (takes_tickets) shared.ticket = ticket;
    __syncthreads();
  }
}

static size_t tiles_of(size_t n) { return (n + kTile - 1) / kTile; }
static size_t cleared_bytes(size_t n) { return sizeof(Summary) + tiles_of(n) * kDigits * sizeof(unsigned); }

// The summary, the statuses, and a spare copy of the keys.
extern "C" size_t workspace_bytes(size_t n) { return cleared_bytes(n) + n * sizeof(unsigned); }

// Returns null, or what went wrong.
extern "C" const char* launch(const unsigned* values, unsigned* ordered, char* workspace, size_t n, int sms) {
  if (n == 0) return nullptr;
  if (tiles_of(n) * kTile > kCountMask) return "a status cannot count so many values";
  cudaError_t error = cudaFuncSetAttribute(sort_by_byte, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared));
  if (error || (error = cudaMemsetAsync(workspace, 0, cleared_bytes(n)))) return cudaGetErrorString(error);
  Buffers buffers = {values, ordered, reinterpret_cast<unsigned*>(workspace + cleared_bytes(n)),
                     reinterpret_cast<Summary*>(workspace), reinterpret_cast<unsigned*>(workspace + sizeof(Summary))};
  unsigned head = min(n, size_t(-uintptr_t(values) % 16 / 4));
  unsigned readers = min(n / (4 * kSummaryThreads * kSummaryLoads) + 1, size_t(sms * kSummaryBlocksPerSm));
  summarise<<<readers, kSummaryThreads>>>(values, n, head, buffers.summary);
  unsigned sorters = min(tiles_of(n), size_t(sms * kBlocksPerSm));
  for (int pass = 0; pass < kMostPasses; ++pass) sort_by_byte<<<sorters, kThreads, sizeof(Shared)>>>(buffers, n, pass);
  error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
"""
kernel = Launcher("sort", SOURCE, [POINTER, POINTER, POINTER, SIZE, INT])


def custom_kernel(data: input_t) -> output_t:
    values, ordered = (tensor.contiguous() for tensor in data)
    n = values.numel()
    if n > MOST_VALUES:
        return torch.sort(values).values
    workspace = kernel.workspace(n, values.device)
    sms = multiprocessors(values.device)
    kernel.launch(values.data_ptr(), ordered.data_ptr(), workspace.data_ptr(), n, sms)
    return ordered
