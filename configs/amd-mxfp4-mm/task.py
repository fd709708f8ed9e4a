"""The names that submissions and the judge's evaluator import."""

from typing import TypedDict

from torch import Tensor

input_t = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]  # A, B, B_q, B_shuffle, B_scale_sh
output_t = Tensor


class TestSpec(TypedDict):
    m: int
    n: int
    k: int
    seed: int
