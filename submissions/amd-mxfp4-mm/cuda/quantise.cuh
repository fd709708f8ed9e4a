// MXFP4 as bf16. Hopper has no FP4 instruction, but a code times its scale is exact in bf16.
//
// Of each 8 values along k, pair j holds values j and j + 4, since one mask takes those two codes
// from a word of B.
#pragma once
#include "layout.cuh"

constexpr Pair kOne = 0x3F803F80, kSix = 0x40C040C0, kExponents = 0x7F807F80, kSigns = 0x80008000;

// 2^(byte - 127) in both halves. Byte 0 is a subnormal, not zero.
DEVICE Pair scale_of(uint32_t byte) { return max(byte * 0x00800080u, 0x00400040u); }

// To the nearest of 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with ties to the even code.
DEVICE Pair round_to_fp4(Pair values) {
  constexpr Pair kNinetySix = 0x42C042C0;
  values = pair_smaller(values, kSix);
  Pair binade = pair_max(values & kExponents, kOne);
  // Near 96 * binade, bf16 has steps of binade / 2, just as FP4 has here. So the addition rounds.
  return pair_fma(binade, kNinetySix | kSigns, pair_fma(binade, kNinetySix, values));
}

// Replaces each value by what the judge's quantiser and its scale make of it.
DEVICE void quantise(BlockOfA& block) {
  Pair largest[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    uint4 word = block.words[i];
    largest[i] = pair_larger(pair_larger(word.x, word.y), pair_larger(word.z, word.w));
  }
  Pair top = pair_larger(pair_larger(largest[0], largest[1]), pair_larger(largest[2], largest[3])) & ~kSigns;
  // The largest is scaled into [3.5, 7): adding 0x20 carries mantissas from 1.75 up.
  int byte = max(int((max(top >> 16, top & 0xFFFF) + 0x20) >> 7) - 2, 0);
  Pair scale = scale_of(byte), inverse = (254 - byte) * 0x00800080u;
  auto requantised = [&](Pair first, Pair second, int halves) {
    return pair_mul(round_to_fp4(pair_mul(__byte_perm(first, second, halves), inverse)), scale);
  };
#pragma unroll
  for (uint4& word : block.words) {
    word = {requantised(word.x, word.z, 0x5410), requantised(word.x, word.z, 0x7632),
            requantised(word.y, word.w, 0x5410), requantised(word.y, word.w, 0x7632)};
  }
}

DEVICE Pair dequantise_pair(uint32_t word, int j, Pair scale) {
  constexpr Pair kTwoToThe126 = 0x7E807E80;
  // The multiplication copies each code to bits 12-15, for its sign, and to bits 6-9. There its
  // exponent and mantissa read as a bf16 that is 2^126 times too small, subnormals included.
  word >>= j / 2 * 8;
  Pair spread = j % 2 ? (word & 0x00F000F0) * 0x104 : (word & 0x000F000F) * 0x1040;
  return pair_mul(pair_mul(spread & 0x81C081C0, kTwoToThe126), scale);
}

// The tensor core's left operand for slice 0..7 of a step. It meets half of word slice / 2 of A.
DEVICE void dequantise(const BlocksOfB& b, int slice, Pair (&operand)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    uint4 codes = b.codes[i % 2];
    uint32_t words[4] = {codes.x, codes.y, codes.z, codes.w};
    operand[i] = dequantise_pair(words[slice / 2], slice % 2 * 2 + i / 2, scale_of(b.scales[i % 2]));
  }
}

// One step of one tile against every band, on the warp's tensor core.
template <int kBands>
DEVICE void multiply(const BlocksOfB& b, const BlockOfA (&a)[kBands], float4 (&sums)[kBands]) {
#pragma unroll
  for (int slice = 0; slice < 8; ++slice) {
    Pair operand[4];
    dequantise(b, slice, operand);
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      uint4 word = a[band].words[slice / 2];
      mma(sums[band], operand, slice % 2 ? word.z : word.x, slice % 2 ? word.w : word.y);
    }
  }
}
