"""The sum of a vector of normal values, whose mean (-100 to 100) and deviation (0.1 to 10) the seed picks.

The tolerance is relative to the sum. So where the values nearly cancel, adding in float32 will fail.
"""

import torch
from task import input_t, output_t
from torch import Tensor

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-5, 1e-8


def generate_input(size: int, seed: int) -> input_t:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch.Generator(device).manual_seed(seed)
    mean = torch.empty((), device=device).uniform_(-100, 100, generator=generator)
    deviation = torch.empty((), device=device).uniform_(0.1, 10, generator=generator)
    values = torch.randn(size, generator=generator, device=device).mul_(deviation).add_(mean)
    return values, torch.empty(1, device=device)


def ref_kernel(data: input_t) -> output_t:
    values, _ = data
    return values.sum(dtype=torch.float64).float()


def check_implementation(data: input_t, output: output_t) -> tuple[bool, str]:
    expected = ref_kernel(data)
    if not isinstance(output, Tensor) or output.shape != expected.shape:
        return False, f"expected a tensor of shape {tuple(expected.shape)}"
    close = torch.isclose(output.float(), expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True)
    return (True, "") if close.all() else (False, f"the sum is {float(expected)}, not {float(output)}")
