// The host's side. Everything goes to the default queue, where the judge's events are.
#pragma once
#include "layout.hpp"

// Each variant defines these two.
size_t workspace_size(const Gemm& gemm);
void run(const Gemm& gemm, void* workspace);

extern "C" size_t workspace_bytes(unsigned m, unsigned n, unsigned k) {
  return workspace_size({nullptr, nullptr, nullptr, nullptr, m, n / 16, k / 32});
}

// Returns null, or what went wrong.
extern "C" const char* launch(const RawBlock* a, const Words* b, const uint8_t* scales, Vector<__bf16, 4>* c,
                              void* workspace, unsigned m, unsigned n, unsigned k) {
  if (m < 1 || n % 16 || k % 64) return "n must be a multiple of 16, k of 64, and m at least 1";
  run({a, b, scales, c, m, n / 16, k / 32}, workspace);
  const hipError_t error = hipGetLastError();
  return error == hipSuccess ? nullptr : hipGetErrorString(error);
}
