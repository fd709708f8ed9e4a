// Each kernel has one planted fault, or uses one thing that cannot be emulated. Both buffers hold 256 ints.
#include "launch.h"

__device__ int fetch(const int* from, int index) { return from[index]; }

KERNEL(read_past_end, 1, 256, 0) { out[T] = fetch(in, T + 1); }
KERNEL(read_before_start, 1, 64, 0) { out[T] = in[int(T) - 1]; }
KERNEL(write_past_end, 2, 256, 0) { out[blockIdx.x * 256 + T] = 1; }
KERNEL(vector_straddles_end, 1, 1, 0) { *(Vector<int, 4>*)out = *(const Vector<int, 4>*)(in + 254); }
KERNEL(null_pointer, 1, 1, 0) { out[0] = *(const int*)size_t(in[0]); }

KERNEL(lds_into_neighbour, 1, 64, 0) {
  __shared__ int first[64], second[64];
  first[T + 1] = 1, second[T] = 2;
  out[T] = first[T] + second[T];
}

KERNEL(dynamic_lds_past_end, 1, 64, 128) {
  extern __shared__ int tile[];
  tile[T] = 1;
}

KERNEL(unwritten_lds, 1, 128, 0) {
  __shared__ int tile[128];
  if (T < 100) tile[T] = 1;
  __syncthreads();
  out[T] = tile[T];
}

KERNEL(lds_of_another_workgroup, 2, 64, 0) {
  __shared__ int tile[64];
  if (blockIdx.x == 0) tile[T] = 1;
  out[T] = tile[63 - T];
}

KERNEL(no_barrier_after_write, 1, 128, 0) {
  __shared__ int tile[128];
  tile[T] = in[T];
  out[T] = tile[T % 64];
}

KERNEL(no_barrier_before_reuse, 1, 128, 0) {
  __shared__ int tile[128];
  for (int round = 0; round < 2; round++) {
    tile[T] = in[T] + round;
    __syncthreads();
    out[T] += tile[127 - T];
  }
}

KERNEL(barrier_in_half_a_wave, 1, 64, 0) {
  if (T < 32) __syncthreads();
  out[T] = 1;
}

KERNEL(barrier_in_one_wave, 1, 128, 0) {
  if (T < 64) __syncthreads();
  out[T] = 1;
}

KERNEL(barrier_in_uneven_loop, 1, 128, 0) {
  for (int index = T; index < 192; index += 128) {
    out[index] = 1;
    __syncthreads();
  }
  out[T] += 1;
  __syncthreads();
}

KERNEL(matrix_in_half_a_wave, 1, 64, 0) {
  if (T >= 32) return;
  const Vector<int, 8> codes = in[T];
  out[T] = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(codes, codes, {}, 4, 4, 0, 127, 0, 127)[0];
}

KERNEL(trap, 1, 64, 0) { __builtin_trap(); }
KERNEL(too_much_lds, 1, 64, 200000) {}

__global__ void __launch_bounds__(64) bounded() {}
extern "C" void too_many_threads() { hipLaunchKernelGGL(bounded, dim3(1), dim3(128), 0, 0); }

KERNEL(assembly, 1, 64, 0) { asm volatile("v_bcnt_u32_b32 %0, 1, 0" : "=v"(out[T])); }
KERNEL(fails_an_assertion, 1, 64, 0) { assert(in[T] < 40); }
KERNEL(unknown_builtin, 1, 64, 0) { out[T] = __builtin_amdgcn_s_memtime(); }

KERNEL(fp8_matrix, 1, 64, 0) {
  const Vector<int, 8> codes = in[T];
  out[T] = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(codes, codes, {}, 0, 0, 0, 127, 0, 127)[0];
}

KERNEL(waits_for_a_workgroup, 2, 1, 0) {
  if (blockIdx.x == 1) atomicExch(out, 1);
  while (!__hip_atomic_load(out, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
}
