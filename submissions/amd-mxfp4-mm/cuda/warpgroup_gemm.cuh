// The multiplying half of the wgmma variants, which differ in how quantised A reaches shared memory.
// The including file first defines kTileM, kGroups, kSplit, kSharers, kStages, kAhead, kBatch and kSwizzle.
//
// A thread block takes kTileM rows of A, 64 kGroups rows of B and one of kSplit parts of k, a chunk
// in each round. Each multiplying warp fetches its own tile of B, kAhead rounds early, and dequantises
// it into the register operand. The warps after them fill a ring of stages with A. A cluster holds
// all parts of k, for kSharers neighbouring sets of tiles.
#pragma once
#include "launch.cuh"
#include "quantise.cuh"
#include "reduce.cuh"
#include "staged.cuh"

constexpr int kBands = kTileM / kBandRows, kMultipliers = 4 * kGroups;
constexpr bool kInCluster = kSplit * kSharers > 1;

// One step of one band of quantised A, as wgmma reads it: 16 units of 16 bytes for each row.
// Unit 4 i + j holds pair j of word i of each of the step's 4 blocks.
struct Patch {
  uint4 units[kBandRows * 16];

  static constexpr __device__ int index(int row, int unit) {
    return kSwizzle ? unit / 8 * 64 + row * 8 + (unit % 8 ^ row) : unit * 8 + row;
  }
};

// A chunk of quantised A.
struct Patches {
  Patch of[2][kBands];

  // Its fields count in units.
  DEVICE uint64_t descriptor() const {
    constexpr uint64_t kNextAlongK = kSwizzle ? 1 : 8, kNextBand = sizeof(Patch) / 16;
    return uint64_t(kSwizzle) << 62 | kNextBand << 32 | kNextAlongK << 16 | (shared_address(of) & 0x3FFFF) / 16;
  }
  // What to add to it, for slice 0..15 of this band and of those after it.
  static constexpr __device__ int offset(int slice, int band) {
    return (slice / 8 * kBands + band) * (sizeof(Patch) / 16) + Patch::index(0, slice % 8 * 2);
  }
};

// This thread block's part of the work.
struct Part {
  unsigned first_chunk, rounds, first_tile, first_band;

  DEVICE explicit Part(const Gemm& gemm)
      : first_chunk(blockIdx.x * gemm.chunks() / kSplit),
        rounds((blockIdx.x + 1) * gemm.chunks() / kSplit - first_chunk),
        first_tile(blockIdx.y * kMultipliers),
        first_band(blockIdx.z * kBands) {}

  static DEVICE unsigned sharer() { return blockIdx.y % kSharers; }
  static DEVICE unsigned rank(unsigned part, unsigned sharer) { return sharer * kSplit + part; }
  static dim3 grid(const Gemm& gemm) {
    return dim3(kSplit, ceil_div(gemm.tiles, kMultipliers * kSharers) * kSharers, ceil_div(gemm.m, kTileM));
  }
};

struct Shared {
  Patches a[kStages];
  StagedB<2> b[kMultipliers][kAhead];
  // The sums of tile t go to part t % kSplit, whose own stay in registers.
  float4 sums[kSplit > 1 ? ceil_div(kMultipliers, kSplit) * (kSplit - 1) : 1][kBands][32];
  uint64_t filled[kStages], emptied[kStages], summed[ceil_div(kMultipliers, kSplit)];

  DEVICE void open(int fillers) {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
      barrier_init(&filled[stage], fillers);
      barrier_init(&emptied[stage], kMultipliers * kSharers);
    }
#pragma unroll
    for (int slot = 0; kSplit > 1 && slot < ceil_div(kMultipliers, kSplit); ++slot) barrier_init(&summed[slot], 1);
  }

  DEVICE void wait_until_free(unsigned round) {
    if (round >= kStages) barrier_wait(&emptied[round % kStages], (round / kStages - 1) % 2);
  }

  DEVICE void release(unsigned round) {
    uint64_t* barrier = &emptied[round % kStages];
    if (kSharers == 1 && lane_index() == 0) barrier_arrive(barrier);
    if (kSharers > 1 && lane_index() < kSharers) barrier_arrive_in_peer(barrier, Part::rank(blockIdx.x, lane_index()));
  }
};

// The tensor cores work on one batch of slices while the next is dequantised.
template <bool kHuge>
DEVICE void multiply_chunk(const BlocksOfB (&b)[2], uint64_t descriptor, float4 (&sums)[kBands]) {
  constexpr int kBandsAtOnce = kBands < 8 ? kBands : 8;
#pragma unroll
  for (int first = 0; first < 16; first += kBatch) {
    Pair operands[kBatch][4];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      dequantise<kHuge>(b[first / 8], first % 8 + i, operands[i]);
#pragma unroll
      for (Pair& pair : operands[i]) pin(pair);
    }
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
#pragma unroll
      for (int band = 0; band < kBands; band += kBandsAtOnce)
        wgmma<kBandsAtOnce>(sums + band, operands[i], descriptor + Patches::offset(first + i, band));
    wgmma_commit();
    wgmma_wait<1>();
  }
  wgmma_wait<0>();
#pragma unroll
  for (float4& sum : sums) pin(sum);
}

DEVICE void finish_tile(const Gemm& gemm, const Part& part, Shared& shared, unsigned tile, float4 (&sums)[kBands]) {
  if constexpr (kSplit > 1) {
    const unsigned owner = tile % kSplit, slot = tile / kSplit, lane = lane_index();
    auto* inbox = &shared.sums[slot * (kSplit - 1)];
    if (owner != blockIdx.x) {
#pragma unroll
      for (int band = 0; band < kBands; ++band)
        store_in_peer(&inbox[blockIdx.x - (blockIdx.x > owner)][band][lane], sums[band], &shared.summed[slot],
                      Part::rank(owner, Part::sharer()));
      return;
    }
    if (lane == 0) barrier_arrive_expecting(&shared.summed[slot], (kSplit - 1) * sizeof(shared.sums[0]));
    barrier_wait(&shared.summed[slot], 0);
#pragma unroll
    for (int peer = 0; peer < kSplit - 1; ++peer)
#pragma unroll
      for (int band = 0; band < kBands; ++band) add(sums[band], inbox[peer][band][lane]);
  }
#pragma unroll
  for (int band = 0; band < kBands; ++band) gemm.store(sums[band], part.first_band + band, part.first_tile + tile);
}

DEVICE void fetch_round(const TileOfB& tile, const Part& part, unsigned round, StagedB<2>& staged) {
  if (round < part.rounds) tile.fetch(staged, 2 * (part.first_chunk + round));
  close_copy_group();
}

DEVICE void multiply_tile(const Gemm& gemm, const Part& part, Shared& shared, const TileOfB& tile, unsigned warp) {
  float4 sums[kBands] = {};
#pragma unroll 1
  for (unsigned round = 0; round < part.rounds; ++round) {
    StagedB<2>& staged = shared.b[warp][round % kAhead];
    wait_for_copy_groups<kAhead - 1>();
    const BlocksOfB b[2] = {tile.read(staged, 0), tile.read(staged, 1)};
    __syncwarp();
    fetch_round(tile, part, round + kAhead, staged);
    const uint64_t descriptor = shared.a[round % kStages].descriptor();
    const bool huge = any_in_warpgroup(has_huge_scale(b), warp);
    barrier_wait(&shared.filled[round % kStages], round / kStages % 2);
    if (__builtin_expect(huge, false)) multiply_chunk<true>(b, descriptor, sums);
    else multiply_chunk<false>(b, descriptor, sums);
    if (round + kStages < part.rounds) shared.release(round);  // else a peer might be gone by now
  }
  finish_tile(gemm, part, shared, warp, sums);
}

// `begin` and then `fill` run in the warps after the multipliers, and are given the warp's number among
// them. `begin` comes before any load of B, and before the barriers are ready. A stage of A is complete
// when `fillers` have arrived.
template <typename Begin, typename Fill>
DEVICE void warpgroup_gemm(const Gemm& gemm, int fillers, Begin begin, Fill fill) {
  Shared& shared = shared_memory<Shared>();
  const Part part(gemm);
  const unsigned warp = warp_index();
  if (warp >= kMultipliers) begin(part, shared, warp - kMultipliers);
  else if (warp == 0 && elect_one()) shared.open(fillers);
  const TileOfB tile(gemm, part.first_tile + warp);
  if (kInCluster) cluster_arrive_after_barrier_init();
  __syncthreads();
  if (warp < kMultipliers) {
#pragma unroll
    for (int round = 0; round < kAhead; ++round) fetch_round(tile, part, round, shared.b[warp][round]);
  }
  if (kInCluster) cluster_wait();
  if (warp < kMultipliers) multiply_tile(gemm, part, shared, tile, warp);
  else fill(part, shared, warp - kMultipliers);
}
