import torch

SHAPES = [dict(rows=1024, cols=1024), dict(rows=64, cols=8192)]


def inputs(rows, cols):
    return torch.randn(rows, cols), torch.randn(cols)


def rmsnorm(x, weight):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight
