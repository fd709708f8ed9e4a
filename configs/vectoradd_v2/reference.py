"""C = A + B in float16, with standard normal values.

The tolerance is far below one step of float16, so each sum must be rounded to the nearest.
"""

import torch
from task import input_t, output_t
from torch import Tensor

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-5, 1e-8


def generate_input(size: int, seed: int) -> input_t:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch.Generator(device).manual_seed(seed)
    a, b, c = (torch.empty((size, size), dtype=torch.float16, device=device) for _ in range(3))
    return a.normal_(generator=generator), b.normal_(generator=generator), c


def ref_kernel(data: input_t) -> output_t:
    a, b, _ = data
    return a + b


def check_implementation(data: input_t, output: output_t) -> tuple[bool, str]:
    expected = ref_kernel(data)
    if not isinstance(output, Tensor) or output.shape != expected.shape:
        return False, f"expected a tensor of shape {tuple(expected.shape)}"
    close = torch.isclose(
        output.float(), expected.float(), RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True
    )
    return (True, "") if close.all() else (False, "some sums are not the nearest float16")
