// One launch on the int8 tensor cores, with all of a thread block's operands on their way from the start.
//
// A thread block takes 64 rows of A, 4 kGroups tiles of B and one of kSplit parts of k. First each of its 16 warps
// turns 4 rows of A into bytes. Then the first kGroups warpgroups multiply, each warp one tile, step by step as it
// arrives. The warpgroups ask for their operands one after another, so the first work while the last still wait.
//
// The parts of k are a cluster. A `half` is 32 rows of a warpgroup's sums. Each thread block orders its halves so that
// it stores the last ones, and the others travel to its peers while those are still being multiplied.
//
// A row takes its window (cuda/int8.cuh) from all of its scales in this part. If any scale lies outside its window,
// the thread block works in bf16.
//
// k must be 256 kChunks kSplit, which makes every stride a constant. Any other k takes `run_any_k`. Beyond the last
// row or tile, the first is read again.
constexpr int kGroups = 3;      // tune: 2, 3, 4
constexpr int kSplit = 2;       // tune: 2, 4
constexpr int kChunks = 3;      // tune: 2, 3, 4
// The steps that a warp unpacks ahead, and the warpgroups that start on them while A is still being quantised.
constexpr int kAhead = 2;       // tune: 1, 2, 3
constexpr int kEager = 3;       // tune: 0..3
// The last warpgroup starts when the one before it has reached this step, so that the others can send early.
constexpr int kHeldFor = 5;     // tune: 0..8
// The steps of B that the first warpgroup prefetches, which keep the memory busy while A comes from L2.
constexpr int kPrefetched = 0;  // tune: 0, 1, 2, 4

#include "cuda/int8.cuh"
#include "cuda/reduce.cuh"

constexpr int kRows = 64, kBands = kRows / kBandRows, kHalfBands = kBands / 2;
constexpr int kSteps = 2 * kChunks, kBlocks = kSplit * kSteps * kStepBlocks;
constexpr int kWarps = 16, kWarpRows = kRows / kWarps, kRowLanes = 32 / kWarpRows, kMultipliers = 4 * kGroups;
constexpr int kHalves = 2 * kGroups, kKept = kHalves / kSplit, kSent = kHalves - kKept;
// Numbered barriers, above those of `any_in_warpgroup`. At each, one warpgroup hands on to the next.
constexpr unsigned kFirstTurn = 5, kHold = 15, kTwoGroups = 8;
static_assert(kHalves % kSplit == 0 && kKept >= 2, "each thread block must store at least one warpgroup's sums");
static_assert(kAhead <= kSteps && kHeldFor <= kSteps, "these count steps of a part");

using Row = RowOfA<kSteps>;

struct Shared {
  // A row has four lines of 128 bytes for each chunk, so two for each step. As fetched, a line is two blocks.
  // Quantised, a step is [8 words of a block, or 16 in bf16][4 blocks], and its bytes fill only the first line.
  uint4 a[kChunks][4][kRows][8];
  StagedB<2> b[kMultipliers][kChunks];
  float4 inbox[kSent][4][kHalfBands][32];  // by the sender's half and its warp
  Row::Two rows[kRows / 2];
  uint64_t a_ready, inbox_ready[kMultipliers];
  unsigned failed[kWarps];

  // Both twists spread a warp's 16-byte units over all banks. The second holds wgmma's 128-byte swizzle.
  DEVICE uint4* fetched(int chunk, unsigned line, unsigned row, unsigned unit) {
    return &a[chunk][line][row][unit ^ line];
  }
  DEVICE uint4* quantised(int chunk, unsigned step, unsigned row, unsigned word) {
    return &a[chunk][2 * step + word / 8][row][word % 8 ^ row % 8 ^ 4 * step];
  }
  // wgmma's descriptor counts 16 bytes. Its high word names the swizzle, and the way to the next band.
  DEVICE uint64_t descriptor(int step, int slice) const {
    const int offset = (2 * step + slice / 4) * kRows * 8 + (2 * slice % 8 ^ step % 2 * 4);
    return two_words((shared_address(a) & 0x3FFFF) / 16 + offset, 1 << 30 | kBandRows * 8);
  }
};
static_assert(sizeof(Shared) <= 227 * 1024, "the operands of a thread block must fit in its shared memory");

DEVICE unsigned rank() { return blockIdx.x % kSplit; }
DEVICE unsigned first_step() { return rank() * kSteps; }

// What the peer whose rank differs by the bits of `apart` calls one of our halves. Rank 0 has them in C's order.
DEVICE unsigned peers_half(unsigned half, unsigned apart) {
  return kSplit == 2 ? apart ? kHalves - 1 - half : half : half ^ (2 * apart + apart % 2);
}
DEVICE unsigned row_in_c(unsigned row) { return blockIdx.z * kRows + (row ^ rank() % 2 * (kRows / 2)); }
DEVICE unsigned tile_in_c(unsigned warp) {
  return blockIdx.y * kMultipliers + peers_half(warp / 4 * 2, rank()) / 2 * 4 + warp % 4;
}
DEVICE int halves_kept(unsigned group) { return min(max(int(2 * group + 2) - kSent, 0), 2); }

// ---- Fetching ----

// Copies arrive in about the order of asking, so the warpgroups take turns: four for A, and then kGroups for B.
template <typename Fetch>
DEVICE void in_turn(unsigned turn, Fetch fetch) {
  if (turn > 0) sync_warps(kFirstTurn + turn, kTwoGroups);
  fetch();
  if (turn + 1 < 4 + kGroups) arrive_warps(kFirstTurn + turn + 1, kTwoGroups);
}

DEVICE unsigned own_row(unsigned warp) { return warp * kWarpRows + lane_index() / kRowLanes; }

// A lane's share of fetching A, which is one unit of each line of its row.
struct RowsOfA {
  const uint4* source;
  uint4* places[4];

  DEVICE RowsOfA(const Gemm& gemm, Shared& shared, unsigned warp) {
    const unsigned unit = lane_index() % kRowLanes;
    source = gemm.a_at(within(row_in_c(own_row(warp)), gemm.m), 0) + (first_step() * 16 + unit);
#pragma unroll
    for (int line = 0; line < 4; ++line) places[line] = shared.fetched(0, line, own_row(warp), unit);
  }
  DEVICE uint4* place(int line) const { return places[line % 4] + line / 4 * (sizeof(Shared::a[0]) / 16); }

  DEVICE void fetch(unsigned turn) const {
    in_turn(turn, [&] {
#pragma unroll
      for (int line = 0; line < 4 * kChunks; ++line) copy_async(place(line), source + kRowLanes * line, true);
      close_copy_group();
    });
  }
  // Unlike a group of copies, this does not wait for the warp's B.
  DEVICE void fetch_again() const {
#pragma unroll
    for (int line = 0; line < 4 * kChunks; ++line) *place(line) = source[kRowLanes * line];
    __syncwarp();
  }
};

// Returns once the scales and the rows of A have arrived. One group of copies for each step of B is still open.
DEVICE WindowsOfB fetch_rows_and_tile(const Gemm& gemm, Shared& shared, const RowsOfA& rows, unsigned warp,
                                      unsigned tile) {
  const unsigned lane = lane_index(), group = warp / 4;
  StagedB<2>(&staged)[kChunks] = shared.b[warp];
  const ScalePiece* scales = gemm.scales_at(tile, first_step() / 2);
  const uint4* codes = gemm.b_at(tile, first_step() * kStepBlocks);
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk)
    copy_async(staged[chunk].scales.row_pairs[0] + lane, scales[chunk].row_pairs[0] + lane, true);
  close_copy_group();
  rows.fetch(4 - kGroups + group);
  if (elect_one()) {
    if (kPrefetched && group == 0) prefetch_bulk(codes, kPrefetched * sizeof(staged->codes[0]));
    barrier_init(&shared.inbox_ready[warp], 1);
    barrier_arrive_expecting(&shared.inbox_ready[warp], halves_kept(group) * (kSplit - 1) * sizeof(shared.inbox[0][0]));
    if (warp == 0) barrier_init(&shared.a_ready, kRows);
  }
  cluster_arrive_after_barrier_init();
  in_turn(4 + group, [&] {
#pragma unroll
    for (int i = 0; i < 2 * kSteps; ++i) {
      copy_async(staged[i / 4].at(i / 2 % 2, i % 2 * 2 + lane / 16, lane % 16), codes + lane + 32 * i, true);
      if (i % 2) close_copy_group();
    }
  });
  wait_for_copy_groups<kSteps + 1>();
  uint2 row_pairs[kChunks];
#pragma unroll
  for (int chunk = 0; chunk < kChunks; ++chunk) row_pairs[chunk] = *staged[chunk].scales.of_lane();
  WindowsOfB windows(row_pairs, tile);
  pin(windows.lowest);
  wait_for_copy_groups<kSteps>();
  return windows;
}

// ---- Quantising. A lane has one block of its row in each chunk. ----

DEVICE BlockOfA read_block(Shared& shared, unsigned warp, int chunk) {
  const unsigned block = lane_index() % kRowLanes;
  auto word = [&](int i) { return *shared.fetched(chunk, block / 2, own_row(warp), block % 2 * 4 + i); };
  return {{word(0), word(1), word(2), word(3)}};
}

// Stores words 4 i to 4 i + 3 of each lane's block. Here a lane stands for word lane / 8 of the four from 4 (lane % 8).
DEVICE void store_words(Shared& shared, unsigned warp, int chunk, int i, uint4 words) {
  const unsigned lane = lane_index();
  store_matrices(shared.quantised(chunk, lane % 2, warp * kWarpRows + lane % 8 / 2, 4 * i + lane / 8), words);
}

template <typename Value, typename Combine>
DEVICE Value over_row(Value value, Combine combine) {
#pragma unroll
  for (int bit = 1; bit < kRowLanes; bit *= 2) value = combine(value, __shfl_xor_sync(~0u, value, bit));
  return value;
}

// Each lane that has described a row arrives itself, since racecheck does not follow a store through `__syncwarp`.
DEVICE void report(Shared& shared, unsigned warp, bool has_failed) {
  if (lane_index() == 0) shared.failed[warp] = has_failed;
  show_stores_to_wgmma();
  __syncwarp();
  if (lane_index() % kRowLanes == 0) barrier_arrive(&shared.a_ready);
}

DEVICE bool wait_and_check_failure(Shared& shared) {
  barrier_wait(&shared.a_ready, 0);
  return __builtin_expect(__any_sync(~0u, shared.failed[lane_index() % kWarps]), false);
}

// Reports to the thread block, and returns whether it has written bytes. `has_failed` comes in as that of B.
DEVICE bool quantise_to_bytes(Shared& shared, unsigned warp, bool has_failed) {
  BlockOfA blocks[kChunks];
#pragma unroll
  for (int i = 0; i < kChunks; ++i) blocks[i] = read_block(shared, warp, i);
  Pair largest[kChunks], of_lane = 0;
#pragma unroll
  for (int i = 0; i < kChunks; ++i) of_lane = max(of_lane, largest[i] = largest_of(blocks[i]));
  const WindowOfA window(Window::up_to(scale_for(over_row(of_lane, [](Pair a, Pair b) { return max(a, b); }))));
#pragma unroll
  for (const Pair one : largest) has_failed |= !window.holds(one);
  if (__builtin_expect(__any_sync(~0u, has_failed | window.is_large()), false)) {
    if (__any_sync(~0u, has_failed)) {
      report(shared, warp, true);
      return false;
    }
#pragma unroll
    for (int i = 0; i < kChunks; ++i) window.shrink(blocks[i], largest[i]);
  }
  __syncwarp();
  int sum = 0;
#pragma unroll
  for (int i = 0; i < kChunks; ++i) {
    const BytesOfA bytes(blocks[i], largest[i], window);
    store_words(shared, warp, i, 0, bytes.words[0]);
    store_words(shared, warp, i, 1, bytes.words[1]);
    sum = bytes.plus_sum(sum);
  }
  sum = over_row(sum, [](int a, int b) { return a + b; });
  if (lane_index() % kRowLanes == 0) shared.rows[own_row(warp) / 2].of[own_row(warp) % 2] = Row(sum, window);
  report(shared, warp, false);
  return true;
}

DEVICE void quantise_to_bf16(const Gemm& gemm, Shared& shared, unsigned warp, bool has_bytes) {
  pin(warp);  // or the addresses would wait in registers from the start
  if (has_bytes) RowsOfA(gemm, shared, warp).fetch_again();
#pragma unroll 1
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    const BlockOfA block = quantised(read_block(shared, warp, chunk));
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 4; ++i) store_words(shared, warp, chunk, i, block.words[i]);
  }
  show_stores_to_wgmma();
  __syncthreads();
}

// ---- Adding up the parts ----

// As `Gemm::store`, but worked out while the tensor cores are still busy. A lane has two rows of each band.
struct PlacesInC {
  Pair* first[2];  // of each half
  int rows[2];     // that exist from there on
  unsigned width;

  DEVICE PlacesInC(const Gemm& gemm, unsigned tile) : width(gemm.tiles * (kTileColumns / 2)) {
    pin(width);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const unsigned row = row_in_c(half * kRows / 2) + lane_index() % 4 * 2;
      first[half] = gemm.c + size_t(row) * width + (tile * (kTileColumns / 2) + lane_row());
      rows[half] = tile < gemm.tiles ? gemm.m - row : 0;
      asm volatile("" : "+l"(first[half]), "+r"(rows[half])::"memory");
    }
  }

  DEVICE void store(int half, const float4 (&sums)[kHalfBands]) const {
#pragma unroll
    for (int i = 0; i < 2 * kHalfBands; ++i) {
      const float4 sum = sums[i / 2];
      const int row = i / 2 * kBandRows + i % 2;
      store_if(row < rows[half], first[half] + width * row, i % 2 ? pair_of(sum.y, sum.w) : pair_of(sum.x, sum.z));
    }
  }
};

// sum_of(band, plus) gives the warp's own part of a fragment, added to `plus`. NaN marks one that lacks some codes.
// Returns whether the warp has stored such a one.
template <typename SumOf>
DEVICE bool send_or_store(const PlacesInC& places, Shared& shared, unsigned warp, SumOf sum_of) {
  const unsigned lane = lane_index(), group = warp / 4;
  const int first_kept = 2 - halves_kept(group);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (half >= first_kept) break;
    const unsigned own = 2 * group + half, apart = kSplit == 2 ? 1 : (kHalves - 1 - own) / kKept;
    const unsigned peer = rank() ^ apart, peers_warp = peers_half(own, apart) / 2 * 4 + warp % 4;
    const uint32_t ready = address_in_peer(&shared.inbox_ready[peers_warp], peer);
    const uint32_t place = address_in_peer(&shared.inbox[own][warp % 4][0][lane], peer);
#pragma unroll
    for (int i = 0; i < kHalfBands; ++i)
      store_in_peer(place + i * sizeof(shared.inbox[0][0][0]), sum_of(half * kHalfBands + i, {}), ready);
  }
  if (first_kept == 2) return false;
  barrier_wait(&shared.inbox_ready[warp], 0);
  float4 sums[kHalfBands];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (kKept % 2 && half == 0 && first_kept) continue;
#pragma unroll
    for (int i = 0; i < kHalfBands; ++i) {
      auto from = [&](int apart) { return shared.inbox[peers_half(2 * group + half, apart)][warp % 4][i][lane]; };
      sums[i] = sum_of(half * kHalfBands + i, from(1));
#pragma unroll
      for (int apart = 2; apart < kSplit; ++apart) add(sums[i], from(apart));
    }
    places.store(half, sums);
  }
  return __any_sync(~0u, isnan(sums[0].x));
}

// ---- Multiplying ----

// Takes a warp through the steps of its tile. Unrolled, it keeps in registers only those that are under way.
struct StepsOfB {
  StagedB<2>* chunks;
  TileOfB tile;
  WindowsOfB windows;
  BytesOfB bytes[kSteps];

  DEVICE BlocksOfB at(int step) const { return tile.read(chunks[step / 2], step % 2); }
  DEVICE BlocksOfB wait_for(int step) const {
    wait_for_next_copies<kSteps>();
    return at(step);
  }
  DEVICE void unpack(int step, const BlocksOfB& codes) { pin(bytes[step] = BytesOfB(codes, windows)); }
  DEVICE void prepare() {
#pragma unroll
    for (int step = 0; step < kAhead; ++step) unpack(step, wait_for(step));
  }
  DEVICE bool has_dropped_codes() const {
    uint32_t dropped = 0;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) dropped |= dropped_codes(at(step));
    return dropped;
  }
};

// Ends in `send_or_store`, and returns what that does.
DEVICE bool multiply_bytes(const Gemm& gemm, Shared& shared, unsigned warp, StepsOfB& b) {
  int4 counts[kBands] = {};
  if (kHeldFor && warp / 4 == kGroups - 1) sync_warps(kHold, kTwoGroups);
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    BlocksOfB next;
    if (step + kAhead < kSteps) next = b.wait_for(step + kAhead);
    if (step + 1 == kHeldFor && warp / 4 == kGroups - 2) arrive_warps(kHold, kTwoGroups);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < 4; ++i) wgmma(counts, b.bytes[step].slices[i], shared.descriptor(step, i));
    wgmma_commit();
    if (step + kAhead < kSteps) wgmma_wait<1>(), b.unpack(step + kAhead, next);
  }
  float2 units = b.windows.units();
  if (__builtin_expect(b.windows.has_zeros, false) && b.has_dropped_codes()) units.x = NAN;
  const PlacesInC places(gemm, tile_in_c(warp));
  wgmma_wait<1>();  // which frees the registers for these
  Row::Two rows[kBands];
#pragma unroll
  for (int band = 0; band < kBands; ++band) rows[band] = shared.rows[4 * band + lane_index() % 4];
  wgmma_wait<0>();
#pragma unroll
  for (int4& count : counts) pin(count);
  auto sum_of = [&](int band, float4 plus) { return values_of(counts[band], rows[band], units, plus); };
  return send_or_store(places, shared, warp, sum_of);
}

// Half a step at a time.
template <bool kHuge>
DEVICE void multiply_bf16(Shared& shared, const StepsOfB& b, int arrived, float4 (&sums)[kBands]) {
#pragma unroll 1
  for (int step = 0; step < kSteps; ++step) {
    if (step >= arrived) wait_for_next_copies<kSteps>();
    const BlocksOfB codes = b.at(step);
#pragma unroll
    for (int slice = 0; slice < 8; slice += 4) {
      Pair operands[4][4];
#pragma unroll
      for (int i = 0; i < 4; ++i) dequantise<kHuge>(codes, slice + i, operands[i]);
#pragma unroll
      for (int i = 0; i < 16; ++i) pin(operands[i / 4][i % 4]);
      wgmma_begin();
#pragma unroll
      for (int i = 0; i < 4; ++i) wgmma<kBands>(sums, operands[i], shared.descriptor(step, slice + i));
      wgmma_commit();
      wgmma_wait<1>();
    }
  }
  wgmma_wait<0>();
#pragma unroll
  for (float4& sum : sums) pin(sum);
}

// The code that normally runs is in one piece, and the same for all warps. In several pieces it is slower.
__global__ void __cluster_dims__(kSplit) __launch_bounds__(kWarps * 32, 1) gemm_int8(Gemm gemm) {
  gemm.blocks = kBlocks;
  Shared& shared = shared_memory<Shared>();
  const unsigned warp = warp_index(), group = warp / 4;
  const bool multiplies = kMultipliers == kWarps || warp < kMultipliers;
  const RowsOfA rows(gemm, shared, warp);
  StepsOfB b;
  if (!multiplies) {  // these go first
    rows.fetch(kGroups == 3 ? 0 : group - kGroups);
    cluster_arrive_after_barrier_init();
    b.windows.is_outside = false;
    wait_for_copy_groups<0>();
  } else {
    b.chunks = shared.b[warp];
    b.tile = TileOfB(gemm, within(tile_in_c(warp), gemm.tiles));
    b.windows = fetch_rows_and_tile(gemm, shared, rows, warp, b.tile.tile);
  }
  cluster_wait();
  const bool has_bytes = quantise_to_bytes(shared, warp, b.windows.is_outside);
  const bool is_prepared = multiplies && has_bytes && (group < kEager || !wait_and_check_failure(shared));
  if (is_prepared) b.prepare();

  if (__builtin_expect(!has_bytes || wait_and_check_failure(shared), false)) {
    quantise_to_bf16(gemm, shared, warp, has_bytes);
    if (!multiplies) return;
    float4 sums[kBands] = {};
    if (any_in_warpgroup(b.windows.is_huge(), warp)) multiply_bf16<true>(shared, b, is_prepared * kAhead, sums);
    else multiply_bf16<false>(shared, b, is_prepared * kAhead, sums);
    auto sum_of = [&](int band, float4 plus) {
      add(plus, sums[band]);
      return plus;
    };
    if (!send_or_store(PlacesInC(gemm, tile_in_c(warp)), shared, warp, sum_of)) return;
  } else if (__builtin_expect(!multiplies || !multiply_bytes(gemm, shared, warp, b), true)) {
    return;
  }
#pragma unroll 1
  for (int band = kBands - halves_kept(group) * kHalfBands; band < kBands; ++band)
    compute_fragment(gemm, row_in_c(band * kBandRows) / kBandRows, tile_in_c(warp));
}

size_t workspace_size(const Gemm&) { return 0; }

cudaError_t run(const Gemm& gemm, void*) {
  if (gemm.blocks != kBlocks) return run_any_k(gemm);
  const dim3 grid(kSplit, ceil_div(gemm.tiles, kMultipliers), ceil_div(gemm.m, kRows));
  return launch(gemm_int8, grid, kWarps * 32, sizeof(Shared), {}, gemm);
}
