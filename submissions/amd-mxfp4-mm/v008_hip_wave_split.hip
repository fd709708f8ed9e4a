// For a small m. A workgroup takes one band and kTiles tiles, and its waves split k between them.
#include "hip/launch.hpp"
#include "hip/wave_split.hpp"

constexpr int kWaves = 14;    // tune: 2, 4, 7, 8, 14, 16
constexpr int kTiles = 1;     // tune: 1, 2
constexpr int kDepth = 4;     // tune: 1, 2, 4, 7
constexpr bool kOnce = true;  // tune: true, false

__global__ void __launch_bounds__(kWaves * kLanes) wave_split(Gemm gemm) {
  auto store = [&](Sums total, unsigned tile) { gemm.store(total, blockIdx.y, tile); };
  split_over_waves<kWaves, kTiles, kDepth, kOnce>(gemm, blockIdx.y, blockIdx.x * kTiles, 0, 1, store);
}

size_t workspace_size(const Gemm&) { return 0; }

void run(const Gemm& gemm, void*) {
  const dim3 grid(ceil_div(gemm.tiles, kTiles), gemm.bands());
  hipLaunchKernelGGL(wave_split, grid, dim3(kWaves * kLanes), 0, 0, gemm);
}
