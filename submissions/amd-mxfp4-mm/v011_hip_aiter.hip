// Quantises A as aiter's GEMM wants it: row-major codes, and shuffled scales. A lane takes one block,
// and its neighbours the next ones in memory. The scales' padding is left as it is, as in aiter.
#include "hip/fp4.hpp"

constexpr int kWaves = 1;  // tune: 1, 2, 4

__global__ void __launch_bounds__(kWaves * kLanes)
    quantise_a(const RawBlock* a, Words* codes, uint8_t* scales, unsigned m, unsigned blocks) {
  const unsigned index = blockIdx.x * kWaves * kLanes + threadIdx.x;
  if (index >= m * blocks) return;
  const Block block = quantise(a[index]);
  codes[index] = block.codes;
  scales[scale_offset(index / blocks, index % blocks, blocks)] = block.scale;
}

// Returns null, or what went wrong.
extern "C" const char* launch(const RawBlock* a, Words* codes, uint8_t* scales, unsigned m, unsigned k) {
  const dim3 grid(ceil_div(m * (k / 32), kWaves * kLanes));
  hipLaunchKernelGGL(quantise_a, grid, dim3(kWaves * kLanes), 0, 0, a, codes, scales, m, k / 32);
  const hipError_t error = hipGetLastError();
  return error == hipSuccess ? nullptr : hipGetErrorString(error);
}
