"""The names that submissions and the judge's evaluator import."""

from torch import Tensor

input_t = tuple[Tensor, Tensor]  # the image (size, size, 3) and a buffer (size, size), both float32
output_t = Tensor
