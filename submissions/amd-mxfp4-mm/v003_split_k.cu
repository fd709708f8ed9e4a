// Split-K for a small m. A thread block takes 16 rows of A, some tiles of B and one part of k.
//
// In a pass it issues every load, quantises its slice of A into shared memory while B is still on
// its way, and multiplies each step of B as it arrives. The knobs are meant to cover k in one pass;
// a longer k takes several.
#include "cuda/launch.cuh"
#include "cuda/quantise.cuh"
#include "cuda/staged.cuh"
#include "cuda/workspace.cuh"

constexpr int kWarpsN = 9;     // tune: 1, 2, 3, 4, 5, 6, 8, 9, 10, 12
constexpr int kTiles = 1;      // tune: 1, 2, 3
constexpr int kWarpsK = 2;     // tune: 1, 2, 4, 7
constexpr int kPassSteps = 7;  // tune: 7, 8, 10, 14
constexpr int kSplit = 8;      // tune: 4, 6, 7, 8
// How the thread blocks of a split meet: 0 in a cluster, 1 through a workspace, 2 by atomic adds.
constexpr int kReduction = 0;  // tune: 0, 1, 2

constexpr int kBands = 2;
constexpr int kWarps = kWarpsN * kWarpsK, kBlockTiles = kWarpsN * kTiles, kRounds = ceil_div(kPassSteps, kWarpsK);
constexpr int kFragments = kBlockTiles * kBands, kCluster = kReduction == 0 ? kSplit : 1;
// One step of one band is a warp's share of quantising at a time.
constexpr int kShares = kPassSteps * kBands, kSharesPerWarp = ceil_div(kShares, kWarps);
using FragmentMeeting = Meeting<kSplit, kReduction == 2>;

struct Shared {
  StagedA a[kShares];  // [step][band], quantised in place
  StagedB<1> b[kPassSteps][kBlockTiles];
  Inbox<kFragments, kWarpsK, kCluster> inbox;
};

__global__ void __launch_bounds__(kWarps * 32, 1) split_k(Gemm gemm, FragmentMeeting* meetings) {
  Shared& shared = shared_memory<Shared>();
  const unsigned warp = warp_index(), own_tile = warp % kWarpsN * kTiles, warp_k = warp / kWarpsN;
  const int first_tile = blockIdx.y * kBlockTiles, first_band = blockIdx.z * kBands;
  TileOfB tiles[kTiles];

  auto for_each_share = [&](auto work) {
#pragma unroll
    for (int i = 0; i < kSharesPerWarp; ++i)
      if ((i + 1) * kWarps <= kShares || warp + i * kWarps < kShares) work(warp + i * kWarps);
  };
  // One group of copies for A, which goes first, then one for each round of B.
  auto fetch_pass = [&](int first_step) {
    for_each_share([&](unsigned share) {
      shared.a[share].fetch(gemm, first_band + share % kBands, first_step + share / kBands);
    });
    close_copy_group();
    __syncthreads();  // or one warp's A would queue behind another's B, and hold up them all
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) tiles[tile] = TileOfB(gemm, first_tile + own_tile + tile);
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const unsigned step = round * kWarpsK + warp_k;
      if ((round + 1) * kWarpsK <= kPassSteps || step < kPassSteps) {
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) tiles[tile].fetch(shared.b[step][own_tile + tile], first_step + step);
      }
      close_copy_group();
    }
  };
  int first_step = blockIdx.x * kPassSteps;
  fetch_pass(first_step);
  shared.inbox.open();

  float4 sums[kTiles][kBands] = {};
  while (true) {
    wait_for_copy_groups<kRounds>();
    for_each_share([&](unsigned share) { shared.a[share].write(quantised(shared.a[share].read())); });
    __syncthreads();

#pragma unroll 1
    for (unsigned step = warp_k; step < kPassSteps; step += kWarpsK) {
      const BlockOfA a[kBands] = {shared.a[step * kBands].read(), shared.a[step * kBands + 1].read()};
      wait_for_next_copies<kRounds>();
      BlocksOfB b[kTiles];
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        b[tile] = tiles[tile].read(shared.b[step][own_tile + tile], first_step + step);
      multiply(b, a, sums);
    }

    first_step += kSplit * kPassSteps;
    if (first_step * kStepBlocks >= gemm.blocks) break;
    __syncthreads();
    fetch_pass(first_step);
  }

  shared.inbox.wait_for_peers_to_open();
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile)
#pragma unroll
    for (int band = 0; band < kBands; ++band)
      shared.inbox.send(sums[tile][band], (own_tile + tile) * kBands + band, warp_k);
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
