// Coordinates, barriers, exchanges within a wave and atomics, each in terms of the compiler's builtins.
#pragma once
#define HIP_DEVICE __device__ __forceinline__

#define HIP_COORDINATES(name, get_x, get_y, get_z)                \
  struct name##_t {                                               \
    __declspec(property(get = read_x)) unsigned x;                \
    __declspec(property(get = read_y)) unsigned y;                \
    __declspec(property(get = read_z)) unsigned z;                \
    static HIP_DEVICE unsigned read_x() { return get_x; }         \
    static HIP_DEVICE unsigned read_y() { return get_y; }         \
    static HIP_DEVICE unsigned read_z() { return get_z; }         \
    HIP_DEVICE operator dim3() const { return {get_x, get_y, get_z}; } \
  };                                                              \
  static constexpr __device__ name##_t name {}
// The hidden kernel arguments start with three 32-bit workgroup counts and three 16-bit workgroup sizes.
#define HIP_HIDDEN(type, index) \
  ((const __attribute__((address_space(4))) type*)__builtin_amdgcn_implicitarg_ptr())[index]

HIP_COORDINATES(threadIdx, __builtin_amdgcn_workitem_id_x(), __builtin_amdgcn_workitem_id_y(),
                __builtin_amdgcn_workitem_id_z());
HIP_COORDINATES(blockIdx, __builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y(),
                __builtin_amdgcn_workgroup_id_z());
HIP_COORDINATES(gridDim, HIP_HIDDEN(uint32_t, 0), HIP_HIDDEN(uint32_t, 1), HIP_HIDDEN(uint32_t, 2));
HIP_COORDINATES(blockDim, HIP_HIDDEN(uint16_t, 6), HIP_HIDDEN(uint16_t, 7), HIP_HIDDEN(uint16_t, 8));
static constexpr int warpSize = 64;

HIP_DEVICE void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
HIP_DEVICE void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
HIP_DEVICE void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
HIP_DEVICE void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }

HIP_DEVICE unsigned __lane_id() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }
HIP_DEVICE unsigned long long __ballot(int holds) { return __builtin_amdgcn_ballot_w64(holds != 0); }
HIP_DEVICE unsigned long long __activemask() { return __ballot(1); }
HIP_DEVICE int __any(int holds) { return __ballot(holds) != 0; }
HIP_DEVICE int __all(int holds) { return __ballot(!holds) == 0; }

template <typename T>
HIP_DEVICE T hip_value_of_lane(T value, int lane) {
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof value);
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(lane * 4, word);
  __builtin_memcpy(&value, words, sizeof value);
  return value;
}
template <typename T>
HIP_DEVICE T __shfl(T value, int lane, int width = warpSize) {
  return hip_value_of_lane(value, (__lane_id() & -width) + (lane & (width - 1)));
}
template <typename T>
HIP_DEVICE T __shfl_up(T value, unsigned distance, int width = warpSize) {
  const unsigned self = __lane_id();
  return hip_value_of_lane(value, (self & (width - 1)) < distance ? self : self - distance);
}
template <typename T>
HIP_DEVICE T __shfl_down(T value, unsigned distance, int width = warpSize) {
  const unsigned self = __lane_id();
  return hip_value_of_lane(value, (self & (width - 1)) + distance >= unsigned(width) ? self : self + distance);
}
template <typename T>
HIP_DEVICE T __shfl_xor(T value, int mask, int width = warpSize) {
  const int self = __lane_id();
  return hip_value_of_lane(value, (self ^ mask) >= ((self + width) & -width) ? self : self ^ mask);
}

// Keeps an argument out of template deduction, so that atomicAdd(unsigned*, 1) compiles.
template <typename T>
using hip_same = decltype(T());

#define HIP_ATOMIC(name, builtin)                                                \
  template <typename T>                                                          \
  HIP_DEVICE T name(T* address, hip_same<T> value) {                             \
    return builtin(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);  \
  }
HIP_ATOMIC(atomicAdd, __hip_atomic_fetch_add)
HIP_ATOMIC(unsafeAtomicAdd, __hip_atomic_fetch_add)
HIP_ATOMIC(atomicSub, __hip_atomic_fetch_sub)
HIP_ATOMIC(atomicMin, __hip_atomic_fetch_min)
HIP_ATOMIC(atomicMax, __hip_atomic_fetch_max)
HIP_ATOMIC(atomicAnd, __hip_atomic_fetch_and)
HIP_ATOMIC(atomicOr, __hip_atomic_fetch_or)
HIP_ATOMIC(atomicXor, __hip_atomic_fetch_xor)
HIP_ATOMIC(atomicExch, __hip_atomic_exchange)

template <typename T>
HIP_DEVICE T atomicCAS(T* address, hip_same<T> expected, hip_same<T> value) {
  __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                       __HIP_MEMORY_SCOPE_AGENT);
  return expected;
}
HIP_DEVICE unsigned atomicInc(unsigned* address, unsigned last) {
  return __builtin_amdgcn_atomic_inc32(address, last, __ATOMIC_RELAXED, "agent");
}
template <typename T>
HIP_DEVICE T __ldg(const T* address) {
  return *address;
}

// A wave runs in lockstep, so the masks of CUDA's spellings say nothing new.
#define HIP_SYNC(name)                                   \
  template <typename... Rest>                            \
  HIP_DEVICE auto name##_sync(uint64_t, Rest... rest) {  \
    return name(rest...);                                \
  }
HIP_SYNC(__shfl) HIP_SYNC(__shfl_up) HIP_SYNC(__shfl_down) HIP_SYNC(__shfl_xor)
HIP_SYNC(__ballot) HIP_SYNC(__any) HIP_SYNC(__all)
HIP_DEVICE void __syncwarp(uint64_t = ~0ull) { __builtin_amdgcn_wave_barrier(); }
