// Floats as unsigned keys, and what the passes need to know about all of them.
#pragma once
#include <cuda_runtime.h>
#include <stdint.h>

constexpr int kDigits = 256;  // a digit is one byte of a key
constexpr int kMostPasses = 4;

// Keys are in the order of their floats. Taking this off makes minus infinity key 0, and wraps the NaNs that have
// a sign bit round to the top, so that every NaN comes last, as in torch.
constexpr unsigned kSignedNans = 0x007FFFFF;

__device__ unsigned key_of(unsigned bits) { return (bits ^ (unsigned(int(bits) >> 31) | 0x80000000)) - kSignedNans; }

__device__ unsigned bits_of(unsigned key) {
  key += kSignedNans;
  return key ^ (unsigned(int(~key) >> 31) | 0x80000000);
}

// One byte of every key. A dot product of bytes picks it, scales it and adds an address, in one instruction.
struct Byte {
  unsigned one;  // a 1 in that byte

  __device__ explicit Byte(int index) : one(1u << 8 * index) {}
  __device__ unsigned of(unsigned key) const { return __dp4a(key, one, 0u); }
  // table[kStride * of(key)], for a table in shared memory.
  template <int kStride = 1>
  __device__ unsigned& entry(unsigned* table, unsigned key) const {
    static_assert(4 * kStride < 256, "the bytes from one entry to the next must fit in a byte");
    const unsigned start = __cvta_generic_to_shared(table);
    return *static_cast<unsigned*>(__cvta_shared_to_generic(__dp4a(key, 4 * kStride * one, start)));
  }
};

// It starts as zeros in each call.
struct __align__(128) Summary {
  unsigned counts[kMostPasses][kDigits];
  unsigned highest, lowest_inverted;
  unsigned tickets[kMostPasses];  // the next tile of each pass
};

// Less `base`, every key fits in `passes` bytes. Only the highest of those bytes changes by the subtraction, so
// the counts of the keys as they were still serve: that byte's are only rotated.
struct Plan {
  int passes;
  unsigned base;
};

__device__ Plan plan_of(const Summary& summary) {
  unsigned lowest = ~summary.lowest_inverted;
  int shift = 0;
  while ((summary.highest >> shift) - (lowest >> shift) >= kDigits) shift += 8;
  return {shift / 8 + 1, lowest >> shift << shift};
}
