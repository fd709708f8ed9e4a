// Split-K for a small m. A thread block takes 16 rows of A, some tiles of B and one part of k.
//
// In a pass it issues every load, quantises its slice of A into shared memory while B is still on
// its way, and multiplies. The knobs are meant to cover k in one pass; a longer k takes several.
#include "cuda/launch.cuh"
#include "cuda/quantise.cuh"
#include "cuda/workspace.cuh"

constexpr int kWarpsN = 4;          // tune: 1, 2, 3, 4, 6, 8, 9, 12
constexpr int kTiles = 1;           // tune: 1, 2
constexpr int kWarpsK = 2;          // tune: 1, 2, 4, 7
constexpr int kSteps = 7;           // tune: 1, 2, 4, 5, 7
constexpr int kSplit = 4;           // tune: 2, 3, 4, 6, 7, 8
constexpr bool kEvictFirst = true;  // tune: true, false
// How the thread blocks of a split meet: 0 in a cluster, 1 through a workspace, 2 by atomic adds.
constexpr int kReduction = 0;  // tune: 0, 1, 2

constexpr int kBands = 2;
constexpr int kWarps = kWarpsN * kWarpsK, kBlockTiles = kWarpsN * kTiles, kPassSteps = kWarpsK * kSteps;
constexpr int kFragments = kBlockTiles * kBands, kCluster = kReduction == 0 ? kSplit : 1;
// One step of one band is a warp's share of quantising at a time.
constexpr int kShares = kPassSteps * kBands, kSharesPerWarp = ceil_div(kShares, kWarps);
using FragmentMeeting = Meeting<kSplit, kReduction == 2>;

struct Shared {
  uint4 a[kShares][4][32];  // [step][band][word][lane]: a lane reads what the same lane of any warp wrote
  Inbox<kFragments, kWarpsK, kCluster> inbox;
};

__global__ void __launch_bounds__(kWarps * 32) split_k(Gemm gemm, FragmentMeeting* meetings) {
  Shared& shared = shared_memory<Shared>();
  const int warp = warp_index(), warp_n = warp % kWarpsN, warp_k = warp / kWarpsN;
  const int first_tile = blockIdx.y * kBlockTiles, first_band = blockIdx.z * kBands;
  const uint64_t policy = l2_policy<kEvictFirst>();
  shared.inbox.open();

  float4 sums[kTiles][kBands] = {};
  for (int first_step = blockIdx.x * kPassSteps;;) {
    BlockOfA raw[kSharesPerWarp];
#pragma unroll
    for (int i = 0; i < kSharesPerWarp; ++i) {
      int share = warp + i * kWarps;
      if (share < kShares) raw[i].load(gemm, first_band + share % kBands, first_step + share / kBands);
    }
    BlocksOfB b[kSteps][kTiles];
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        b[step][tile].load(gemm, first_tile + warp_n * kTiles + tile, first_step + warp_k * kSteps + step, policy);

#pragma unroll
    for (int i = 0; i < kSharesPerWarp; ++i) {
      int share = warp + i * kWarps;
      if (share >= kShares) break;
      quantise(raw[i]);
#pragma unroll
      for (int word = 0; word < 4; ++word) shared.a[share][word][lane_index()] = raw[i].words[word];
    }
    __syncthreads();

#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      BlockOfA a[kBands];
#pragma unroll
      for (int band = 0; band < kBands; ++band)
#pragma unroll
        for (int word = 0; word < 4; ++word)
          a[band].words[word] = shared.a[(warp_k * kSteps + step) * kBands + band][word][lane_index()];
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) multiply(b[step][tile], a, sums[tile]);
    }

    first_step += kSplit * kPassSteps;
    if (first_step * kStepBlocks >= gemm.blocks) break;
    __syncthreads();
  }

  shared.inbox.wait_for_peers_to_open();
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile)
#pragma unroll
    for (int band = 0; band < kBands; ++band)
      shared.inbox.send(sums[tile][band], (warp_n * kTiles + tile) * kBands + band, warp_k);
  shared.inbox.collect<kWarps>([&](float4 total, int fragment) {
    FragmentMeeting* meeting = meetings + (blockIdx.z * gridDim.y + blockIdx.y) * kFragments + fragment;
    if (kReduction == 0 || meeting->join(total, blockIdx.x))
      gemm.store(total, first_band + fragment % kBands, first_tile + fragment / kBands);
  });
}

dim3 grid_for(const Gemm& gemm) {
  return dim3(kSplit, ceil_div(gemm.tiles, kBlockTiles), ceil_div(gemm.m, kBands * kBandRows));
}

size_t workspace_size(const Gemm& gemm) {
  return kReduction == 0 ? 0 : sizeof(FragmentMeeting) * kFragments * grid_for(gemm).y * grid_for(gemm).z;
}

cudaError_t run(const Gemm& gemm, void* workspace) {
  return launch(split_k, grid_for(gemm), kWarps * 32, sizeof(Shared), {kCluster}, gemm,
                static_cast<FragmentMeeting*>(workspace));
}
