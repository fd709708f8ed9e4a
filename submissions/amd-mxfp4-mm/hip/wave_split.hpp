// A workgroup whose kWaves waves each take a part of k for one band, and add up through LDS.
#pragma once
#include "pipeline.hpp"

// The workgroup has part `part` of `parts` of k. Calls finish(total, tile) from one whole wave for each tile.
template <int kWaves, int kTiles, int kDepth, bool kOnce, typename Finish>
DEVICE void split_over_waves(const Gemm& gemm, unsigned band, unsigned first_tile, unsigned part, unsigned parts,
                             Finish finish) {
  __shared__ Sums partial[kTiles][kWaves][kLanes];
  const unsigned wave = wave_index(), lane = lane_index();
  const unsigned share = ceil_div(gemm.steps(), parts * kWaves), first_step = (part * kWaves + wave) * share;
  Sums sums[1][kTiles] = {};
  accumulate<kDepth, kOnce>(gemm, band, first_tile, first_step, lesser(first_step + share, gemm.steps()), sums);
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) partial[tile][wave][lane] = sums[0][tile];
  __syncthreads();
  for (unsigned tile = wave; tile < kTiles && first_tile + tile < gemm.tiles; tile += kWaves) {
    Sums total = {};
#pragma unroll
    for (int other = 0; other < kWaves; ++other) total += partial[tile][other][lane];
    finish(total, first_tile + tile);
  }
}
