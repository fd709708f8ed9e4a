// Stands in for HIP's runtime: a launch runs its threads one after another, on the host.
#pragma once
#define __global__

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};
static dim3 threadIdx, blockIdx, blockDim;

enum hipError_t { hipSuccess };
inline hipError_t hipGetLastError() { return hipSuccess; }

template <typename Kernel, typename... Arguments>
void hipLaunchKernelGGL(Kernel kernel, dim3 grid, dim3 block, int, int, Arguments... arguments) {
  blockDim = block;
  for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < block.x; ++threadIdx.x) kernel(arguments...);
}
