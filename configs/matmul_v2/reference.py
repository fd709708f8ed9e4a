"""C = A x B in float16, with values from 0 to 1.

The tolerance is far below one step of float16, so an answer must equal the vendor library's. On a GPU
that means adding along k in order, in float32: a split of k will fail.
"""

import torch
from task import input_t, output_t
from torch import Tensor

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-5, 1e-8


def generate_input(m: int, n: int, k: int, seed: int) -> input_t:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    generator = torch.Generator(device).manual_seed(seed)
    a, b, c = (torch.empty(size, dtype=torch.float16, device=device) for size in ((m, k), (k, n), (m, n)))
    return a.uniform_(0, 1, generator=generator), b.uniform_(0, 1, generator=generator), c


def ref_kernel(data: input_t) -> output_t:
    a, b, _ = data
    return a @ b if a.is_cuda else (a.float() @ b.float()).half()  # most CPUs lack float16 arithmetic


def check_implementation(data: input_t, output: output_t) -> tuple[bool, str]:
    expected = ref_kernel(data)
    if not isinstance(output, Tensor) or output.shape != expected.shape:
        return False, f"expected a tensor of shape {tuple(expected.shape)}"
    close = torch.isclose(output.float(), expected.float(), RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE)
    return (True, "") if close.all() else (False, "the output is not the library's, to the last bit")
