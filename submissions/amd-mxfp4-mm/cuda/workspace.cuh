// Adding up a split k through global memory, for cards and shapes where clusters lose.
#pragma once
#include "reduce.cuh"

// One for each fragment of C. It is all zeros at first, and each call leaves it ready for the next.
template <int kSplit, bool kAtomics>
struct Meeting {
  float4 parts[kAtomics ? 1 : kSplit][32];
  alignas(16) unsigned tickets;

  // Called by one whole warp of each part. The last to arrive gets true, and the total in `sum`.
  DEVICE bool join(float4& sum, int part) {
    float4* place = &parts[kAtomics ? 0 : part][lane_index()];
    if (kAtomics) atomicAdd(place, sum);
    else __stcg(place, sum);
    __threadfence();
    __syncwarp();
    unsigned ticket = lane_index() == 0 ? atomicInc(&tickets, kSplit - 1) : 0;
    if (__shfl_sync(~0u, ticket, 0) != kSplit - 1) return false;
    __threadfence();
    sum = {};
#pragma unroll
    for (auto& lanes : parts) add(sum, __ldcg(&lanes[lane_index()]));
    if (kAtomics) __stcg(place, float4{});
    return true;
  }
};
