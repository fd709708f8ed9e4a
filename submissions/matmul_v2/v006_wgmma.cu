// C = A x B in float16, all row-major, adding along k in order in float32.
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

#include "hopper.cuh"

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
