// Two launches: the first quantises A once, into patches in global memory. In the second, one thread
// has TMA copy the patches in while the others fetch B.
// With kSharers thread blocks on the same rows, each copies a share and multicasts it to them all.
constexpr int kTileM = 64;       // tune: 32, 64, 128
constexpr int kGroups = 3;       // tune: 1, 2, 3, 4
constexpr int kSplit = 2;        // tune: 1, 2, 3, 4
constexpr int kSharers = 1;      // tune: 1, 2
constexpr int kStages = 3;       // tune: 2, 3, 4
constexpr int kAhead = 1;        // tune: 1, 2, 3, 4
constexpr int kBatch = 4;        // tune: 1, 2, 4, 8
constexpr bool kSwizzle = true;

#include "cuda/warpgroup_gemm.cuh"

constexpr int kWarps = kMultipliers + 1, kQuantisers = 4;

// The workspace is [tile of rows][chunk], and each warp makes one patch of it.
__global__ void __launch_bounds__(kQuantisers * 32) quantise_a(Gemm gemm, Patches* workspace) {
  __shared__ StagedA staged[kQuantisers];
  const unsigned warp = threadIdx.x / 32, lane = lane_index();
  const unsigned index = blockIdx.x * kQuantisers + warp, step = index / kBands, band = index % kBands;
  staged[warp].fetch(gemm, blockIdx.y * kBands + band, step);
  close_copy_group();
  wait_for_copy_groups<0>();
  const BlockOfA block = quantised(staged[warp].read());
  __syncwarp();
  uint4* units = staged[warp].words;
#pragma unroll
  for (int i = 0; i < 4; ++i) store_matrices(&units[Patch::index(lane % 8, 4 * i + lane / 8)], block.words[i]);
  __syncwarp();
  Patch& patch = workspace[blockIdx.y * gemm.chunks() + step / 2].of[step % 2][band];
#pragma unroll
  for (int i = 0; i < 4; ++i) patch.units[32 * i + lane] = units[32 * i + lane];
}

__global__ void __launch_bounds__(kWarps * 32, 1) multiply_quantised(Gemm gemm, Patches* workspace) {
  warpgroup_gemm(gemm, 1, [](auto&&...) {}, [&](const Part& part, Shared& shared, unsigned) {
    constexpr int kShare = sizeof(Patches) / kSharers;
    const Patches* chunks = workspace + (blockIdx.z * gemm.chunks() + part.first_chunk);
    const uint16_t sharers = 1 << Part::rank(blockIdx.x, 0) | 1 << Part::rank(blockIdx.x, 1);
    const bool leads = elect_one();
    for (unsigned round = 0; leads && round < part.rounds; ++round) {
      auto* source = reinterpret_cast<const char*>(chunks + round) + Part::sharer() * kShare;
      auto* place = reinterpret_cast<char*>(&shared.a[round % kStages]) + Part::sharer() * kShare;
      uint64_t* filled = &shared.filled[round % kStages];
      shared.wait_until_free(round);
      barrier_arrive_expecting(filled, sizeof(Patches));
      if (kSharers == 1) copy_bulk(place, source, kShare, filled);
      else multicast_bulk(place, source, kShare, filled, sharers);
    }
  });
}

size_t workspace_size(const Gemm& gemm) { return sizeof(Patches) * gemm.chunks() * Part::grid(gemm).z; }

cudaError_t run(const Gemm& gemm, void* memory) {
  Patches* workspace = static_cast<Patches*>(memory);
  dim3 grid = Part::grid(gemm), patch_grid(gemm.chunks() * 2 * kBands / kQuantisers, grid.z);
  if (cudaError_t error = launch(quantise_a, patch_grid, kQuantisers * 32, 0, {}, gemm, workspace)) return error;
  return launch(multiply_quantised, grid, kWarps * 32, sizeof(Shared), {{kSplit, kSharers}}, gemm, workspace);
}
