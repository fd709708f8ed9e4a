// ROCm's older bfloat16 type, whose bits are a public member.
#pragma once
#include "hip_runtime.h"

struct hip_bfloat16 {
  uint16_t data;

  hip_bfloat16() = default;
  explicit __host__ __device__ hip_bfloat16(float value) : data(rounded(value)) {}
  static __host__ __device__ hip_bfloat16 round_to_bfloat16(float value) { return hip_bfloat16(value); }
  __host__ __device__ hip_bfloat16& operator=(float value) { return data = rounded(value), *this; }
  __host__ __device__ operator float() const { return __builtin_bit_cast(float, uint32_t(data) << 16); }

 private:
  static __host__ __device__ uint16_t rounded(float value) { return __builtin_bit_cast(uint16_t, __bf16(value)); }
};

#define HIP_BFLOAT16_OPERATOR(sign)                                                         \
  inline __host__ __device__ hip_bfloat16 operator sign(hip_bfloat16 a, hip_bfloat16 b) {   \
    return hip_bfloat16(float(a) sign float(b));                                            \
  }                                                                                         \
  inline __host__ __device__ hip_bfloat16& operator sign##=(hip_bfloat16& a, hip_bfloat16 b) { return a = a sign b; }
HIP_BFLOAT16_OPERATOR(+) HIP_BFLOAT16_OPERATOR(-) HIP_BFLOAT16_OPERATOR(*) HIP_BFLOAT16_OPERATOR(/)
