"""A float32 vector in ascending order.

The input is about sqrt(size) runs of equal length. Run i is normal, with mean seed + i and deviation 1. The
judge seeds each run apart. One draw has the same distribution, and spares thousands of launches.
"""

import math

import torch
from task import input_t, output_t
from torch import Tensor

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-5, 1e-8


def generate_input(size: int, seed: int) -> input_t:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch.Generator(device).manual_seed(seed)
    run_length = math.ceil(size / math.isqrt(size))
    means = torch.arange(size, device=device) // run_length + seed
    values = torch.randn(size, generator=generator, device=device) + means
    return values, torch.empty_like(values)


def ref_kernel(data: input_t) -> output_t:
    values, _ = data
    return values.sort().values


def check_implementation(data: input_t, output: output_t) -> tuple[bool, str]:
    expected = ref_kernel(data)
    if not isinstance(output, Tensor) or output.shape != expected.shape:
        return False, f"expected a tensor of shape {tuple(expected.shape)}"
    close = torch.isclose(output.float(), expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True)
    return (True, "") if close.all() else (False, "the output is not the input in ascending order")
