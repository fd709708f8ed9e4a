// Where the judge's operands lie, and which lane holds what.
//
// The tensor cores compute C transposed: 16 rows of B by 8 rows of A, which suits a small m.
//   block     32 values along k that share a scale: 64 bytes of A, or 16 bytes of B
//   step      4 blocks, which one warp takes at once
//   tile      16 rows of B, so 16 columns of C
//   band      8 rows of A and of C
//   fragment  the sums of one tile by one band, 4 floats in each lane
// In a step, lane L holds block L % 4 of row L / 4 of a band, and of rows L / 4 and L / 4 + 8 of a
// tile. That is not the order of k that the instruction documents, but A and B agree on it.
#pragma once
#include "ptx.cuh"

constexpr int kTileColumns = 16, kBandRows = 8, kStepBlocks = 4;

DEVICE int lane_row() { return lane_index() / kStepBlocks; }
DEVICE int lane_block(int step) { return step * kStepBlocks + lane_index() % kStepBlocks; }

struct Gemm {
  const uint4* a;         // bf16, row-major
  const uint4* b;         // B_shuffle: [tile][block][16 rows], one uint4 each
  const uint8_t* scales;  // B_scale_sh: [tile / 2][block / 8][block % 4][16 rows][block / 4 % 2][tile % 2]
  Pair* c;                // bf16, row-major
  int m, tiles, blocks;   // tiles = n / 16, blocks = k / 32

  DEVICE bool has_a(int row, int block) const { return row < m & block < blocks; }
  DEVICE bool has_b(int tile, int block) const { return tile < tiles & block < blocks; }

  DEVICE const uint4* a_at(unsigned row, unsigned block) const { return a + (size_t(row) * unsigned(blocks) + block) * 4; }
  DEVICE const uint4* b_at(unsigned tile, unsigned block, unsigned row) const {
    return b + (size_t(tile) * unsigned(blocks) + block) * kTileColumns + row;
  }
  // 256 bytes, which hold the scales of two tiles over two steps.
  DEVICE const uint8_t* scale_piece(unsigned tile, unsigned step) const {
    return scales + (tile / 2 * ((blocks + 7) >> 3) + step / 2) * 256;
  }
  // Within that piece, for the first or second of this lane's rows.
  static DEVICE unsigned scale_index(unsigned tile, unsigned step, int half) {
    return lane_index() % kStepBlocks * 64 + lane_row() * 4 + half * 32 + step % 2 * 2 + tile % 2;
  }

  // A lane has columns g and g + 8 of two rows, with g = L / 4. Lanes of even and odd g swap halves,
  // so that each has two columns side by side and the warp writes whole 32-byte sectors.
  DEVICE void store(float4 fragment, int band, int tile) const {
    bool odd = lane_row() % 2;
    Pair near = pair_of(fragment.x, fragment.y), far = pair_of(fragment.z, fragment.w);
    Pair received = __shfl_xor_sync(~0u, odd ? near : far, 4);
    Pair left = odd ? received : near, right = odd ? far : received;
    int row = band * kBandRows + lane_index() % 4 * 2, width = tiles * (kTileColumns / 2);
    Pair* place = c + size_t(row) * width + tile * (kTileColumns / 2) + lane_row() / 2 + odd * 4;
    if (tile < tiles && row < m) place[0] = __byte_perm(left, right, 0x5410);
    if (tile < tiles && row + 1 < m) place[width] = __byte_perm(left, right, 0x7632);
  }
};

// One lane's block of A: as loaded, and then as `quantise` leaves it.
struct BlockOfA {
  uint4 words[4];

  DEVICE void load(const Gemm& gemm, int band, int step) {
    const int row = band * kBandRows + lane_row(), block = lane_block(step);
    const uint4* source = gemm.a_at(row, block);
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = load_or_zero(source + i, gemm.has_a(row, block));
  }
};

// One lane's two blocks of B: 8 codes in each word, and a scale byte for each block.
struct BlocksOfB {
  uint4 codes[2];
  uint32_t scales[2];

  DEVICE void load(const Gemm& gemm, int tile, int step) {
    const int block = lane_block(step);
    const uint8_t* piece = gemm.scale_piece(tile, step) + Gemm::scale_index(tile, step, 0);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      codes[half] = load_or_zero(gemm.b_at(tile, block, lane_row()) + 8 * half, gemm.has_b(tile, block));
      scales[half] = load_or_zero(piece + 32 * half, gemm.has_b(tile, block));
    }
  }
};
