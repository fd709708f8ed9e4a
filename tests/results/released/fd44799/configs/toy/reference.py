import torch


def generate_input(n, seed):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y = torch.randn(2, n, generator=torch.Generator().manual_seed(seed))
    return x.clone().to(device), y.clone().to(device)


def ref_kernel(data):
    return 2 * data[0] + data[1]


def check_implementation(data, output):
    return torch.allclose(output, ref_kernel(data), atol=1e-5), "mismatch"
