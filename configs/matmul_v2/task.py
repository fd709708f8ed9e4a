"""The names that submissions and the judge's evaluator import."""

from torch import Tensor

input_t = tuple[Tensor, Tensor, Tensor]  # A (m, k), B (k, n) and a buffer for C (m, n), all float16
output_t = Tensor
