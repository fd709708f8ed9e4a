"""The names that submissions and the judge's evaluator import."""

from torch import Tensor

input_t = tuple[Tensor, Tensor]  # the values and a buffer for their sums, both float32 (size,)
output_t = Tensor
