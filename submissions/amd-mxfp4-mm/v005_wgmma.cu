// One launch: some warps quantise A into shared memory while the others multiply it with wgmma.
constexpr int kTileM = 64;          // tune: 16, 32, 64, 128
constexpr int kGroupsN = 3;         // tune: 1, 2, 3, 4
constexpr int kGroupsK = 1;         // tune: 1, 2, 4
constexpr int kSplit = 2;           // tune: 1, 2, 3, 4, 7, 8
constexpr int kAhead = 2;           // tune: 1, 2, 3, 4, 6
constexpr int kQuantisers = 8;      // tune: 2, 4, 8
constexpr bool kSwizzle = true;     // tune: true, false

#include "cuda/warpgroup_gemm.cuh"

constexpr int kWarps = kMultipliers + kQuantisers, kPatchesPerWarp = kGroupsK * kBands / kQuantisers;
static_assert(kPatchesPerWarp * kQuantisers == kGroupsK * kBands);

// A is copied into the patch that it will become.
DEVICE StagedA& raw(Patch& patch) { return reinterpret_cast<StagedA&>(patch); }

DEVICE void quantise_part(const Gemm& gemm, const Part& part, Shared& shared, unsigned warp) {
  const unsigned lane = lane_index();
  auto for_each_patch = [&](unsigned round, auto work) {
#pragma unroll
    for (int i = 0; i < kPatchesPerWarp; ++i) {
      unsigned patch = warp * kPatchesPerWarp + i, group_k = patch / kBands, band = patch % kBands;
      work(shared.a[round % kStages][group_k][band], part.first_band + band,
           part.first_step + round * kGroupsK + group_k);
    }
  };
  auto fetch = [&](unsigned round) {
    if (round < part.rounds) {
      shared.wait_until_free(round);
      for_each_patch(round, [&](Patch& patch, int band, int step) { raw(patch).fetch(gemm, band, step); });
    }
    close_copy_group();
  };
#pragma unroll
  for (int round = 0; round < kAhead; ++round) fetch(round);

#pragma unroll 1
  for (unsigned round = 0; round < part.rounds; ++round) {
    wait_for_copy_groups<kAhead - 1>();
    for_each_patch(round, [&](Patch& patch, int, int) {
      BlockOfA block = raw(patch).read();
      quantise(block);
      __syncwarp();
#pragma unroll
      for (int i = 0; i < 4; ++i) store_matrices(patch.at(lane % 8, 4 * i + lane / 8), block.words[i]);
    });
    show_stores_to_wgmma();
    __syncwarp();
    if (lane == 0) barrier_arrive(&shared.filled[round % kStages]);
    fetch(round + kAhead);
  }
}

__global__ void __launch_bounds__(kWarps * 32, 1) fused(Gemm gemm) {
  warpgroup_gemm<kWarps>(gemm, kQuantisers, [&](const Part& part, Shared& shared, int warp) {
    quantise_part(gemm, part, shared, warp);
  });
}

size_t workspace_size(const Gemm&) { return 0; }

cudaError_t run(const Gemm& gemm, void*) {
  return launch(fused, Part::grid(gemm), kWarps * 32, sizeof(Shared), {kSplit}, gemm);
}
