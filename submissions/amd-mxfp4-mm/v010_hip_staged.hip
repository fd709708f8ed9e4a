// For a larger m. A workgroup takes kBands bands, and each of its waves kTiles tiles, over all of k.
//
// In a round of kSteps steps the waves share the quantising of A, into one of two buffers in LDS, and
// then each multiplies all of it by its own tiles. One barrier a round is enough: a wave that writes
// the next round's buffer cannot get to this one's again before the others have left it.
#include "hip/launch.hpp"
#include "hip/pipeline.hpp"

constexpr int kBands = 2;  // tune: 1, 2, 4
constexpr int kTiles = 1;  // tune: 1, 2, 3
constexpr int kWaves = 4;  // tune: 2, 4, 6, 7, 8
constexpr int kSteps = 4;  // tune: 1, 2, 3, 4
constexpr int kDepth = 3;  // tune: 1, 2, 3, 4

// A patch is one step of one band, which one wave quantises.
constexpr unsigned kPatches = kSteps * kBands, kPatchesPerWave = ceil_div(kPatches, kWaves);

struct Buffer {
  Words codes[kPatches][kLanes];  // a lane reads what the same lane of any wave wrote
  uint32_t scales[kPatches][kLanes];
};

struct Operands {
  RawBlock a[kPatchesPerWave];
  Block b[kSteps][kTiles];
};

__global__ void __launch_bounds__(kWaves * kLanes) staged(Gemm gemm) {
  __shared__ Buffer buffers[2];
  const unsigned wave = wave_index(), lane = lane_index();
  const unsigned first_tile = (blockIdx.x * kWaves + wave) * kTiles, first_band = blockIdx.y * kBands;
  Sums sums[kBands][kTiles] = {};

  auto load = [&](unsigned round) {
    Operands loaded;
#pragma unroll
    for (unsigned i = 0; i < kPatchesPerWave; ++i) {
      const unsigned patch = lesser(i * kWaves + wave, kPatches - 1);
      loaded.a[i] = gemm.load_a(first_band + patch % kBands, round * kSteps + patch / kBands);
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        loaded.b[step][tile] = gemm.load_b<false>(first_tile + tile, round * kSteps + step);
    return loaded;
  };
  pipeline<kDepth>(0, ceil_div(gemm.steps(), kSteps), load, [&](const Operands& loaded, unsigned round) {
    Buffer& buffer = buffers[round % 2];
#pragma unroll
    for (unsigned i = 0; i < kPatchesPerWave; ++i) {
      const unsigned patch = i * kWaves + wave;
      if (kPatches % kWaves && patch >= kPatches) break;
      const Block a = quantise_step(gemm, loaded.a[i], round * kSteps + patch / kBands);
      buffer.codes[patch][lane] = a.codes;
      buffer.scales[patch][lane] = a.scale;
    }
    __syncthreads();
#pragma unroll
    for (unsigned patch = 0; patch < kPatches; ++patch) {
      const Block a = {buffer.codes[patch][lane], buffer.scales[patch][lane]};
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        sums[patch % kBands][tile] = multiply(loaded.b[patch / kBands][tile], a, sums[patch % kBands][tile]);
    }
  });

#pragma unroll
  for (int band = 0; band < kBands; ++band)
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) gemm.store(sums[band][tile], first_band + band, first_tile + tile);
}

size_t workspace_size(const Gemm&) { return 0; }

void run(const Gemm& gemm, void*) {
  const dim3 grid(ceil_div(gemm.tiles, kWaves * kTiles), ceil_div(gemm.bands(), kBands));
  hipLaunchKernelGGL(staged, grid, dim3(kWaves * kLanes), 0, 0, gemm);
}
