// Declares a kernel on two buffers, and a host function of the given name that launches it.
#include <hip/hip_runtime.h>

#define KERNEL(name, grid, block, lds_bytes)                     \
  __global__ void name##_kernel(const int* in, int* out);        \
  extern "C" int name(const int* in, int* out) {                 \
    name##_kernel<<<grid, block, lds_bytes>>>(in, out);          \
    return hipGetLastError();                                    \
  }                                                              \
  __global__ void name##_kernel(const int* in, int* out)
#define T threadIdx.x

template <typename Element, int kCount>
using Vector = Element __attribute__((ext_vector_type(kCount)));
