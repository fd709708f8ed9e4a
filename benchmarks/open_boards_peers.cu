// CUB's answer to each open board. As in CUB, a null workspace asks for its size.
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

// Its counts have 32 bits, which CUB is quicker with than the board's 64.
extern "C" int histogram_v2(void* workspace, size_t* bytes, const unsigned char* values, int* counts, int n) {
  return cub::DeviceHistogram::HistogramEven(workspace, *bytes, values, counts, 257, 0, 256, n);
}

extern "C" int prefixsum_v2(void* workspace, size_t* bytes, const float* values, float* sums, int n) {
  return cub::DeviceScan::InclusiveSum(workspace, *bytes, values, sums, n);
}

extern "C" int vectorsum_v2(void* workspace, size_t* bytes, const float* values, float* total, int n) {
  return cub::DeviceReduce::Sum(workspace, *bytes, values, total, n);
}

extern "C" int sort_v2(void* workspace, size_t* bytes, const float* values, float* ordered, int n) {
  return cub::DeviceRadixSort::SortKeys(workspace, *bytes, values, ordered, n);
}
