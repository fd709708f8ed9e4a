// For k = 512, where the time is one trip to memory and whatever instructions follow the last load's arrival.
//
// Layout: here A is the tensor cores' left operand, two bands at once, and B their right. Beside layout.cuh's terms:
//   span   2 blocks, so 64 of k
//   strip  8 rows of B, so half a tile
// A thread block takes kBands bands by kStrips strips, and each of its 8 warps one span of them, so no warp repeats
// another's work. Lane L holds quarter L % 4 of the span, which is half a block, for row L / 4 of each band and of
// each strip. A warp's loads of A and of codes then ask for whole lines of 128 bytes.
//
// A, which many thread blocks share, arrives several hundred cycles before B and is quantised in that time. For that,
// its loads need scoreboards of their own. ptxas puts all loads on the same one if a branch or a loop's start comes
// before their first use, so neither may lie between loading A and taking its largest values.
#include "../_shared/async.cuh"
#include "cuda/launch.cuh"
#include "cuda/quantise.cuh"

constexpr int kBands = 2;   // tune: 1, 2, 4
constexpr int kStrips = 4;  // tune: 1, 2, 3, 4, 6

constexpr int kWarps = 8, kThreads = 32 * kWarps, kSpanBlocks = 2, kStripRows = 8;
constexpr int kRows = kBands * kBandRows, kColumns = kStrips * kStripRows;  // a thread block's part of C
constexpr int kBandPairs = ceil_div(kBands, 2);

DEVICE unsigned lane_quarter() { return lane_index() % 4; }
DEVICE unsigned lane_block_of(unsigned span) { return span * kSpanBlocks + lane_quarter() / 2; }

// One lane's 16 values of a row of A. The next lane or the one before holds the rest of the block.
struct HalfOfA {
  uint4 words[2];

  // Past the last row it reads that row again, and the sums are dropped.
  DEVICE void load(const Gemm& gemm, unsigned band, unsigned span) {
    const unsigned row = min(band * kBandRows + lane_row(), gemm.m - 1);
    const uint4* source = gemm.a + (row * gemm.blocks + lane_block_of(span)) * size_t(4) + lane_quarter() % 2 * 2;
    words[0] = __ldg(source), words[1] = __ldg(source + 1);
  }
};

// For `quantise`.
DEVICE Pair largest_of(const HalfOfA& half) {
  auto of_word = [](uint4 word) { return pair_larger(pair_larger(word.x, word.y), pair_larger(word.z, word.w)); };
  const Pair own = pair_larger(of_word(half.words[0]), of_word(half.words[1]));
  const Pair of_block = pair_larger(own, __shfl_xor_sync(~0u, own, 1));
  return pair_larger(of_block, __byte_perm(of_block, 0, 0x1032)) & ~kSigns;
}

// One lane's 16 codes of a row of B, and their scale byte.
struct HalfOfB {
  uint2 codes;
  uint32_t scale;

  // Of strip `first + rest`, where `first` is a multiple of a power of two above `rest`. The offsets of the two
  // then add up, and that of `rest` is a constant in the load, which halves the code before the last load.
  DEVICE void load(const Gemm& gemm, unsigned first, unsigned rest, unsigned span) {
    // Codes count in 8 bytes: [tile][block][strip % 2][8 rows][half].
    auto of_codes = [&](unsigned strip) { return strip / 2 * gemm.blocks * 32 + strip % 2 * 16; };
    // Scales count in bytes: [tile / 2][chunk][block % 4][strip % 2][8 rows][block / 4 % 2][tile % 2].
    auto of_scale = [&](unsigned strip) { return strip / 4 * gemm.chunks() * 256 + strip % 2 * 32 + strip / 2 % 2; };
    const unsigned block = lane_block_of(span);
    const unsigned own_codes = (block * kTileColumns + lane_row()) * 2 + lane_quarter() % 2;
    const unsigned own_scale = block / kChunkBlocks * 256 + block % 4 * 64 + lane_row() * 4 + block / 4 % 2 * 2;
    scale = __ldg(reinterpret_cast<const uint8_t*>(gemm.scales) + (of_scale(first) + own_scale) + of_scale(rest));
    codes = __ldg(reinterpret_cast<const uint2*>(gemm.b) + (of_codes(first) + own_codes) + of_codes(rest));
  }

  // Pair j of a word. As in `dequantise`, a huge scale needs a second multiplication.
  template <bool kHuge>
  DEVICE Pair pair(int word, int j) const {
    const Pair tiny = tiny_pair(word ? codes.y : codes.x, j);
    return kHuge ? pair_mul(pair_mul(tiny, power_of_two(253)), scale_of(scale))
                 : pair_mul(tiny, power_of_two(scale + 126));
  }
};

// Of each pair of bands by each strip: two neighbouring columns of the lane's row in one band, then in the other.
using Sums = float4[kBandPairs][kStrips];

template <bool kHuge>
DEVICE void multiply_span(const HalfOfA (&a)[kBands], const HalfOfB (&b)[kStrips], Sums& sums) {
#pragma unroll
  for (int slice = 0; slice < 4; ++slice)
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip)
#pragma unroll
      for (int i = 0; i < kBandPairs; ++i) {
        const int word = slice / 2, j = slice % 2 * 2;
        const uint4 top = a[2 * i].words[word], bottom = kBands > 1 ? a[(2 * i + 1) % kBands].words[word] : uint4{};
        const Pair left[4] = {j ? top.z : top.x, j ? bottom.z : bottom.x, j ? top.w : top.y, j ? bottom.w : bottom.y};
        mma(sums[i][strip], left, b[strip].pair<kHuge>(word, j), b[strip].pair<kHuge>(word, j + 1));
      }
}

DEVICE void multiply_span(const HalfOfA (&a)[kBands], const HalfOfB (&b)[kStrips], Sums& sums) {
  uint32_t highest = 0;
#pragma unroll
  for (const HalfOfB& one : b) highest = max(highest, one.scale);
  // For a single strip, the vote takes longer than the multiplications that it would save.
  if (kStrips == 1 || __builtin_expect(__any_sync(~0u, highest > 128), false)) multiply_span<true>(a, b, sums);
  else multiply_span<false>(a, b, sums);
}

// Each warp's sums, in pairs of columns. With this pitch, any four rows on end start in different banks.
constexpr int kRowPairs = kColumns / 2, kPitch = kRowPairs | 4;
struct Shared {
  float2 sums[kWarps][kRows][kPitch];
};

// Adds up the warps' sums and stores them. In each turn, a thread finishes one pair of columns.
struct Collector {
  static constexpr int kTurns = ceil_div(kRows * kRowPairs, kThreads);
  uint32_t own_sums, first_parts[kTurns];  // in shared memory
  Pair* places[kTurns];
  bool is_wanted[kTurns];

  static DEVICE float2* at(uint32_t address) { return static_cast<float2*>(__cvta_shared_to_generic(address)); }

  // The addresses are pinned, or the compiler would work them out only when the sums are waiting.
  DEVICE Collector(const Gemm& gemm, bool has_all_strips) {
    Shared& shared = shared_memory<Shared>();
    pin(own_sums = shared_address(&shared.sums[threadIdx.x / 32][lane_row()][lane_quarter()]));
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const unsigned index = turn * kThreads + threadIdx.x, own_row = index / kRowPairs, own_pair = index % kRowPairs;
      const unsigned row = blockIdx.y * kRows + own_row, pair = blockIdx.x * kRowPairs + own_pair;
      const unsigned width = gemm.tiles * (kTileColumns / 2);
      pin(first_parts[turn] = shared_address(&shared.sums[0][own_row][own_pair]));
      is_wanted[turn] = index < kRows * kRowPairs & row < gemm.m & (has_all_strips || pair < width);
      places[turn] = gemm.c + (size_t(row) * width + pair);
      asm volatile("" : "+l"(places[turn]));
    }
  }

  DEVICE void collect(const Sums& sums) const {
#pragma unroll
    for (int band = 0; band < kBands; ++band)
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        const float4 sum = sums[band / 2][strip];
        at(own_sums)[band * kBandRows * kPitch + strip * kStripRows / 2] =
            band % 2 ? float2{sum.z, sum.w} : float2{sum.x, sum.y};
      }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      if (!is_wanted[turn]) continue;
      float2 parts[kWarps];
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) parts[warp] = at(first_parts[turn])[warp * kRows * kPitch];
#pragma unroll
      for (int apart = 1; apart < kWarps; apart *= 2)
#pragma unroll
        for (int i = 0; i < kWarps; i += 2 * apart) parts[i].x += parts[i + apart].x, parts[i].y += parts[i + apart].y;
      store_if(true, places[turn], pair_of(parts[0].x, parts[0].y));
    }
  }
};

// With kPlain, each warp has exactly one span and every strip exists, so the loop and B's bounds compile away.
template <bool kPlain>
__global__ void __launch_bounds__(kThreads, 1) spans(Gemm gemm) {
  constexpr int kAligned = kPlain ? kStrips & -kStrips : 1;  // a power of two that divides the first strip
  __builtin_assume(threadIdx.x < kThreads);
  if (kPlain) gemm.blocks = kWarps * kSpanBlocks;
  const Collector collector(gemm, kPlain);
  Sums sums = {};
  for (unsigned span = threadIdx.x / 32; kPlain || span * kSpanBlocks < gemm.blocks; span += kWarps) {
    HalfOfA a[kBands];
    HalfOfB b[kStrips];
#pragma unroll
    for (int band = 0; band < kBands; ++band) a[band].load(gemm, blockIdx.y * kBands + band, span);
#pragma unroll
    for (int i = 0; i < kStrips; ++i) {
      const unsigned first = blockIdx.x * kStrips + i / kAligned * kAligned;
      b[i].load(gemm, kPlain ? first : min(first, 2 * gemm.tiles - 1), i % kAligned, span);
    }
    quantise(a);
    multiply_span(a, b, sums);
    if (kPlain) break;
  }
  collector.collect(sums);
}

size_t workspace_size(const Gemm&) { return 0; }

cudaError_t run(const Gemm& gemm, void*) {
  const unsigned strips = 2 * gemm.tiles;
  const bool is_plain = gemm.blocks == kWarps * kSpanBlocks && strips % kStrips == 0;
  const dim3 grid(ceil_div(strips, kStrips), ceil_div(gemm.m, kRows));
  return launch(is_plain ? spans<true> : spans<false>, grid, kThreads, sizeof(Shared), {}, gemm);
}
