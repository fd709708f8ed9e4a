"""Twice the transpose of a square matrix."""

import torch


def generate_input(n, seed):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.randn(n, n, device=device, generator=torch.Generator(device).manual_seed(seed))


def ref_kernel(data):
    return 2 * data.T.contiguous()


def check_implementation(data, output):
    return torch.equal(output, ref_kernel(data)), "it is not twice the transpose"
