// C = A x B in float16, all row-major, adding along k in order in float32.
//
// Layout: a thread block stays on its SM and takes one tile of 128 x 256 after another. One thread has TMA fill a
// ring of stages, each kDepth along k. Two warpgroups multiply 64 rows each. A warp rounds its 16 rows of a finished
// tile, and sends them out box by box over the course of the next: if all SMs stored at once, their loads would
// wait. A cluster's tiles lie one above another, so each of its thread blocks loads a share of B for all.
//
// Everything in shared memory is a box of 64 columns, or 128 bytes a row. The 16-byte words of row r are swapped
// by xor with r % 8, which TMA and wgmma both know as the 128-byte swizzle.
constexpr int kStages = 4;    // tune: 3, 4
constexpr int kCluster = 2;   // tune: 1, 2
// The boxes of C that a warp may have on their way out.
constexpr int kOutgoing = 2;  // tune: 1, 2, 4
// The stages that are asked of L2 at once, while the thread block is still setting up TMA.
constexpr int kFirstStages = 1;  // tune: 0, 1, 2, 4
// Clusters go down this many rows of their tiles before they move right, so that a wave shares A and B in L2.
constexpr int kBandRows = 8;  // tune: 1, 2, 4, 8, 16
// If the last wave would leave SMs idle, cut each seven of its tiles into eight narrower ones.
constexpr bool kNarrowEnd = true;  // tune: false, true

#include <cuda_runtime.h>

#include "hopper.cuh"

constexpr int kRows = 128, kColumns = 256, kDepth = 64, kBoxColumns = 64, kBoxes = kColumns / kBoxColumns;
constexpr int kMultipliers = 8, kWarpRows = kRows / kMultipliers, kThreads = 32 * (kMultipliers + 4);
constexpr int kNarrowColumns = kColumns * 7 / 8;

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

struct Corner {
  int row, column;
};

struct Product {
  CUtensorMap a, b, c;
  const uint16_t *values_of_a, *values_of_b;
  int m, n, k;
  int down, across, steps;  // the clusters' whole tiles in C, and the stages along k
  int last_top;             // the first row of tiles in the last band
  int tiles, wide_tiles;    // the narrow ones are at the end of the last band

  // Of this thread block's part of a cluster's tile. The last band goes from left to right, and each other band
  // goes the opposite way to the next, which thus starts with columns of B that are in L2.
  DEVICE Corner corner_of(int tile) const {
    const int top = min(tile / (kBandRows * across) * kBandRows, last_top), height = min(kBandRows, down - top);
    const int place = tile - top * across, before = place / height;
    const int narrow_before = tile < wide_tiles ? 0 : (tile - wide_tiles) / height;
    const bool goes_left = (last_top - top) / kBandRows % 2;
    return {((top + place % height) * kCluster + int(blockIdx.x % kCluster)) * kRows,
            (goes_left ? across - 1 - before : before) * kColumns - narrow_before * (kColumns - kNarrowColumns)};
  }

  template <typename Work>
  DEVICE void for_each_tile(Work work) const {
#pragma unroll 1
    for (int tile = blockIdx.x / kCluster; tile < tiles; tile += gridDim.x / kCluster) work(tile);
  }
};

// TMA's first copy waits for its map, and then for the pages of A and B to be looked up. This overlaps the two.
// Each multiplying thread asks for one row of a box, for each of the first stages.
DEVICE void prefetch_first_stages(const Product& product) {
  const Corner corner = product.corner_of(blockIdx.x / kCluster);
  const int row = corner.row + threadIdx.x, column = corner.column + threadIdx.x % kBoxes * kBoxColumns;
#pragma unroll
  for (int first = 0; first < kFirstStages * kDepth; first += kDepth) {
    const int depth = first + threadIdx.x / kBoxes;
    if (threadIdx.x < kRows && row < product.m && first < product.k)
      prefetch_line(product.values_of_a + size_t(row) * product.k + first);
    if (depth < product.k && column < product.n && threadIdx.x % kCluster == blockIdx.x % kCluster)
      prefetch_line(product.values_of_b + size_t(depth) * product.n + column);
  }
}

DEVICE void load_tile(const Product& product, Shared& shared, Cursor& cursor, int tile) {
  const auto [row, column] = product.corner_of(tile);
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
  int width = 0;
  Corner corner;

  // It divides, so it is called while the tensor cores are busy.
  DEVICE void locate(const Product& product, int tile, unsigned warp) {
    corner = product.corner_of(tile);
    corner.row += warp * kWarpRows;
  }

  DEVICE void store(int i, const CUtensorMap& c, Box<kWarpRows> (&boxes)[kOutgoing]) const {
    const unsigned lane = lane_index();
    Box<kWarpRows>& box = boxes[i % kOutgoing];
    wait_for_stores<kOutgoing - 1>();
    __syncwarp();
#pragma unroll
    for (int j = 0; j < 4; ++j) store_matrices(&box.words[lane % 16][(2 * j + lane / 16) ^ lane % 8], fragments[i][j]);
    show_stores_to_wgmma();  // and to TMA
    __syncwarp();
    if (lane == 0) store_box(&box, c, corner.row, corner.column + min(i * kBoxColumns, width - kBoxColumns));
  }
};

// Stores the tile that `finished` holds, if any, and leaves its own sums there.
template <int kWidth>
DEVICE void multiply_tile(const Product& product, Shared& shared, Cursor& cursor, unsigned warp, int tile,
                          Finished& finished) {
  float4 sums[kWidth / 8];
  unsigned previous;
  auto hand_back = [&] {
    if (threadIdx.x % 32 < kCluster) barrier_arrive_in_peer(&shared.emptied[previous], threadIdx.x % 32);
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
  take_step(true);
  int step = 1;
#pragma unroll
  for (int i = 0; i < kBoxes; ++i) {  // each box leaves in the middle of its share of the steps
#pragma unroll 1
    for (; step < product.steps * (2 * i + 1) / (2 * kBoxes); ++step) take_step(false);
    if (finished.width) finished.store(i, product.c, shared.c[warp]);
  }
  finished.locate(product, tile, warp);
#pragma unroll 1
  for (; step < product.steps; ++step) take_step(false);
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
  const unsigned warp = warp_index();
  const bool is_loader = threadIdx.x == 32 * kMultipliers;
  if (is_loader) {
    prefetch(product.a), prefetch(product.b);
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) {
      barrier_init(&shared.filled[stage], 1);
      barrier_init(&shared.emptied[stage], kMultipliers * kCluster);
    }
    show_stores_to_wgmma();  // and to TMA
  }
  __syncthreads();
  cluster_arrive_after_barrier_init();
  if (warp < kMultipliers) prefetch_first_stages(product);
  cluster_wait();
  Cursor cursor;
  if (warp < kMultipliers) {
    grow_registers_to<232>();
    Finished finished;
    product.for_each_tile([&](int tile) {
      const bool is_wide = !kNarrowEnd || tile < product.wide_tiles;
      if (is_wide) multiply_tile<kColumns>(product, shared, cursor, warp, tile, finished);
      else multiply_tile<kNarrowColumns>(product, shared, cursor, warp, tile, finished);
    });
#pragma unroll
    for (int i = 0; i < kBoxes; ++i) finished.store(i, product.c, shared.c[warp]);
    wait_for_stores<0>();
  } else {
    shrink_registers_to<40>();
    if (!is_loader) return;
    product.for_each_tile([&](int tile) { load_tile(product, shared, cursor, tile); });
    // The thread block must outlast the peers' handing back of its stages.
    for (int i = 0; i < kStages; ++i, cursor.advance()) barrier_wait(&shared.emptied[cursor.stage], cursor.parity ^ 1);
  }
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
extern "C" const char* launch(uint16_t* a, uint16_t* b, uint16_t* c, int m, int n, int k, int multiprocessors) {
  const int down = ceil_div(m, kRows * kCluster), across = ceil_div(n, kColumns), whole_tiles = down * across;
  const int last_top = (down - 1) / kBandRows * kBandRows, height = down - last_top;
  const int clusters = min(multiprocessors / kCluster, whole_tiles);
  // How often seven columns of tiles become eight.
  const int idle = ceil_div(whole_tiles, clusters) * clusters - whole_tiles;
  const int recuts = kNarrowEnd ? min(idle / height, across / 7) : 0;
  Product product = {{}, {}, {}, a, b, m, n, k, down, across, ceil_div(k, kDepth), last_top,
                     whole_tiles + recuts * height, whole_tiles - 7 * recuts * height};
  if (!describe(product.a, a, m, k, kRows) || !describe(product.b, b, k, n, kDepth) ||
      !describe(product.c, c, m, n, kWarpRows))
    return "the driver could not describe the matrices to TMA";
  cudaFuncSetAttribute(multiply, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared));
  multiply<<<clusters * kCluster, kThreads, sizeof(Shared)>>>(product);
  const cudaError_t error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}
