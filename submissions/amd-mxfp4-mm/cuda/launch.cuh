// The host's side. Everything goes to the default queue, where the judge's events are.
#pragma once
#include "layout.cuh"

template <typename Shared>
DEVICE Shared& shared_memory() {
  extern __shared__ __align__(1024) uint8_t bytes[];
  return *reinterpret_cast<Shared*>(bytes);
}

struct LaunchOptions {
  dim3 cluster;  // in thread blocks
  cudaLaunchAttribute other = {cudaLaunchAttributeIgnore};
};

template <typename... Parameters>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, int threads, size_t shared_bytes,
                   LaunchOptions options, Parameters... arguments) {
  if (cudaError_t error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes))
    return error;
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config = {grid, dim3(threads), shared_bytes};
  config.attrs = attributes;
  if (options.cluster.x * options.cluster.y > 1) {
    attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {options.cluster.x, options.cluster.y, 1};
  }
  if (options.other.id != cudaLaunchAttributeIgnore) attributes[config.numAttrs++] = options.other;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// Each variant defines these two.
size_t workspace_size(const Gemm& gemm);
cudaError_t run(const Gemm& gemm, void* workspace);

extern "C" size_t workspace_bytes(unsigned m, unsigned n, unsigned k) {
  return workspace_size({nullptr, nullptr, nullptr, nullptr, m, n / 16, k / 32});
}

// What Python calls. Returns null, or what went wrong.
extern "C" const char* launch(const uint4* a, const uint4* b, const ScalePiece* scales, Pair* c, void* workspace,
                              unsigned m, unsigned n, unsigned k) {
  if (m < 1 || n % 16 || k % 64) return "n must be a multiple of 16, k of 64, and m at least 1";
  cudaError_t error = run({a, b, scales, c, m, n / 16, k / 32}, workspace);
  return error ? cudaGetErrorString(error) : nullptr;
}
