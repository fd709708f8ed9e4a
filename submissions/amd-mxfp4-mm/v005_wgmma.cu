// One launch: some warps quantise A into shared memory while the others multiply it with wgmma.
// A is fetched kLead rounds before it is quantised, at the start of a round or at its end.
constexpr int kTileM = 64;           // tune: 16, 32, 64, 128
constexpr int kGroups = 3;           // tune: 1, 2, 3, 4
constexpr int kSplit = 2;            // tune: 1, 2, 3, 4, 7
constexpr int kStages = 4;           // tune: 3, 4
constexpr int kLead = 2;             // tune: 1, 2, 3
constexpr bool kFetchFirst = false;  // tune: true, false
constexpr int kAhead = 2;            // tune: 1, 2, 3
constexpr int kBatch = 2;            // tune: 1, 2, 4
constexpr int kQuantisers = 8;       // tune: 4, 8
constexpr bool kSwizzle = true;      // tune: true, false
constexpr int kSharers = 1;

#include "cuda/warpgroup_gemm.cuh"

constexpr int kWarps = kMultipliers + kQuantisers, kPatchesPerWarp = 2 * kBands / kQuantisers;
static_assert(kPatchesPerWarp * kQuantisers == 2 * kBands, "the quantising warps must share a chunk's patches equally");
static_assert(kLead < kStages, "the ring needs a stage for each round that is fetched ahead, and one more");

// A is copied into the patch that it will become.
DEVICE StagedA& raw(Patch& patch) { return reinterpret_cast<StagedA&>(patch); }

template <typename Work>
DEVICE void for_each_patch(Patches& patches, unsigned warp, Work work) {
#pragma unroll
  for (int i = 0; i < kPatchesPerWarp; ++i) {
    const unsigned step = (i * kQuantisers + warp) / kBands, band = (i * kQuantisers + warp) % kBands;
    work(patches.of[step][band], step, band);
  }
}

DEVICE void fetch_a(const Gemm& gemm, const Part& part, Shared& shared, unsigned warp, unsigned round) {
  if (round < part.rounds) {
    shared.wait_until_free(round);
    for_each_patch(shared.a[round % kStages], warp, [&](Patch& patch, unsigned step, unsigned band) {
      raw(patch).fetch(gemm, part.first_band + band, 2 * (part.first_chunk + round) + step);
    });
  }
  close_copy_group();
}

DEVICE void quantise_part(const Gemm& gemm, const Part& part, Shared& shared, unsigned warp) {
  const unsigned lane = lane_index();
#pragma unroll
  for (int round = 1; round < kLead; ++round) fetch_a(gemm, part, shared, warp, round);
#pragma unroll 1
  for (unsigned round = 0; round < part.rounds; ++round) {
    wait_for_copy_groups<kLead - 1>();
    if (kFetchFirst) fetch_a(gemm, part, shared, warp, round + kLead);
    for_each_patch(shared.a[round % kStages], warp, [&](Patch& patch, unsigned, unsigned) {
      const BlockOfA block = quantised(raw(patch).read());
      __syncwarp();
#pragma unroll
      for (int i = 0; i < 4; ++i)
        store_matrices(&patch.units[Patch::index(lane % 8, 4 * i + lane / 8)], block.words[i]);
    });
    show_stores_to_wgmma();
    __syncwarp();
    if (lane == 0) barrier_arrive(&shared.filled[round % kStages]);
    if (!kFetchFirst) fetch_a(gemm, part, shared, warp, round + kLead);
  }
}

__global__ void __launch_bounds__(kWarps * 32, 1) fused(Gemm gemm) {
  warpgroup_gemm(
      gemm, kQuantisers, [&](const Part& part, Shared& shared, unsigned warp) { fetch_a(gemm, part, shared, warp, 0); },
      [&](const Part& part, Shared& shared, unsigned warp) { quantise_part(gemm, part, shared, warp); });
}

size_t workspace_size(const Gemm&) { return 0; }

cudaError_t run(const Gemm& gemm, void*) {
  return launch(fused, Part::grid(gemm), kWarps * 32, sizeof(Shared), {kSplit}, gemm);
}
