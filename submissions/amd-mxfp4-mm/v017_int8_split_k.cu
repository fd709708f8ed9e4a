// Split-K in int8, for a small m. A thread block takes 16 rows of A, kTiles tiles of B and one of kSplit parts of k.
//
// It issues every load, and 16 of its warps turn a row of A each into bytes while B is on its way. Two warps share a
// tile, and each multiplies every other step as it arrives. The parts of k are a cluster. Every warp sends each of its
// two fragments to the thread block that adds it up.
//
// A row of A takes its window (cuda/int8.cuh) from all of its scales in this part, and a row of B from those in the
// warp's chunks. If any scale lies outside its window, the thread block works in bf16.
//
// k must be 128 kSteps kSplit, which makes every stride a constant. Any other k takes `run_any_k`. Beyond the last row
// or tile, the first is read again.
constexpr int kTiles = 10;  // tune: 8..12
constexpr int kSteps = 7;   // tune: 4..8
constexpr int kSplit = 8;   // tune: 4..8
// The steps of B that a warp asks for before it waits until all have asked for A.
constexpr int kLead = 0;    // tune: 0, 1

#include "cuda/int8.cuh"
#include "cuda/reduce.cuh"

constexpr int kBands = 2, kRows = kBands * kBandRows, kBlocks = kSplit * kSteps * kStepBlocks;
constexpr int kWarps = 2 * kTiles, kRounds = ceil_div(kSteps, 2);
constexpr int kFragments = kTiles * kBands, kSlots = ceil_div(kFragments, kSplit);
static_assert(kWarps >= kRows && kSteps * kStepBlocks <= 32, "a warp quantises a row, and a lane one block of it");
static_assert(kLead < kRounds, "B cannot lead by more steps than a warp has");

using Row = RowOfA<kRounds>;

struct Shared {
  StagedA a[kRows];                // each is one row, with a block for each lane
  uint4 bytes[8][kBands][2][32];   // [step][band][half of a block][row and block]
  StagedB<1> b[kWarps][kRounds];
  float4 inbox[kSlots][kSplit * 2][32];
  Row::Two rows[2][kRows / 2];     // over the even steps, and over the odd
  uint64_t inbox_ready[kSlots];

  // The odd steps start in other banks, since a warp stores all the steps of a row at once.
  DEVICE uint4& bytes_at(unsigned step, unsigned row, unsigned block, int half) {
    return bytes[step][row / kBandRows][half][(row % kBandRows * kStepBlocks + block) ^ step % 2 * 4];
  }
};
static_assert(sizeof(Shared) <= 227 * 1024, "the operands of a thread block must fit in its shared memory");

DEVICE unsigned first_step() { return blockIdx.x * kSteps; }
// The last warps add up the fragments, since they have no row to quantise.
DEVICE unsigned slot_of(unsigned warp) { return kWarps - 1 - warp; }

// A warp's share of B: one step in each round, and one round fewer for the odd steps if kSteps is odd.
struct StepsOfB {
  StagedB<1>* staged;
  unsigned tile, parity;

  DEVICE unsigned step(int round) const { return 2 * round + parity; }
  DEVICE bool has(int round) const { return 2 * round + 1 < kSteps || parity == 0; }

  DEVICE void fetch_scales(const Gemm& gemm) const {
    const uint2* source = gemm.scales_at(tile, (first_step() + parity) / 2)->row_pairs[0] + lane_index();
#pragma unroll
    for (int round = 0; round < kRounds; ++round)
      copy_async(staged[round].scales.row_pairs[0] + lane_index(), source + 32 * (round - !has(round)), true);
  }
  DEVICE void fetch_codes(const Gemm& gemm, int round) const {
    const unsigned lane = lane_index();
    const uint4* source = gemm.b_at(tile, (first_step() + parity) * kStepBlocks) + lane;
#pragma unroll
    for (int half = 0; half < 2; ++half)
      if (has(round))
        copy_async(staged[round].at(0, 2 * half + lane / 16, lane % 16), source + 128 * round + 32 * half, true);
    close_copy_group();
  }

  DEVICE WindowsOfB windows() const {
    uint2 row_pairs[kRounds];
#pragma unroll
    for (int round = 0; round < kRounds; ++round) row_pairs[round] = *staged[round].scales.of_lane();
    return WindowsOfB(row_pairs, tile);
  }
  DEVICE BlocksOfB read(const Gemm& gemm, int round) const {
    return TileOfB(gemm, tile).read(staged[round], first_step() + parity);
  }
};

// Beyond the part's blocks, a lane gets zeros.
DEVICE void fetch_row(const Gemm& gemm, Shared& shared, unsigned row) {
  const unsigned lane = lane_index();
  const uint4* source = gemm.a_at(within(blockIdx.z * kRows + row, gemm.m), first_step() * kStepBlocks) + lane;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    copy_async(shared.a[row].at(lane / 4, lane % 4) + 32 * i, source + 32 * i, 32 * i + lane < 16 * kSteps);
}

// Returns whether the lane's block lies outside the window.
DEVICE bool quantise_to_bytes(Shared& shared, unsigned row) {
  const unsigned lane = lane_index(), step = lane / kStepBlocks;
  BlockOfA block = shared.a[row].read();
  Pair largest = largest_of(block);
  const WindowOfA window(Window::up_to(scale_for(__reduce_max_sync(~0u, largest))));
  const bool is_outside = !window.holds(largest);
  if (__builtin_expect(__any_sync(~0u, window.is_large()), false)) window.shrink(block, largest);
  const BytesOfA bytes(block, largest, window);
#pragma unroll
  for (int half = 0; half < 2; ++half) shared.bytes_at(step, row, lane % kStepBlocks, half) = bytes.words[half];
  const int sum = bytes.plus_sum(0);
  const int of_odd = __reduce_add_sync(~0u, step % 2 ? sum : 0), of_all = __reduce_add_sync(~0u, sum);
  if (lane < 2) shared.rows[lane][row / 2].of[row % 2] = Row(lane ? of_odd : of_all - of_odd, window);
  return is_outside;
}

// NaN marks the sums that lack some codes.
DEVICE void multiply_bytes(const Gemm& gemm, Shared& shared, const StepsOfB& b, const WindowsOfB& windows,
                           float4 (&sums)[kBands]) {
  const unsigned lane = lane_index();
  const Row::Two rows[kBands] = {shared.rows[b.parity][lane % 4], shared.rows[b.parity][4 + lane % 4]};
  float2 units = windows.units();
  int4 counts[kBands] = {};
#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    if (!b.has(round)) break;
    uint4 a[kBands][2];
#pragma unroll
    for (int i = 0; i < 2 * kBands; ++i)
      a[i / 2][i % 2] = shared.bytes_at(b.step(round), i / 2 * kBandRows + lane_row(), lane_block(0), i % 2);
    wait_for_next_copies<kRounds>();
    const BytesOfB bytes(b.read(gemm, round), windows);
#pragma unroll
    for (int i = 0; i < 4 * kBands; ++i) {
      const int slice = i / kBands, band = i % kBands;
      const uint4 word = a[band][slice / 2];
      mma(counts[band], bytes.slices[slice], slice % 2 ? word.z : word.x, slice % 2 ? word.w : word.y);
    }
  }
  if (__builtin_expect(windows.has_zeros, false)) {
#pragma unroll 1
    for (int round = 0; b.step(round) < kSteps; ++round)
      if (dropped_codes(b.read(gemm, round))) units.x = NAN;
  }
#pragma unroll
  for (int band = 0; band < kBands; ++band) sums[band] = values_of(counts[band], rows[band], units, {});
}

DEVICE void multiply_bf16(const Gemm& gemm, Shared& shared, const StepsOfB& b, float4 (&sums)[1][kBands]) {
#pragma unroll 1
  for (int round = 0; b.step(round) < kSteps; ++round) {
    const unsigned block = lane_block(b.step(round)) ^ lane_row() % 2 * 4;
    BlockOfA a[kBands];
#pragma unroll
    for (int i = 0; i < 4 * kBands; ++i)
      a[i / 4].words[i % 4] = *shared.a[i / 4 * kBandRows + lane_row()].at(block, i % 4);
    wait_for_next_copies<kRounds>();
    const BlocksOfB codes[1] = {b.read(gemm, round)};
    multiply(codes, a, sums);
  }
}

// The odd rows change the places of each two steps, so that a band's rows lie in all banks.
DEVICE void quantise_to_bf16(Shared& shared, unsigned row) {
  const BlockOfA block = quantised(shared.a[row].read());
  __syncwarp();
#pragma unroll
  for (int i = 0; i < 4; ++i) *shared.a[row].at(lane_index() ^ row % 2 * 4, i) = block.words[i];
}

// Returns whether the fragment is marked.
DEVICE bool add_up(const Gemm& gemm, Shared& shared, unsigned slot, unsigned band, unsigned tile) {
  barrier_wait(&shared.inbox_ready[slot], 0);
  float4 total = shared.inbox[slot][0][lane_index()];
#pragma unroll
  for (int part = 1; part < 2 * kSplit; ++part) add(total, shared.inbox[slot][part][lane_index()]);
  gemm.store(total, band, tile);
  return __any_sync(~0u, isnan(total.x));
}

__global__ void __cluster_dims__(kSplit) __launch_bounds__(kWarps * 32, 1) int8_split_k(Gemm gemm) {
  gemm.blocks = kBlocks;
  Shared& shared = shared_memory<Shared>();
  const unsigned warp = warp_index(), own_tile = warp % kTiles, slot = slot_of(warp);
  const StepsOfB b = {shared.b[warp], within(blockIdx.y * kTiles + own_tile, gemm.tiles), warp / kTiles};

  if (warp < kRows) fetch_row(gemm, shared, warp);
  if (slot < kSlots && elect_one()) barrier_init(&shared.inbox_ready[slot], 1);
  b.fetch_scales(gemm);
  close_copy_group();
#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    if (round == kLead) __syncthreads();  // or one warp's A would queue behind another's B, and hold up them all
    b.fetch_codes(gemm, round);
  }
  cluster_arrive_after_barrier_init();
  // Pinned, or the compiler would work them out only when the sums are waiting.
  uint32_t places[kBands], barriers[kBands], fragment = slot * kSplit + blockIdx.x;
  uint32_t band = blockIdx.z * kBands + fragment % kBands, tile = blockIdx.y * kTiles + fragment / kBands;
  pin(fragment), pin(band), pin(tile);
#pragma unroll
  for (int i = 0; i < kBands; ++i) {
    const unsigned sent = own_tile * kBands + i, to = sent / kSplit, rank = sent % kSplit;
    pin(places[i] = address_in_peer(&shared.inbox[to][2 * blockIdx.x + b.parity][lane_index()], rank));
    pin(barriers[i] = address_in_peer(&shared.inbox_ready[to], rank));
  }

  wait_for_copy_groups<kRounds>();
  const bool is_outside = warp < kRows && quantise_to_bytes(shared, warp);
  const WindowsOfB windows = b.windows();
  // The second vote tells the compiler that the warp agrees.
  const bool has_failed = __any_sync(~0u, __syncthreads_or(is_outside | windows.is_outside));
  // Not right after its `barrier_init`, which ptxas gives to the whole warp. The phase cannot end before this.
  if (slot < kSlots && elect_one()) barrier_arrive_expecting(&shared.inbox_ready[slot], sizeof(shared.inbox[0]));
  cluster_wait();
  // Each way has an end of its own, so that the code that normally runs is in one piece.
  auto send_and_add_up = [&](const float4(&sums)[kBands]) {
#pragma unroll
    for (int i = 0; i < kBands; ++i) store_in_peer(places[i], sums[i], barriers[i]);
    return fragment < kFragments && add_up(gemm, shared, slot, band, tile);
  };
  float4 sums[1][kBands] = {};
  if (__builtin_expect(!has_failed, true)) {
    multiply_bytes(gemm, shared, b, windows, sums[0]);
    if (__builtin_expect(!send_and_add_up(sums[0]), true)) return;
  } else {
    if (warp < kRows) quantise_to_bf16(shared, warp);
    __syncthreads();
    multiply_bf16(gemm, shared, b, sums);
    if (!send_and_add_up(sums[0])) return;
  }
  compute_fragment(gemm, band, tile);
}

size_t workspace_size(const Gemm&) { return 0; }

cudaError_t run(const Gemm& gemm, void*) {
  if (gemm.blocks != kBlocks) return run_any_k(gemm);
  const dim3 grid(kSplit, ceil_div(gemm.tiles, kTiles), ceil_div(gemm.m, kRows));
  return launch(int8_split_k, grid, kWarps * 32, sizeof(Shared), {}, gemm);
}
