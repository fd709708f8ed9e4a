// The matrix instructions: D = C + A x B, on one square tile of side 16 or 32.
//
// Lane L supplies row L % side of A and column L % side of B, for the (L / side)th run of consecutive k.
// Sums are taken in double and rounded once, so the last bit may differ from the card's.
#pragma once
#include "conversions.h"

namespace gfx950 {

// `dot(a, b)` is the product of lane a's run of A and lane b's run of B.
template <int kSide, typename Dot>
void accumulate(Wave& wave, Dot dot) {
  constexpr int kPerLane = kSide * kSide / kWaveSize;
  for (int lane = 0; lane < kWaveSize; lane++) {
    auto sums = wave.call(lane).get<std::array<float, kPerLane>>(2);
    for (int index = 0; index < kPerLane; index++) {
      const int row = 8 * (index / 4) + 4 * (lane / kSide) + index % 4, column = lane % kSide;
      double sum = sums[index];
      for (int run = 0; run < kWaveSize; run += kSide) sum += dot(run + row, run + column);
      sums[index] = sum;
    }
    wave.call(lane).give(sums);
  }
}

// The card ignores the execution mask here, and would multiply whatever the other lanes' registers hold.
inline bool is_whole(Wave& wave) {
  if (!~wave.active) return true;
  fault(format("a matrix instruction is reached by only %d of 64 lanes", __builtin_popcountll(wave.active)),
        wave.call(wave.first_active()).site);
  return false;
}

struct Fp4Run {
  int16_t twice[32];
  double half_scale;

  void read(const Call& call, int operand) {
    for (int index = 0; index < 16; index++) {
      const uint8_t byte = call.arguments[operand][index];
      twice[2 * index] = kTwiceFp4[byte & 15], twice[2 * index + 1] = kTwiceFp4[byte >> 4];
    }
    const uint32_t byte = call.get(5 + 2 * operand) & 3, scales = call.get(6 + 2 * operand);
    half_scale = from_e8m0(scales >> 8 * byte) / 2;
  }
};

// (a, b, c, format of a, format of b, byte of a's scales, a's scales, byte of b's scales, b's scales)
template <int kSide>
void multiply_scaled(Wave& wave) {
  constexpr uint32_t kFp4 = 4;
  if (!is_whole(wave)) return;
  if (wave.call(0).get(3) != kFp4 || wave.call(0).get(4) != kFp4)
    return cannot_emulate("a scaled matrix instruction on FP8 or FP6 operands", wave.call(0).site);
  Fp4Run a[kWaveSize], b[kWaveSize];
  for (int lane = 0; lane < kWaveSize; lane++) a[lane].read(wave.call(lane), 0), b[lane].read(wave.call(lane), 1);
  accumulate<kSide>(wave, [&](int left, int right) {
    int dot = 0;
    for (int index = 0; index < 32; index++) dot += a[left].twice[index] * b[right].twice[index];
    return dot * a[left].half_scale * b[right].half_scale;
  });
}

inline float from_f16(uint16_t bits) { return std::bit_cast<_Float16>(bits); }

// (a, b, c, cbsz, abid, blgp)
template <int kSide, int kRun, float (*widen)(uint16_t)>
void multiply(Wave& wave) {
  if (!is_whole(wave)) return;
  if (wave.call(0).get(3) || wave.call(0).get(4) || wave.call(0).get(5))
    return cannot_emulate("a matrix instruction that broadcasts (cbsz, abid or blgp)", wave.call(0).site);
  double values[2][kWaveSize][kRun];
  for (int operand : {0, 1})
    for (int lane = 0; lane < kWaveSize; lane++)
      std::ranges::transform(wave.call(lane).get<std::array<uint16_t, kRun>>(operand), values[operand][lane], widen);
  accumulate<kSide>(wave, [&](int left, int right) {
    return std::inner_product(values[0][left], values[0][left] + kRun, values[1][right], 0.0);
  });
}

WAVE_BUILTIN(mfma_scale_f32_16x16x128_f8f6f4) { multiply_scaled<16>(wave); }
WAVE_BUILTIN(mfma_scale_f32_32x32x64_f8f6f4) { multiply_scaled<32>(wave); }
WAVE_BUILTIN(mfma_f32_16x16x32_bf16) { multiply<16, 8, from_bf16>(wave); }
WAVE_BUILTIN(mfma_f32_32x32x16_bf16) { multiply<32, 8, from_bf16>(wave); }
WAVE_BUILTIN(mfma_f32_16x16x16bf16_1k) { multiply<16, 4, from_bf16>(wave); }
WAVE_BUILTIN(mfma_f32_32x32x8bf16_1k) { multiply<32, 4, from_bf16>(wave); }
WAVE_BUILTIN(mfma_f32_16x16x32_f16) { multiply<16, 8, from_f16>(wave); }
WAVE_BUILTIN(mfma_f32_32x32x16_f16) { multiply<32, 8, from_f16>(wave); }
WAVE_BUILTIN(mfma_f32_16x16x16f16) { multiply<16, 4, from_f16>(wave); }
WAVE_BUILTIN(mfma_f32_32x32x8f16) { multiply<32, 4, from_f16>(wave); }

}  // namespace gfx950
