// y = 2 * transpose(x), for n x n floats where n is a multiple of 512. FAULT plants one fault, or none.
// A block of 32 x 8 threads moves 32 x 32 tiles through shared memory, four rows to a thread.
#include <cuda_runtime.h>

enum { kNone, kUncoalesced, kBankConflicts, kSpills, kFewBlocks, kHostSync, kSecondLaunch };
constexpr int kPadding = FAULT == kBankConflicts ? 0 : 1;
constexpr int kTilesHeld = FAULT == kSpills ? 16 : 1;  // in registers, before any is stored

__global__ void __launch_bounds__(256, 8) transpose(const float* x, float* y, int n, float factor) {
  __shared__ float tile[32][32 + kPadding];
  const int lane = threadIdx.x, warp = threadIdx.y, across = n / 32;
  for (int first = blockIdx.x * kTilesHeld; first < across * across; first += gridDim.x * kTilesHeld) {
    const int top = first / across * 32, left = first % across * 32;
    float held[kTilesHeld][4];
#pragma unroll
    for (int i = 0; i < kTilesHeld * 4; ++i) {
      const int row = warp + i % 4 * 8, start = top * n + left + i / 4 * 32;
      held[i / 4][i % 4] = FAULT == kUncoalesced ? x[start + lane * n + row] : x[start + row * n + lane];
    }
#pragma unroll
    for (int t = 0; t < kTilesHeld; ++t) {
      if (FAULT != kUncoalesced) {
        for (int i = 0; i < 4; ++i) tile[warp + i * 8][lane] = held[t][i];
        __syncthreads();
        for (int i = 0; i < 4; ++i) held[t][i] = tile[lane][warp + i * 8];
        __syncthreads();
      }
      for (int i = 0; i < 4; ++i) y[(left + t * 32 + warp + i * 8) * n + top + lane] = factor * held[t][i];
    }
  }
}

__global__ void scale(float4* y, float factor) {
  float4& four = y[blockIdx.x * blockDim.x + threadIdx.x];
  four = {four.x * factor, four.y * factor, four.z * factor, four.w * factor};
}

extern "C" void launch(const float* x, float* y, int n) {
  const int blocks = FAULT == kFewBlocks ? 16 : n / 32 * (n / 32) / kTilesHeld;
  if (FAULT == kHostSync) cudaDeviceSynchronize();
  transpose<<<blocks, dim3(32, 8)>>>(x, y, n, FAULT == kSecondLaunch ? 1 : 2);
  if (FAULT == kSecondLaunch) scale<<<n * n / 4 / 256, 256>>>(reinterpret_cast<float4*>(y), 2);
}
