// Takes the place of every header of torch and pybind11.
//
// All of it lives in a namespace of its own, which theirs only point to. So no symbol is shared with the
// real libraries, which are in the same process.
#pragma once
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "binding.h"

namespace stand_in::api {

using std::nullopt;
using std::optional;
using stand_in::Error;

#ifdef STAND_IN_STREAMS
namespace cuda {

// It converts to cudaStream_t or hipStream_t, whichever the source has.
struct CUDAStream {
  uint64_t handle;
  template <typename T>
  operator T*() const { return reinterpret_cast<T*>(handle); }
  CUDAStream stream() const { return *this; }
};
inline CUDAStream getCurrentCUDAStream(DeviceIndex = -1) { return {call("current_stream").as<uint64_t>()}; }
inline CUDAStream getDefaultCUDAStream(DeviceIndex = -1) { return {0}; }

// As hipify spells them.
inline CUDAStream getCurrentHIPStream(DeviceIndex = -1) { return getCurrentCUDAStream(); }
inline CUDAStream getCurrentHIPStreamMasqueradingAsCUDA(DeviceIndex = -1) { return getCurrentCUDAStream(); }

#ifdef STAND_IN_GUARDS
// A worker sees one GPU, so there is none to switch to.
struct CUDAGuard {
  explicit CUDAGuard(Device) {}
  explicit CUDAGuard(DeviceIndex) {}
};
using OptionalCUDAGuard = CUDAGuard;
using HIPGuardMasqueradingAsCUDA = CUDAGuard;
using OptionalHIPGuardMasqueradingAsCUDA = CUDAGuard;
#endif

}  // namespace cuda
namespace hip = cuda;
#endif

}  // namespace stand_in::api

namespace c10 { using namespace stand_in::api; }
namespace at { using namespace stand_in::aten; }
namespace pybind11 { using namespace stand_in::python; }
namespace py = pybind11;
namespace stand_in::spellings {
using namespace aten;
#include "short_names.h"
}  // namespace stand_in::spellings
#ifdef STAND_IN_TORCH
namespace torch {
using namespace stand_in::spellings;
namespace cuda {}  // torch has its own, which hides the streams and guards
}
#endif

#define TORCH_CHECK(condition, ...)                                              \
  if (!(condition)) {                                                            \
    ::stand_in::call("fail_check", {#condition, ##__VA_ARGS__});                 \
    __builtin_unreachable();                                                     \
  }
#define TORCH_INTERNAL_ASSERT TORCH_CHECK
#define AT_ASSERTM TORCH_CHECK
#define AT_ERROR(...) TORCH_CHECK(false, __VA_ARGS__)

#ifdef __HIP_PLATFORM_AMD__
#define STAND_IN_GPU(name) hip##name
#else
#define STAND_IN_GPU(name) cuda##name
#endif
#define C10_CUDA_CHECK(expression)                                                                       \
  do {                                                                                                   \
    const auto stand_in_error = (expression);                                                            \
    TORCH_CHECK(!stand_in_error, "CUDA error: ", STAND_IN_GPU(GetErrorString)(stand_in_error));          \
  } while (0)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(STAND_IN_GPU(GetLastError)())
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define C10_HIP_CHECK C10_CUDA_CHECK
#define C10_HIP_KERNEL_LAUNCH_CHECK C10_CUDA_KERNEL_LAUNCH_CHECK

#define STAND_IN_CASE(T, ...)                          \
  case ::at::CppTypeToScalarType<T>::value: {          \
    using scalar_t = T;                                \
    return __VA_ARGS__();                              \
  }
#define STAND_IN_DISPATCH(type, name, ...)                                      \
  [&] {                                                                         \
    switch (const ::at::ScalarType stand_in_type = (type)) {                    \
      __VA_ARGS__                                                               \
      default: AT_ERROR(name, " not implemented for ", stand_in_type)           \
    }                                                                           \
  }()
#define STAND_IN_FLOATS(...) STAND_IN_CASE(double, __VA_ARGS__) STAND_IN_CASE(float, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES(type, name, ...) STAND_IN_DISPATCH(type, name, STAND_IN_FLOATS(__VA_ARGS__))
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(type, name, ...) \
  STAND_IN_DISPATCH(type, name, STAND_IN_FLOATS(__VA_ARGS__) STAND_IN_CASE(::at::Half, __VA_ARGS__))
