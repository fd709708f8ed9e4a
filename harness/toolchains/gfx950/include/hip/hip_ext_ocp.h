// The storage of the OCP formats. Their conversions are not here.
#pragma once
#include "hip_runtime.h"

typedef uint8_t __amd_fp4x2_storage_t;
typedef uint8_t __amd_fp8_storage_t;
typedef uint16_t __amd_fp8x2_storage_t;
typedef int8_t __amd_scale_t;
HIP_DEVICE uint8_t __amd_extract_fp4(__amd_fp4x2_storage_t pair, size_t index) { return index ? pair >> 4 : pair & 15; }
HIP_DEVICE __amd_fp4x2_storage_t __amd_create_fp4x2(uint8_t low, uint8_t high) { return (low & 15) | high << 4; }
