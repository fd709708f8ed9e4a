// The floor: a kernel that only reads A, B's codes and B's scales, once, 16 bytes at a time.
struct Inputs {
  const uint4* start[3];
  int count[3];
};

template <int kLoads, bool kEvictFirst>
__global__ void __launch_bounds__(256) read_all(Inputs inputs, unsigned* sink) {
  uint4 values[kLoads] = {};
#pragma unroll
  for (int i = 0; i < kLoads; ++i) {
    int first = (blockIdx.x * kLoads + i) * 256 + threadIdx.x;
    int second = first - inputs.count[0], third = second - inputs.count[1];
    const uint4* place =
        second < 0 ? inputs.start[0] + first : third < 0 ? inputs.start[1] + second : inputs.start[2] + third;
    if (third < inputs.count[2]) values[i] = kEvictFirst ? __ldcs(place) : __ldg(place);
  }
  unsigned mixed = 0;
#pragma unroll
  for (uint4 value : values) mixed ^= value.x ^ value.y ^ value.z ^ value.w;
  if (mixed == 0x9E3779B9) *sink = mixed;  // all but never, yet the compiler must keep the loads
}

template <int kLoads>
void launch(Inputs inputs, unsigned* sink, bool evict_first) {
  int blocks = (inputs.count[0] + inputs.count[1] + inputs.count[2] + kLoads * 256 - 1) / (kLoads * 256);
  (evict_first ? read_all<kLoads, true> : read_all<kLoads, false>)<<<blocks, 256>>>(inputs, sink);
}

extern "C" int read_floor(const uint4* a, const uint4* b, const uint4* scales, unsigned* sink, int m, int n, int k,
                          int loads, int evict_first) {
  Inputs inputs = {{a, b, scales}, {m * k / 8, n * k / 32, n * k / 512}};
  (loads == 1 ? launch<1> : loads == 2 ? launch<2> : loads == 4 ? launch<4> : launch<8>)(inputs, sink, evict_first);
  return cudaGetLastError();
}
