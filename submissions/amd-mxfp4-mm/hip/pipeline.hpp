// Keeping loads in flight, in registers.
#pragma once
#include "fp4.hpp"

// Calls use(load(round), round) for each round in order, with kDepth rounds loaded ahead. When there
// are no more rounds than that, it is straight-line code that issues every load before the first use.
// `load` may be asked for rounds beyond the last.
template <int kDepth, typename Load, typename Use>
DEVICE void pipeline(unsigned round, unsigned end, Load load, Use use) {
  decltype(load(0)) ring[kDepth];
#pragma unroll
  for (int i = 0; i < kDepth; ++i) ring[i] = load(round + i);
  __builtin_amdgcn_sched_barrier(0);  // or the scheduler saves registers by loading late
#pragma unroll 1
  for (; round + kDepth < end; round += kDepth) {
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      use(ring[i], round + i);
      __builtin_amdgcn_sched_barrier(0);  // the next load is to reuse these registers
      ring[i] = load(round + kDepth + i);
    }
  }
#pragma unroll
  for (int i = 0; i < kDepth; ++i)
    if (round + i < end) use(ring[i], round + i);
}

// One wave adds up some steps of kBands bands by kTiles tiles, and quantises its own A.
template <int kDepth, bool kOnce, int kBands, int kTiles>
DEVICE void accumulate(const Gemm& gemm, unsigned first_band, unsigned first_tile, unsigned first_step,
                       unsigned end_step, Sums (&sums)[kBands][kTiles]) {
  struct Operands {
    RawBlock a[kBands];
    Block b[kTiles];
  };
  auto load = [&](unsigned step) {
    Operands loaded;
#pragma unroll
    for (int band = 0; band < kBands; ++band) loaded.a[band] = gemm.load_a(first_band + band, step);
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) loaded.b[tile] = gemm.load_b<kOnce>(first_tile + tile, step);
    return loaded;
  };
  pipeline<kDepth>(first_step, end_step, load, [&](const Operands& loaded, unsigned step) {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      const Block a = quantise_step(gemm, loaded.a[band], step);
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) sums[band][tile] = multiply(loaded.b[tile], a, sums[band][tile]);
    }
  });
}
