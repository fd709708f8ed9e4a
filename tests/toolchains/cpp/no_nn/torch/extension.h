// Torch's own headers, less the layers, optimisers and data loaders, which only slow the compiler down.
#include <torch/types.h>

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>
