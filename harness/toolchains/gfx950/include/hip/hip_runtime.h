// Stands in for ROCm's header, so that a plain clang can compile HIP. It serves both the real gfx950
// build and the emulated one. A name that is missing here is reported as that, not as the user's error.
#pragma once
#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define HIP_BOUNDS_1(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define HIP_BOUNDS_2(threads, waves) HIP_BOUNDS_1(threads) __attribute__((amdgpu_waves_per_eu(waves)))
#define HIP_THIRD(first, second, third, ...) third
#define __launch_bounds__(...) HIP_THIRD(__VA_ARGS__, HIP_BOUNDS_2, HIP_BOUNDS_1, )(__VA_ARGS__)
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];

#include "stand_in/host.h"
#include "stand_in/unemulated.h"
#include "stand_in/device.h"
#include "stand_in/debugging.h"
#include "stand_in/maths.h"
#include "stand_in/vectors.h"
