"""The names that submissions and the judge's evaluator import."""

from torch import Tensor

input_t = tuple[Tensor, Tensor]  # float32 values (size,), and a buffer for their sum (1,)
output_t = Tensor
