// Where the judge's operands lie, and which of a wave's 64 lanes holds what.
//
// The matrix cores compute C transposed, so that a lane ends up with neighbouring columns.
//   block  32 values along k that share a scale: 64 bytes of A, or 16 bytes of codes
//   step   4 blocks, which one instruction takes
//   tile   16 rows of B, so 16 columns of C
//   band   16 rows of A and of C
// In a step, lane L holds block L / 16 of row L % 16 of a band and of a tile. B_shuffle is in just
// that order, so a wave reads 1 KiB in one piece. Of the sums, lane L holds columns 4 (L / 16) to
// 4 (L / 16) + 3 of row L % 16.
//
// Nothing branches around a load, since that would hold back the loads after it. A lane beyond an
// edge reads the last valid place instead, which also keeps the scales' padding out.
#pragma once
#include <hip/hip_runtime.h>
#include <stddef.h>
#include <stdint.h>

#define DEVICE __device__ inline __attribute__((always_inline))

template <typename Element, int kCount>
using Vector = Element __attribute__((ext_vector_type(kCount)));
using Words = Vector<uint32_t, 4>;
using Sums = Vector<float, 4>;

constexpr unsigned kLanes = 64, kSide = 16, kStepBlocks = 4;

constexpr __host__ __device__ unsigned ceil_div(unsigned a, unsigned b) { return (a + b - 1) / b; }
constexpr __host__ __device__ unsigned lesser(unsigned a, unsigned b) { return a < b ? a : b; }

DEVICE unsigned lane_index() { return threadIdx.x % kLanes; }
// Read from one lane, it lands in a scalar register, and so do the addresses made from it.
DEVICE unsigned wave_index() { return __builtin_amdgcn_readfirstlane(threadIdx.x / kLanes); }
DEVICE unsigned lane_row(unsigned band) { return band * kSide + lane_index() % kSide; }
DEVICE unsigned lane_block(unsigned step) { return step * kStepBlocks + lane_index() / kSide; }

// Shuffled scales lie as [row / 32][block / 8][block % 4][row % 16][block / 4 % 2][row / 16 % 2].
DEVICE unsigned scale_offset(unsigned row, unsigned block, unsigned blocks) {
  return (row / 32 * ceil_div(blocks, 8) + block / 8) * 256 + block % 4 * 64 + row % 16 * 4 + block / 4 % 2 * 2 +
         row / 16 % 2;
}

// One lane's block of A, in bf16.
struct RawBlock {
  Words words[4];
};

// One lane's block in MXFP4. Value 2 j is the low nibble of byte j.
struct Block {
  Words codes;
  uint32_t scale;
};

struct Gemm {
  const RawBlock* a;          // row-major
  const Words* b;             // B_shuffle: [tile][block][16 rows]
  const uint8_t* scales;      // B_scale_sh
  Vector<__bf16, 4>* c;       // row-major
  unsigned m, tiles, blocks;  // tiles = n / 16, blocks = k / 32

  __host__ __device__ unsigned bands() const { return ceil_div(m, kSide); }
  __host__ __device__ unsigned steps() const { return ceil_div(blocks, kStepBlocks); }
  DEVICE unsigned valid_block(unsigned step) const { return lesser(lane_block(step), blocks - 1); }

  DEVICE RawBlock load_a(unsigned band, unsigned step) const {
    return a[lesser(lane_row(band), m - 1) * blocks + valid_block(step)];
  }

  // `kOnce` tells the caches that no other wave will want these bytes.
  template <bool kOnce>
  DEVICE Block load_b(unsigned tile, unsigned step) const {
    const unsigned valid_tile = lesser(tile, tiles - 1), block = valid_block(step);
    const Words* codes = b + ((valid_tile * blocks + block) * kSide + lane_index() % kSide);
    const uint8_t* scale = scales + scale_offset(lane_row(valid_tile), block, blocks);
    return {kOnce ? __builtin_nontemporal_load(codes) : *codes, *scale};
  }

  DEVICE void store(Sums sums, unsigned band, unsigned tile) const {
    if (lane_row(band) < m && tile < tiles)
      c[(lane_row(band) * tiles + tile) * 4 + lane_index() / kSide] = __builtin_convertvector(sums, Vector<__bf16, 4>);
  }
};
