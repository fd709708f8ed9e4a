// The arithmetic that needs no device library.
#pragma once

#define HIP_UNARY(name, builtin) \
  HIP_DEVICE float name(float x) { return builtin(x); }
HIP_UNARY(fabsf, __builtin_fabsf)
HIP_UNARY(floorf, __builtin_floorf)
HIP_UNARY(ceilf, __builtin_ceilf)
HIP_UNARY(truncf, __builtin_truncf)
HIP_UNARY(roundf, __builtin_roundf)
HIP_UNARY(rintf, __builtin_rintf)
HIP_UNARY(sqrtf, __builtin_sqrtf)
HIP_UNARY(rsqrtf, 1 / __builtin_sqrtf)
HIP_UNARY(expf, __builtin_expf)
HIP_UNARY(exp2f, __builtin_exp2f)
HIP_UNARY(logf, __builtin_logf)
HIP_UNARY(log2f, __builtin_log2f)
HIP_DEVICE float fminf(float x, float y) { return __builtin_fminf(x, y); }
HIP_DEVICE float fmaxf(float x, float y) { return __builtin_fmaxf(x, y); }
HIP_DEVICE float copysignf(float x, float y) { return __builtin_copysignf(x, y); }
HIP_DEVICE float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
HIP_DEVICE float ldexpf(float x, int exponent) { return __builtin_ldexpf(x, exponent); }
HIP_DEVICE int abs(int x) { return __builtin_abs(x); }

#define HIP_EXTREME(name, of_integers, of_floats)                    \
  template <typename A, typename B>                                  \
  __host__ HIP_DEVICE auto name(A a, B b) -> decltype(a + b) {       \
    using T = decltype(a + b);                                       \
    if constexpr (__is_integral(T)) return of_integers(T(a), T(b));  \
    else return of_floats(T(a), T(b));                               \
  }
HIP_EXTREME(min, __builtin_elementwise_min, __builtin_fmin)
HIP_EXTREME(max, __builtin_elementwise_max, __builtin_fmax)

HIP_DEVICE float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
HIP_DEVICE float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
HIP_DEVICE int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
HIP_DEVICE unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
HIP_DEVICE unsigned __popc(unsigned x) { return __builtin_popcount(x); }
HIP_DEVICE unsigned __popcll(unsigned long long x) { return __builtin_popcountll(x); }
HIP_DEVICE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
HIP_DEVICE unsigned __ffs(unsigned x) { return __builtin_ffs(x); }
HIP_DEVICE unsigned __ffsll(unsigned long long x) { return __builtin_ffsll(x); }
HIP_DEVICE void* memcpy(void* to, const void* from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
HIP_DEVICE void* memset(void* to, int value, size_t bytes) { return __builtin_memset(to, value, bytes); }
