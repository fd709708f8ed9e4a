"""The names that submissions and the judge's evaluator import."""

from torch import Tensor

input_t = tuple[Tensor, Tensor, Tensor]  # A, B and a buffer for C, all float16 (size, size)
output_t = Tensor
