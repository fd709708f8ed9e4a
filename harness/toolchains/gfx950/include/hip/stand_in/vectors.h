// float4 and its kin, with arithmetic on each element.
#pragma once

template <typename T, int kCount>
struct HIP_vector_type;
template <typename T>
struct alignas(2 * sizeof(T)) HIP_vector_type<T, 2> {
  T x, y;
};
template <typename T>
struct alignas(4 * sizeof(T)) HIP_vector_type<T, 4> {
  T x, y, z, w;
};

#define HIP_VECTOR_OPERATOR(sign)                                                                        \
  template <typename T, int kCount>                                                                      \
  constexpr auto& operator sign##=(HIP_vector_type<T, kCount>& a, const HIP_vector_type<T, kCount>& b) { \
    a.x sign##= b.x, a.y sign##= b.y;                                                                  \
    if constexpr (kCount == 4) a.z sign##= b.z, a.w sign##= b.w;                                       \
    return a;                                                                                            \
  }                                                                                                      \
  template <typename T, int kCount>                                                                      \
  constexpr auto operator sign(HIP_vector_type<T, kCount> a, const HIP_vector_type<T, kCount>& b) {      \
    return a sign##= b;                                                                                 \
  }
HIP_VECTOR_OPERATOR(+) HIP_VECTOR_OPERATOR(-) HIP_VECTOR_OPERATOR(*) HIP_VECTOR_OPERATOR(/)

#define HIP_VECTORS(name, T)                                                          \
  using name##2 = HIP_vector_type<T, 2>;                                              \
  using name##4 = HIP_vector_type<T, 4>;                                              \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                       \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
HIP_VECTORS(char, char)
HIP_VECTORS(uchar, unsigned char)
HIP_VECTORS(short, short)
HIP_VECTORS(ushort, unsigned short)
HIP_VECTORS(int, int)
HIP_VECTORS(uint, unsigned)
HIP_VECTORS(longlong, long long)
HIP_VECTORS(ulonglong, unsigned long long)
HIP_VECTORS(float, float)
HIP_VECTORS(double, double)
