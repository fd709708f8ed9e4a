#!POPCORN leaderboard amd-mxfp4-mm
# Technique: quantise A once in a kernel of its own
# Hypothesis: the fused kernel quantises A again for every tile of columns, and that costs more
#   than a second launch
# Base: v005_wgmma
# Requires: sm_90a
# Constraint: m >= 64
# Constraint: kTileM <= m
# Constraint: 90 <= kSplit * kSharers * cdiv(n, 64 * kGroups * kSharers) * cdiv(m, kTileM) <= 132
# Constraint: (4 * kGroups + 4) * (kTileM // 2 + 8 * kBatch + 32) <= 2048
# Constraint: kStages * kTileM * 512 + kAhead * kGroups * 9216 +
#   max(cdiv(4 * kGroups, kSplit) * (kSplit - 1), 1) * kTileM * 64 <= 232000

from pathlib import Path

import torch

# ---- _cuda.py ----
import functools
from collections.abc import Callable

import torch

# ---- _launcher.py ----
import ctypes
import functools
from collections.abc import Sequence

import torch
from torch.utils.cpp_extension import load_inline

POINTER, SIZE, INT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


@functools.cache
def multiprocessors(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count


class Launcher:
    """The source defines `const char* launch(...)` with these parameters, which returns null or an error."""

    def __init__(self, name: str, source: str, parameters: Sequence[type], *flags: str) -> None:
        self.library = ctypes.CDLL(
            load_inline(
                name, "", source, extra_cuda_cflags=[*flags], no_implicit_headers=True, is_python_module=False
            )
        )
        self.library.launch.argtypes, self.library.launch.restype = parameters, ctypes.c_char_p

    def launch(self, *arguments: int) -> None:
        if error := self.library.launch(*arguments):
            raise RuntimeError(f"the kernel did not launch: {error.decode()}")

    def workspace(self, n: int, device: torch.device) -> torch.Tensor:
        """New scratch memory, for a source that defines `size_t workspace_bytes(size_t n)`."""
        self.library.workspace_bytes.restype = SIZE
        return torch.empty(self.library.workspace_bytes(SIZE(n)), dtype=torch.uint8, device=device)
# ---- end of _launcher.py ----


HOPPER = "-gencode=arch=compute_90a,code=sm_90a"  # wgmma exists on this architecture alone


def build_gemm(name: str, source: str, *flags: str) -> Callable[[tuple[torch.Tensor, ...]], torch.Tensor]:
    kernel = Launcher(name, source, [POINTER] * 5 + [INT] * 3, "-O3", "-std=c++17", *flags)
    kernel.library.workspace_bytes.restype = SIZE

    @functools.cache
    def workspace(m: int, n: int, k: int, device: torch.device) -> torch.Tensor:
        """Scratch memory. No call reads a value that an earlier call computed."""
        return torch.zeros(kernel.library.workspace_bytes(m, n, k), dtype=torch.uint8, device=device)

    def gemm(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
        a, _, _, b_shuffle, b_scale_sh = data
        (m, k), n = a.shape, b_shuffle.shape[0]
        c = torch.empty((m, n), dtype=torch.bfloat16, device=a.device)
        tensors = (a.contiguous(), b_shuffle, b_scale_sh, c, workspace(m, n, k, a.device))
        kernel.launch(*(tensor.data_ptr() for tensor in tensors), m, n, k)
        return c

    return gemm
# ---- end of _cuda.py ----


two_launches = build_gemm(
    "mxfp4_two_launches", r"""// Two launches: the first quantises A once, into patches in global memory. In the second, one thread
// has TMA copy the patches in while the others fetch B.
// With kSharers thread blocks on the same rows, each copies a share and multicasts it to them all.
constexpr int kTileM = 64;       // tune: 32, 64, 128
constexpr int kGroups = 3;       // tune: 1, 2, 3, 4
constexpr int kSplit = 2;        // tune: 1, 2, 3, 4
constexpr int kSharers = 1;      // tune: 1, 2
constexpr int kStages = 3;       // tune: 2, 3, 4
constexpr int kAhead = 1;        // tune: 1, 2, 3, 4
constexpr int kBatch = 4;        // tune: 1, 2, 4, 8
constexpr bool kSwizzle = true;

#ifndef INCLUDED_WARPGROUP_GEMM_CUH_92485B
#define INCLUDED_WARPGROUP_GEMM_CUH_92485B
// The multiplying half of the wgmma variants, which differ in how quantised A reaches shared memory.
// The including file first defines kTileM, kGroups, kSplit, kSharers, kStages, kAhead, kBatch and kSwizzle.
//
// A thread block takes kTileM rows of A, 64 kGroups rows of B and one of kSplit parts of k, a chunk
// in each round. Each multiplying warp fetches its own tile of B, kAhead rounds early, and dequantises
// it into the register operand. The warps after them fill a ring of stages with A. A cluster holds
// all parts of k, for kSharers neighbouring sets of tiles.

#ifndef INCLUDED_LAUNCH_CUH_9E936A
#define INCLUDED_LAUNCH_CUH_9E936A
// The host's side. Everything goes to the default queue, where the judge's events are.

#ifndef INCLUDED_LAYOUT_CUH_994D5A
#define INCLUDED_LAYOUT_CUH_994D5A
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

#ifndef INCLUDED_PTX_CUH_6E8B5F
#define INCLUDED_PTX_CUH_6E8B5F
// Hopper instructions by name. CUDA's own bf16 and barrier headers would double the build time.

#include <stdint.h>

#define DEVICE __device__ __forceinline__

constexpr __host__ __device__ int ceil_div(int a, int b) { return (a + b - 1) / b; }

DEVICE unsigned lane_index() { return threadIdx.x % 32; }
// The shuffle tells the compiler that the whole warp agrees.
DEVICE int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }
// True in one lane. Unlike a test of the lane's index, it lets the compiler use uniform registers.
DEVICE bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, ~0; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}
DEVICE uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }
// From C++, the compiler merges the mask with later ones, and then needs two instructions.
DEVICE uint32_t select_bits(uint32_t mask, uint32_t where_set, uint32_t elsewhere) {
  asm("lop3.b32 %0, %0, %1, %2, 0xE4;" : "+r"(where_set) : "r"(elsewhere), "r"(mask));
  return where_set;
}

// ---- Two bf16 values in one register ----

using Pair = uint32_t;

DEVICE Pair pair_mul(Pair a, Pair b) {
  asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
DEVICE Pair pair_fma(Pair a, Pair b, Pair c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}
// Compares magnitudes. The result's sign is the product of the two signs.
DEVICE Pair pair_larger(Pair a, Pair b) {
  asm("max.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
DEVICE Pair pair_of(float low, float high) {
  Pair pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}

// ---- Global memory ----

// One predicated instruction each. From C++, the compiler branches or computes the address once more.
DEVICE uint4 load_or_zero(const uint4* source, bool present) {
  uint4 value = {};
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(value.x), "+r"(value.y), "+r"(value.z), "+r"(value.w)
               : "l"(source), "r"(uint32_t(present)));
  return value;
}
DEVICE uint2 load_or_zero(const uint2* source, bool present) {
  uint2 value = {};
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p ld.global.nc.v2.u32 {%0, %1}, [%2]; }"
               : "+r"(value.x), "+r"(value.y)
               : "l"(source), "r"(uint32_t(present)));
  return value;
}
DEVICE void store_if(bool wanted, uint32_t* place, uint32_t value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.u32 [%1], %2; }" ::"r"(uint32_t(wanted)),
               "l"(place), "r"(value));
}

// ---- mbarrier ----

DEVICE void barrier_init(uint64_t* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}
DEVICE void barrier_arrive(uint64_t* barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}
DEVICE void barrier_arrive_expecting(uint64_t* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}
DEVICE void barrier_wait(uint64_t* barrier, int parity) {
  uint32_t done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(shared_address(barrier)), "r"(parity)
                 : "memory");
  } while (!done);
}

// ---- Clusters ----

DEVICE void cluster_arrive_after_barrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::: "memory");
}
DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

DEVICE uint32_t address_in_peer(const void* own, int rank) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(own)), "r"(rank));
  return address;
}
DEVICE void barrier_arrive_in_peer(uint64_t* barrier, int rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_peer(barrier, rank)) : "memory");
}
// Counts its 16 bytes on the peer's barrier, so neither side needs a memory fence.
DEVICE void store_in_peer(uint32_t place, float4 value, uint32_t barrier) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];"
               ::"r"(place), "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(barrier)
               : "memory");
}
DEVICE void store_in_peer(float4* place, float4 value, uint64_t* barrier, int rank) {
  store_in_peer(address_in_peer(place, rank), value, address_in_peer(barrier, rank));
}

// ---- Tensor cores, one warp at a time ----

// sum (16 x 8) += left (16 x 16) * right (16 x 8)
DEVICE void mma(float4& sum, const Pair (&left)[4], Pair right_low, Pair right_high) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_low), "r"(right_high));
}
#endif  // INCLUDED_PTX_CUH_6E8B5F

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
#endif  // INCLUDED_LAYOUT_CUH_994D5A

template <typename Shared>
DEVICE Shared& shared_memory() {
  extern __shared__ __align__(1024) uint8_t bytes[];
  return *reinterpret_cast<Shared*>(bytes);
}

struct LaunchOptions {
  dim3 cluster;  // in thread blocks
  cudaLaunchAttribute other = {cudaLaunchAttributeIgnore};
};

template <typename... Parameters>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, int threads, size_t shared_bytes,
                   LaunchOptions options, Parameters... arguments) {
  if (cudaError_t error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes))
    return error;
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config = {grid, dim3(threads), shared_bytes};
  config.attrs = attributes;
  if (options.cluster.x * options.cluster.y > 1) {
    attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {options.cluster.x, options.cluster.y, 1};
  }
  if (options.other.id != cudaLaunchAttributeIgnore) attributes[config.numAttrs++] = options.other;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// Each variant defines these two.
size_t workspace_size(const Gemm& gemm);
cudaError_t run(const Gemm& gemm, void* workspace);

extern "C" size_t workspace_bytes(unsigned m, unsigned n, unsigned k) {
  return workspace_size({nullptr, nullptr, nullptr, nullptr, m, n / 16, k / 32});
}

// What Python calls. Returns null, or what went wrong.
extern "C" const char* launch(const uint4* a, const uint4* b, const ScalePiece* scales, Pair* c, void* workspace,
                              unsigned m, unsigned n, unsigned k) {
  if (m < 1 || n % 16 || k % 64) return "n must be a multiple of 16, k of 64, and m at least 1";
  cudaError_t error = run({a, b, scales, c, m, n / 16, k / 32}, workspace);
  return error ? cudaGetErrorString(error) : nullptr;
}
#endif  // INCLUDED_LAUNCH_CUH_9E936A
#ifndef INCLUDED_QUANTISE_CUH_206004
#define INCLUDED_QUANTISE_CUH_206004
// MXFP4 as bf16. Hopper has no FP4 instruction, but a code times its scale is exact in bf16.
//
// Of each 8 values along k, pair j holds values j and j + 4, since one mask takes those two codes
// from a word of B. Both directions use a trick that would overflow for huge scales. A warp that
// meets one takes a branch with an extra multiplication, so every finite scale is exact.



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
#endif  // INCLUDED_QUANTISE_CUH_206004
#ifndef INCLUDED_REDUCE_CUH_0A1D66
#define INCLUDED_REDUCE_CUH_0A1D66
// Adding up the parts of a split k.



DEVICE void add(float4& total, float4 part) {
  total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
}

// Lives in shared memory. Each of kFragments has kLocalParts parts in each of a cluster's kSplit
// thread blocks, ranked by blockIdx.x. Fragment f is sent to rank f % kSplit, which adds it up.
// Parts are pushed rather than pulled, so no thread block has to outlive its peers.
template <int kFragments, int kLocalParts, int kSplit>
struct Inbox {
  static constexpr int kParts = kLocalParts * kSplit;
  float4 parts[ceil_div(kFragments, kSplit)][kParts][32];
  uint64_t arrived;

  static DEVICE int rank() { return kSplit > 1 ? blockIdx.x : 0; }
  static DEVICE int owned() { return ceil_div(kFragments - rank(), kSplit); }

  // Every thread calls these in order, with `send` optional. Open early: peers wait for it.
  DEVICE void open() {
    if (kSplit == 1) return;
    if (threadIdx.x == 0) barrier_init(&arrived, 1);
    cluster_arrive_after_barrier_init();
  }

  DEVICE void wait_for_peers_to_open() {
    if (kSplit > 1) cluster_wait();
  }

  DEVICE void send(float4 sum, unsigned fragment, int local_part) {
    float4* place = &parts[fragment / kSplit][rank() * kLocalParts + local_part][lane_index()];
    if (fragment % kSplit == rank()) *place = sum;
    else store_in_peer(place, sum, &arrived, fragment % kSplit);
  }

  // Calls finish(total, fragment) from one whole warp, for each fragment that is ours.
  template <int kWarps, typename Finish>
  DEVICE void collect(Finish finish) {
    __syncthreads();
    if (kSplit > 1 && threadIdx.x == 0)
      barrier_arrive_expecting(&arrived, owned() * (kParts - kLocalParts) * sizeof(parts[0][0]));
    if (kSplit > 1) barrier_wait(&arrived, 0);
#pragma unroll 1
    for (int slot = warp_index(); slot < owned(); slot += kWarps) {
      float4 total = parts[slot][0][lane_index()];
#pragma unroll
      for (int part = 1; part < kParts; ++part) add(total, parts[slot][part][lane_index()]);
      finish(total, slot * kSplit + rank());
    }
  }
};
#endif  // INCLUDED_REDUCE_CUH_0A1D66
#ifndef INCLUDED_STAGED_CUH_ECC631
#define INCLUDED_STAGED_CUH_ECC631
// The operands on their way through shared memory, where one warp fetches them and later reads them.
//
// Loads into registers share a scoreboard, so the first use waits for the last load. Copies complete
// group by group, and the warp multiplies while the rest are on their way. (B's runs of bytes are too
// short for TMA, which takes 40 ns to start each.) Both twists below spread a read over all banks, yet
// keep each 128-byte line in one piece: cp.async is several times slower when it must scatter a line.

#ifndef INCLUDED_ASYNC_CUH_C61360
#define INCLUDED_ASYNC_CUH_C61360
// Hopper's asynchronous instructions: copies into shared memory, and the warpgroup's tensor cores.



// These write zeros if `present` is false. They take no L2 hint: with one, CUDA 13.0's ptxas can
// emit an illegal instruction.
DEVICE void copy_async(uint4* place, const uint4* source, bool present) {
  asm volatile("{ .reg .pred absent; setp.eq.u32 absent, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, absent; }"
               ::"r"(shared_address(place)), "l"(source), "r"(uint32_t(present))
               : "memory");
}
DEVICE void copy_async(uint2* place, const uint2* source, bool present) {
  asm volatile("{ .reg .pred absent; setp.eq.u32 absent, %2, 0; cp.async.ca.shared.global [%0], [%1], 8, absent; }"
               ::"r"(shared_address(place)), "l"(source), "r"(uint32_t(present))
               : "memory");
}
DEVICE void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Afterwards, every lane sees what the warp copied in all but its last kPending groups.
template <int kPending>
DEVICE void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
  __syncwarp();
}

// One thread has the copy engine (TMA) move a run of bytes, and count them on the barrier.
DEVICE void copy_bulk(void* place, const void* source, int bytes, uint64_t* barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               ::"r"(shared_address(place)), "l"(source), "r"(bytes), "r"(shared_address(barrier))
               : "memory");
}
// The same, to the same place and barrier in each thread block of the cluster whose bit is set.
DEVICE void multicast_bulk(void* place, const void* source, int bytes, uint64_t* barrier, uint16_t ranks) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
               "[%0], [%1], %2, [%3], %4;"
               ::"r"(shared_address(place)), "l"(source), "r"(bytes), "r"(shared_address(barrier)), "h"(ranks)
               : "memory");
}

// Has it bring a run of bytes into L2.
DEVICE void prefetch_bulk(const void* source, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(source), "r"(bytes));
}

// Writes four 8 x 8 matrices, one from each register. Lane L gives the place of row L % 8 of matrix L / 8.
DEVICE void store_matrices(void* row, uint4 matrices) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
               "r"(matrices.x), "r"(matrices.y), "r"(matrices.z), "r"(matrices.w)
               : "memory");
}
DEVICE void show_stores_to_wgmma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// As `__syncthreads`, which is number 0, for some of a thread block's warps.
DEVICE void sync_warps(unsigned number, int warps) {
  asm volatile("barrier.sync.aligned %0, %1;" ::"r"(number), "r"(32 * warps) : "memory");
}

// Counts as one of those warps, but does not wait.
DEVICE void arrive_warps(unsigned number, int warps) {
  asm volatile("barrier.arrive.aligned %0, %1;" ::"r"(number), "r"(32 * warps) : "memory");
}

// The four warps of a warpgroup must run the very same wgmma instructions, so they branch on a vote.
DEVICE bool any_in_warpgroup(bool own, unsigned warp) {
  uint32_t any;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.or.aligned.pred p, %2, 128, p; "
               "selp.u32 %0, 1, 0, p; }"
               : "=r"(any)
               : "r"(uint32_t(own)), "r"(1 + warp / 4));
  // This vote tells the compiler that the warp agrees, so wgmma's descriptors stay in uniform registers.
  return __any_sync(~0u, any);
}

DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kPending>
DEVICE void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory"); }
// Keeps the compiler from moving a register's other uses in among the wgmmas that own it.
DEVICE void pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }
DEVICE void pin(float4& v) { asm volatile("" : "+f"(v.x), "+f"(v.y), "+f"(v.z), "+f"(v.w)::"memory"); }

// sums (64 x 8 kBands) += left (64 x 16, in registers) * right (16 x 8 kBands, in shared memory)
template <int kBands>
DEVICE void wgmma(float4* sums, const Pair (&left)[4], uint64_t right) {
#define SUM(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define OPERANDS "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right)
  if constexpr (kBands == 2) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7}, "
                 "{%8, %9, %10, %11}, %12, 1, 1, 1, 0;"
                 : SUM(0), SUM(1)
                 : OPERANDS);
  } else if constexpr (kBands == 4) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n32k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, "
                 "%8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19}, %20, 1, 1, 1, 0;"
                 : SUM(0), SUM(1), SUM(2), SUM(3)
                 : OPERANDS);
  } else {
    static_assert(kBands == 8, "wgmma is written out for 2, 4 and 8 bands");
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0, %1, %2, %3, %4, %5, %6, %7, "
                 "%8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, "
                 "%24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, 0;"
                 : SUM(0), SUM(1), SUM(2), SUM(3), SUM(4), SUM(5), SUM(6), SUM(7)
                 : OPERANDS);
  }
#undef OPERANDS
#undef SUM
}
#endif  // INCLUDED_ASYNC_CUH_C61360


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
#endif  // INCLUDED_STAGED_CUH_ECC631

constexpr int kBands = kTileM / kBandRows, kMultipliers = 4 * kGroups;
constexpr bool kInCluster = kSplit * kSharers > 1;

// One step of one band of quantised A, as wgmma reads it: 16 units of 16 bytes for each row.
// Unit 4 i + j holds pair j of word i of each of the step's 4 blocks.
struct Patch {
  uint4 units[kBandRows * 16];

  static constexpr __device__ int index(int row, int unit) {
    return kSwizzle ? unit / 8 * 64 + row * 8 + (unit % 8 ^ row) : unit * 8 + row;
  }
};

// A chunk of quantised A.
struct Patches {
  Patch of[2][kBands];

  // Its fields count in units.
  DEVICE uint64_t descriptor() const {
    constexpr uint64_t kNextAlongK = kSwizzle ? 1 : 8, kNextBand = sizeof(Patch) / 16;
    return uint64_t(kSwizzle) << 62 | kNextBand << 32 | kNextAlongK << 16 | (shared_address(of) & 0x3FFFF) / 16;
  }
  // What to add to it, for slice 0..15 of this band and of those after it.
  static constexpr __device__ int offset(int slice, int band) {
    return (slice / 8 * kBands + band) * (sizeof(Patch) / 16) + Patch::index(0, slice % 8 * 2);
  }
};

// This thread block's part of the work.
struct Part {
  unsigned first_chunk, rounds, first_tile, first_band;

  DEVICE explicit Part(const Gemm& gemm)
      : first_chunk(blockIdx.x * gemm.chunks() / kSplit),
        rounds((blockIdx.x + 1) * gemm.chunks() / kSplit - first_chunk),
        first_tile(blockIdx.y * kMultipliers),
        first_band(blockIdx.z * kBands) {}

  static DEVICE unsigned sharer() { return blockIdx.y % kSharers; }
  static DEVICE unsigned rank(unsigned part, unsigned sharer) { return sharer * kSplit + part; }
  static dim3 grid(const Gemm& gemm) {
    return dim3(kSplit, ceil_div(gemm.tiles, kMultipliers * kSharers) * kSharers, ceil_div(gemm.m, kTileM));
  }
};

struct Shared {
  Patches a[kStages];
  StagedB<2> b[kMultipliers][kAhead];
  // The sums of tile t go to part t % kSplit, whose own stay in registers.
  float4 sums[kSplit > 1 ? ceil_div(kMultipliers, kSplit) * (kSplit - 1) : 1][kBands][32];
  uint64_t filled[kStages], emptied[kStages], summed[ceil_div(kMultipliers, kSplit)];

  DEVICE void open(int fillers) {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
      barrier_init(&filled[stage], fillers);
      barrier_init(&emptied[stage], kMultipliers * kSharers);
    }
#pragma unroll
    for (int slot = 0; kSplit > 1 && slot < ceil_div(kMultipliers, kSplit); ++slot) barrier_init(&summed[slot], 1);
  }

  DEVICE void wait_until_free(unsigned round) {
    if (round >= kStages) barrier_wait(&emptied[round % kStages], (round / kStages - 1) % 2);
  }

  DEVICE void release(unsigned round) {
    uint64_t* barrier = &emptied[round % kStages];
    if (kSharers == 1 && lane_index() == 0) barrier_arrive(barrier);
    if (kSharers > 1 && lane_index() < kSharers) barrier_arrive_in_peer(barrier, Part::rank(blockIdx.x, lane_index()));
  }
};

// The tensor cores work on one batch of slices while the next is dequantised.
template <bool kHuge>
DEVICE void multiply_chunk(const BlocksOfB (&b)[2], uint64_t descriptor, float4 (&sums)[kBands]) {
  constexpr int kBandsAtOnce = kBands < 8 ? kBands : 8;
#pragma unroll
  for (int first = 0; first < 16; first += kBatch) {
    Pair operands[kBatch][4];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      dequantise<kHuge>(b[first / 8], first % 8 + i, operands[i]);
#pragma unroll
      for (Pair& pair : operands[i]) pin(pair);
    }
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
#pragma unroll
      for (int band = 0; band < kBands; band += kBandsAtOnce)
        wgmma<kBandsAtOnce>(sums + band, operands[i], descriptor + Patches::offset(first + i, band));
    wgmma_commit();
    wgmma_wait<1>();
  }
  wgmma_wait<0>();
#pragma unroll
  for (float4& sum : sums) pin(sum);
}

DEVICE void finish_tile(const Gemm& gemm, const Part& part, Shared& shared, unsigned tile, float4 (&sums)[kBands]) {
  if constexpr (kSplit > 1) {
    const unsigned owner = tile % kSplit, slot = tile / kSplit, lane = lane_index();
    auto* inbox = &shared.sums[slot * (kSplit - 1)];
    if (owner != blockIdx.x) {
#pragma unroll
      for (int band = 0; band < kBands; ++band)
        store_in_peer(&inbox[blockIdx.x - (blockIdx.x > owner)][band][lane], sums[band], &shared.summed[slot],
                      Part::rank(owner, Part::sharer()));
      return;
    }
    if (lane == 0) barrier_arrive_expecting(&shared.summed[slot], (kSplit - 1) * sizeof(shared.sums[0]));
    barrier_wait(&shared.summed[slot], 0);
#pragma unroll
    for (int peer = 0; peer < kSplit - 1; ++peer)
#pragma unroll
      for (int band = 0; band < kBands; ++band) add(sums[band], inbox[peer][band][lane]);
  }
#pragma unroll
  for (int band = 0; band < kBands; ++band) gemm.store(sums[band], part.first_band + band, part.first_tile + tile);
}

DEVICE void fetch_round(const TileOfB& tile, const Part& part, unsigned round, StagedB<2>& staged) {
  if (round < part.rounds) tile.fetch(staged, 2 * (part.first_chunk + round));
  close_copy_group();
}

DEVICE void multiply_tile(const Gemm& gemm, const Part& part, Shared& shared, const TileOfB& tile, unsigned warp) {
  float4 sums[kBands] = {};
#pragma unroll 1
  for (unsigned round = 0; round < part.rounds; ++round) {
    StagedB<2>& staged = shared.b[warp][round % kAhead];
    wait_for_copy_groups<kAhead - 1>();
    const BlocksOfB b[2] = {tile.read(staged, 0), tile.read(staged, 1)};
    __syncwarp();
    fetch_round(tile, part, round + kAhead, staged);
    const uint64_t descriptor = shared.a[round % kStages].descriptor();
    const bool huge = any_in_warpgroup(has_huge_scale(b), warp);
    barrier_wait(&shared.filled[round % kStages], round / kStages % 2);
    if (__builtin_expect(huge, false)) multiply_chunk<true>(b, descriptor, sums);
    else multiply_chunk<false>(b, descriptor, sums);
    if (round + kStages < part.rounds) shared.release(round);  // else a peer might be gone by now
  }
  finish_tile(gemm, part, shared, warp, sums);
}

// `begin` and then `fill` run in the warps after the multipliers, and are given the warp's number among
// them. `begin` comes before any load of B, and before the barriers are ready. A stage of A is complete
// when `fillers` have arrived.
template <typename Begin, typename Fill>
DEVICE void warpgroup_gemm(const Gemm& gemm, int fillers, Begin begin, Fill fill) {
  Shared& shared = shared_memory<Shared>();
  const Part part(gemm);
  const unsigned warp = warp_index();
  if (warp >= kMultipliers) begin(part, shared, warp - kMultipliers);
  else if (warp == 0 && elect_one()) shared.open(fillers);
  const TileOfB tile(gemm, part.first_tile + warp);
  if (kInCluster) cluster_arrive_after_barrier_init();
  __syncthreads();
  if (warp < kMultipliers) {
#pragma unroll
    for (int round = 0; round < kAhead; ++round) fetch_round(tile, part, round, shared.b[warp][round]);
  }
  if (kInCluster) cluster_wait();
  if (warp < kMultipliers) multiply_tile(gemm, part, shared, tile, warp);
  else fill(part, shared, warp - kMultipliers);
}
#endif  // INCLUDED_WARPGROUP_GEMM_CUH_92485B

constexpr int kWarps = kMultipliers + 1, kQuantisers = 4;

// The workspace is [tile of rows][chunk], and each warp makes one patch of it.
__global__ void __launch_bounds__(kQuantisers * 32) quantise_a(Gemm gemm, Patches* workspace) {
  __shared__ StagedA staged[kQuantisers];
  const unsigned warp = threadIdx.x / 32, lane = lane_index();
  const unsigned index = blockIdx.x * kQuantisers + warp, step = index / kBands, band = index % kBands;
  staged[warp].fetch(gemm, blockIdx.y * kBands + band, step);
  close_copy_group();
  wait_for_copy_groups<0>();
  const BlockOfA block = quantised(staged[warp].read());
  __syncwarp();
  uint4* units = staged[warp].words;
#pragma unroll
  for (int i = 0; i < 4; ++i) store_matrices(&units[Patch::index(lane % 8, 4 * i + lane / 8)], block.words[i]);
  __syncwarp();
  Patch& patch = workspace[blockIdx.y * gemm.chunks() + step / 2].of[step % 2][band];
#pragma unroll
  for (int i = 0; i < 4; ++i) patch.units[32 * i + lane] = units[32 * i + lane];
}

__global__ void __launch_bounds__(kWarps * 32, 1) multiply_quantised(Gemm gemm, Patches* workspace) {
  warpgroup_gemm(gemm, 1, [](auto&&...) {}, [&](const Part& part, Shared& shared, unsigned) {
    constexpr int kShare = sizeof(Patches) / kSharers;
    const Patches* chunks = workspace + (blockIdx.z * gemm.chunks() + part.first_chunk);
    const uint16_t sharers = 1 << Part::rank(blockIdx.x, 0) | 1 << Part::rank(blockIdx.x, 1);
    const bool leads = elect_one();
    for (unsigned round = 0; leads && round < part.rounds; ++round) {
      auto* source = reinterpret_cast<const char*>(chunks + round) + Part::sharer() * kShare;
      auto* place = reinterpret_cast<char*>(&shared.a[round % kStages]) + Part::sharer() * kShare;
      uint64_t* filled = &shared.filled[round % kStages];
      shared.wait_until_free(round);
      barrier_arrive_expecting(filled, sizeof(Patches));
      if (kSharers == 1) copy_bulk(place, source, kShare, filled);
      else multicast_bulk(place, source, kShare, filled, sharers);
    }
  });
}

size_t workspace_size(const Gemm& gemm) { return sizeof(Patches) * gemm.chunks() * Part::grid(gemm).z; }

cudaError_t run(const Gemm& gemm, void* memory) {
  Patches* workspace = static_cast<Patches*>(memory);
  dim3 grid = Part::grid(gemm), patch_grid(gemm.chunks() * 2 * kBands / kQuantisers, grid.z);
  if (cudaError_t error = launch(quantise_a, patch_grid, kQuantisers * 32, 0, {}, gemm, workspace)) return error;
  return launch(multiply_quantised, grid, kWarps * 32, sizeof(Shared), {{kSplit, kSharers}}, gemm, workspace);
}
""", HOPPER
)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return two_launches(data)
