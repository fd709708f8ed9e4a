// A radix sort of any float32 values, lowest byte first, in the manner of Onesweep (Adinets and Merrill, 2022).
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
#include "summarise.cuh"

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
