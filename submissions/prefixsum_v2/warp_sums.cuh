// A warp's sums over a run of rows. A row is 128 values, of which a lane has 4.
#pragma once
#include <cuda_runtime.h>

template <typename T>
__device__ T warp_sum(T value) {
#pragma unroll
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

// The sum over the lanes before this one. Taking `value` off an inclusive sum would turn infinities into NaN.
__device__ float sum_before(float value, int lane) {
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    float other = __shfl_up_sync(~0u, value, step);
    if (lane >= step) value += other;
  }
  value = __shfl_up_sync(~0u, value, 1);
  return lane ? value : 0.0f;
}

__device__ float4 plus(float4 v, float offset) { return {v.x + offset, v.y + offset, v.z + offset, v.w + offset}; }

__device__ void scan_vector(float4& v) {
  v.y += v.x;
  v.z += v.y;
  v.w += v.z;
}

// Turns scanned vectors into the prefix sums of the whole run, from `carry` on.
template <int kRows>
__device__ void scan_rows(float4 (&rows)[kRows], float carry, int lane) {
#pragma unroll
  for (float4& v : rows) {
    float before = sum_before(v.w, lane), of_row = __shfl_sync(~0u, before + v.w, 31);
    v = plus(v, carry + before);
    carry += of_row;
  }
}

// `left` values lie between the lane's first and the end of the data.
template <bool kEvictStores, int kRows>
__device__ void store_rows(const float4 (&rows)[kRows], float* first, int left, bool whole) {
  if (whole) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      float4* place = reinterpret_cast<float4*>(first) + 32 * row;
      if (kEvictStores) __stcs(place, rows[row]);
      else *place = rows[row];
    }
    return;
  }
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    if (128 * row < left) first[128 * row] = rows[row].x;
    if (128 * row + 1 < left) first[128 * row + 1] = rows[row].y;
    if (128 * row + 2 < left) first[128 * row + 2] = rows[row].z;
    if (128 * row + 3 < left) first[128 * row + 3] = rows[row].w;
  }
}
