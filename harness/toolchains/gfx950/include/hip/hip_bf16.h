// The bfloat16 type that follows CUDA's. hip_bfloat16.h has the older one.
#ifndef HIP_BF16_H
#define HIP_BF16_H
#include "stand_in/narrow.h"

using __hip_bfloat16 = hip_narrow<__bf16>;
using __hip_bfloat162 = hip_narrow_pair<__bf16>;
HIP_NARROW_CONVERSIONS(bfloat16, __hip_bfloat16, __hip_bfloat162)

#endif
