// For a small m and a long k. kSplit workgroups share k, so each CU reads and quantises only its own
// slice of A. Their sums meet in global memory: in a second launch, or by atomic adds within the first.
#include "hip/launch.hpp"
#include "hip/wave_split.hpp"

constexpr int kSplit = 7;         // tune: 2, 4, 7, 8, 14
constexpr int kWaves = 4;         // tune: 1, 2, 4, 7, 8
constexpr int kTiles = 4;         // tune: 1, 2, 3, 4, 6
constexpr int kDepth = 2;         // tune: 1, 2, 4
constexpr bool kOnce = true;      // tune: true, false
constexpr bool kAtomics = false;  // tune: false, true

// One for each band and tile. It is all zeros at first, and each call leaves it ready for the next.
struct alignas(128) Meeting {
  Sums parts[kAtomics ? 1 : kSplit][kLanes];
  unsigned tickets;

  // Called by one whole wave of each part. The last to arrive gets true, and the total in `sums`.
  // The scope is the whole card, since each of its eight dies has an L2 of its own.
  DEVICE bool add(Sums& sums) {
    constexpr int kCard = __HIP_MEMORY_SCOPE_AGENT;
    float* own = reinterpret_cast<float*>(parts) + lane_index();
#pragma unroll
    for (int i = 0; i < 4; ++i) __hip_atomic_fetch_add(own + i * kLanes, sums[i], __ATOMIC_RELAXED, kCard);
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    __builtin_amdgcn_wave_barrier();
    const unsigned ticket = lane_index() == 0 ? __hip_atomic_fetch_add(&tickets, 1u, __ATOMIC_RELAXED, kCard) : 0;
    if (__builtin_amdgcn_readfirstlane(ticket) != kSplit - 1) return false;
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = __hip_atomic_load(own + i * kLanes, __ATOMIC_RELAXED, kCard);
#pragma unroll
    for (int i = 0; i < 4; ++i) __hip_atomic_store(own + i * kLanes, 0.0f, __ATOMIC_RELAXED, kCard);
    if (lane_index() == 0) __hip_atomic_store(&tickets, 0u, __ATOMIC_RELAXED, kCard);
    return true;
  }
};

__global__ void __launch_bounds__(kWaves * kLanes) block_split(Gemm gemm, Meeting* meetings) {
  const unsigned part = blockIdx.y, band = blockIdx.z;
  auto hand_in = [&](Sums sums, unsigned tile) {
    Meeting& meeting = meetings[band * gemm.tiles + tile];
    if (!kAtomics) meeting.parts[part][lane_index()] = sums;
    else if (meeting.add(sums)) gemm.store(sums, band, tile);
  };
  split_over_waves<kWaves, kTiles, kDepth, kOnce>(gemm, band, blockIdx.x * kTiles, part, kSplit, hand_in);
}

__global__ void __launch_bounds__(kLanes) add_parts(Gemm gemm, const Meeting* meetings) {
  Sums total = {};
#pragma unroll
  for (const auto& part : meetings[blockIdx.y * gemm.tiles + blockIdx.x].parts) total += part[lane_index()];
  gemm.store(total, blockIdx.y, blockIdx.x);
}

size_t workspace_size(const Gemm& gemm) { return sizeof(Meeting) * gemm.bands() * gemm.tiles; }

void run(const Gemm& gemm, void* workspace) {
  Meeting* meetings = static_cast<Meeting*>(workspace);
  const dim3 grid(ceil_div(gemm.tiles, kTiles), kSplit, gemm.bands());
  hipLaunchKernelGGL(block_split, grid, dim3(kWaves * kLanes), 0, 0, gemm, meetings);
  if (!kAtomics) hipLaunchKernelGGL(add_parts, dim3(gemm.tiles, gemm.bands()), dim3(kLanes), 0, 0, gemm, meetings);
}
