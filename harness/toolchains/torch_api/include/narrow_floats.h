// Half and BFloat16. With a GPU's own header included first, they convert and compute as torch's do.
// Without it they are only storage, which is all that a cast of `data_ptr` needs.
#pragma once
#include <stdint.h>

#include <type_traits>

namespace stand_in::api {

#if defined(__CUDACC__) || defined(__HIP__)
#define STAND_IN_ANYWHERE __host__ __device__
#else
#define STAND_IN_ANYWHERE
#endif

// `Format` has the GPU's type as `Native`, and the functions `narrow` and `widen`.
template <typename Format>
struct alignas(2) NarrowFloat {
  using Native = typename Format::Native;
  uint16_t x;

  NarrowFloat() = default;
  STAND_IN_ANYWHERE NarrowFloat(float value) : NarrowFloat(Format::narrow(value)) {}
  STAND_IN_ANYWHERE NarrowFloat(const Native& value) : x(*reinterpret_cast<const uint16_t*>(&value)) {}
  STAND_IN_ANYWHERE operator float() const { return Format::widen(*reinterpret_cast<const Native*>(&x)); }
  STAND_IN_ANYWHERE operator Native() const { return *reinterpret_cast<const Native*>(&x); }

  // With a float or a double the result is that, and with an integer it is narrow.
#define STAND_IN_OPERATOR(sign)                                                                   \
  friend STAND_IN_ANYWHERE NarrowFloat operator sign(NarrowFloat a, NarrowFloat b) {              \
    return float(a) sign float(b);                                                                \
  }                                                                                               \
  friend STAND_IN_ANYWHERE NarrowFloat& operator sign##=(NarrowFloat& a, NarrowFloat b) {         \
    return a = a sign b;                                                                          \
  }                                                                                               \
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>                     \
  friend STAND_IN_ANYWHERE auto operator sign(NarrowFloat a, T b) {                               \
    if constexpr (std::is_integral_v<T>) return a sign NarrowFloat(float(b));                     \
    else return T(float(a)) sign b;                                                               \
  }                                                                                               \
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>                     \
  friend STAND_IN_ANYWHERE auto operator sign(T a, NarrowFloat b) {                               \
    if constexpr (std::is_integral_v<T>) return NarrowFloat(float(a)) sign b;                     \
    else return a sign T(float(b));                                                               \
  }
  STAND_IN_OPERATOR(+) STAND_IN_OPERATOR(-) STAND_IN_OPERATOR(*) STAND_IN_OPERATOR(/)
#undef STAND_IN_OPERATOR
};

#if defined(__CUDA_FP16_H__) || defined(HIP_FP16_H)
struct HalfFormat {
  using Native = __half;
  static STAND_IN_ANYWHERE Native narrow(float value) { return __float2half(value); }
  static STAND_IN_ANYWHERE float widen(Native value) { return __half2float(value); }
};
using Half = NarrowFloat<HalfFormat>;
#else
struct Half {
  uint16_t x;
};
#endif

#if defined(__CUDA_BF16_H__) || defined(HIP_BF16_H)
struct BFloat16Format {
  using Native = decltype(__float2bfloat16(0.f));
  static STAND_IN_ANYWHERE Native narrow(float value) { return __float2bfloat16(value); }
  static STAND_IN_ANYWHERE float widen(Native value) { return __bfloat162float(value); }
};
using BFloat16 = NarrowFloat<BFloat16Format>;
#else
struct BFloat16 {
  uint16_t x;
};
#endif

}  // namespace stand_in::api
