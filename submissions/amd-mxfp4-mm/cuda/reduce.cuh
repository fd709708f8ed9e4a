// Adding up the parts of a split k.
#pragma once
#include "layout.cuh"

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
