// Instructions that people write as inline assembly, and that have no builtin. Each gets its sources in order.
#pragma once
#include "conversions.h"

namespace gfx950 {

inline float f32(const Call& call, int source) { return call.get<float>(source); }
inline int32_t i32(const Call& call, int source) { return call.get<int32_t>(source); }
inline uint32_t u32(const Call& call, int source) { return call.get<uint32_t>(source); }

BUILTIN(v_mov_b32) { call.give(u32(call, 0)); }

// Of a NaN and a number, each of these gives the number.
BUILTIN(v_max_f32) { call.give(std::fmax(f32(call, 0), f32(call, 1))); }
BUILTIN(v_min_f32) { call.give(std::fmin(f32(call, 0), f32(call, 1))); }
BUILTIN(v_max3_f32) { call.give(std::fmax(std::fmax(f32(call, 0), f32(call, 1)), f32(call, 2))); }
BUILTIN(v_min3_f32) { call.give(std::fmin(std::fmin(f32(call, 0), f32(call, 1)), f32(call, 2))); }
BUILTIN(v_med3_f32) {
  const float a = f32(call, 0), b = f32(call, 1);
  call.give(std::fmax(std::fmin(a, b), std::fmin(std::fmax(a, b), f32(call, 2))));
}
BUILTIN(v_max_i32) { call.give(std::max(i32(call, 0), i32(call, 1))); }
BUILTIN(v_min_i32) { call.give(std::min(i32(call, 0), i32(call, 1))); }
BUILTIN(v_max_u32) { call.give(std::max(u32(call, 0), u32(call, 1))); }
BUILTIN(v_min_u32) { call.give(std::min(u32(call, 0), u32(call, 1))); }
BUILTIN(v_max3_i32) { call.give(std::max({i32(call, 0), i32(call, 1), i32(call, 2)})); }
BUILTIN(v_max3_u32) { call.give(std::max({u32(call, 0), u32(call, 1), u32(call, 2)})); }
BUILTIN(v_pk_max_u16) {
  const auto a = call.get<std::array<uint16_t, 2>>(0), b = call.get<std::array<uint16_t, 2>>(1);
  call.give(std::array{std::max(a[0], b[0]), std::max(a[1], b[1])});
}

BUILTIN(v_add_f32) { call.give(f32(call, 0) + f32(call, 1)); }
BUILTIN(v_sub_f32) { call.give(f32(call, 0) - f32(call, 1)); }
BUILTIN(v_mul_f32) { call.give(f32(call, 0) * f32(call, 1)); }
BUILTIN(v_fma_f32) { call.give(std::fma(f32(call, 0), f32(call, 1), f32(call, 2))); }
BUILTIN(v_rcp_f32) { call.give(1 / f32(call, 0)); }
BUILTIN(v_exp_f32) { call.give(std::exp2(f32(call, 0))); }
BUILTIN(v_log_f32) { call.give(std::log2(f32(call, 0))); }
BUILTIN(v_add_u32) { call.give(u32(call, 0) + u32(call, 1)); }
BUILTIN(v_and_b32) { call.give(u32(call, 0) & u32(call, 1)); }
BUILTIN(v_or_b32) { call.give(u32(call, 0) | u32(call, 1)); }
BUILTIN(v_xor_b32) { call.give(u32(call, 0) ^ u32(call, 1)); }
BUILTIN(v_lshlrev_b32) { call.give(u32(call, 1) << u32(call, 0) % 32); }
BUILTIN(v_lshrrev_b32) { call.give(u32(call, 1) >> u32(call, 0) % 32); }
BUILTIN(v_lshl_or_b32) { call.give(u32(call, 0) << u32(call, 1) % 32 | u32(call, 2)); }

BUILTIN(v_cvt_pk_bf16_f32) { call.give(std::array{to_bf16(f32(call, 0)), to_bf16(f32(call, 1))}); }
BUILTIN(v_cvt_f32_bf16) { call.give(from_bf16(u32(call, 0))); }
BUILTIN(v_cvt_f32_f16) { call.give(float(call.get<_Float16>(0))); }
BUILTIN(v_cvt_f16_f32) { call.give(std::array{_Float16(f32(call, 0)), _Float16(0)}); }
BUILTIN(v_cvt_f32_i32) { call.give(float(i32(call, 0))); }
BUILTIN(v_cvt_f32_u32) { call.give(float(u32(call, 0))); }

}  // namespace gfx950
