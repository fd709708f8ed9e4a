// Where the judge's operands lie, and which lane holds what.
//
// The tensor cores compute C transposed: 16 rows of B by 8 rows of A, which suits a small m.
//   block     32 values along k that share a scale: 64 bytes of A, or 16 bytes of B
//   step      4 blocks, which one warp takes at once
//   chunk     2 steps, whose scales lie together
//   tile      16 rows of B, so 16 columns of C
//   band      8 rows of A and of C
//   fragment  the sums of one tile by one band, 4 floats in each lane
// In a step, lane L holds block L % 4 of row L / 4 of a band, and of rows 2 (L / 4) and the next of
// a tile. That is not the order that the instruction documents, but A, B and C agree on it, and it
// gives each lane neighbouring columns of C.
#pragma once
#include "../../_shared/ptx.cuh"

constexpr int kTileColumns = 16, kBandRows = 8, kStepBlocks = 4, kChunkBlocks = 8;

DEVICE unsigned lane_row() { return lane_index() / kStepBlocks; }
DEVICE unsigned lane_block(unsigned step) { return step * kStepBlocks + lane_index() % kStepBlocks; }

// The scales of two tiles over one chunk: [block % 4][16 rows][step % 2][tile % 2].
struct ScalePiece {
  uint2 row_pairs[kStepBlocks][kTileColumns / 2];

  DEVICE const uint2* of_lane() const { return &row_pairs[lane_block(0)][lane_row()]; }
};

struct Gemm {
  const uint4* a;             // bf16, row-major
  const uint4* b;             // B_shuffle: [tile][block][16 rows], one uint4 each
  const ScalePiece* scales;   // B_scale_sh: [tile / 2][chunk]
  Pair* c;                    // bf16, row-major
  unsigned m, tiles, blocks;  // tiles = n / 16, blocks = k / 32

  __host__ __device__ unsigned chunks() const { return (blocks + kChunkBlocks - 1) / kChunkBlocks; }
  DEVICE bool has_a(unsigned row, unsigned block) const { return row < m & block < blocks; }
  DEVICE bool has_b(unsigned tile, unsigned block) const { return tile < tiles & block < blocks; }

  DEVICE const uint4* a_at(unsigned row, unsigned block) const { return a + (size_t(row) * blocks + block) * 4; }
  DEVICE const uint4* b_at(unsigned tile, unsigned block) const {
    return b + (size_t(tile) * blocks + block) * kTileColumns;
  }
  DEVICE const ScalePiece* scales_at(unsigned tile, unsigned chunk) const {
    return scales + (tile / 2 * chunks() + chunk);
  }

  // A lane has two columns of two rows, and the warp writes whole 32-byte sectors.
  DEVICE void store(float4 fragment, unsigned band, unsigned tile) const {
    const unsigned row = band * kBandRows + lane_index() % 4 * 2, width = tiles * (kTileColumns / 2);
    Pair* place = c + size_t(row) * width + (tile * (kTileColumns / 2) + lane_row());
    store_if(tile < tiles & row < m, place, pair_of(fragment.x, fragment.z));
    store_if(tile < tiles & row + 1 < m, place + width, pair_of(fragment.y, fragment.w));
  }
};

// One lane's block of A: as loaded, and then as `quantise` leaves it.
struct BlockOfA {
  uint4 words[4];

  DEVICE void load(const Gemm& gemm, unsigned band, unsigned step) {
    const unsigned row = band * kBandRows + lane_row(), block = lane_block(step);
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = load_or_zero(gemm.a_at(row, block) + i, gemm.has_a(row, block));
  }
};

// One lane's two blocks of B: 8 codes in each word, and a scale byte for each block.
struct BlocksOfB {
  uint4 codes[2];
  uint32_t scales[2];

  DEVICE void pick_scales(uint2 row_pair, unsigned tile, unsigned step) {
    const unsigned selector = 0x4440 + step % 2 * 2 + tile % 2;
    scales[0] = __byte_perm(row_pair.x, 0, selector);
    scales[1] = __byte_perm(row_pair.y, 0, selector);
  }

  DEVICE void load(const Gemm& gemm, unsigned tile, unsigned step) {
    const bool present = gemm.has_b(tile, lane_block(step));
#pragma unroll
    for (int i = 0; i < 2; ++i)
      codes[i] = load_or_zero(gemm.b_at(tile, lane_block(step)) + 2 * lane_row() + i, present);
    pick_scales(load_or_zero(gemm.scales_at(tile, step / 2)->of_lane(), present), tile, step);
  }
};
