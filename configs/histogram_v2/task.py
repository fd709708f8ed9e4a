"""The names that submissions and the judge's evaluator import."""

from torch import Tensor

input_t = tuple[Tensor, Tensor]  # uint8 values (size,), and an int64 buffer for the counts (256,)
output_t = Tensor
