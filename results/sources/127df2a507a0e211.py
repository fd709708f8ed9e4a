#!POPCORN leaderboard matmul_v2
# Technique: persistent wgmma on tiles of 128 x 256, fed by TMA, with B multicast within a cluster
# Hypothesis: if one tile's stores overlap the next one's loads, the tensor cores all but never wait
# Base: v001_torch
# Requires: sm_90a
# Constraint: 48 * kStages + 16 * kOutgoing <= 226

import ctypes
import functools
from pathlib import Path

import torch
from task import input_t, output_t
from torch.utils.cpp_extension import load_inline

SOURCE = r"""// C = A x B in float16, all row-major, adding along k in order in float32.
//
// Layout: a thread block stays on its SM and takes one tile of 128 x 256 after another. One thread has TMA fill a
// ring of stages, each kDepth along k. Two warpgroups multiply 64 rows each. A warp rounds its 16 rows of a finished
// tile, and sends them out during the first steps of the next. A cluster's tiles lie one above another, so each of
// its thread blocks loads a share of B for all.
//
// Everything in shared memory is a box of 64 columns, or 128 bytes a row. The 16-byte words of row r are swapped
// by xor with r % 8, which TMA and wgmma both know as the 128-byte swizzle.
constexpr int kStages = 4;    // tune: 3, 4
constexpr int kCluster = 2;   // tune: 1, 2
// The boxes of C that a warp may have on their way out.
constexpr int kOutgoing = 2;  // tune: 1, 2, 4
// Clusters go down this many rows of their tiles before they move right, so that a wave shares A and B in L2.
constexpr int kBandRows = 8;  // tune: 1, 2, 4, 8, 16
// If the last wave would leave SMs idle, cut each seven of its tiles into eight narrower ones.
constexpr bool kNarrowEnd = true;  // tune: false, true

#include <cuda_runtime.h>

#ifndef INCLUDED_HOPPER_CUH_0ED5BA
#define INCLUDED_HOPPER_CUH_0ED5BA
// Hopper's instructions by name: barriers, the copy engine (TMA) and the warpgroup's tensor cores.

#include <cuda.h>
#include <stdint.h>

#define DEVICE __device__ __forceinline__

DEVICE uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// ---- Barriers ----

DEVICE void barrier_init(uint64_t* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}
DEVICE void barrier_arrive_expecting(uint64_t* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}
// At the same barrier in the cluster's thread block of that rank.
DEVICE void barrier_arrive_in(uint64_t* barrier, unsigned rank) {
  asm volatile("{ .reg .u32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }"
               ::"r"(shared_address(barrier)), "r"(rank)
               : "memory");
}
DEVICE void barrier_wait(uint64_t* barrier, unsigned parity) {
  uint32_t done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(shared_address(barrier)), "r"(parity)
                 : "memory");
  } while (!done);
}
DEVICE void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// ---- TMA, which reads zeros beyond a matrix's edges and writes nothing there ----

DEVICE void prefetch(const CUtensorMap& matrix) { asm volatile("prefetch.tensormap [%0];" ::"l"(&matrix)); }

// To the same place and barrier in each of the cluster's first kRanks thread blocks, or in this one alone.
template <int kRanks>
DEVICE void load_box(void* place, const CUtensorMap& matrix, int row, int column, uint64_t* barrier) {
#define COPY "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define OPERANDS "r"(shared_address(place)), "l"(&matrix), "r"(column), "r"(row), "r"(shared_address(barrier))
  if constexpr (kRanks == 1) {
    asm volatile(COPY " [%0], [%1, {%2, %3}], [%4];" ::OPERANDS : "memory");
  } else {
    asm volatile(COPY ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::OPERANDS, "h"(uint16_t((1 << kRanks) - 1))
                 : "memory");
  }
#undef OPERANDS
#undef COPY
}
DEVICE void store_box(const void* box, const CUtensorMap& matrix, int row, int column) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0]; cp.async.bulk.commit_group;"
               ::"r"(shared_address(box)), "l"(&matrix), "r"(column), "r"(row)
               : "memory");
}
// Afterwards, all but the last kPending boxes that this thread stored have left shared memory.
template <int kPending>
DEVICE void wait_for_stores() { asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory"); }
DEVICE void show_to_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// ---- Tensor cores ----

// A fragment is 16 x 8 sums, of which each lane has four. This rounds two that lie side by side.
DEVICE uint4 in_float16(float4 first, float4 second) {
  auto pair = [](float low, float high) {
    uint32_t bits;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
    return bits;
  };
  return {pair(first.x, first.y), pair(first.z, first.w), pair(second.x, second.y), pair(second.z, second.w)};
}
// Writes both. Lane L gives the place of row L % 16 of fragment L / 16.
DEVICE void store_fragments(void* row, uint4 both) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
               "r"(both.x), "r"(both.y), "r"(both.z), "r"(both.w)
               : "memory");
}

DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kPending>
DEVICE void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory"); }
// Keeps the compiler from moving a register's other uses in among the wgmmas that own it.
DEVICE void pin(float4& v) { asm volatile("" : "+f"(v.x), "+f"(v.y), "+f"(v.z), "+f"(v.w)::"memory"); }

// sums (64 x 8 kFragments) = left (64 x 16) * right, plus the old sums if `adds`. Both operands are row-major.
template <int kFragments>
DEVICE void wgmma(float4 (&sums)[kFragments], uint64_t left, uint64_t right, bool adds) {
#define WGMMA(n, flag) \
  "{ .reg .pred adds; setp.ne.u32 adds, %" #flag ", 0; wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {"
#define TEN(n) "%" #n "0, %" #n "1, %" #n "2, %" #n "3, %" #n "4, %" #n "5, %" #n "6, %" #n "7, %" #n "8, %" #n "9, "
#define FIRST_110 TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10)
#define SUM(i) "+f"(sums[i].x), "+f"(sums[i].y), "+f"(sums[i].z), "+f"(sums[i].w)
#define FOUR(i) SUM(i), SUM(i + 1), SUM(i + 2), SUM(i + 3)
#define FIRST_28 FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24)
  if constexpr (kFragments == 28) {
    asm volatile(WGMMA(224, 114) FIRST_110 "%110, %111}, %112, %113, adds, 1, 1, 0, 1; }"
                 : FIRST_28
                 : "l"(left), "l"(right), "r"(uint32_t(adds)));
  } else {
    static_assert(kFragments == 32);
    asm volatile(WGMMA(256, 130) FIRST_110 TEN(11)
                 "%120, %121, %122, %123, %124, %125, %126, %127}, %128, %129, adds, 1, 1, 0, 1; }"
                 : FIRST_28, FOUR(28)
                 : "l"(left), "l"(right), "r"(uint32_t(adds)));
  }
#undef FIRST_28
#undef FOUR
#undef SUM
#undef FIRST_110
#undef TEN
#undef WGMMA
}

// ---- Registers, which one warpgroup can leave to the others ----

template <int kCount>
DEVICE void shrink_registers_to() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount)); }
template <int kCount>
DEVICE void grow_registers_to() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount)); }
#endif  // INCLUDED_HOPPER_CUH_0ED5BA

constexpr int kRows = 128, kColumns = 256, kDepth = 64, kBoxColumns = 64, kBoxes = kColumns / kBoxColumns;
constexpr int kMultipliers = 8, kWarpRows = kRows / kMultipliers, kThreads = 32 * (kMultipliers + 4);
constexpr int kNarrowColumns = kColumns * 7 / 8;

constexpr __host__ __device__ int ceil_div(int a, int b) { return (a + b - 1) / b; }

template <int kBoxRows>
struct Box {
  uint4 words[kBoxRows][8];

  // For wgmma. Its fields are the swizzle and then, in words: to 8 rows on, to the next box, and to the start.
  DEVICE uint64_t descriptor(int row, int word) const {
    constexpr uint64_t kLayout = 1ull << 62 | 64ull << 32 | sizeof(Box) / 16 << 16;
    return kLayout | (shared_address(this) & 0x3FFFF) / 16 + 8 * row + word;
  }
};

struct Stage {
  Box<kRows> a;
  Box<kDepth> b[kBoxes];
};

struct Shared {
  Stage stages[kStages];
  Box<kWarpRows> c[kMultipliers][kOutgoing];
  uint64_t filled[kStages], emptied[kStages];
};

// A place in the ring. The parity flips with each lap.
struct Cursor {
  unsigned stage = 0, parity = 0;

  DEVICE void advance() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }
};

struct Product {
  CUtensorMap a, b, c;
  int down, across, steps;  // the clusters' whole tiles in C, and the stages along k
  int recuts;               // how often seven columns of tiles become eight, at the end of the last band

  __host__ __device__ int last_top() const { return (down - 1) / kBandRows * kBandRows; }
  __host__ __device__ int tiles() const { return down * across + recuts * (down - last_top()); }

  // Calls `work` with the first row and column of each of this thread block's tiles, and whether it is narrow.
  template <typename Work>
  DEVICE void for_each_tile(Work work) const {
    for (int tile = blockIdx.x / kCluster; tile < tiles(); tile += gridDim.x / kCluster) {
      const int top = min(tile / (kBandRows * across) * kBandRows, last_top()), height = min(kBandRows, down - top);
      const int place = tile - top * across, before = place / height;
      const int wide = top == last_top() ? across - 7 * recuts : across;
      work(((top + place % height) * kCluster + blockIdx.x % kCluster) * kRows,
           before * kColumns - max(before - wide, 0) * (kColumns - kNarrowColumns), before >= wide);
    }
  }
};

DEVICE void load_tile(const Product& product, Shared& shared, Cursor& cursor, int row, int column) {
  for (int step = 0; step < product.steps; ++step, cursor.advance()) {
    Stage& stage = shared.stages[cursor.stage];
    uint64_t* filled = &shared.filled[cursor.stage];
    barrier_wait(&shared.emptied[cursor.stage], cursor.parity ^ 1);  // the first lap passes at once
    barrier_arrive_expecting(filled, sizeof(Stage));
    load_box<1>(&stage.a, product.a, row, step * kDepth, filled);
#pragma unroll
    for (int i = 0; i < kBoxes; i += kCluster) {
      const int box = i + blockIdx.x % kCluster;
      load_box<kCluster>(&stage.b[box], product.b, step * kDepth, column + box * kBoxColumns, filled);
    }
  }
}

// A warp's rows of a finished tile. A narrow tile's last box overlaps the one before, with the same values.
struct Finished {
  uint4 fragments[kBoxes][4];
  int row, column, width = 0;

  DEVICE void store(int i, const CUtensorMap& c, Box<kWarpRows> (&boxes)[kOutgoing]) const {
    const unsigned lane = threadIdx.x % 32;
    Box<kWarpRows>& box = boxes[i % kOutgoing];
    wait_for_stores<kOutgoing - 1>();
    __syncwarp();
#pragma unroll
    for (int j = 0; j < 4; ++j) store_fragments(&box.words[lane % 16][(2 * j + lane / 16) ^ lane % 8], fragments[i][j]);
    show_to_tma();
    __syncwarp();
    if (lane == 0) store_box(&box, c, row, column + min(i * kBoxColumns, width - kBoxColumns));
  }
};

// Stores the tile that `finished` holds, if any, and leaves its own sums there.
template <int kWidth>
DEVICE void multiply_tile(const Product& product, Shared& shared, Cursor& cursor, unsigned warp, Finished& finished) {
  float4 sums[kWidth / 8];
  unsigned previous;
  auto hand_back = [&] {
    if (threadIdx.x % 32 < kCluster) barrier_arrive_in(&shared.emptied[previous], threadIdx.x % 32);
  };
  // A stage is handed back once the next one's wgmmas are queued, so the tensor cores never wait for it.
  auto take_step = [&](bool is_first) {
    const Stage& stage = shared.stages[cursor.stage];
    barrier_wait(&shared.filled[cursor.stage], cursor.parity);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < kDepth / 16; ++i)
      wgmma(sums, stage.a.descriptor(warp / 4 * 64, 2 * i), stage.b[0].descriptor(16 * i, 0), i > 0 || !is_first);
    wgmma_commit();
    wgmma_wait<1>();
    if (!is_first) hand_back();
    previous = cursor.stage;
    cursor.advance();
  };
#pragma unroll
  for (int i = 0; i < kBoxes; ++i) {
    take_step(i == 0);
    if (finished.width) finished.store(i, product.c, shared.c[warp]);
  }
#pragma unroll 1
  for (int step = kBoxes; step < product.steps; ++step) take_step(false);
  wgmma_wait<0>();
  hand_back();
#pragma unroll
  for (float4& sum : sums) pin(sum);
#pragma unroll
  for (int i = 0; i < 4 * kBoxes; ++i) {
    const int first = min(i / 4 * kBoxColumns, kWidth - kBoxColumns) / 8 + i % 4 * 2;
    finished.fragments[i / 4][i % 4] = in_float16(sums[first], sums[first + 1]);
  }
  finished.width = kWidth;
}

__global__ void __cluster_dims__(kCluster) __launch_bounds__(kThreads, 1)
    multiply(const __grid_constant__ Product product) {
  extern __shared__ __align__(1024) uint4 memory[];  // the swizzle repeats every 1024 bytes
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const unsigned warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // tells the compiler that the warp agrees
  const bool is_loader = threadIdx.x == 32 * kMultipliers;
  if (is_loader) prefetch(product.a), prefetch(product.b);
  if (threadIdx.x < kStages) {
    barrier_init(&shared.filled[threadIdx.x], 1);
    barrier_init(&shared.emptied[threadIdx.x], kMultipliers * kCluster);
    show_to_tma();
  }
  cluster_sync();
  Cursor cursor;
  if (warp < kMultipliers) {
    grow_registers_to<232>();
    Finished finished;
    product.for_each_tile([&](int row, int column, bool is_narrow) {
      if (kNarrowEnd && is_narrow) multiply_tile<kNarrowColumns>(product, shared, cursor, warp, finished);
      else multiply_tile<kColumns>(product, shared, cursor, warp, finished);
      finished.row = row + warp * kWarpRows, finished.column = column;
    });
#pragma unroll
    for (int i = 0; i < kBoxes; ++i) finished.store(i, product.c, shared.c[warp]);
    wait_for_stores<0>();
  } else {
    shrink_registers_to<40>();
    if (is_loader)
      product.for_each_tile([&](int row, int column, bool) { load_tile(product, shared, cursor, row, column); });
  }
  cluster_sync();  // a peer may still hand a stage back
}

static bool describe(CUtensorMap& map, void* matrix, int rows, int columns, unsigned box_rows) {
  static void* encode = nullptr;  // from the driver, which spares linking to it
  if (!encode) cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
  const cuuint64_t sizes[] = {cuuint64_t(columns), cuuint64_t(rows)}, row_bytes = 2 * sizes[0];
  const cuuint32_t box[] = {kBoxColumns, box_rows}, every_element[] = {1, 1};
  return encode && !reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
                       &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, matrix, sizes, &row_bytes, box, every_element,
                       CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                       CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

// Every row must start at a multiple of 16 bytes, and no size may be zero. Returns null, or what went wrong.
extern "C" const char* launch(void* a, void* b, void* c, int m, int n, int k, int multiprocessors) {
  const int steps = max(ceil_div(k, kDepth), kBoxes);  // each box of C leaves during a step of its own
  Product product = {{}, {}, {}, ceil_div(m, kRows * kCluster), ceil_div(n, kColumns), steps, 0};
  if (!describe(product.a, a, m, k, kRows) || !describe(product.b, b, k, n, kDepth) ||
      !describe(product.c, c, m, n, kWarpRows))
    return "the driver could not describe the matrices to TMA";
  const int clusters = min(multiprocessors / kCluster, product.tiles());
  const int idle = ceil_div(product.tiles(), clusters) * clusters - product.tiles();
  if (kNarrowEnd) product.recuts = min(idle / (product.down - product.last_top()), product.across / 7);
  cudaFuncSetAttribute(multiply, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared));
  multiply<<<clusters * kCluster, kThreads, sizeof(Shared)>>>(product);
  const cudaError_t error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
"""
FLAGS = ["-std=c++17", "-gencode=arch=compute_90a,code=sm_90a"]  # wgmma exists on this architecture alone
library = ctypes.CDLL(
    load_inline(
        "matmul", "", SOURCE, extra_cuda_cflags=FLAGS, no_implicit_headers=True, is_python_module=False
    )
)
library.launch.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int] * 4
library.launch.restype = ctypes.c_char_p

# With too few tiles to fill the card, torch's own call may split k, and the answer must have its bits.
FEWEST_OUTPUTS = 2048 * 2048


@functools.cache
def hopper_multiprocessors(device: torch.device) -> int:
    """Zero on any other card."""
    card = torch.cuda.get_device_properties(device)
    return card.multi_processor_count if card.major == 9 else 0


def custom_kernel(data: input_t) -> output_t:
    a, b, c = data
    (m, k), n = a.shape, b.shape[1]
    suits_tma = all(one.is_contiguous() and one.data_ptr() % 16 == one.shape[1] % 8 == 0 for one in data)
    multiprocessors = hopper_multiprocessors(a.device)
    if not (multiprocessors and suits_tma and m * n >= FEWEST_OUTPUTS and 0 < k <= min(m, n)):
        return torch.matmul(a, b, out=c)
    if error := library.launch(a.data_ptr(), b.data_ptr(), c.data_ptr(), m, n, k, multiprocessors):
        raise RuntimeError(f"the kernel did not launch: {error.decode()}")
    return c
