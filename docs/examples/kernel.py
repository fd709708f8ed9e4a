import torch

BLOCK_ROWS = 32


def rmsnorm(x, weight):
    """A block of rows stays in the cache between the passes over it."""
    out = torch.empty_like(x)
    for rows, into in zip(x.split(BLOCK_ROWS), out.split(BLOCK_ROWS), strict=True):
        mean_square = torch.linalg.vector_norm(rows, dim=-1, keepdim=True).square_().div_(x.shape[-1])
        torch.mul(rows, mean_square.add_(1e-6).rsqrt_(), out=into).mul_(weight)
    return out
