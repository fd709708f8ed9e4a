// What the 16-bit floats share: a record round the compiler's own type, a pair of those, and their functions.
#pragma once
#include "../hip_runtime.h"

#define HIP_ANYWHERE __host__ __device__ __forceinline__

template <typename Native>
struct hip_narrow {
  Native value;

  hip_narrow() = default;
  template <typename T, typename = char[__is_arithmetic(T)]>
  HIP_ANYWHERE hip_narrow(T number) : value(Native(number)) {}
  HIP_ANYWHERE operator float() const { return value; }
};

// As templates, these apply to two narrow operands alone. With any other, both become floats.
#define HIP_NARROW_OPERATOR(sign, function)                                                     \
  template <typename N>                                                                         \
  HIP_ANYWHERE hip_narrow<N> operator sign(hip_narrow<N> a, hip_narrow<N> b) {                  \
    return float(a) sign float(b);                                                              \
  }                                                                                             \
  template <typename N>                                                                         \
  HIP_ANYWHERE hip_narrow<N>& operator sign##=(hip_narrow<N>& a, hip_same<hip_narrow<N>> b) {   \
    return a = a sign b;                                                                        \
  }                                                                                             \
  template <typename N>                                                                         \
  HIP_ANYWHERE hip_narrow<N> function(hip_narrow<N> a, hip_same<hip_narrow<N>> b) {             \
    return a sign b;                                                                            \
  }                                                                                             \
  template <typename N>                                                                         \
  HIP_ANYWHERE hip_narrow_pair<N> function##2(hip_narrow_pair<N> a, hip_narrow_pair<N> b) {     \
    return {a.x sign b.x, a.y sign b.y};                                                        \
  }                                                                                             \
  template <typename N>                                                                         \
  HIP_ANYWHERE hip_narrow_pair<N> operator sign(hip_narrow_pair<N> a, hip_narrow_pair<N> b) {   \
    return function##2(a, b);                                                                   \
  }

template <typename Native>
struct alignas(4) hip_narrow_pair {
  hip_narrow<Native> x, y;
};

HIP_NARROW_OPERATOR(+, __hadd) HIP_NARROW_OPERATOR(-, __hsub) HIP_NARROW_OPERATOR(*, __hmul)
HIP_NARROW_OPERATOR(/, __hdiv)

#define HIP_NARROW template <typename N> HIP_ANYWHERE
HIP_NARROW hip_narrow<N> __hneg(hip_narrow<N> a) { return -float(a); }
HIP_NARROW hip_narrow<N> __habs(hip_narrow<N> a) { return __builtin_fabsf(a); }
HIP_NARROW hip_narrow<N> __hmax(hip_narrow<N> a, hip_narrow<N> b) { return __builtin_fmaxf(a, b); }
HIP_NARROW hip_narrow<N> __hmin(hip_narrow<N> a, hip_narrow<N> b) { return __builtin_fminf(a, b); }
HIP_NARROW hip_narrow<N> __hfma(hip_narrow<N> a, hip_narrow<N> b, hip_narrow<N> c) {
  return __builtin_fmaf(a, b, c);
}
HIP_NARROW hip_narrow_pair<N> __hfma2(hip_narrow_pair<N> a, hip_narrow_pair<N> b, hip_narrow_pair<N> c) {
  return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
}
HIP_NARROW float __low2float(hip_narrow_pair<N> pair) { return pair.x; }
HIP_NARROW float __high2float(hip_narrow_pair<N> pair) { return pair.y; }

// The conversions, whose names spell the type as `half` or as `bfloat16`.
#define HIP_NARROW_CONVERSIONS(word, One, Pair)                                                       \
  HIP_ANYWHERE One __float2##word(float x) { return x; }                                              \
  HIP_ANYWHERE One __float2##word##_rn(float x) { return x; }                                         \
  HIP_ANYWHERE float __##word##2float(One x) { return x; }                                            \
  HIP_ANYWHERE unsigned short __##word##_as_ushort(One x) { return __builtin_bit_cast(uint16_t, x); } \
  HIP_ANYWHERE short __##word##_as_short(One x) { return __builtin_bit_cast(short, x); }              \
  HIP_ANYWHERE One __ushort_as_##word(unsigned short x) { return __builtin_bit_cast(One, x); }        \
  HIP_ANYWHERE One __short_as_##word(short x) { return __builtin_bit_cast(One, x); }                  \
  HIP_ANYWHERE One __low2##word(Pair pair) { return pair.x; }                                         \
  HIP_ANYWHERE One __high2##word(Pair pair) { return pair.y; }                                        \
  HIP_ANYWHERE Pair __halves2##word##2(One x, One y) { return {x, y}; }                               \
  HIP_ANYWHERE Pair make_##word##2(One x, One y) { return {x, y}; }                                   \
  HIP_ANYWHERE Pair __float2##word##2_rn(float x) { return {x, x}; }                                  \
  HIP_ANYWHERE Pair __floats2##word##2_rn(float x, float y) { return {x, y}; }                        \
  HIP_ANYWHERE Pair __float22##word##2_rn(float2 pair) { return {pair.x, pair.y}; }                   \
  HIP_ANYWHERE float2 __##word##22float2(Pair pair) { return {pair.x, pair.y}; }
