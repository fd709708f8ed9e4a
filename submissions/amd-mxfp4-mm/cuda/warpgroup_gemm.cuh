// The multiplying half of the wgmma variants, which differ in how quantised A reaches shared memory.
// The including file first defines kTileM, kGroupsN, kGroupsK, kSplit, kAhead and kSwizzle.
//
// A thread block takes kTileM rows of A, 64 kGroupsN rows of B and one of kSplit parts of k, in
// rounds of kGroupsK steps. Each multiplying warp fetches its own tile of B, kAhead rounds early,
// and dequantises it into the register operand. The warps after them fill a ring of stages with A.
#pragma once
#include "async.cuh"
#include "launch.cuh"
#include "quantise.cuh"
#include "reduce.cuh"
#include "staged.cuh"

constexpr int kBands = kTileM / kBandRows, kBlockTiles = 4 * kGroupsN, kMultipliers = kBlockTiles * kGroupsK;
constexpr int kStages = kAhead + 2;  // one more being quantised, and one being multiplied

// One step of one band of quantised A, as wgmma reads it: 16 units of 16 bytes for each row.
// Unit 4 i + j holds pair j of word i of each of the step's 4 blocks.
struct Patch {
  uint4 units[kBandRows * 16];

  DEVICE uint4* at(int row, int unit) {
    return &units[kSwizzle ? unit / 8 * 64 + row * 8 + (unit % 8 ^ row) : unit * 8 + row];
  }

  // For slice 0..7 of this patch and of the bands after it. Its fields count in units.
  DEVICE uint64_t descriptor(int slice) {
    constexpr uint64_t kNextAlongK = kSwizzle ? 1 : 8, kNextBand = sizeof(Patch) / 16;
    constexpr uint64_t kFixed = uint64_t(kSwizzle) << 62 | kNextBand << 32 | kNextAlongK << 16;
    return kFixed | ((shared_address(units) & 0x3FFFF) / 16 + uint32_t(at(0, 2 * slice) - units));
  }
};

struct Shared {
  Patch a[kStages][kGroupsK][kBands];
  StagedB b[kMultipliers][kAhead + 1];
  Inbox<kBlockTiles * kBands, kGroupsK, kSplit> inbox;
  uint64_t filled[kStages], emptied[kStages];

  DEVICE void open(int fillers) {
    if (threadIdx.x == 0) {
#pragma unroll
      for (int stage = 0; stage < kStages; ++stage) {
        barrier_init(&filled[stage], fillers);
        barrier_init(&emptied[stage], kMultipliers);
      }
    }
    inbox.open();
    __syncthreads();
  }

  DEVICE void wait_until_free(unsigned round) {
    if (round >= kStages) barrier_wait(&emptied[round % kStages], (round / kStages - 1) % 2);
  }
};

// This thread block's part of the work.
struct Part {
  int rounds, first_step, first_tile, first_band;

  DEVICE explicit Part(const Gemm& gemm)
      : rounds(rounds_of(gemm)),
        first_step(blockIdx.x * rounds * kGroupsK),
        first_tile(blockIdx.y * kBlockTiles),
        first_band(blockIdx.z * kBands) {}

  static __host__ __device__ int rounds_of(const Gemm& gemm) {
    return ceil_div(gemm.blocks, kStepBlocks * kGroupsK * kSplit);
  }
  static dim3 grid(const Gemm& gemm) {
    return dim3(kSplit, ceil_div(gemm.tiles, kBlockTiles), ceil_div(gemm.m, kTileM));
  }
};

DEVICE void multiply_part(const Gemm& gemm, const Part& part, Shared& shared, unsigned warp) {
  const unsigned own_tile = warp % kBlockTiles, group_k = warp / kBlockTiles, lane = lane_index();
  const unsigned first_step = part.first_step + group_k;
  const TileOfB tile(gemm, part.first_tile + own_tile);

  auto fetch = [&](unsigned round) {
    if (round < part.rounds) tile.fetch(shared.b[warp][round % (kAhead + 1)], first_step + round * kGroupsK);
    close_copy_group();
  };
#pragma unroll
  for (int round = 0; round < kAhead; ++round) fetch(round);

  float4 sums[kBands] = {};
#pragma unroll 1
  for (unsigned round = 0; round < part.rounds; ++round) {
    wait_for_copy_groups<kAhead - 1>();
    const BlocksOfB b = tile.read(shared.b[warp][round % (kAhead + 1)], first_step + round * kGroupsK);
    fetch(round + kAhead);

    Operands operands(b);
#pragma unroll
    for (int i = 0; i < 32; ++i) pin(operands.slices[i / 4][i % 4]);
    barrier_wait(&shared.filled[round % kStages], round / kStages % 2);
    wgmma_begin();
    constexpr int kBandsAtOnce = kBands < 8 ? kBands : 8;
#pragma unroll
    for (int slice = 0; slice < 8; ++slice)
#pragma unroll
      for (int band = 0; band < kBands; band += kBandsAtOnce)
        wgmma<kBandsAtOnce>(sums + band, operands.slices[slice],
                            shared.a[round % kStages][group_k][band].descriptor(slice));
    wgmma_finish();
#pragma unroll
    for (float4& sum : sums) pin(sum);
    if (lane == 0) barrier_arrive(&shared.emptied[round % kStages]);
  }

  shared.inbox.wait_for_peers_to_open();
#pragma unroll
  for (int band = 0; band < kBands; ++band) shared.inbox.send(sums[band], own_tile * kBands + band, group_k);
}

// `fill` runs in the warps after the multipliers, and is given the warp's number among them.
template <int kWarps, typename Fill>
DEVICE void warpgroup_gemm(const Gemm& gemm, int fillers, Fill fill) {
  Shared& shared = shared_memory<Shared>();
  const Part part(gemm);
  const int warp = warp_index();
  shared.open(fillers);
  if (warp < kMultipliers) {
    multiply_part(gemm, part, shared, warp);
  } else {
    fill(part, shared, warp - kMultipliers);
    shared.inbox.wait_for_peers_to_open();
  }
  shared.inbox.template collect<kWarps>([&](float4 total, unsigned fragment) {
    gemm.store(total, part.first_band + fragment % kBands, part.first_tile + fragment / kBands);
  });
}
