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

// A block's largest magnitude, in both halves.
DEVICE Pair largest_of(const BlockOfA& block) {
  Pair of_word[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint4 word = block.words[i];
    of_word[i] = pair_larger(pair_larger(word.x, word.y), pair_larger(word.z, word.w));
  }
  const Pair of_half = pair_larger(pair_larger(of_word[0], of_word[1]), pair_larger(of_word[2], of_word[3]));
  return pair_larger(of_half, __byte_perm(of_half, 0, 0x1032)) & ~kSigns;
}

// To the nearest of 0, 0.5, 1, 1.5, 2, 3, 4 and 6 times the block's scale, with ties to the even code.
template <typename Block>
DEVICE void round_to_fp4(Block& block, Pair largest) {
  constexpr Pair kSixtyFour = 0x42804280, kNineThirtySeconds = 0x3E903E90;
  // The largest is 3.5 to 7 times the scale: adding 0x20 carries mantissas from 1.75 up.
  const Pair four_scales = max((largest + 0x00200020) & kExponents, power_of_two(2));
  const Pair least_size = pair_mul(four_scales, kNineThirtySeconds);
  // Near 64 times a value, bf16 has the steps that FP4 has near the value. So the subtraction rounds.
  // Below the scale FP4's steps shrink no further, so neither does `size`. Its least is 9/8 of the
  // scale, which keeps the difference in that binade.
  auto rounded = [&](Pair first, Pair second, int halves) {
    const Pair values = __byte_perm(first, second, halves), size = pair_larger(values, least_size);
    return pair_fma(size, kSixtyFour, pair_fma(size, kSixtyFour | kSigns, values));
  };
#pragma unroll
  for (uint4& word : block.words) {
    word = {rounded(word.x, word.z, 0x5410), rounded(word.x, word.z, 0x7632), rounded(word.y, word.w, 0x5410),
            rounded(word.y, word.w, 0x7632)};
  }
}

template <typename Block>
DEVICE void rescale(Block& block, Pair factor) {
  constexpr int kWords = sizeof(block.words) / sizeof(uint4);
#pragma unroll
  for (int i = 0; i < kWords; ++i) {  // nvcc leaves a loop over the range rolled, with the block in local memory
    uint4& word = block.words[i];
    word = {pair_mul(word.x, factor), pair_mul(word.y, factor), pair_mul(word.z, factor), pair_mul(word.w, factor)};
  }
}

// Replaces each value by what the judge's quantiser and its scale make of it. The whole warp calls it.
// The blocks share one branch, so their instructions interleave. A `Block` is a `BlockOfA`, or fewer `words`
// with a `largest_of` that asks the lanes that hold the rest.
template <typename Block, int kCount>
DEVICE void quantise(Block (&blocks)[kCount]) {
  const Pair huge = power_of_two(243);
  Pair largest[kCount], of_all = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) of_all = max(of_all, largest[i] = largest_of(blocks[i]));
  if (__any_sync(~0u, of_all >= huge)) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int excess = largest[i] >= huge ? 16 : 0;
      rescale(blocks[i], power_of_two(127 - excess));
      round_to_fp4(blocks[i], largest[i] - power_of_two(excess));
      rescale(blocks[i], power_of_two(127 + excess));
    }
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) round_to_fp4(blocks[i], largest[i]);
  }
}

DEVICE BlockOfA quantised(const BlockOfA& block) {
  BlockOfA alone[1] = {block};
  quantise(alone);
  return alone[0];
}

// Codes j and j + 4 of a word, as bf16 values that are 2^126 times too small: the sign in bit 15, and
// the other three in bits 6-8, where they read as a bf16, subnormals included.
DEVICE Pair tiny_pair(uint32_t word, int j) {
  // One selection puts the odd code of a byte in place, and the even one 4 bits below it.
  const uint32_t both = select_bits(0x01DC01DC, j < 2 ? word << 2 : word >> 6, j < 2 ? word << 8 : word);
  return (j % 2 ? both : both << 4) & 0x81C081C0;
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
