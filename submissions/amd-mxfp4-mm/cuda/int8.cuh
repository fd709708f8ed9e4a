// MXFP4 as int8, for a row whose scales lie in a window of four powers of two.
//
// Twice a code's value is a whole number up to 12. Times 1, 2, 4 or 8 for its block's scale, it is at most 96. So
// the tensor cores can multiply at twice their rate for bf16, with exact sums. Each row of A and of B has a window
// of its own, taken from its values. A block of zeros is in every window. Callers need another way for the rest.
//
// B's bytes are unsigned and kBias too high, which saves an instruction for every four. That adds kBias times the
// sum of a row of A to each of that row's results.
#pragma once
#include "launch.cuh"
#include "quantise.cuh"
#include "staged.cuh"

constexpr uint32_t kMostByte = 96, kBias = 128, kEachByte = 0x01010101, kBiases = kBias * kEachByte;
constexpr uint32_t kMagnitudes = 0x77777777;  // the bits of eight codes that are not signs

struct Window {
  static constexpr int kScales = 4;
  // Between these, a sum times the units of two windows is a normal float.
  static constexpr int kLeastStart = 128 - 60, kMostStart = 128 + 50;
  int lowest;  // a scale byte

  static DEVICE Window up_to(int scale) { return {min(max(scale - (kScales - 1), kLeastStart), kMostStart)}; }
  // What a byte of 1 stands for, which is half of the lowest scale.
  DEVICE float unit() const { return __int_as_float((lowest - 1) << 23); }
};

DEVICE unsigned within(unsigned index, unsigned count) { return index < count ? index : 0; }

// As `__byte_perm`, but a selector's fourth bit spreads the top bit of the byte that it picks.
DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selectors));
  return bytes;
}
// A shift would share the pipe that permutes bytes. This runs on the multiplier's.
DEVICE uint32_t high_half(uint32_t word) { return __dp2a_lo(word, 0x0100u, 0u); }
// From C++, the compiler would shift, on the pipe that permutes bytes.
DEVICE uint32_t twice_plus(uint32_t doubled, uint32_t added) {
  asm("mad.lo.u32 %0, %0, 2, %1;" : "+r"(doubled) : "r"(added));
  return doubled;
}
// As `<<`, but a count that is negative gives zero.
DEVICE uint32_t shift_left(uint32_t bits, int count) {
  asm("shl.b32 %0, %0, %1;" : "+r"(bits) : "r"(count));
  return bits;
}
// From C++, the compiler would add to a descriptor in 64 bits.
DEVICE uint64_t two_words(uint32_t low, uint32_t high) {
  uint64_t both;
  asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
  return both;
}

// ---- A ----

// The scale byte of a block, from its largest magnitude. It is below zero where the judge's is zero.
DEVICE int scale_for(Pair largest) { return int((largest + 0x00200000) >> 23) - 2; }

// The bits of the 256 smallest bf16 values count in ones. Scaled down among them, and put in their middle, a
// value's low byte is 128 more than its int8. The whole warp makes its windows at once.
struct WindowOfA : Window {
  Pair factor;  // which scales down

  WindowOfA() = default;
  DEVICE explicit WindowOfA(Window window) : Window(window) {
    constexpr Pair kTwoCounts = 0x00020002;
    factor = __any_sync(~0u, is_large()) ? kTwoCounts : pair_mul(over_lowest(), kTwoCounts);
  }

  DEVICE bool holds(Pair largest) const { return unsigned(scale_for(largest) - lowest) < kScales | largest == 0; }
  DEVICE Pair over_lowest() const { return power_of_two(254 - lowest); }
  // Then no bf16 is small enough to be the factor, so the whole warp must first shrink its blocks.
  DEVICE bool is_large() const { return lowest > 128; }
  DEVICE void shrink(BlockOfA& block, Pair& largest) const {
    rescale(block, over_lowest());
    largest = pair_mul(largest, over_lowest());
  }
};

// One lane's block of A, as 32 bytes in their order.
struct BytesOfA {
  uint4 words[2];

  DEVICE BytesOfA(const BlockOfA& block, Pair largest, const WindowOfA& window) {
    constexpr Pair kSixtyFour = 0x42804280, kNineThirtySeconds = 0x3E903E90, kMiddle = 0x00800080;
    const Pair least_size = pair_mul((largest + 0x00200020) & kExponents, kNineThirtySeconds);
    auto counted = [&](Pair values) {
      const Pair size = pair_larger(values, least_size);  // as in `round_to_fp4`
      return pair_fma(pair_fma(size, kSixtyFour, pair_fma(size, kSixtyFour | kSigns, values)), window.factor, kMiddle);
    };
    auto bytes = [&](Pair first, Pair second) {
      return __byte_perm(counted(first), counted(second), 0x6420) ^ 128 * kEachByte;
    };
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint4 first = block.words[2 * i], second = block.words[2 * i + 1];
      words[i] = {bytes(first.x, first.y), bytes(first.z, first.w), bytes(second.x, second.y),
                  bytes(second.z, second.w)};
    }
  }

  DEVICE int plus_sum(int sum) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) sum = __dp4a(reinterpret_cast<const int*>(words)[i], int(kEachByte), sum);
    return sum;
  }
};

// What turns the tensor cores' counts over kSteps steps into values, as far as A goes.
template <int kSteps>
struct RowOfA {
  // If a float holds even the biased count exactly, one instruction takes off the bias and applies the unit.
  static constexpr bool kInFloats = kSteps * kStepBlocks * 32 * kMostByte * (kMostByte + kBias) <= 1 << 24;
  struct Two;
  union {
    int bias;
    float offset;
  };
  float unit;

  RowOfA() = default;
  DEVICE RowOfA(int sum_of_bytes, Window window) : unit(window.unit()) {
    if (kInFloats) offset = -float(sum_of_bytes * int(kBias)) * unit;
    else bias = sum_of_bytes * int(kBias);
  }

  DEVICE float value_of(int count) const { return kInFloats ? fmaf(count, unit, offset) : (count - bias) * unit; }
};
template <int kSteps>
struct alignas(16) RowOfA<kSteps>::Two {
  RowOfA of[2];
};

// ---- B ----

// The windows of a lane's two rows, each of which ends at the row's highest scale. The whole warp makes them.
// A register holds two scales, each as the high byte of a half, and until they are masked the low bytes hold anything.
struct WindowsOfB {
  static constexpr uint32_t kOne = 0x01000100, kHighBytes = 255 * kOne, kAbove = (Window::kScales - 1) * kOne;
  uint32_t highest, lowest;  // one row in each half
  bool is_outside;           // a scale of this lane's, other than zero
  bool has_zeros;            // among the scales of the warp

  WindowsOfB() = default;
  template <int kChunks>
  DEVICE WindowsOfB(const uint2 (&row_pairs)[kChunks], unsigned tile) {
    // Less one, a scale of zero wraps round, and so is not the least.
    uint32_t most[2] = {}, least_less_one[2] = {~0u, ~0u}, least = ~0u;
#pragma unroll
    for (int i = 0; i < 2 * kChunks; ++i) {
      const uint32_t two_steps = (i % 2 ? row_pairs[i / 2].y : row_pairs[i / 2].x) * (tile % 2 ? 1 : 256);
      most[i % 2] = __vmaxu2(most[i % 2], two_steps);
      least_less_one[i % 2] = __viaddmin_u16x2(two_steps, kHighBytes, least_less_one[i % 2]);
      least = __vminu2(least, two_steps);
    }
    auto of_step = [](uint32_t(&rows)[2], int step) { return __byte_perm(rows[0], rows[1], step ? 0x7632 : 0x5410); };
    highest = __vmaxu2(of_step(most, 0), of_step(most, 1));
    highest = __vmaxu2(highest, __shfl_xor_sync(~0u, highest, 1));
    highest = __vmaxu2(highest, __shfl_xor_sync(~0u, highest, 2)) & kHighBytes;
    constexpr uint32_t kLeastTop = Window::kLeastStart * kOne + kAbove, kMostTop = Window::kMostStart * kOne + kAbove;
    const uint32_t top = __vminu2(__vmaxu2(highest, kLeastTop), kMostTop);
    lowest = top - kAbove;
    const uint32_t bound = lowest - kOne;
    is_outside = __vimin3_u16x2(of_step(least_less_one, 0), of_step(least_less_one, 1), bound) != bound |
                 __vmaxu2(highest, top) != top;
    has_zeros = __any_sync(~0u, __vminu2(least, kOne) != kOne);
  }

  DEVICE Window of_row(int row) const { return {int(row ? lowest >> 24 : lowest >> 8 & 255)}; }
  DEVICE float2 units() const { return {of_row(0).unit(), of_row(1).unit()}; }
  // As `has_huge_scale`.
  DEVICE bool is_huge() const { return __vmaxu2(highest, 128 * kOne) != 128 * kOne; }
};

// The tensor core's left operands for one step. Slice i is word i of the lane's two blocks, and meets words 2 i and
// 2 i + 1 of A's. A block with a scale of zero comes out as zeros, whatever its codes.
struct BytesOfB {
  uint32_t slices[4][4];

  BytesOfB() = default;
  DEVICE BytesOfB(const BlocksOfB& b, const WindowsOfB& windows) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      // The eight sizes are a table, in which a negative code finds zero: its entry's top bit. Twice what it finds,
      // less its size, is a code's value. Unlike a sum of three, that is work for the multiplier's pipe.
      const int place = b.scales[row] - windows.of_row(row).lowest;
      const uint32_t low = shift_left(0x03020100, place), high = shift_left(0x0C080604, place);
      auto four = [&](uint32_t codes, uint32_t sizes) {
        return twice_plus(permute_bytes(low, high, codes), permute_bytes(kBiases - low, kBiases - high, sizes));
      };
      const uint32_t words[4] = {b.codes[row].x, b.codes[row].y, b.codes[row].z, b.codes[row].w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t sizes = words[i] & kMagnitudes;
        slices[i][row] = four(words[i], sizes);
        slices[i][2 + row] = four(high_half(words[i]), high_half(sizes));
      }
    }
  }
};

// Not zero if a block has the scale of a block of zeros, 2^-127, and yet holds codes that `BytesOfB` drops.
DEVICE uint32_t dropped_codes(const BlocksOfB& b) {
  auto of_row = [&](int row) {
    const uint4 codes = b.codes[row];
    return b.scales[row] ? 0 : codes.x | codes.y | codes.z | codes.w;
  };
  return (of_row(0) | of_row(1)) & kMagnitudes;
}

// ---- Sums ----

// A fragment's values, from its counts and the units of the lane's two rows of B, added to `plus`.
template <typename Rows>
DEVICE float4 values_of(int4 counts, const Rows& rows, float2 units, float4 plus) {
  return {fmaf(rows.of[0].value_of(counts.x), units.x, plus.x), fmaf(rows.of[1].value_of(counts.y), units.x, plus.y),
          fmaf(rows.of[0].value_of(counts.z), units.y, plus.z), fmaf(rows.of[1].value_of(counts.w), units.y, plus.w)};
}

// sums (16 x 8) += left (16 x 32, unsigned) * right (32 x 8, signed)
DEVICE void mma(int4& sums, const uint32_t (&left)[4], uint32_t right_low, uint32_t right_high) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+r"(sums.x), "+r"(sums.y), "+r"(sums.z), "+r"(sums.w)
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_low), "r"(right_high));
}

DEVICE void pin(int4& v) { asm volatile("" : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)::"memory"); }
DEVICE void pin(BytesOfB& b) {
#pragma unroll
  for (int i = 0; i < 16; ++i) pin(b.slices[i / 4][i % 4]);
}

// sums (64 x 64) += left (64 x 32, unsigned, in registers) * right (32 x 64, signed, in shared memory)
DEVICE void wgmma(int4 (&sums)[8], const uint32_t (&left)[4], uint64_t right) {
#define SUM(i) "+r"(sums[i].x), "+r"(sums[i].y), "+r"(sums[i].z), "+r"(sums[i].w)
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k32.s32.u8.s8 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, "
               "%12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
               "{%32, %33, %34, %35}, %36, 1;"
               : SUM(0), SUM(1), SUM(2), SUM(3), SUM(4), SUM(5), SUM(6), SUM(7)
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right));
#undef SUM
}

// ---- What the fast kernels leave out ----

// One fragment of C, for any scales and any k. It is in bf16 straight from global memory, and several times slower.
DEVICE void compute_fragment(const Gemm& gemm, unsigned band, unsigned tile) {
  float4 sum[1][1] = {};
#pragma unroll 1
  for (unsigned step = 0; step * kStepBlocks < gemm.blocks; ++step) {
    BlockOfA a[1];
    BlocksOfB b[1];
    a[0].load(gemm, band, step);
    b[0].load(gemm, tile, step);
    quantise(a);
    multiply(b, a, sum);
  }
  gemm.store(sum[0][0], band, tile);
}

__global__ void gemm_any_k(Gemm gemm) { compute_fragment(gemm, blockIdx.x / gemm.tiles, blockIdx.x % gemm.tiles); }

cudaError_t run_any_k(const Gemm& gemm) {
  return launch(gemm_any_k, gemm.tiles * ceil_div(gemm.m, kBandRows), 32, 0, {}, gemm);
}
