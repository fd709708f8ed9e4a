// MXFP4 as int8, for a row whose scales lie in a window of four powers of two.
//
// Twice a code's value is a whole number up to 12. Times 1, 2, 4 or 8 for its block's scale, it is at most 96. So
// the tensor cores can multiply at twice their rate for bf16, with exact sums. Each row of A and of B has a window
// of its own, taken from its values. A block of zeros is in every window. Callers need another way for the rest.
//
// B's bytes are unsigned and kBias too high, which saves an instruction for every four. That adds kBias times the
// sum of a row of A to each of that row's results.
#pragma once
#include "quantise.cuh"
#include "staged.cuh"

constexpr uint32_t kMostByte = 96, kBias = 128, kEachByte = 0x01010101;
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

// As `__byte_perm`, but a selector's fourth bit spreads the top bit of the byte that it picks.
DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selectors));
  return bytes;
}
// A shift would share the pipe that permutes bytes. This runs on the multiplier's.
DEVICE uint32_t high_half(uint32_t word) { return __dp2a_lo(word, 0x0100u, 0u); }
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
// As `load_or_zero`, from shared memory.
DEVICE uint4 load_shared_or_zero(const uint4* source, bool present) {
  uint4 value = {};
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.shared.v4.u32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(value.x), "+r"(value.y), "+r"(value.z), "+r"(value.w)
               : "r"(shared_address(source)), "r"(uint32_t(present)));
  return value;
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
  // As `has_huge_scale`.
  DEVICE bool is_huge() const { return __vmaxu2(highest, 128 * kOne) != 128 * kOne; }
};

// Takes one lane through the chunks of a staged tile. Steps count from the chunk at hand.
struct ReaderOfB {
  uint32_t code_places[2], scale_place;  // in shared memory
  uint32_t own_byte;                     // a 1 in the place of this tile's scale for a first step
  uint4 codes[2];
  uint2 scales;

  DEVICE ReaderOfB(StagedB<2>* chunks, unsigned tile)
      : code_places{shared_address(chunks->at(0, lane_block(0), 2 * lane_row())),
                    shared_address(chunks->at(0, lane_block(0), 2 * lane_row() + 1))},
        scale_place(shared_address(chunks->scales.of_lane())),
        own_byte(1u << 8 * (tile % 2)) {}

  // Pinned, or the compiler works the places out anew in each round of a loop.
  DEVICE void skip(int chunks) {
    pin(code_places[0] += chunks * sizeof(StagedB<2>));
    pin(code_places[1] += chunks * sizeof(StagedB<2>));
    pin(scale_place += chunks * sizeof(StagedB<2>));
  }

  DEVICE void read(int step) {
    const int chunk = step / 2 * sizeof(StagedB<2>), in_chunk = step % 2 * sizeof(StagedB<2>::codes[0]);
    if (step % 2 == 0) scales = *static_cast<const uint2*>(__cvta_shared_to_generic(scale_place + chunk));
#pragma unroll
    for (int row = 0; row < 2; ++row)
      codes[row] = *static_cast<const uint4*>(__cvta_shared_to_generic(code_places[row] + chunk + in_chunk));
  }

  // The tensor core's left operands for the step that was read. Slice i is word i of the lane's two blocks, and meets
  // words 2 i and 2 i + 1 of A's. A block with a scale of zero comes out as zeros, whatever its codes.
  DEVICE void unpack(int step, const WindowsOfB& windows, uint32_t (&slices)[4][4]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint32_t less_lowest = -windows.of_row(row).lowest;
      const int place = __dp4a(row ? scales.y : scales.x, own_byte << 16 * (step % 2), less_lowest);
      // The eight magnitudes are a table, in which a negative code finds zero: its entry's top bit. So one look-up
      // gives the positive values, and one with the signs flipped gives the negative.
      const uint32_t low = shift_left(0x03020100, place), high = shift_left(0x0C080604, place);
      auto four = [&](uint32_t as_given, uint32_t negated) {
        return kBias * kEachByte + permute_bytes(low, high, as_given) - permute_bytes(low, high, negated);
      };
      const uint32_t words[4] = {codes[row].x, codes[row].y, codes[row].z, codes[row].w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t negated = words[i] ^ ~kMagnitudes;
        slices[i][row] = four(words[i], negated);
        slices[i][2 + row] = four(high_half(words[i]), high_half(negated));
      }
    }
  }
};

DEVICE void pin(int4& v) { asm volatile("" : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)::"memory"); }

// sums (64 x 8 kBands) += left (64 x 32, unsigned, in registers) * right (32 x 8 kBands, signed, in shared memory)
template <int kBands>
DEVICE void wgmma(int4 (&sums)[kBands], const uint32_t (&left)[4], uint64_t right) {
#define WGMMA(n) "wgmma.mma_async.sync.aligned.m64n" #n "k32.s32.u8.s8 "
#define SUM(i) "+r"(sums[i].x), "+r"(sums[i].y), "+r"(sums[i].z), "+r"(sums[i].w)
#define OPERANDS "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right)
  if constexpr (kBands == 2) {
    asm volatile(WGMMA(16) "{%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11}, %12, 1;" : SUM(0), SUM(1) : OPERANDS);
  } else if constexpr (kBands == 4) {
    asm volatile(WGMMA(32) "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, "
                 "{%16, %17, %18, %19}, %20, 1;"
                 : SUM(0), SUM(1), SUM(2), SUM(3)
                 : OPERANDS);
  } else {
    static_assert(kBands == 8, "wgmma is written out for 2, 4 and 8 bands");
    asm volatile(WGMMA(64) "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
                 "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
                 "{%32, %33, %34, %35}, %36, 1;"
                 : SUM(0), SUM(1), SUM(2), SUM(3), SUM(4), SUM(5), SUM(6), SUM(7)
                 : OPERANDS);
  }
#undef OPERANDS
#undef SUM
#undef WGMMA
}
