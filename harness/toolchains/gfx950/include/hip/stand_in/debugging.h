// `printf` and `assert` in a kernel. The build for the card drops the printing, which needs ROCm's libraries.
#pragma once

__device__ void hip_print(const char* format, const uint64_t* values, int count) __asm__("amdgcn.print");

// Each value travels in 64 bits, after C's usual promotions.
template <typename T>
HIP_DEVICE uint64_t hip_printed(T value) {
  if constexpr (__is_floating_point(T)) return __builtin_bit_cast(uint64_t, double(value));
  else return uint64_t(value);
}

template <typename... Values>
HIP_DEVICE int printf([[maybe_unused]] const char* format, [[maybe_unused]] Values... values) {
#ifdef HIP_EMULATED
  const uint64_t packed[] = {hip_printed(values)..., 0};
  hip_print(format, packed, sizeof...(values));
#endif
  return 0;
}

// The C library's `assert` calls this.
HIP_DEVICE void __assert_fail(const char*, const char*, unsigned, const char*) { __builtin_trap(); }
HIP_DEVICE void abort() { __builtin_trap(); }
