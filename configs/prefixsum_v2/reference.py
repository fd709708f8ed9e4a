"""The inclusive prefix sums of a vector of standard normal values.

The reference adds in float64. Both tolerances grow with the square root of the size.
"""

import torch
from task import input_t, output_t
from torch import Tensor

TOLERANCE_OF_ONE_VALUE = 1e-5


def generate_input(size: int, seed: int) -> input_t:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch.Generator(device).manual_seed(seed)
    values = torch.randn(size, generator=generator, device=device)
    return values, torch.empty_like(values)


def ref_kernel(data: input_t) -> output_t:
    values, _ = data
    return values.double().cumsum(0)


def check_implementation(data: input_t, output: output_t) -> tuple[bool, str]:
    expected = ref_kernel(data)
    if not isinstance(output, Tensor) or output.shape != expected.shape:
        return False, f"expected a tensor of shape {tuple(expected.shape)}"
    tolerance = TOLERANCE_OF_ONE_VALUE * len(expected) ** 0.5
    close = torch.isclose(output.double(), expected, tolerance, tolerance, equal_nan=True)
    return (True, "") if close.all() else (False, f"some sums are outside the tolerance of {tolerance:.3g}")
