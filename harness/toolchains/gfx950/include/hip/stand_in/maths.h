// The device's arithmetic. What ROCm takes from its device library is written out, to about float's accuracy.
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
HIP_UNARY(nearbyintf, __builtin_rintf)
HIP_UNARY(exp10f, __builtin_exp10f)
HIP_UNARY(log10f, __builtin_log10f)
HIP_UNARY(sinf, __builtin_sinf)
HIP_UNARY(cosf, __builtin_cosf)
HIP_UNARY(__expf, __builtin_expf)
HIP_UNARY(__logf, __builtin_logf)
HIP_UNARY(__log2f, __builtin_log2f)
HIP_UNARY(__sinf, __builtin_sinf)
HIP_UNARY(__cosf, __builtin_cosf)
HIP_DEVICE float __frcp_rn(float x) { return 1 / x; }
HIP_UNARY(__fsqrt_rn, __builtin_sqrtf)
HIP_UNARY(__frsqrt_rn, 1 / __builtin_sqrtf)
HIP_DEVICE float tanf(float x) { return sinf(x) / cosf(x); }
HIP_DEVICE void sincosf(float x, float* sine, float* cosine) { *sine = sinf(x), *cosine = cosf(x); }
// Near zero, the ratio takes out the error that rounding put into the 1.
HIP_DEVICE float log1pf(float x) { return 1 + x == 1 ? x : x > 1 ? logf(1 + x) : logf(1 + x) * (x / (1 + x - 1)); }
HIP_DEVICE float expm1f(float x) {
  const float whole = expf(x);
  return whole == 1 ? x : fabsf(x) > 1 ? whole - 1 : (whole - 1) * x / logf(whole);
}
HIP_DEVICE float tanhf(float x) {
  const float grown = expm1f(-2 * fabsf(x));
  return __builtin_copysignf(-grown / (grown + 2), x);
}
// Abramowitz and Stegun's 7.1.26, and the series where that loses its relative accuracy.
HIP_DEVICE float erff(float x) {
  const float t = 1 / (1 + .3275911f * fabsf(x)), square = x * x;
  if (square < .04f) return 1.12837917f * x * (1 + square * (-1.f / 3 + square * (.1f - square / 42)));
  const float sum = .254829592f + t * (-.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
  return __builtin_copysignf(1 - t * sum * expf(-square), x);
}
HIP_DEVICE float powf(float x, float y) {
  const float size = y == 0 || x == 1 ? 1 : exp2f(y * log2f(fabsf(x)));
  return x >= 0 ? size : truncf(y) != y ? NAN : truncf(y / 2) == y / 2 ? size : -size;
}
HIP_DEVICE float __powf(float x, float y) { return powf(x, y); }
HIP_DEVICE float fmodf(float x, float y) { return __builtin_fmodf(x, y); }
HIP_DEVICE float frexpf(float x, int* exponent) { return __builtin_frexpf(x, exponent); }
HIP_DEVICE float scalbnf(float x, int exponent) { return __builtin_ldexpf(x, exponent); }
HIP_DEVICE float __saturatef(float x) { return __builtin_fminf(__builtin_fmaxf(x, 0), 1); }
HIP_DEVICE float __fdividef(float x, float y) { return x / y; }
HIP_DEVICE float __fadd_rn(float x, float y) { return x + y; }
HIP_DEVICE float __fsub_rn(float x, float y) { return x - y; }
HIP_DEVICE float __fmul_rn(float x, float y) { return x * y; }
HIP_DEVICE float __fmaf_rn(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
HIP_DEVICE int __float2int_rn(float x) { return rintf(x); }
HIP_DEVICE int __float2int_rz(float x) { return x; }
HIP_DEVICE int __float2int_rd(float x) { return floorf(x); }
HIP_DEVICE unsigned __float2uint_rn(float x) { return rintf(x); }
HIP_DEVICE float __int2float_rn(int x) { return x; }
HIP_DEVICE unsigned __umulhi(unsigned x, unsigned y) { return uint64_t(x) * y >> 32; }
HIP_DEVICE unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
#define HIP_UNARY_DOUBLE(name) \
  HIP_DEVICE double name(double x) { return __builtin_##name(x); }
HIP_UNARY_DOUBLE(fabs) HIP_UNARY_DOUBLE(floor) HIP_UNARY_DOUBLE(ceil) HIP_UNARY_DOUBLE(trunc)
HIP_UNARY_DOUBLE(round) HIP_UNARY_DOUBLE(rint) HIP_UNARY_DOUBLE(sqrt)
HIP_DEVICE double fmin(double x, double y) { return __builtin_fmin(x, y); }
HIP_DEVICE double fmax(double x, double y) { return __builtin_fmax(x, y); }
HIP_DEVICE double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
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
