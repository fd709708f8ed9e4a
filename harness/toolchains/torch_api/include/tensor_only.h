// Torch's own tensor, without the thousands of operators that make its usual headers slow to compile.
#pragma once
#define AT_PER_OPERATOR_HEADERS
#include <ATen/Dispatch.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>

namespace torch {
using namespace at;
using Dtype = ScalarType;
#include "short_names.h"
}  // namespace torch
