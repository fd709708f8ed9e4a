// The operands on their way through shared memory, where one warp fetches them and later reads them.
//
// Loads into registers share a scoreboard, so the first use waits for the last load. Copies complete
// group by group, and the warp multiplies while the rest are on their way. (B's runs of bytes are too
// short for TMA, which takes 40 ns to start each.) Both twists below spread a read over all banks, yet
// keep each 128-byte line in one piece: cp.async is several times slower when it must scatter a line.
#pragma once
#include "../../_shared/async.cuh"
#include "layout.cuh"

// A warp that has closed kCount groups of copies waits for one after another.
template <int kCount>
DEVICE void wait_for_next_copies() {
  wait_for_copy_groups<kCount - 1>();
  close_copy_group();  // an empty one, so that the same wait takes in one more next time
}

// One step of one band of A.
struct StagedA {
  uint4 words[4 * 32];

  // Word i of a lane's block.
  DEVICE uint4* at(unsigned lane, unsigned i) { return &words[(4 * lane + i) ^ lane / 2 % 4]; }

  DEVICE void fetch(const Gemm& gemm, unsigned band, unsigned step) {
    const unsigned lane = lane_index(), word = lane % 4;
    const unsigned row = band * kBandRows + lane / 16, block = step * kStepBlocks + lane % 16 / 4;
    uint4* place = at(lane / 4, word);
    const uint4* source = gemm.a_at(row, block) + word;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      copy_async(place + 32 * i, source + 8 * i * gemm.blocks, gemm.has_a(row + 2 * i, block));
  }

  DEVICE BlockOfA read() {
    return {{*at(lane_index(), 0), *at(lane_index(), 1), *at(lane_index(), 2), *at(lane_index(), 3)}};
  }

  DEVICE void write(const BlockOfA& block) {
#pragma unroll
    for (int i = 0; i < 4; ++i) *at(lane_index(), i) = block.words[i];
  }
};

// One step or one chunk of a tile of B.
template <int kSteps>
struct StagedB {
  uint4 codes[kSteps][kStepBlocks * kTileColumns];
  ScalePiece scales;

  DEVICE uint4* at(int step, unsigned block, unsigned row) {
    return &codes[step][block * kTileColumns + (row ^ (block % 2 + block / 2 * 4))];
  }
};

// One lane's view of a tile. Beyond B's edges it fetches zero codes.
struct TileOfB {
  const uint4* codes;
  const ScalePiece* scales;
  unsigned tile, blocks;

  TileOfB() = default;
  DEVICE TileOfB(const Gemm& gemm, unsigned tile)
      : codes(gemm.b_at(tile, 0) + lane_index()),
        scales(gemm.scales_at(tile, 0)),
        tile(tile),
        blocks(tile < gemm.tiles ? gemm.blocks : 0) {}

  template <int kSteps>
  DEVICE void fetch(StagedB<kSteps>& stage, unsigned first_step) const {
    const unsigned lane = lane_index(), block = first_step * kStepBlocks;
#pragma unroll
    for (int i = 0; i < 2 * kSteps; ++i)
      copy_async(stage.at(i / 2, i % 2 * 2 + lane / 16, lane % 16), codes + block * kTileColumns + 32 * i,
                 block + 2 * i < blocks);
    copy_async(stage.scales.row_pairs[0] + lane, scales[first_step / 2].row_pairs[0] + lane, block < blocks);
  }

  template <int kSteps>
  DEVICE BlocksOfB read(StagedB<kSteps>& stage, unsigned step) const {
    BlocksOfB b;
#pragma unroll
    for (int i = 0; i < 2; ++i) b.codes[i] = *stage.at(step % kSteps, lane_block(0), 2 * lane_row() + i);
    b.pick_scales(*stage.scales.of_lane(), tile, step);
    return b;
  }
};
