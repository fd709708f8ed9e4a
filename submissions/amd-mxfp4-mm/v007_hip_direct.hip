// For a short k. A wave takes kBands bands by kTiles tiles over all of k, wholly in registers: no LDS
// and no barrier. With kDepth = 4, every load of k = 512 is issued before the first use.
#include "hip/launch.hpp"
#include "hip/pipeline.hpp"

constexpr int kBands = 1;      // tune: 1, 2
constexpr int kTiles = 1;      // tune: 1, 2, 3, 4
constexpr int kWaves = 1;      // tune: 1, 2
constexpr int kDepth = 4;      // tune: 2, 4
constexpr bool kOnce = false;  // tune: false, true

__global__ void __launch_bounds__(kWaves * kLanes) direct(Gemm gemm) {
  const unsigned first_tile = (blockIdx.x * kWaves + wave_index()) * kTiles, first_band = blockIdx.y * kBands;
  Sums sums[kBands][kTiles] = {};
  accumulate<kDepth, kOnce>(gemm, first_band, first_tile, 0, gemm.steps(), sums);
#pragma unroll
  for (int band = 0; band < kBands; ++band)
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) gemm.store(sums[band][tile], first_band + band, first_tile + tile);
}

size_t workspace_size(const Gemm&) { return 0; }

void run(const Gemm& gemm, void*) {
  const dim3 grid(ceil_div(gemm.tiles, kWaves * kTiles), ceil_div(gemm.bands(), kBands));
  hipLaunchKernelGGL(direct, grid, dim3(kWaves * kLanes), 0, 0, gemm);
}
