// IEEE half precision.
#ifndef HIP_FP16_H
#define HIP_FP16_H
#include "stand_in/narrow.h"

using __half = hip_narrow<_Float16>;
using __half2 = hip_narrow_pair<_Float16>;
using half = __half;
using half2 = __half2;
HIP_NARROW_CONVERSIONS(half, __half, __half2)

#endif
