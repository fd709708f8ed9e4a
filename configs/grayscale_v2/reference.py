"""The gray level of each pixel of an RGB image, whose channels are uniform from 0 to 1."""

import torch
from task import input_t, output_t
from torch import Tensor

RED, GREEN, BLUE = 0.2989, 0.5870, 0.1140
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-4, 1e-4


def generate_input(size: int, seed: int) -> input_t:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch.Generator(device).manual_seed(seed)
    image = torch.rand((size, size, 3), generator=generator, device=device)
    return image, torch.empty((size, size), device=device)


def ref_kernel(data: input_t) -> output_t:
    image, _ = data
    return (image * image.new_tensor([RED, GREEN, BLUE])).sum(-1)


def check_implementation(data: input_t, output: output_t) -> tuple[bool, str]:
    expected = ref_kernel(data)
    if not isinstance(output, Tensor) or output.shape != expected.shape:
        return False, f"expected a tensor of shape {tuple(expected.shape)}"
    close = torch.isclose(output.float(), expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True)
    return (True, "") if close.all() else (False, "some gray levels are outside the tolerance")
