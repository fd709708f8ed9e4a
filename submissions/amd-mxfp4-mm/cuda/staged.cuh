// The operands on their way through shared memory, where one warp fetches them and later reads them.
//
// Loads straight into registers would all share one scoreboard, so the first use would wait for the
// last load. Copies complete group by group, and the warp multiplies while the rest are on their way.
#pragma once
#include "async.cuh"
#include "layout.cuh"

// One step of one band of A.
struct StagedA {
  uint4 words[4 * 32];

  // Word i of a lane's block. Neither the copy (row by row) nor the read (lane by lane) meets a bank twice.
  DEVICE uint4* at(unsigned lane, unsigned i) { return &words[i * 32 + (lane ^ 2 * i)]; }

  DEVICE void fetch(const Gemm& gemm, int band, int step) {
    const unsigned lane = lane_index(), word = lane % 4;
    const int row = band * kBandRows + lane / 16, block = step * kStepBlocks + lane % 16 / 4;
    const uint4* source = gemm.a_at(row, block) + word;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      copy_async(at(lane / 4, word) + 8 * i, source + 8u * i * gemm.blocks, gemm.has_a(row + 2 * i, block));
  }

  DEVICE BlockOfA read() {
    return {{*at(lane_index(), 0), *at(lane_index(), 1), *at(lane_index(), 2), *at(lane_index(), 3)}};
  }

  DEVICE void write(const BlockOfA& block) {
#pragma unroll
    for (int i = 0; i < 4; ++i) *at(lane_index(), i) = block.words[i];
  }
};

// One step of one tile of B.
struct StagedB {
  uint4 codes[kStepBlocks * kTileColumns];
  uint2 scales[32];  // the whole piece that holds this step's

  // Without the twist, the four lanes of a row would read from the same banks.
  DEVICE uint4* at(int block, int row) { return &codes[block * kTileColumns + (row ^ 2 * block)]; }
};

// One lane's view of a tile. Beyond B's edges it fetches zero codes, which no scale can spoil.
struct TileOfB {
  const uint4* codes;
  const uint2* scales;
  unsigned tile, blocks;

  TileOfB() = default;
  DEVICE TileOfB(const Gemm& gemm, unsigned tile)
      : codes(gemm.b_at(tile, 0, lane_index())),
        scales(reinterpret_cast<const uint2*>(gemm.scale_piece(tile, 0)) + lane_index()),
        tile(tile),
        blocks(tile < gemm.tiles ? gemm.blocks : 0) {}

  DEVICE void fetch(StagedB& stage, unsigned step) const {
    const unsigned lane = lane_index(), block = step * kStepBlocks;
    copy_async(stage.at(lane / 16, lane % 16), codes + step * 64, block < blocks);
    copy_async(stage.at(lane / 16 + 2, lane % 16), codes + step * 64 + 32, block + 2 < blocks);
    copy_async(&stage.scales[lane], scales + step / 2 * 32, block < blocks);
  }

  DEVICE BlocksOfB read(StagedB& stage, unsigned step) const {
    BlocksOfB b;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      b.codes[half] = stage.at(lane_index() % kStepBlocks, lane_row())[8 * half];
      b.scales[half] = reinterpret_cast<uint8_t*>(stage.scales)[Gemm::scale_index(tile, step, half)];
    }
    return b;
  }
};
