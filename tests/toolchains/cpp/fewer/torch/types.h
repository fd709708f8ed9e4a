// Torch's own tensor, number types and dispatch macros. Its other operators would only slow nvcc down.
#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>
