// One launch on the int8 tensor cores, with all of a thread block's operands on their way from the start.
//
// A thread block takes kBands bands of A, 4 kGroups tiles of B and one of kSplit parts of k. Each quantising warp
// turns some rows of one band into bytes, a few steps in each turn. Each multiplying warp fetches one tile, and
// multiplies it step by step as it arrives. The parts of k are a cluster, in which each thread block stores some of
// the bands.
//
// A row of B takes its window (cuda/int8.cuh) from all of its scales in this part, and a row of A from its first
// turn. A turn fails if any scale is outside its window. From that turn on, the thread block quantises A to bf16,
// and multiplies in bf16 onto the sums that it has.
//
// k must be 256 kChunks kSplit, which makes every stride a constant. Beyond the last row or tile, the first is
// read again. Any other k is done in bf16 straight from global memory, which is as exact and several times slower.
// So is a tile of B in which a block has the scale of a block of zeros, 2^-127, and yet holds other codes.
constexpr int kBands = 8;         // tune: 2, 4, 8
constexpr int kGroups = 3;        // tune: 1, 2, 3
constexpr int kSplit = 2;         // tune: 1, 2
constexpr int kChunks = 3;        // tune: 1, 2, 3, 4
constexpr int kWarpsPerBand = 1;  // tune: 1, 2, 4
// The blocks that a lane quantises in a turn.
constexpr int kBatch = 2;         // tune: 1, 2
// By how many turns A is asked for ahead of B, since it has more work ahead of it.
constexpr int kLead = 2;          // tune: 0..4

#include "cuda/int8.cuh"
#include "cuda/launch.cuh"
#include "cuda/reduce.cuh"
#include "cuda/staged.cuh"

constexpr int kSteps = 2 * kChunks, kBlocks = kSplit * kSteps * kStepBlocks, kOwnBands = kBands / kSplit;
constexpr int kMultipliers = 4 * kGroups, kQuantisers = kBands * kWarpsPerBand, kWarps = kMultipliers + kQuantisers;
constexpr int kTurnSteps = kWarpsPerBand * kBatch, kTurns = kSteps / kTurnSteps;
// A quantising warp takes its rows of kWarpsPerBand steps at once.
constexpr int kWarpRows = kBandRows / kWarpsPerBand, kStepLanes = kWarpRows * kStepBlocks;
// Warps that share a band would write over each other's rows, so their bytes get a place of their own.
constexpr bool kInPlace = kWarpsPerBand == 1;
// Where more turns follow, a row's window leaves room for a scale above those of the first.
constexpr int kHeadroom = kTurns > 1;
// Numbered barriers that `any_in_warpgroup` leaves free.
constexpr unsigned kBlockBarrier = 0, kQuantiserBarrier = kGroups + 1;
static_assert(kTurnSteps % 2 == 0 && kSteps % kTurnSteps == 0, "a turn must be whole chunks, and a part whole turns");
static_assert(kBands % kSplit == 0, "the thread blocks of a cluster must store equally many bands");
static_assert(kTurns <= kMultipliers, "each turn needs a multiplying warp to set up its barriers");

using Row = RowOfA<kSteps>;

// One step of one band. Quantised, it is [8 words of a block, or 16 in bf16][8 rows][4 blocks].
struct Patch {
  static constexpr int kUnits = sizeof(StagedA) / 16;
  uint4 units[kInPlace ? kUnits : kUnits + kUnits / 2 + kBandRows];

  DEVICE StagedA& values() { return reinterpret_cast<StagedA&>(units); }
  // The steps that a warp stores at once start in different banks.
  static constexpr __device__ int start_of_bytes(unsigned step) {
    return kInPlace ? 0 : kUnits + step % kWarpsPerBand * kWarpRows;
  }
};

struct Shared {
  Patch a[kSteps][kBands];
  StagedB<2> b[kMultipliers][kChunks];
  float4 inbox[kSplit > 1 ? kMultipliers : 1][kOwnBands][32];
  Row::Two rows[kBands][kBandRows / 2];
  uint64_t int8_ready[kTurns], bf16_ready[kTurns], rows_ready, inbox_ready[kMultipliers];
  unsigned failed[kTurns];

  // wgmma's descriptor counts 16 bytes. Its low word has the start, and the way to the next word of the blocks.
  DEVICE uint32_t start() const { return kBandRows << 16 | (shared_address(a) & 0x3FFFF) / 16; }
  static constexpr __device__ int offset(int step, int slice) {
    return step * int(sizeof(a[0]) / 16) + 2 * slice * kBandRows;
  }
  // Its high word has the way to the next band.
  static DEVICE uint64_t descriptor(uint32_t low) { return two_words(low, sizeof(Patch) / 16); }

  // One thread of each multiplying warp calls it.
  DEVICE void open(unsigned warp) {
    if (warp < kTurns) {
      barrier_init(&int8_ready[warp], warp ? kQuantisers : kWarps);
      barrier_init(&bf16_ready[warp], kQuantisers);
      failed[warp] = false;
    }
    if (warp == kMultipliers - 1) barrier_init(&rows_ready, kBands * kBandRows);
    if (kSplit > 1) barrier_init(&inbox_ready[warp], 1);
    if (kSplit > 1) barrier_arrive_expecting(&inbox_ready[warp], sizeof(inbox[0]));
  }

  // Every warp reports on the first turn, and each quantising warp on the others, at least until one fails.
  DEVICE void report(int turn, bool has_failed) {
    if (lane_index() > 0) return;
    if (has_failed) atomicOr(&failed[turn], true);
    barrier_arrive(&int8_ready[turn]);
  }
  DEVICE bool has_failed_already(int turn) { return barrier_has_passed(&int8_ready[turn]) && failed[turn]; }
  DEVICE bool wait_and_check_failure(int turn) {
    barrier_wait(&int8_ready[turn], 0);
    return __builtin_expect(__any_sync(~0u, failed[turn]), false);
  }
};
constexpr size_t kMostSharedBytes = 227 * 1024;
static_assert(sizeof(Shared) <= kMostSharedBytes, "the operands of a thread block must fit in its shared memory");

DEVICE unsigned first_step() { return blockIdx.x % kSplit * kSteps; }
// Each thread block counts from the bands that it stores, so that its registers have fixed indices.
DEVICE unsigned band_in_a(unsigned band) { return blockIdx.z * kBands + (band ^ blockIdx.x % kSplit * kOwnBands); }
DEVICE unsigned within(unsigned index, unsigned count) { return index < count ? index : 0; }

// A warp closes kCount groups of copies at the start, and then waits for one after another.
template <int kCount>
DEVICE void wait_for_next_copies() {
  wait_for_copy_groups<kCount - 1>();
  close_copy_group();  // an empty one, so that the same wait takes in one more next time
}

// Copies arrive in about the order of asking. So all warps meet after a turn of A, if any of B is to follow it.
DEVICE void order_copies(int turn) {
  if (turn == kTurns - 1 && kSplit > 1) cluster_arrive_after_barrier_init();
  if (turn == kTurns - 1 || turn + 1 >= kLead) sync_warps(kBlockBarrier, kWarps);
}

// ---- Quantising warps, each with one `share` of a band's rows ----

struct RowsOfA {
  static constexpr int kPairs = kWarpRows / 2;
  const uint4* sources[kPairs];
  uint4* place;

  DEVICE RowsOfA(const Gemm& gemm, Shared& shared, unsigned band, unsigned share) {
    const unsigned lane = lane_index(), row = band_in_a(band) * kBandRows + share * kWarpRows + lane / 16;
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair)
      sources[pair] = gemm.a_at(within(row + 2 * pair, gemm.m), 0) + (first_step() * 16 + lane % 16);
    place = shared.a[0][band].values().at(lane / 4, lane % 4) + 32 * kPairs * share;
  }

  DEVICE void fetch(int turn) const {
#pragma unroll
    for (int i = 0; i < kTurnSteps * kPairs; ++i) {
      const int step = turn * kTurnSteps + i / kPairs, pair = i % kPairs;
      copy_async(place + Shared::offset(step, 0) + 32 * pair, sources[pair] + 16 * step, true);
    }
    close_copy_group();
  }
};

// Combines the values of the lanes that share a row.
template <typename Value, typename Combine>
DEVICE Value over_row(Value value, Combine combine) {
#pragma unroll
  for (int bit = 1; bit < 32; bit *= 2)
    if (bit < kStepBlocks || bit >= kStepLanes) value = combine(value, __shfl_xor_sync(~0u, value, bit));
  return value;
}

// What a warp has turned into bytes.
struct Quantised {
  WindowOfA window;
  int turns = 0;
  int sums[kTurns] = {};  // of a lane's bytes, in each turn
};

// A vote in each turn would keep the warps in step, which is slow. So none waits for another: it stops at a turn
// that it fails itself, or when it sees that the last one failed.
DEVICE Quantised quantise_to_bytes(Shared& shared, unsigned band, unsigned share) {
  const unsigned lane = lane_index(), own_step = lane / kStepLanes, own_block = share * kStepLanes + lane % kStepLanes;
  // For `store_matrices`, this lane stands for word lane / 8 of the four lanes from 4 (lane % 8).
  const unsigned stored_step = lane % 8 / kWarpRows, stored_row = share * kWarpRows + lane % kWarpRows;
  Quantised done;
#pragma unroll 1
  for (int turn = 0; turn < kTurns; done.turns = ++turn) {
    wait_for_next_copies<kTurns>();
    BlockOfA blocks[kBatch];
#pragma unroll
    for (int i = 0; i < 4 * kBatch; ++i) {
      Patch& patch = shared.a[turn * kTurnSteps + i / 4 * kWarpsPerBand + own_step][band];
      blocks[i / 4].words[i % 4] = *patch.values().at(own_block, i % 4);
    }
    Pair largest[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) largest[i] = largest_of(blocks[i]);
    __syncwarp();
    if (turn == 0) {
      const Pair of_row = over_row(max(largest[0], largest[kBatch - 1]), [](Pair a, Pair b) { return max(a, b); });
      done.window = WindowOfA(Window::up_to(scale_for(of_row) + kHeadroom));
    }
    bool must_stop = turn > 0 && shared.has_failed_already(turn - 1);
#pragma unroll
    for (const Pair one : largest) must_stop |= !done.window.holds(one);
    if (__builtin_expect(__any_sync(~0u, must_stop | done.window.is_large()), false)) {
      if (__any_sync(~0u, must_stop)) {
        shared.report(turn, true);
        break;
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) done.window.shrink(blocks[i], largest[i]);
    }
    int sum = 0;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const BytesOfA bytes(blocks[i], largest[i], done.window);
      Patch& patch = shared.a[turn * kTurnSteps + i * kWarpsPerBand + stored_step][band];
      uint4* place = patch.units + Patch::start_of_bytes(stored_step) + lane / 8 * kBandRows + stored_row;
      store_matrices(place, bytes.words[0]);
      store_matrices(place + 4 * kBandRows, bytes.words[1]);
      sum = bytes.plus_sum(sum);
    }
    show_stores_to_wgmma();
    __syncwarp();
    shared.report(turn, false);
#pragma unroll
    for (int i = 0; i < kTurns; ++i) done.sums[i] = i == turn ? sum : done.sums[i];
  }
  return done;
}

// Returns how many turns come before any that fails, and describes the rows as far as that.
DEVICE int describe_rows(Shared& shared, const Quantised& done, unsigned band, unsigned share) {
  int turns = 0, sum = 0;
#pragma unroll
  for (int turn = 0; turn < kTurns; turns = ++turn) {
    if (shared.wait_and_check_failure(turn)) break;
    sum += done.sums[turn];
  }
  sum = over_row(sum, [](int a, int b) { return a + b; });
  if (lane_index() < kStepLanes && lane_index() % kStepBlocks == 0) {
    const unsigned row = share * kWarpRows + lane_row();
    shared.rows[band][row / 2].of[row % 2] = Row(sum, done.window);
    barrier_arrive(&shared.rows_ready);
  }
  return turns;
}

// Here a warp takes whole steps of its band. The first turn has arrived.
DEVICE void quantise_to_bf16(Shared& shared, unsigned band, unsigned share, int first_turn) {
#pragma unroll 1
  for (int turn = first_turn; turn < kTurns; ++turn) {
    if (turn > first_turn) wait_for_next_copies<kTurns>();
    if (kWarpsPerBand > 1) sync_warps(kQuantiserBarrier, kQuantisers);
    auto patch = [&](int i) -> Patch& { return shared.a[turn * kTurnSteps + share * kBatch + i][band]; };
    BlockOfA blocks[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) blocks[i] = patch(i).values().read();
    quantise(blocks);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 4 * kBatch; ++i)
      store_matrices(patch(i / 4).units + 32 * (i % 4) + lane_index(), blocks[i / 4].words[i % 4]);
    show_stores_to_wgmma();
    __syncwarp();
    if (lane_index() == 0) barrier_arrive(&shared.bf16_ready[turn]);
  }
}

DEVICE void quantise_rows(const Gemm& gemm, Shared& shared, unsigned quantiser) {
  const unsigned band = quantiser % kBands, share = quantiser / kBands % kWarpsPerBand;
  const RowsOfA rows(gemm, shared, band, share);
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    rows.fetch(turn);
    order_copies(turn);
  }
  const Quantised done = quantise_to_bytes(shared, band, share);
  const int turns = describe_rows(shared, done, band, share);
  if (__builtin_expect(turns == kTurns, true)) return;
  if (kInPlace && done.turns > turns) {  // it has written bytes over values that are needed again
#pragma unroll 1
    for (int turn = turns; turn < done.turns; ++turn) rows.fetch(turn);
    wait_for_copy_groups<0>();
  }
  quantise_to_bf16(shared, band, share, turns);
}

// ---- Multiplying warps ----

// One group of copies for the scales, and then one for each step.
DEVICE void fetch_tile(const Gemm& gemm, Shared& shared, unsigned warp, unsigned tile) {
  const unsigned lane = lane_index();
  StagedB<2>(&staged)[kChunks] = shared.b[warp];
  const ScalePiece* scales = gemm.scales_at(tile, first_step() / 2);
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk)
    copy_async(staged[chunk].scales.row_pairs[0] + lane, scales[chunk].row_pairs[0] + lane, true);
  close_copy_group();
  if (elect_one()) shared.open(warp);
  const uint4* codes = gemm.b_at(tile, first_step() * kStepBlocks) + lane;
#pragma unroll
  for (int turn = 0; turn < kTurns + kLead; ++turn) {
#pragma unroll
    for (int i = 0; turn >= kLead && i < kTurnSteps; ++i) {
      const int step = (turn - kLead) * kTurnSteps + i;
#pragma unroll
      for (int half = 0; half < 2; ++half)
        copy_async(staged[step / 2].at(step % 2, 2 * half + lane / 16, lane % 16), codes + 64 * step + 32 * half, true);
      close_copy_group();
    }
    if (turn < kTurns) order_copies(turn);
  }
}

DEVICE WindowsOfB find_windows(Shared& shared, unsigned warp, unsigned tile) {
  wait_for_copy_groups<kSteps>();
  uint2 scales[kChunks];
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) scales[chunk] = *shared.b[warp][chunk].scales.of_lane();
  const WindowsOfB windows(scales, tile);
  shared.report(0, __any_sync(~0u, windows.is_outside));
  return windows;
}

// The tensor cores work on one step while the next is unpacked. Returns the steps before a turn that fails.
DEVICE int multiply_bytes(Shared& shared, unsigned warp, unsigned tile, const WindowsOfB& windows,
                          int4 (&counts)[kBands]) {
  constexpr bool kHasRoomForAllSteps = kTurns == 1 && kBands <= 2;  // in its registers
  ReaderOfB reader(shared.b[warp], tile);
  uint32_t start = shared.start();
  wait_for_next_copies<kSteps>();
  reader.read(0);
#pragma unroll 1  // with more than one way out, ptxas runs short of registers, and waits after every wgmma
  for (int turn = 0; turn < kTurns; ++turn) {
#pragma unroll
    for (int step = 0; step < kTurnSteps; ++step) {
      if (!kHasRoomForAllSteps) wgmma_wait<1>();
      uint32_t slices[4][4];
      reader.unpack(step, windows, slices);
#pragma unroll
      for (int i = 0; i < 16; ++i) pin(slices[i / 4][i % 4]);
      if (step + 1 < kTurnSteps || turn + 1 < kTurns) {
        wait_for_next_copies<kSteps>();
        reader.read(step + 1);
      }
      if (step == 0 && shared.wait_and_check_failure(turn)) return turn * kTurnSteps;
      wgmma_begin();
#pragma unroll
      for (int i = 0; i < 4; ++i)
        wgmma(counts, slices[i], Shared::descriptor(start + (Shared::offset(step, i) + Patch::start_of_bytes(step))));
      wgmma_commit();
    }
    start += Shared::offset(kTurnSteps, 0);
    reader.skip(kTurnSteps / 2);
  }
  return kSteps;
}

// A scale of zero was taken for a block of zeros. Whether this lane has met such a block with other codes.
DEVICE bool has_dropped_codes(Shared& shared, unsigned warp, unsigned tile, int steps) {
  uint32_t dropped = 0;
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    StagedB<2>& chunk = shared.b[warp][step / 2];
    const uint32_t own_byte = 255 << 8 * (step % 2 * 2 + tile % 2);
    const uint2 scales = *chunk.scales.of_lane();
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const bool was_dropped = step < steps & !((row ? scales.y : scales.x) & own_byte);
      const uint4 codes = load_shared_or_zero(chunk.at(step % 2, lane_block(0), 2 * lane_row() + row), was_dropped);
      dropped |= codes.x | codes.y | codes.z | codes.w;
    }
  }
  return dropped & kMagnitudes;
}

// Ends the multiplying of bytes, and calls done(band) after each band, with the peer's first. `units` are B's.
template <typename Done>
DEVICE void to_values(Shared& shared, int4 (&counts)[kBands], float2 units, float4 (&sums)[kBands], Done done) {
  barrier_wait(&shared.rows_ready, 0);
  wgmma_wait<1>();  // which frees the registers for these
  Row::Two rows[kBands];
#pragma unroll
  for (int band = 0; band < kBands; ++band) rows[band] = shared.rows[band][lane_index() % 4];
  wgmma_wait<0>();
#pragma unroll
  for (int band = kBands - 1; band >= 0; --band) {
    int4& count = counts[band];
    pin(count);
    const Row first = rows[band].of[0], second = rows[band].of[1];
    sums[band] = {first.value_of(count.x) * units.x, second.value_of(count.y) * units.x,
                  first.value_of(count.z) * units.y, second.value_of(count.w) * units.y};
    done(band);
  }
}

// Half a step at a time. The first two steps have arrived.
template <bool kHuge>
DEVICE void multiply_bf16(Shared& shared, unsigned warp, const TileOfB& tile, int first, float4 (&sums)[kBands]) {
#pragma unroll 1
  for (int step = first; step < kSteps; ++step) {
    if (step > first + 1) wait_for_next_copies<kSteps>();
    const BlocksOfB b = tile.read(shared.b[warp][step / 2], step % 2);
#pragma unroll
    for (int slice = 0; slice < 8; slice += 4) {
      Pair operands[4][4];
#pragma unroll
      for (int i = 0; i < 4; ++i) dequantise<kHuge>(b, slice + i, operands[i]);
#pragma unroll
      for (int i = 0; i < 16; ++i) pin(operands[i / 4][i % 4]);
      if (slice == 0) barrier_wait(&shared.bf16_ready[step / kTurnSteps], 0);
      wgmma_begin();
#pragma unroll
      for (int i = 0; i < 4; ++i)
        wgmma<kBands>(sums, operands[i], Shared::descriptor(shared.start() + Shared::offset(step, slice + i)));
      wgmma_commit();
      wgmma_wait<1>();
    }
  }
  wgmma_wait<0>();
#pragma unroll
  for (float4& sum : sums) pin(sum);
}

// One fragment of C, for any scales and any k.
DEVICE void compute_fragment(const Gemm& gemm, unsigned band, unsigned tile) {
  float4 sum[1][1] = {};
#pragma unroll 1
  for (unsigned step = 0; step * kStepBlocks < gemm.blocks; ++step) {
    BlockOfA a[1];
    BlocksOfB b[1];
    a[0].load(gemm, band, step);
    b[0].load(gemm, tile, step);
    quantise(a);
    multiply(b, a, sum);
  }
  gemm.store(sum[0][0], band, tile);
}

// As `Gemm::store`, with one address for all bands, since nothing else runs by now to hide the arithmetic.
DEVICE void store_sums(const Gemm& gemm, unsigned tile, const float4 (&sums)[kBands]) {
  const unsigned first_row = band_in_a(0) * kBandRows + lane_index() % 4 * 2, width = gemm.tiles * (kTileColumns / 2);
  Pair* place = gemm.c + size_t(first_row) * width + (tile * (kTileColumns / 2) + lane_row());
  const int rows = tile < gemm.tiles ? gemm.m - first_row : 0;
#pragma unroll
  for (int i = 0; i < 2 * kOwnBands; ++i) {
    const float4 sum = sums[i / 2];
    const int row = i / 2 * kBandRows + i % 2;
    store_if(row < rows, place + size_t(width) * row, i % 2 ? pair_of(sum.y, sum.w) : pair_of(sum.x, sum.z));
  }
}

DEVICE void multiply_tile(const Gemm& gemm, Shared& shared, unsigned warp) {
  const unsigned own_tile = blockIdx.y * kMultipliers + warp, lane = lane_index();
  const TileOfB tile(gemm, within(own_tile, gemm.tiles));
  fetch_tile(gemm, shared, warp, tile.tile);
  const WindowsOfB windows = find_windows(shared, warp, tile.tile);
  if (kSplit > 1) cluster_wait();
  int4 counts[kBands] = {};
  const int steps = multiply_bytes(shared, warp, tile.tile, windows, counts);

  // NaN marks the sums that lack some codes, which tells the peer too.
  float2 units = {windows.of_row(0).unit(), windows.of_row(1).unit()};
  if (__builtin_expect(windows.has_zeros, false) && has_dropped_codes(shared, warp, tile.tile, steps)) units.x = NAN;
  float4 sums[kBands] = {};
  auto send = [&](int band) {
    if (band < kOwnBands) return;
    store_in_peer(&shared.inbox[warp][band - kOwnBands][lane], sums[band], &shared.inbox_ready[warp], blockIdx.x ^ 1);
  };
  if (__builtin_expect(steps < kSteps, false)) {
    to_values(shared, counts, units, sums, [](int) {});
    if (any_in_warpgroup(windows.is_huge(), warp)) multiply_bf16<true>(shared, warp, tile, steps, sums);
    else multiply_bf16<false>(shared, warp, tile, steps, sums);
#pragma unroll
    for (int band = 0; band < kBands; ++band) send(band);
  } else {
    to_values(shared, counts, units, sums, send);
  }
  if constexpr (kSplit > 1) {
#pragma unroll
    for (int band = 0; band < kOwnBands; ++band) pin(sums[band]);  // so that they are ready when the peer's come
    barrier_wait(&shared.inbox_ready[warp], 0);
#pragma unroll
    for (int band = 0; band < kOwnBands; ++band) add(sums[band], shared.inbox[warp][band][lane]);
  }
  store_sums(gemm, own_tile, sums);
  if (__builtin_expect(__any_sync(~0u, isnan(sums[0].x)), false)) {
#pragma unroll 1
    for (int band = 0; band < kOwnBands; ++band) compute_fragment(gemm, band_in_a(band), own_tile);
  }
}

__global__ void __cluster_dims__(kSplit) __launch_bounds__(kWarps * 32, 1) gemm_int8(Gemm gemm) {
  gemm.blocks = kBlocks;
  const unsigned warp = warp_index();
  if (warp < kMultipliers) multiply_tile(gemm, shared_memory<Shared>(), warp);
  else quantise_rows(gemm, shared_memory<Shared>(), warp - kMultipliers);
}

__global__ void gemm_any_k(Gemm gemm) { compute_fragment(gemm, blockIdx.x / gemm.tiles, blockIdx.x % gemm.tiles); }

size_t workspace_size(const Gemm&) { return 0; }

cudaError_t run(const Gemm& gemm, void*) {
  if (gemm.blocks != kBlocks) return launch(gemm_any_k, gemm.tiles * ceil_div(gemm.m, kBandRows), 32, 0, {}, gemm);
  const dim3 grid(kSplit, ceil_div(gemm.tiles, kMultipliers), ceil_div(gemm.m, kBands * kBandRows));
  return launch(gemm_int8, grid, kWarps * 32, sizeof(Shared), {}, gemm);
}
