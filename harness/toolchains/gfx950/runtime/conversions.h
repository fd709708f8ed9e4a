// The scaled conversions to and from FP4 (E2M1), and the one to bfloat16 that x86 code needs.
#pragma once
#include <array>
#include <bit>

#include "builtins.h"

namespace gfx950 {

// Doubled, so that they are whole numbers.
constexpr int8_t kTwiceFp4[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

inline float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t(bits) << 16); }

inline uint16_t to_bf16(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  // x86 code moves a bfloat16 by widening and narrowing it, so a NaN must keep its bits.
  if (value != value) return bits >> 16 | (bits & 0x7F0000 ? 0 : 0x40);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline double from_e8m0(uint8_t byte) {
  return byte == 255 ? NAN : std::bit_cast<double>(uint64_t(1023 - 127 + byte) << 52);
}

// Only the exponent field of a conversion's scale counts.
inline double scale_of(const Call& call, int argument) { return from_e8m0(call.get(argument) >> 23); }

// To nearest, with ties to the even code, saturating at 6.
inline uint32_t to_fp4(float value, double inverse_scale) {
  const double size = std::fabs(value) * inverse_scale;
  const int code = (size > .25) + (size >= .75) + (size > 1.25) + (size >= 1.75) + (size > 2.5) + (size >= 3.5) +
                   !(size <= 5);
  return code | std::signbit(value) << 3;
}

// (old, values..., scale, byte): replaces one byte of `old`.
inline void pack_fp4(Call& call, float low, float high, int scale_argument) {
  const double inverse_scale = 1 / scale_of(call, scale_argument);
  const uint32_t shift = 8 * (call.get(scale_argument + 1) & 3);
  const uint32_t byte = to_fp4(low, inverse_scale) | to_fp4(high, inverse_scale) << 4;
  call.give((call.get(0) & ~(0xFFu << shift)) | byte << shift);
}

BUILTIN(cvt_scalef32_pk_fp4_f32) { pack_fp4(call, call.get<float>(1), call.get<float>(2), 3); }
BUILTIN(cvt_scalef32_pk_fp4_bf16) { pack_fp4(call, from_bf16(call.get(1)), from_bf16(call.get(1) >> 16), 2); }
BUILTIN(cvt_scalef32_pk_fp4_f16) {
  const auto pair = call.get<std::array<_Float16, 2>>(1);
  pack_fp4(call, pair[0], pair[1], 2);
}

// (packed, scale, byte)
inline float unpack_fp4(const Call& call, int nibble) {
  const uint32_t code = call.get(0) >> (8 * (call.get(2) & 3) + 4 * nibble) & 15;
  return (code & 8 ? -.5 : .5) * kTwiceFp4[code & 7] * scale_of(call, 1);
}

BUILTIN(cvt_scalef32_pk_f32_fp4) { call.give(std::array{unpack_fp4(call, 0), unpack_fp4(call, 1)}); }
BUILTIN(cvt_scalef32_pk_bf16_fp4) {
  call.give(std::array{to_bf16(unpack_fp4(call, 0)), to_bf16(unpack_fp4(call, 1))});
}
BUILTIN(cvt_scalef32_pk_f16_fp4) {
  call.give(std::array{_Float16(unpack_fp4(call, 0)), _Float16(unpack_fp4(call, 1))});
}

// Clang calls this, and libgcc before 13 lacks it. The result goes in the low half of a float's register;
// declaring it as __bf16 would make the function call itself.
extern "C" float __truncsfbf2(float value) { return std::bit_cast<float>(uint32_t(to_bf16(value))); }

}  // namespace gfx950
