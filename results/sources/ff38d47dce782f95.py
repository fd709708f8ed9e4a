#!POPCORN leaderboard amd-mxfp4-mm
# Technique: each warp loads and quantises its own A in registers; shared memory only adds up k
# Hypothesis: with k = 512 the time is one trip to memory plus the instructions after it, so a short
#   path matters more than quantising A only once
# Base: v003_split_k
# Requires: sm_90
# Constraint: k <= 1024
# Constraint: 8 * kBands * kWarpsM <= max(m, 8)
# Constraint: kWarpsM * kWarpsN * kWarpsK <= 16 and (4 // kWarpsK) * (16 * kBands + 10 * kTiles) <= 104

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


direct = build_gemm("mxfp4_direct", r"""// For a short k. A warp takes kBands bands by kTiles tiles over its part of k, wholly in registers.
// A pass covers 512 of k, unrolled, with every load issued before the first use.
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

constexpr int kBands = 1;           // tune: 1, 2, 4
constexpr int kTiles = 1;           // tune: 1, 2, 3, 4
constexpr int kWarpsM = 1;          // tune: 1, 2, 4
constexpr int kWarpsN = 1;          // tune: 1, 2, 4
constexpr int kWarpsK = 4;          // tune: 1, 2, 4

constexpr int kPassSteps = 4, kSteps = kPassSteps / kWarpsK, kWarps = kWarpsM * kWarpsN * kWarpsK;
constexpr int kBlockBands = kWarpsM * kBands, kBlockTiles = kWarpsN * kTiles;
using Shared = Inbox<kBlockBands * kBlockTiles, kWarpsK, 1>;

__global__ void __launch_bounds__(kWarps * 32) direct(Gemm gemm) {
  const int warp = threadIdx.x / 32, warp_k = warp % kWarpsK;
  const int own_tile = warp / kWarpsK % kWarpsN * kTiles, own_band = warp / (kWarpsK * kWarpsN) * kBands;
  const int first_tile = blockIdx.x * kBlockTiles, first_band = blockIdx.y * kBlockBands;

  float4 sums[kTiles][kBands] = {};
  int first_step = warp_k * kSteps;
#pragma unroll 1
  do {
    BlockOfA a[kSteps][kBands];
    BlocksOfB b[kSteps][kTiles];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int band = 0; band < kBands; ++band)
        a[step][band].load(gemm, first_band + own_band + band, first_step + step);
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile)
        b[step][tile].load(gemm, first_tile + own_tile + tile, first_step + step);
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      quantise(a[step]);
      multiply(b[step], a[step], sums);
    }
    first_step += kPassSteps;
  } while (first_step * kStepBlocks < gemm.blocks);

  auto store = [&](float4 total, int fragment) {
    gemm.store(total, first_band + fragment % kBlockBands, first_tile + fragment / kBlockBands);
  };
  Shared& inbox = shared_memory<Shared>();
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile)
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      int fragment = (own_tile + tile) * kBlockBands + own_band + band;
      if (kWarpsK == 1) store(sums[tile][band], fragment);
      else inbox.send(sums[tile][band], fragment, warp_k);
    }
  if (kWarpsK > 1) inbox.collect<kWarps>(store);
}

size_t workspace_size(const Gemm&) { return 0; }

cudaError_t run(const Gemm& gemm, void*) {
  dim3 grid(ceil_div(gemm.tiles, kBlockTiles), ceil_div(gemm.m, kBlockBands * kBandRows));
  return launch(direct, grid, kWarps * 32, kWarpsK > 1 ? sizeof(Shared) : 0, {}, gemm);
}
""")


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    return direct(data)
