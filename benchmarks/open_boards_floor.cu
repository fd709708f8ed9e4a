// The floor: a kernel that only moves a board's bytes, 16 at a time.
//
// A row is 256 vectors. For each row of the output, kReads rows are read: from `first` and `second` if there are
// two inputs, and otherwise one after another from `first`. With no output, it only reads.
#include <cuda_runtime.h>

template <int kReads, int kRows, bool kEvictFirst>
__global__ void __launch_bounds__(256, 1)
    move_bytes(const uint4* first, const uint4* second, uint4* output, unsigned count, unsigned* sink) {
  uint4 values[kRows][kReads] = {};
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    unsigned row = blockIdx.x * kRows + i;
#pragma unroll
    for (int read = 0; read < kReads; ++read) {
      const uint4* start = kReads == 2 ? (read ? second : first) + row * 256 : first + (row * kReads + read) * 256;
      if (row * 256 + threadIdx.x < count)
        values[i][read] = kEvictFirst ? __ldcs(start + threadIdx.x) : __ldg(start + threadIdx.x);
    }
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    uint4 mixed = {};
#pragma unroll
    for (uint4 v : values[i]) mixed = {mixed.x ^ v.x, mixed.y ^ v.y, mixed.z ^ v.z, mixed.w ^ v.w};
    unsigned place = (blockIdx.x * kRows + i) * 256 + threadIdx.x;
    if (output && place < count) output[place] = mixed;
    // All but never, yet the compiler must keep the loads.
    if (!output && (mixed.x ^ mixed.y ^ mixed.z ^ mixed.w) == 0x9E3779B9) *sink = 1;
  }
}

template <int kReads, bool kEvictFirst>
auto with_rows(int rows) {
  return rows == 1   ? move_bytes<kReads, 1, kEvictFirst>
         : rows == 2 ? move_bytes<kReads, 2, kEvictFirst>
         : rows == 4 ? move_bytes<kReads, 4, kEvictFirst>
                     : move_bytes<kReads, 8, kEvictFirst>;
}

template <bool kEvictFirst>
auto with_reads(int reads, int rows) {
  return (reads == 1 ? with_rows<1, kEvictFirst> : reads == 2 ? with_rows<2, kEvictFirst> : with_rows<3, kEvictFirst>)(rows);
}

// `count` is the vectors of the output, or of the input if there is none. With three reads it must be whole rows.
extern "C" int move_floor(const uint4* first, const uint4* second, uint4* output, unsigned* sink, unsigned count,
                          int reads, int rows, int evict_first) {
  auto kernel = (evict_first ? with_reads<true> : with_reads<false>)(reads, rows);
  kernel<<<(count + rows * 256 - 1) / (rows * 256), 256>>>(first, second, output, count, sink);
  return cudaGetLastError();
}
