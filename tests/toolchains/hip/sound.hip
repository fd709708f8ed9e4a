// Kernels that are right on the card, and must pass with no false alarm.
#include <hip/hip_bf16.h>
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <type_traits>

#include "launch.h"

KERNEL(coordinates, dim3(2, 3, 2), dim3(5, 2, 3), 0) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * 30 + thread] += block * 30 + thread + gridDim.z - 2;
}

KERNEL(both_kinds_of_lds, 1, 128, 512) {
  struct Pair { short low, high; };
  __shared__ Pair fixed[128];
  extern __shared__ int sized[];
  fixed[T] = {short(in[T]), 0}, sized[T] = in[T];
  __syncthreads();
  out[T] = fixed[127 - T].low + sized[127 - T];
}

KERNEL(lockstep_needs_no_barrier, 1, 128, 0) {
  __shared__ int tile[128];
  tile[T] = in[T];
  out[T] = tile[T ^ 63];
}

KERNEL(early_return, 1, 192, 0) {
  __shared__ int tile[100];
  if (T >= 100) {
    out[T] = -1;
    return;
  }
  tile[T] = in[T];
  __syncthreads();
  out[T] = tile[99 - T];
}

KERNEL(meets_after_uneven_loops, 1, 64, 0) {
  int sum = 0;
  for (int round = 0; round < in[3]; round++) {
    sum += __popcll(__ballot(1));
    for (int turn = 0; turn < T % 4; turn++) sum += 1000 * __popcll(__ballot(1));
  }
  out[T] = sum + __popcll(__ballot(T < 10));
}

KERNEL(flag_between_waves, 1, 128, 0) {
  __shared__ int flag, value;
  if (T == 0) flag = 0;
  __syncthreads();
  if (T == 64) value = 7, __hip_atomic_store(&flag, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
  if (T >= 64) return;
  while (!__hip_atomic_load(&flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP)) {}
  out[T] = value;
}

KERNEL(exchanges, 1, 64, 0) {
  out[T] = __shfl_xor(in[T], 5);
  out[64 + T] = __shfl_down(float(in[T]), 3, 16);
  out[128 + T] = __shfl_up(double(in[T]), 2);
  out[192 + T] = __shfl(in[T], 3, 8);
  out[256 + T] = __builtin_amdgcn_ds_permute((T + 1) * 4, in[T]);
  out[320 + T] = __builtin_amdgcn_readlane(in[T], 9);
  if (T >= 20) out[384 + T] = __builtin_amdgcn_readfirstlane(in[T]);
  out[448 + T] = __builtin_amdgcn_ds_swizzle(in[T], 0x401F);
  out[512 + T] = __builtin_amdgcn_mov_dpp(in[T], 0xB1, 15, 15, true);
  out[576 + T] = __builtin_amdgcn_update_dpp(-1, in[T], 0x112, 7, 15, false);
}

__device__ unsigned tickets;
__constant__ int kWeights[2] = {1, 3};

KERNEL(atomics, 3, 100, 0) {
  atomicAdd(out, kWeights[T % 2]);
  atomicMax(out + 1, in[T]);
  atomicAdd((float*)out + 2, 0.5f);
  if (atomicInc(&tickets, 299) == 299) atomicCAS(out + 3, 0, 42);
}

KERNEL(buffers, 1, 64, 0) {
  const auto from = __builtin_amdgcn_make_buffer_rsrc((void*)in, 0, 40, 0x20000);
  const auto to = __builtin_amdgcn_make_buffer_rsrc(out, 0, 64, 0x20000);
  __builtin_amdgcn_raw_buffer_store_b128(__builtin_amdgcn_raw_buffer_load_b128(from, T * 16, 0, 0), to, T * 16, 0, 0);
}

KERNEL(unaligned_vector, 1, 1, 0) {
  Vector<int, 4> value = __builtin_nontemporal_load((const Vector<int, 4>*)(in + 1));
  asm volatile("" : "+v"(value));
  asm volatile("" ::: "memory");
  *(Vector<int, 4>*)(out + 1) = value;
}

KERNEL(assembly_not_reached, 1, 64, 0) {
  if (in[0]) asm volatile("s_nop 0");
  out[T] = min(in[T], 5u);
}

KERNEL(private_array, 1, 64, 0) {
  int own[300];
  for (int index = 0; index < in[300]; index++) own[index] = index * T;
  out[T] = own[in[T]];
}

__device__ __attribute__((noinline)) int digit(int choice) {
  switch (choice) {
    case 0: return 3;
    case 1: return 1;
    case 2: return 4;
    case 3: return 1;
    default: return 5;
  }
}

KERNEL(plain_cpp, 1, 64, 0) {
  const auto twice = [](auto value) { return value + value; };
  const std::array<__bf16, 2> halves = {__bf16(0.5f), __bf16(digit(in[T] % 5))};
  out[T] = std::max(int(twice(halves[in[1]])), 0) + int(fmaxf(exp2f(in[3]), std::fabs(-1.0f)));
}

KERNEL(last_writer, 4, 256, 0) {
  if (T % 64 == 0) out[atomicAdd(out + 16, 1)] = blockIdx.x * 4 + T / 64;
}

struct Scaled { const int* in; int factor; };
template <typename Tag>
static __global__ void scale(Tag, bool negate, Scaled scaled, char offset, int* out) {
  out[T] = (negate ? -1 : 1) * scaled.in[T] * scaled.factor + offset + Tag::value;
}
extern "C" int arguments(const int* in, int* out) {
  using Tag = std::integral_constant<int, 100>;
  int* own;
  hipMalloc(&own, 256);
  hipLaunchKernelGGL(HIP_KERNEL_NAME(scale<Tag>), dim3(1), dim3(64), 0, 0, Tag{}, true, Scaled{in, 3}, 7, own);
  hipMemcpyAsync(out, own, 256, hipMemcpyDeviceToDevice);
  return hipFree(own);
}

// `in` holds 64 pairs of floats. Each lane packs its pair twice, and unpacks it twice.
KERNEL(fp4_conversions, 1, 64, 0) {
  const auto pair = ((const Vector<float, 2>*)in)[T];
  unsigned packed = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(~0u, pair[0], pair[1], 4.0f, 1);
  packed = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(packed, __builtin_convertvector(pair, Vector<__bf16, 2>), 4.0f, 2);
  out[256 + T] = packed;
  ((Vector<float, 2>*)out)[T] = __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(packed, 4.0f, 1);
  const auto narrow = __builtin_amdgcn_cvt_scalef32_pk_bf16_fp4(packed, 4.0f, 2);
  ((Vector<float, 2>*)out)[64 + T] = __builtin_convertvector(narrow, Vector<float, 2>);
}

// `in` holds each lane's 16 bytes of A, then of B, then its scales of A and of B. The sums start at 1.
#define MATRIX(name, kSums, Operand, ...)                                             \
  KERNEL(name, 1, 64, 0) {                                                            \
    Operand a = {}, b = {};                                                           \
    const Vector<float, kSums> ones = 1;                                              \
    __builtin_memcpy(&a, in + 4 * T, sizeof a < 16 ? sizeof a : 16);                  \
    __builtin_memcpy(&b, in + 256 + 4 * T, sizeof b < 16 ? sizeof b : 16);            \
    ((Vector<float, kSums>*)out)[T] = __builtin_amdgcn_##name(a, b, ones, __VA_ARGS__); \
  }
using Codes = Vector<int, 8>;
using Bf16x8 = Vector<__bf16, 8>;
using Bits16x4 = Vector<short, 4>;
using F16x8 = Vector<_Float16, 8>;
MATRIX(mfma_scale_f32_16x16x128_f8f6f4, 4, Codes, 4, 4, 1, in[512 + T], 3, in[576 + T])
MATRIX(mfma_scale_f32_32x32x64_f8f6f4, 16, Codes, 4, 4, 1, in[512 + T], 3, in[576 + T])
MATRIX(mfma_f32_16x16x32_bf16, 4, Bf16x8, 0, 0, 0)
MATRIX(mfma_f32_32x32x16_bf16, 16, Bf16x8, 0, 0, 0)
MATRIX(mfma_f32_16x16x16bf16_1k, 4, Bits16x4, 0, 0, 0)
MATRIX(mfma_f32_32x32x8bf16_1k, 16, Bits16x4, 0, 0, 0)
MATRIX(mfma_f32_16x16x32_f16, 4, F16x8, 0, 0, 0)

KERNEL(assembly, 1, 64, 0) {
  float most;
  int tripled = T, spare, swapped;
  asm volatile("v_max3_f32 %0, |%1|, %2, 0.5" : "=v"(most) : "v"(-float(T)), "v"(9.f));
  asm volatile("s_setprio 1\n\tv_lshlrev_b32 %1, 1, %0\n\tv_add_u32 %0, %0, %1\n\tv_add_u32 %0, 1, %0"
               : "+v"(tripled), "=&v"(spare));
  asm volatile("ds_bpermute_b32 %0, %1, %2\ns_waitcnt lgkmcnt(0)" : "=v"(swapped) : "v"(4 * (T ^ 1)), "v"(in[T]));
  out[4 * T] = most, out[4 * T + 1] = tripled, out[4 * T + 2] = swapped;
  asm("v_cvt_pk_bf16_f32 %0, 1.0, %1" : "=v"(out[4 * T + 3]) : "v"(2.f));
}

KERNEL(mfma_scale_f32_16x16x128_in_assembly, 1, 64, 0) {
  const auto* codes = reinterpret_cast<const Vector<int, 4>*>(in);
  Vector<float, 4> sums = 1;
  asm("v_mfma_scale_f32_16x16x128_f8f6f4 %0, %1, %2, %0, %3, %4 op_sel:[1,1,0] op_sel_hi:[0,1,0] cbsz:4 blgp:4"
      : "+v"(sums)
      : "v"(codes[T]), "v"(codes[64 + T]), "v"(in[512 + T]), "v"(in[576 + T]));
  reinterpret_cast<Vector<float, 4>*>(out)[T] = sums;
}

using LdsInt = __attribute__((address_space(3))) int;

KERNEL(straight_into_lds, 1, 64, 0) {
  __shared__ int wide[256], narrow[128];
  __builtin_amdgcn_global_load_lds((__attribute__((address_space(1))) int*)(in + 4 * T), (LdsInt*)wide, 16, 0, 0);
  const auto resource = __builtin_amdgcn_make_buffer_rsrc(const_cast<int*>(in), 0, 96 * 4, 0x20000);
  __builtin_amdgcn_raw_ptr_buffer_load_lds(resource, (LdsInt*)narrow, 4, 4 * T, 0, 0, 0);
  __builtin_amdgcn_raw_ptr_buffer_load_lds(resource, (LdsInt*)narrow, 4, 4 * T, 0, 256, 0);
  __syncthreads();
  for (int i = T; i < 384; i += 64) out[i] = i < 256 ? wide[255 - i] : narrow[i - 256];
}

KERNEL(lds_by_number, 1, 64, 0) {
  __shared__ int tile[64];
  tile[T] = in[T];
  __syncthreads();
  out[T] = *(LdsInt*)(uint32_t(uintptr_t((LdsInt*)tile)) + 4 * in[63 - T]);
}

KERNEL(maths, 1, 64, 0) {
  const float x = __int_as_float(in[T]);
  const float values[] = {tanhf(x), erff(x), expm1f(x), log1pf(fabsf(x)), powf(x, 3), sinf(x)};
  for (int i = 0; i < 6; i++) out[64 * i + T] = __float_as_int(values[i]);
}

KERNEL(narrow_floats, 1, 64, 0) {
  const float x = __int_as_float(in[T]);
  const half h = __float2half(x);
  const __hip_bfloat16 b = __float2bfloat16(x);
  const hip_bfloat16 old(x);
  const float values[] = {__half2float(__hmul(h, h)), h * .1f, b + b * b, __uint_as_float(old.data << 16),
                          old / hip_bfloat16(3.f), __high2float(__hsub2(__halves2half2(0, h), __float2half2_rn(1)))};
  for (int i = 0; i < 6; i++) out[64 * i + T] = __float_as_int(values[i]);
}
