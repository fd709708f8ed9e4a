// One launch on the int8 tensor cores, with all of a thread block's operands on their way from the start.
//
// A thread block takes kBands bands of A, 4 kGroups tiles of B and one of kSplit parts of k. Each quantising warp
// turns some steps of one band into bytes, in place. Each multiplying warp fetches one tile, and multiplies it
// step by step as it arrives. The parts of k are a cluster, in which each thread block stores some of the bands.
//
// k must be 256 kChunks kSplit, which makes every stride a constant. Beyond the last row or tile, the first is
// read again. A warp that meets a scale outside the window of cuda/int8.cuh does its work again in bf16, straight
// from global memory, and any other k is done wholly in that way. It is as exact, and several times slower.
constexpr int kBands = 8;         // tune: 1, 2, 4, 8
constexpr int kGroups = 3;        // tune: 1, 2, 3
constexpr int kSplit = 2;         // tune: 1, 2
constexpr int kChunks = 3;        // tune: 1, 2, 3, 4
constexpr int kWarpsPerBand = 1;  // tune: 1, 2, 4
// The steps that a warp quantises at once.
constexpr int kBatch = 2;         // tune: 1, 2
// The steps of B that are asked for beside A. The rest come after all of A, which has more work ahead of it.
constexpr int kEarlySteps = 0;    // tune: 0, 1, 2, 4

#include "cuda/int8.cuh"
#include "cuda/launch.cuh"
#include "cuda/staged.cuh"

constexpr int kSteps = 2 * kChunks, kBlocks = kSplit * kSteps * kStepBlocks, kOwnBands = kBands / kSplit;
constexpr int kMultipliers = 4 * kGroups, kQuantisers = kBands * kWarpsPerBand, kWarps = kMultipliers + kQuantisers;
constexpr int kBatches = kSteps / kBatch, kTurns = kBatches / kWarpsPerBand;
// Added to a sum that means nothing, which tells the peer too. It is far above any real one, even with its bias.
constexpr int kSpoilt = 1 << 29;
static_assert(kTurns * kWarpsPerBand * kBatch == kSteps && kOwnBands * kSplit == kBands);
static_assert(kBatches <= kMultipliers && kEarlySteps <= kSteps);

struct Shared {
  StagedA a[kSteps][kBands];  // once quantised, the first half of each is [8 words of a block][8 rows][4 blocks]
  StagedB<2> b[kMultipliers][kChunks];
  float4 inbox[kSplit > 1 ? kMultipliers : 1][kOwnBands][32];  // holds the bits of ints
  int biases[kWarpsPerBand][kBands * kBandRows];
  uint64_t quantised[kBatches], delivered[kMultipliers];
  bool a_is_outside[kQuantisers];

  // For wgmma. Its fields count 16 bytes: to the next band, to the next word of the blocks, and to the start.
  DEVICE uint64_t descriptor() const {
    return uint64_t(sizeof(StagedA) / 16) << 32 | kBandRows << 16 | (shared_address(a) & 0x3FFFF) / 16;
  }
  static constexpr __device__ int offset(int step, int slice) {
    return step * sizeof(a[0]) / 16 + 2 * slice * kBandRows;
  }
};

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

// ---- Quantising warps, which take every kWarpsPerBand-th batch from `first` ----

DEVICE void fetch_band(const Gemm& gemm, Shared& shared, unsigned band, unsigned first) {
  const unsigned lane = lane_index(), row = band_in_a(band) * kBandRows + lane / 16;
  const uint4* sources[4];
#pragma unroll
  for (int i = 0; i < 4; ++i)
    sources[i] = gemm.a_at(within(row + 2 * i, gemm.m), 0) + ((first_step() + first * kBatch) * 16 + lane % 16);
  uint4* place = shared.a[first * kBatch][band].at(lane / 4, lane % 4);
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
#pragma unroll
    for (int i = 0; i < 4 * kBatch; ++i) {
      const int later = turn * kWarpsPerBand * kBatch + i / 4;
      copy_async(place + Shared::offset(later, 0) + 32 * (i % 4), sources[i % 4] + 16 * later, true);
    }
    close_copy_group();
  }
}

// Also leaves each row's bias, and whether any scale was outside the window.
DEVICE void quantise_band(Shared& shared, unsigned band, unsigned first) {
  const unsigned lane = lane_index();
  int sum = 0;
  bool is_outside = false;
#pragma unroll 1
  for (int turn = 0; turn < kTurns; ++turn) {
    const unsigned batch = first + turn * kWarpsPerBand;
    wait_for_next_copies<kTurns>();
    BlockOfA blocks[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) blocks[i] = shared.a[batch * kBatch + i][band].read();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const BytesOfA bytes(blocks[i]);
      uint4* patch = shared.a[batch * kBatch + i][band].words;
      store_matrices(patch + lane, bytes.words[0]);
      store_matrices(patch + 32 + lane, bytes.words[1]);
      sum = bytes.plus_sum(sum);
      is_outside |= bytes.is_outside;
    }
    if (turn == kTurns - 1) {
      sum += __shfl_xor_sync(~0u, sum, 1);
      sum += __shfl_xor_sync(~0u, sum, 2);
      is_outside = __any_sync(~0u, is_outside);
      if (lane % 4 == 0) shared.biases[first][band * kBandRows + lane_row()] = sum * kBias;
      if (lane == 0) shared.a_is_outside[first * kBands + band] = is_outside;
    }
    show_stores_to_wgmma();
    __syncwarp();
    // Each lane that wrote a bias arrives, since racecheck does not count one lane's arrival for the others.
    if (lane % 4 == 0) barrier_arrive(&shared.quantised[batch]);
  }
}

// ---- Multiplying warps ----

DEVICE void fetch_steps(const Gemm& gemm, StagedB<2> (&staged)[kChunks], unsigned tile, int first, int last) {
  const unsigned lane = lane_index();
  const uint4* codes = gemm.b_at(tile, first_step() * kStepBlocks) + lane;
  const ScalePiece* scales = gemm.scales_at(tile, first_step() / 2);
#pragma unroll
  for (int step = first; step < last; ++step) {
    StagedB<2>& chunk = staged[step / 2];
#pragma unroll
    for (int i = 0; i < 2; ++i)
      copy_async(chunk.at(step % 2, 2 * i + lane / 16, lane % 16), codes + 64 * step + 32 * i, true);
    if (step % 2 == 0) copy_async(chunk.scales.row_pairs[0] + lane, scales[step / 2].row_pairs[0] + lane, true);
    close_copy_group();
  }
}

// The tensor cores work on one step while the next is unpacked. Returns whether the sums mean nothing.
DEVICE bool multiply_tile(Shared& shared, unsigned warp, const TileOfB& tile, int4 (&sums)[kBands]) {
  auto arrived = [&](int step) {
    wait_for_next_copies<kSteps>();
    return tile.read(shared.b[warp][step / 2], step % 2);
  };
  uint32_t outside = 0;
  BlocksOfB b = arrived(0);
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    uint32_t slices[4][4];
    unpack(b, slices);
    outside |= outside_window(b);
#pragma unroll
    for (int i = 0; i < 16; ++i) pin(slices[i / 4][i % 4]);
    if (step + 1 < kSteps) b = arrived(step + 1);
    if (step % kBatch == 0) barrier_wait(&shared.quantised[step / kBatch], 0);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < 4; ++i) wgmma(sums, slices[i], shared.descriptor() + Shared::offset(step, i));
    wgmma_commit();
    wgmma_wait<1>();
  }
  return __any_sync(~0u, outside | shared.a_is_outside[lane_index() % kQuantisers]);
}

// Ends the multiplying, and swaps half of the sums with the peer. The first kOwnBands are then whole.
DEVICE void add_up(Shared& shared, unsigned warp, bool is_outside, int4 (&sums)[kBands]) {
  int2 biases[kBands] = {};
#pragma unroll
  for (int i = 0; i < kBands * kWarpsPerBand; ++i) {
    const int2 pair = reinterpret_cast<int2*>(shared.biases)[4 * i + lane_index() % 4];
    biases[i % kBands] = {biases[i % kBands].x + pair.x, biases[i % kBands].y + pair.y};
  }
  if (is_outside) biases[0].x = biases[kOwnBands % kBands].x = -kSpoilt;
  if (kSplit > 1) cluster_wait();
  wgmma_wait<0>();
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    int4& sum = sums[band];
    pin(sum);
    sum = {sum.x - biases[band].x, sum.y - biases[band].y, sum.z - biases[band].x, sum.w - biases[band].y};
  }
  if constexpr (kSplit > 1) {
    float4(&inbox)[kOwnBands][32] = shared.inbox[warp];
#pragma unroll
    for (int band = kOwnBands; band < kBands; ++band)
      store_in_peer(&inbox[band - kOwnBands][lane_index()], reinterpret_cast<float4&>(sums[band]),
                    &shared.delivered[warp], blockIdx.x ^ 1);
    barrier_wait(&shared.delivered[warp], 0);
#pragma unroll
    for (int band = 0; band < kOwnBands; ++band) {
      const int4 own = sums[band], other = reinterpret_cast<int4&>(inbox[band][lane_index()]);
      sums[band] = {own.x + other.x, own.y + other.y, own.z + other.z, own.w + other.w};
    }
  }
}

// One fragment of C, for any scales and any k.
DEVICE void store_in_bf16(const Gemm& gemm, unsigned band, unsigned tile) {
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

DEVICE void store_sums(const Gemm& gemm, unsigned tile, const int4 (&sums)[kBands]) {
  if (__builtin_expect(__any_sync(~0u, sums[0].x > kSpoilt / 2), false)) {
#pragma unroll 1
    for (int band = 0; band < kOwnBands; ++band) store_in_bf16(gemm, band_in_a(band), tile);
    return;
  }
  // As `Gemm::store`, with one address for all bands, since nothing else runs by now to hide the arithmetic.
  const unsigned first_row = band_in_a(0) * kBandRows + lane_index() % 4 * 2, width = gemm.tiles * (kTileColumns / 2);
  Pair* place = gemm.c + size_t(first_row) * width + (tile * (kTileColumns / 2) + lane_row());
  const int rows = tile < gemm.tiles ? gemm.m - first_row : 0;
#pragma unroll
  for (int i = 0; i < 2 * kOwnBands; ++i) {
    const int4 sum = sums[i / 2];
    const int row = i / 2 * kBandRows + i % 2;
    store_if(row < rows, place + size_t(width) * row, i % 2 ? in_bf16(sum.y, sum.w) : in_bf16(sum.x, sum.z));
  }
}

__global__ void __cluster_dims__(kSplit) __launch_bounds__(kWarps * 32, 1) in_bytes(Gemm gemm) {
  gemm.blocks = kBlocks;
  Shared& shared = shared_memory<Shared>();
  const unsigned warp = warp_index(), own_tile = blockIdx.y * kMultipliers + warp;
  const unsigned band = (warp - kMultipliers) % kBands, first = (warp - kMultipliers) / kBands % kWarpsPerBand;
  const TileOfB tile(gemm, within(own_tile, gemm.tiles));
  if (warp >= kMultipliers) {
    fetch_band(gemm, shared, band, first);
  } else {
    if (elect_one()) {
      if (warp < kBatches) barrier_init(&shared.quantised[warp], kBands * kBandRows);
      if (kSplit > 1) barrier_init(&shared.delivered[warp], 1);
      if (kSplit > 1) barrier_arrive_expecting(&shared.delivered[warp], sizeof(shared.inbox[0]));
    }
    fetch_steps(gemm, shared.b[warp], tile.tile, 0, kEarlySteps);
  }
  if (kSplit > 1) cluster_arrive_after_barrier_init();
  __syncthreads();
  if (warp >= kMultipliers) return quantise_band(shared, band, first);
  fetch_steps(gemm, shared.b[warp], tile.tile, kEarlySteps, kSteps);
  int4 sums[kBands] = {};
  add_up(shared, warp, multiply_tile(shared, warp, tile, sums), sums);
  store_sums(gemm, own_tile, sums);
}

__global__ void any_k(Gemm gemm) { store_in_bf16(gemm, blockIdx.x / gemm.tiles, blockIdx.x % gemm.tiles); }

size_t workspace_size(const Gemm&) { return 0; }

cudaError_t run(const Gemm& gemm, void*) {
  if (gemm.blocks != kBlocks) return launch(any_k, gemm.tiles * ceil_div(gemm.m, kBandRows), 32, 0, {}, gemm);
  const dim3 grid(kSplit, ceil_div(gemm.tiles, kMultipliers), ceil_div(gemm.m, kBands * kBandRows));
  return launch(in_bytes, grid, kWarps * 32, sizeof(Shared), {}, gemm);
}
