// gfx950's two FP4 instructions: the conversion from bf16, and the scaled matrix product.
#pragma once
#include "layout.hpp"

// The judge's scale byte, from the largest magnitude's bits. That magnitude is 3.5 to 7 times the
// scale: adding 0x20 carries mantissas from 1.75 up.
DEVICE uint32_t scale_byte(const RawBlock& raw) {
  using Halves = Vector<uint16_t, 2>;
  Halves largest = {};
#pragma unroll
  for (int i = 0; i < 16; ++i)
    largest = __builtin_elementwise_max(largest, __builtin_bit_cast(Halves, raw.words[i / 4][i % 4] & 0x7FFF7FFFu));
  const int exponent = ((largest[0] > largest[1] ? largest[0] : largest[1]) + 0x20) >> 7;
  return exponent >= 255 ? 254 : __builtin_elementwise_max(exponent - 2, 0);
}

// Divides two values by the scale, rounds them with ties to even, and puts them in one byte of `codes`.
template <int kByte>
DEVICE uint32_t pack_pair(uint32_t codes, uint32_t pair, float scale) {
  return __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(codes, __builtin_bit_cast(Vector<__bf16, 2>, pair), scale, kByte);
}

DEVICE Block quantise(const RawBlock& raw) {
  Block block = {{}, scale_byte(raw)};
  const float scale = __builtin_bit_cast(float, block.scale << 23);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const Words pairs = raw.words[i];
    const uint32_t low_half = pack_pair<1>(pack_pair<0>(0, pairs[0], scale), pairs[1], scale);
    block.codes[i] = pack_pair<3>(pack_pair<2>(low_half, pairs[2], scale), pairs[3], scale);
  }
  return block;
}

// Beyond k, a lane has loaded the last block once more. Zero codes keep it from counting twice.
DEVICE Block quantise_step(const Gemm& gemm, const RawBlock& raw, unsigned step) {
  Block block = quantise(raw);
  block.codes &= lane_block(step) < gemm.blocks ? ~0u : 0u;
  return block;
}

// One step of one tile by one band.
DEVICE Sums multiply(const Block& b, const Block& a, Sums sums) {
  constexpr int kFp4 = 4, kLowByte = 0;
  auto operand = [](Words codes) {  // it has room for 32 values of FP8
    return Vector<int, 8>{int(codes[0]), int(codes[1]), int(codes[2]), int(codes[3]), 0, 0, 0, 0};
  };
  return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(operand(b.codes), operand(a.codes), sums, kFp4, kFp4,
                                                          kLowByte, b.scale, kLowByte, a.scale);
}
