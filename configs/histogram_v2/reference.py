"""The counts of the 256 values in a vector of bytes, which must be exact.

The bytes are uniform, except that about `contention` percent of them are set to one random value.
"""

import torch
from task import input_t, output_t
from torch import Tensor

BINS = 256


def generate_input(size: int, contention: float, seed: int) -> input_t:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch.Generator(device).manual_seed(seed)
    values = torch.randint(BINS, (size,), generator=generator, dtype=torch.uint8, device=device)
    common = torch.randint(BINS, (), generator=generator, dtype=torch.uint8, device=device)
    is_common = torch.rand(size, generator=generator, device=device) < contention / 100
    return torch.where(is_common, common, values), torch.empty(BINS, dtype=torch.int64, device=device)


def ref_kernel(data: input_t) -> output_t:
    values, _ = data
    return values.bincount(minlength=BINS)


def check_implementation(data: input_t, output: output_t) -> tuple[bool, str]:
    expected = ref_kernel(data)
    if not isinstance(output, Tensor) or output.shape != expected.shape:
        return False, f"expected a tensor of shape {tuple(expected.shape)}"
    equal = output == expected
    return (True, "") if equal.all() else (False, f"{int((~equal).sum())} of the counts are wrong")
