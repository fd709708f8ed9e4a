// For a short k. A warp takes kBands bands by kTiles tiles over its part of k, wholly in registers.
// A pass covers 512 of k, unrolled, with every load issued before the first use.
#include "cuda/launch.cuh"
#include "cuda/quantise.cuh"
#include "cuda/reduce.cuh"

constexpr int kBands = 1;           // tune: 1, 2, 4
constexpr int kTiles = 1;           // tune: 1, 2, 3, 4
constexpr int kWarpsM = 1;          // tune: 1, 2, 4
constexpr int kWarpsN = 1;          // tune: 1, 2, 4
constexpr int kWarpsK = 4;          // tune: 1, 2, 4

constexpr int kPassSteps = 4, kSteps = kPassSteps / kWarpsK, kWarps = kWarpsM * kWarpsN * kWarpsK;
constexpr int kBlockBands = kWarpsM * kBands, kBlockTiles = kWarpsN * kTiles;
using Shared = Inbox<kBlockBands * kBlockTiles, kWarpsK, 1>;

__global__ void __launch_bounds__(kWarps * 32) direct(Gemm gemm) {
  const int warp = threadIdx.x / 32, warp_k = warp % kWarpsK;
  const int own_tile = warp / kWarpsK % kWarpsN * kTiles, own_band = warp / (kWarpsK * kWarpsN) * kBands;
  const int first_tile = blockIdx.x * kBlockTiles, first_band = blockIdx.y * kBlockBands;

  float4 sums[kTiles][kBands] = {};
  int first_step = warp_k * kSteps;
#pragma unroll 1
  do {
    BlockOfA a[kSteps][kBands];
    BlocksOfB b[kSteps][kTiles];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int band = 0; band < kBands; ++band)
        a[step][band].load(gemm, first_band + own_band + band, first_step + step);
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        b[step][tile].load(gemm, first_tile + own_tile + tile, first_step + step);
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      quantise(a[step]);
      multiply(b[step], a[step], sums);
    }
    first_step += kPassSteps;
  } while (first_step * kStepBlocks < gemm.blocks);

  auto store = [&](float4 total, int fragment) {
    gemm.store(total, first_band + fragment % kBlockBands, first_tile + fragment / kBlockBands);
  };
  Shared& inbox = shared_memory<Shared>();
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile)
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      int fragment = (own_tile + tile) * kBlockBands + own_band + band;
      if (kWarpsK == 1) store(sums[tile][band], fragment);
      else inbox.send(sums[tile][band], fragment, warp_k);
    }
  if (kWarpsK > 1) inbox.collect<kWarps>(store);
}

size_t workspace_size(const Gemm&) { return 0; }

cudaError_t run(const Gemm& gemm, void*) {
  dim3 grid(ceil_div(gemm.tiles, kBlockTiles), ceil_div(gemm.m, kBlockBands * kBandRows));
  return launch(direct, grid, kWarps * 32, kWarpsK > 1 ? sizeof(Shared) : 0, {}, gemm);
}
