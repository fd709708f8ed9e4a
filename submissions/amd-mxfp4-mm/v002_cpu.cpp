// C = quantise(A) x B^T in MXFP4, on the CPU.
//
// Twice an E2M1 value is an integer in -12..12, so the dot product of two blocks of 32 values is exact
// in small integers. Only the scaling and the sum over blocks are done in float.
//
// A is quantised once. Then each thread takes strips of 16 rows of B, which are 16 columns of C. It
// decodes a panel of a few blocks of the strip, small enough to stay in L1, multiplies every row of A by
// it, and moves on along k. So B is read once, in memory order.
//
//   B_shuffle   [strip][block][16 columns][16 bytes]; element 2j is the low nibble of byte j
//   B_scale_sh  [strip/2][block/8][block%4][16 columns][block/4%2][strip%2]

#include <cfloat>
#include <cstdint>
#include <cstring>
#include <memory>

#if defined(__AVX2__) && defined(__FMA__)
#define USE_AVX2 1
#include <immintrin.h>
#else
#define USE_AVX2 0
#endif

namespace {

// Rows of A that share each load from the panel.
constexpr int kTileRows = 4;  // tune: 1, 2, 3, 4
// Columns that share each load of A. More rows and columns need more registers.
constexpr int kTileColumns = 16;  // tune: 8, 16
// Blocks decoded at a time.
constexpr int kPanelBlocks = 8;  // tune: 1, 2, 4, 8, 16
// How far ahead of the decoder B is fetched; 0 leaves it to the hardware.
constexpr int kPrefetchBlocks = 8;  // tune: 0, 8, 32
// Strips that a thread takes at a time: few balance the load, many keep its reads sequential.
constexpr int kStripsPerTask = 4;  // tune: 1, 4, 16

constexpr int kBlockValues = 32;
constexpr int kBlockBytes = kBlockValues / 2;
constexpr int kStripColumns = 16;
constexpr int kStripBlockBytes = kStripColumns * kBlockBytes;
constexpr int kCacheLineBytes = 64;

// B is decoded with this added, because the AVX2 byte multiply wants one operand unsigned.
constexpr int kBias = 12;
alignas(16) constexpr int8_t kDoubledValues[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// ---- Numbers ----

template <class To, class From>
To load_as(const From* source) {
    To value;
    std::memcpy(&value, source, sizeof value);
    return value;
}

float float_from_bits(uint32_t bits) { return load_as<float>(&bits); }

// Scale byte 0 means 2^-127, which is subnormal in float.
constexpr uint32_t kSmallestScaleBits = 1 << 22;

float scale_value(uint32_t byte) { return float_from_bits(byte ? byte << 23 : kSmallestScaleBits); }

uint16_t round_to_bf16(float value) {
    const uint32_t bits = load_as<uint32_t>(&value);
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// ---- Quantising A ----

struct BlockOfA {
    int8_t doubled[2][kBlockBytes];  // even elements, then odd ones, to meet B's low and high nibbles
    float scale;                     // divided by 4, which undoes the doubling of both operands
    int32_t bias_correction;         // takes B's bias out of a dot product with this block
};

// Twice the nearest E2M1 magnitude. `>` and `>=` alternate so that ties go to the even code.
int doubled_magnitude(float value) {
    return (value > 0.25f) + (value >= 0.75f) + (value > 1.25f) + (value >= 1.75f) +
           2 * ((value > 2.5f) + (value >= 3.5f)) + 4 * (value > 5.0f);
}

BlockOfA quantise_block(const uint16_t* bf16) {
    int16_t largest = 0;
    for (int i = 0; i < kBlockValues; ++i) {
        const int16_t magnitude = bf16[i] & 0x7FFF;
        largest = magnitude > largest ? magnitude : largest;
    }
    // The largest magnitude is scaled into [3.5, 7): adding 0x20 carries mantissas from 1.75 up.
    const int exponent = (largest + 0x20) >> 7;
    const int scale_byte = exponent >= 255 ? 254 : exponent < 2 ? 0 : exponent - 2;
    const float inverse_scale = scale_value(254 - scale_byte);
    const auto quantise = [inverse_scale](uint32_t bits) {
        const int magnitude = doubled_magnitude(float_from_bits((bits & 0x7FFF) << 16) * inverse_scale);
        return bits & 0x8000 ? -magnitude : magnitude;
    };

    BlockOfA block;
    int sum = 0;
    for (int pair = 0; pair < kBlockBytes; ++pair) {
        const int even = quantise(bf16[2 * pair]), odd = quantise(bf16[2 * pair + 1]);
        block.doubled[0][pair] = even;
        block.doubled[1][pair] = odd;
        sum += even + odd;
    }
    block.scale = scale_value(scale_byte) / 4;
    block.bias_correction = -kBias * sum;
    return block;
}

// ---- Decoding B and multiplying by it ----

// One block of one strip, as it lies in the inputs.
struct PackedBlockOfB {
    const uint8_t* codes;   // [16 columns][16 bytes]
    const uint8_t* scales;  // [16 columns][4 bytes], of which three belong to other blocks or are padding
    int scale_index;        // which of the four is this block's
};

using SumsOfRow = float[kStripColumns];

// Two scales may overflow when multiplied. Capped, they leave a zero dot product zero rather than NaN,
// and any other still rounds to infinity in bf16.
constexpr float kScaleCap = FLT_MAX;

#if USE_AVX2

// A vector holds 8 columns, one in each 32-bit lane, so no sum ever has to cross lanes.
constexpr int kLanes = 8;
constexpr int kStripVectors = kStripColumns / kLanes;
constexpr int kTileVectors = kTileColumns / kLanes;
constexpr int kQuads = kBlockBytes / 4;  // a quad is the four bytes in a lane

struct BlockOfB {
    __m256i biased[2][kQuads][kStripVectors];  // in the order of BlockOfA::doubled
    __m256 scales[kStripVectors];
};

// From [8 columns][4 quads] to [4 quads][8 columns].
void load_transposed(const uint8_t* codes, __m256i (&quads)[kQuads]) {
    const auto* columns = reinterpret_cast<const __m128i*>(codes);
    __m256i pairs[4];
    for (int i = 0; i < 4; ++i)
        pairs[i] = _mm256_set_m128i(_mm_loadu_si128(columns + i + 4), _mm_loadu_si128(columns + i));
    const __m256i front01 = _mm256_unpacklo_epi32(pairs[0], pairs[1]);
    const __m256i front23 = _mm256_unpacklo_epi32(pairs[2], pairs[3]);
    const __m256i back01 = _mm256_unpackhi_epi32(pairs[0], pairs[1]);
    const __m256i back23 = _mm256_unpackhi_epi32(pairs[2], pairs[3]);
    quads[0] = _mm256_unpacklo_epi64(front01, front23);
    quads[1] = _mm256_unpackhi_epi64(front01, front23);
    quads[2] = _mm256_unpacklo_epi64(back01, back23);
    quads[3] = _mm256_unpackhi_epi64(back01, back23);
}

void decode(const PackedBlockOfB& packed, BlockOfB& block) {
    const __m256i doubled = _mm256_broadcastsi128_si256(load_as<__m128i>(kDoubledValues));
    const __m256i table = _mm256_add_epi8(doubled, _mm256_set1_epi8(kBias));
    const __m256i nibble = _mm256_set1_epi8(0x0F);
    for (int vector = 0; vector < kStripVectors; ++vector) {
        __m256i quads[kQuads];
        load_transposed(packed.codes + vector * kLanes * kBlockBytes, quads);
        for (int quad = 0; quad < kQuads; ++quad) {
            const __m256i low = _mm256_and_si256(quads[quad], nibble);
            const __m256i high = _mm256_and_si256(_mm256_srli_epi16(quads[quad], 4), nibble);
            block.biased[0][quad][vector] = _mm256_shuffle_epi8(table, low);
            block.biased[1][quad][vector] = _mm256_shuffle_epi8(table, high);
        }
        const __m256i words = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(packed.scales) + vector);
        const __m256i shifted = _mm256_srli_epi32(words, 8 * packed.scale_index);
        const __m256i bits = _mm256_slli_epi32(_mm256_and_si256(shifted, _mm256_set1_epi32(0xFF)), 23);
        block.scales[vector] =
            _mm256_castsi256_ps(_mm256_max_epi32(bits, _mm256_set1_epi32(kSmallestScaleBits)));
    }
}

// Adds one block's products to a tile of kRows x kTileColumns sums.
template <int kRows>
void multiply_tile(const BlockOfA* a, int64_t a_stride, const BlockOfB& b, int column, SumsOfRow* sums) {
    const int first_vector = column / kLanes;
    // Each lane is two 16-bit partial sums. Neither can pass 16 x 24 x 12 in magnitude.
    __m256i partial[kRows][kTileVectors] = {};
#pragma GCC unroll 8
    for (int step = 0; step < 2 * kQuads; ++step) {
        const int parity = step / kQuads, quad = step % kQuads;
        for (int row = 0; row < kRows; ++row) {
            const int8_t* a_values = a[row * a_stride].doubled[parity];
            const __m256i a_quad = _mm256_set1_epi32(load_as<int32_t>(a_values + 4 * quad));
            for (int vector = 0; vector < kTileVectors; ++vector) {
                __m256i& sum = partial[row][vector];
                const __m256i b_quads = b.biased[parity][quad][first_vector + vector];
                sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(b_quads, a_quad));
                // Without this fence GCC forms all the products before it adds any, and spills them.
                asm("" : "+x"(sum));
            }
        }
    }
    for (int row = 0; row < kRows; ++row) {
        const __m256i correction = _mm256_set1_epi32(a[row * a_stride].bias_correction);
        const __m256 a_scale = _mm256_set1_ps(a[row * a_stride].scale);
        for (int vector = 0; vector < kTileVectors; ++vector) {
            const __m256i biased_dot = _mm256_madd_epi16(partial[row][vector], _mm256_set1_epi16(1));
            const __m256 dot = _mm256_cvtepi32_ps(_mm256_add_epi32(biased_dot, correction));
            const __m256 scale = _mm256_mul_ps(a_scale, b.scales[first_vector + vector]);
            const __m256 capped = _mm256_min_ps(scale, _mm256_set1_ps(kScaleCap));
            float* sum = sums[row] + column + vector * kLanes;
            _mm256_storeu_ps(sum, _mm256_fmadd_ps(dot, capped, _mm256_loadu_ps(sum)));
        }
    }
}

#else  // The same two steps in plain loops, for the compiler to vectorise as it can.

struct BlockOfB {
    uint8_t biased[2][kBlockBytes][kStripColumns];  // in the order of BlockOfA::doubled
    float scales[kStripColumns];
};

void decode(const PackedBlockOfB& packed, BlockOfB& block) {
    for (int column = 0; column < kStripColumns; ++column) {
        for (int pair = 0; pair < kBlockBytes; ++pair) {
            const uint8_t codes = packed.codes[column * kBlockBytes + pair];
            block.biased[0][pair][column] = kDoubledValues[codes & 0x0F] + kBias;
            block.biased[1][pair][column] = kDoubledValues[codes >> 4] + kBias;
        }
        block.scales[column] = scale_value(packed.scales[4 * column + packed.scale_index]);
    }
}

// Adds one block's products to a tile of kRows x kTileColumns sums.
template <int kRows>
void multiply_tile(const BlockOfA* a, int64_t a_stride, const BlockOfB& b, int column, SumsOfRow* sums) {
    int16_t biased_dots[kRows][kTileColumns] = {};  // at most 32 x 24 x 12 in magnitude
    for (int pair = 0; pair < kBlockBytes; ++pair) {
        const uint8_t* b_even = b.biased[0][pair] + column;
        const uint8_t* b_odd = b.biased[1][pair] + column;
        for (int row = 0; row < kRows; ++row) {
            const int16_t a_even = a[row * a_stride].doubled[0][pair];
            const int16_t a_odd = a[row * a_stride].doubled[1][pair];
#pragma omp simd
            for (int i = 0; i < kTileColumns; ++i)
                biased_dots[row][i] += a_even * b_even[i] + a_odd * b_odd[i];
        }
    }
    for (int row = 0; row < kRows; ++row) {
        const BlockOfA& block = a[row * a_stride];
#pragma omp simd
        for (int i = 0; i < kTileColumns; ++i) {
            const float dot = biased_dots[row][i] + block.bias_correction;
            const float scale = block.scale * b.scales[column + i];
            sums[row][column + i] += dot * (scale < kScaleCap ? scale : kScaleCap);
        }
    }
}

#endif

// ---- The loops around them ----

struct Operands {
    const BlockOfA* a;  // [m][blocks]
    const uint8_t* b_shuffle;
    const uint8_t* b_scale_sh;
    int64_t m, n, blocks;
};

PackedBlockOfB locate(const Operands& in, int64_t strip, int64_t block) {
    const int64_t groups_of_8 = (in.blocks + 7) / 8;
    const int64_t scale_line = (strip / 2 * groups_of_8 + block / 8) * 4 + block % 4;
    return {in.b_shuffle + (strip * in.blocks + block) * kStripBlockBytes,
            in.b_scale_sh + scale_line * 4 * kStripColumns, static_cast<int>(block / 4 % 2 * 2 + strip % 2)};
}

void prefetch_ahead(const Operands& in, const uint8_t* codes) {
    constexpr int kDistance = kPrefetchBlocks * kStripBlockBytes;
    const uint8_t* end = in.b_shuffle + in.n * in.blocks * kBlockBytes;
    if (kDistance == 0 || end - codes <= kDistance) return;
    for (int line = 0; line < kStripBlockBytes; line += kCacheLineBytes)
        __builtin_prefetch(codes + kDistance + line);
}

// Multiplies `rows` rows of A by a panel, in tiles of kRows rows and then one smaller tile for the rest.
template <int kRows>
void multiply_panel(const BlockOfA* a, int64_t a_stride, int64_t rows, const BlockOfB* panel, int blocks,
                    SumsOfRow* sums) {
    for (; rows >= kRows; rows -= kRows, a += kRows * a_stride, sums += kRows)
        for (int block = 0; block < blocks; ++block)
            for (int column = 0; column < kStripColumns; column += kTileColumns)
                multiply_tile<kRows>(a + block, a_stride, panel[block], column, sums);
    if constexpr (kRows > 1) multiply_panel<kRows - 1>(a, a_stride, rows, panel, blocks, sums);
}

void multiply_strip(const Operands& in, int64_t strip, SumsOfRow* sums) {
    std::memset(sums, 0, in.m * sizeof(SumsOfRow));
    BlockOfB panel[kPanelBlocks];
    for (int64_t first = 0; first < in.blocks; first += kPanelBlocks) {
        const int blocks = in.blocks - first < kPanelBlocks ? in.blocks - first : kPanelBlocks;
        for (int block = 0; block < blocks; ++block) {
            const PackedBlockOfB packed = locate(in, strip, first + block);
            prefetch_ahead(in, packed.codes);
            decode(packed, panel[block]);
        }
        multiply_panel<kTileRows>(in.a + first, in.blocks, in.m, panel, blocks, sums);
    }
}

}  // namespace

// `a` (m, k) and `c` (m, n) are row-major bf16. 16 must divide n, and 64 must divide k.
extern "C" void mxfp4_mm(const uint16_t* a, const uint8_t* b_shuffle, const uint8_t* b_scale_sh, uint16_t* c,
                         int64_t m, int64_t n, int64_t k, int threads) {
    const int64_t blocks = k / kBlockValues;
    const std::unique_ptr<BlockOfA[]> quantised(new BlockOfA[m * blocks]);
    const Operands operands{quantised.get(), b_shuffle, b_scale_sh, m, n, blocks};

#pragma omp parallel num_threads(threads)
    {
#pragma omp for schedule(static)
        for (int64_t block = 0; block < m * blocks; ++block)
            quantised[block] = quantise_block(a + block * kBlockValues);

        const std::unique_ptr<SumsOfRow[]> sums(new SumsOfRow[m]);
#pragma omp for schedule(dynamic, kStripsPerTask) nowait
        for (int64_t strip = 0; strip < n / kStripColumns; ++strip) {
            multiply_strip(operands, strip, sums.get());
            for (int64_t row = 0; row < m; ++row)
                for (int column = 0; column < kStripColumns; ++column)
                    c[row * n + strip * kStripColumns + column] = round_to_bf16(sums[row][column]);
        }
    }
}

// Lets a test see which path was built.
extern "C" int mxfp4_uses_avx2() { return USE_AVX2; }
