// MXFP4 as bf16. Hopper has no FP4 instruction, but a code times its scale is exact in bf16.
//
// Of each 8 values along k, pair j holds values j and j + 4, since one mask takes those two codes
// from a word of B. Both directions use a trick that would overflow for huge scales. A warp that
// meets one takes a branch with an extra multiplication, so every finite scale is exact.
#pragma once
#include "layout.cuh"

constexpr Pair kExponents = 0x7F807F80, kSigns = 0x80008000;

// 2^(byte - 127) in both halves, for a byte of at least 1.
DEVICE Pair power_of_two(uint32_t byte) { return byte * 0x00800080u; }
// The same for any byte. Byte 0 is a subnormal, not zero.
DEVICE Pair scale_of(uint32_t byte) { return max(power_of_two(byte), 0x00400040u); }

// To the nearest of 0, 0.5, 1, 1.5, 2, 3, 4 and 6 times the scale, with ties to the even code.
// The values lie below 7 times the scale.
DEVICE Pair round_to_fp4(Pair values, Pair scale) {
  constexpr Pair kNinetySix = 0x42C042C0;
  Pair binade = pair_max(values & kExponents, scale);
  // Near 96 * binade, bf16 has steps of binade / 2, just as FP4 has here. So the addition rounds.
  return pair_fma(binade, kNinetySix | kSigns, pair_fma(binade, kNinetySix, values));
}

DEVICE void rescale(BlockOfA& block, Pair factor) {
#pragma unroll
  for (uint4& word : block.words)
    word = {pair_mul(word.x, factor), pair_mul(word.y, factor), pair_mul(word.z, factor), pair_mul(word.w, factor)};
}

// Replaces each value by what the judge's quantiser and its scale make of it. The whole warp calls it.
DEVICE void quantise(BlockOfA& block) {
  Pair largest[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    uint4 word = block.words[i];
    largest[i] = pair_larger(pair_larger(word.x, word.y), pair_larger(word.z, word.w));
  }
  Pair top = pair_larger(pair_larger(largest[0], largest[1]), pair_larger(largest[2], largest[3])) & ~kSigns;
  // The largest is 3.5 to 7 times the scale: adding 0x20 carries mantissas from 1.75 up.
  int byte = max(int((max(top >> 16, top & 0xFFFF) + 0x20) >> 7) - 2, 0);
  const int excess = max(byte - 240, 0);
  const bool any_huge = __any_sync(~0u, excess);
  if (any_huge) rescale(block, power_of_two(127 - excess));
  const Pair scale = scale_of(byte - excess);
  auto rounded = [&](Pair first, Pair second, int halves) {
    return round_to_fp4(__byte_perm(first, second, halves), scale);
  };
#pragma unroll
  for (uint4& word : block.words) {
    word = {rounded(word.x, word.z, 0x5410), rounded(word.x, word.z, 0x7632), rounded(word.y, word.w, 0x5410),
            rounded(word.y, word.w, 0x7632)};
  }
  if (any_huge) rescale(block, power_of_two(127 + excess));
}

// Codes j and j + 4 of a word, as bf16 values that are 2^126 times too small.
DEVICE Pair tiny_pair(uint32_t word, int j) {
  // The multiplication copies each code to bits 12-15, for its sign, and to bits 6-9, where its
  // exponent and mantissa read as a bf16, subnormals included.
  word >>= j / 2 * 8;
  return (j % 2 ? (word & 0x00F000F0) * 0x104 : (word & 0x000F000F) * 0x1040) & 0x81C081C0;
}

template <int kCount>
DEVICE bool has_huge_scale(const BlocksOfB (&b)[kCount]) {
  uint32_t largest = 0;
#pragma unroll
  for (const BlocksOfB& one : b) largest = max(largest, max(one.scales[0], one.scales[1]));
  return largest > 128;
}

// The tensor core's left operand for slice 0..7 of a step. It meets half of word slice / 2 of A.
template <bool kHuge>
DEVICE void dequantise(const BlocksOfB& b, int slice, Pair (&operand)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint32_t byte = b.scales[i % 2];
    const uint32_t words[4] = {b.codes[i % 2].x, b.codes[i % 2].y, b.codes[i % 2].z, b.codes[i % 2].w};
    const Pair tiny = tiny_pair(words[slice / 2], slice % 2 * 2 + i / 2);
    // Byte 255 may lie in the scales' padding. As infinity, it would turn a zero code into NaN.
    operand[i] = kHuge ? pair_mul(pair_mul(tiny, power_of_two(253)), scale_of(min(byte, 254)))
                       : pair_mul(tiny, power_of_two(byte + 126));
  }
}

template <bool kHuge, int kTiles, int kBands>
DEVICE void multiply_slices(const BlocksOfB (&b)[kTiles], const BlockOfA (&a)[kBands], float4 (&sums)[kTiles][kBands]) {
#pragma unroll
  for (int slice = 0; slice < 8; ++slice)
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      Pair operand[4];
      dequantise<kHuge>(b[tile], slice, operand);
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const uint4 word = a[band].words[slice / 2];
        mma(sums[tile][band], operand, slice % 2 ? word.z : word.x, slice % 2 ? word.w : word.y);
      }
    }
}

// One step of some tiles against some bands, on the warp's tensor core.
template <int kTiles, int kBands>
DEVICE void multiply(const BlocksOfB (&b)[kTiles], const BlockOfA (&a)[kBands], float4 (&sums)[kTiles][kBands]) {
  if (__any_sync(~0u, has_huge_scale(b))) multiply_slices<true>(b, a, sums);
  else multiply_slices<false>(b, a, sums);
}
