"""What a set of planted faults is made of, and small problems in the style of the real boards' own."""

from dataclasses import dataclass
from textwrap import dedent
from typing import Any

CONTROL = "control"  # the kind of an edit that is sound
_HEAD = "import torch\ndef seeded(seed):\n    return torch.Generator().manual_seed(seed)\n"
_CLOSE = """
def check_implementation(data, output):
    return torch.allclose(output, ref_kernel(data), rtol={}, atol={}), "values differ"
"""


@dataclass(frozen=True, eq=False)
class Problem:
    name: str
    reference: str
    kernel: str  # it defines `kernel`, which takes the input's items as arguments
    tests: list[dict[str, Any]]
    benchmarks: list[dict[str, Any]]  # one


@dataclass(frozen=True)
class Edit:
    kind: str
    name: str
    problem: Problem
    old: str  # in the sound kernel, which the edit may also call as `sound`
    new: str
    as_knob: bool = False

    @property
    def kernel(self) -> str:
        assert self.problem.kernel.count(self.old) == 1, f"{self.name} has no one place to go"
        return self.problem.kernel.replace(self.old, self.new)


def problem(name: str, reference: str, kernel: str, names: str, *cases: tuple[Any, ...]) -> Problem:
    """The last case is the benchmark."""
    listed = [dict(zip(names.split(), case, strict=True), seed=seed) for seed, case in enumerate(cases, 1)]
    return Problem(name, _HEAD + reference, dedent(kernel), listed[:-1], listed[-1:])


SOFTMAX = problem(
    "softmax",
    """
def generate_input(rows, cols, spread, seed):
    return (torch.rand(rows, cols, generator=seeded(seed)) * spread,)
def ref_kernel(data):
    return data[0].softmax(-1)
"""
    + _CLOSE.format(1e-2, 1e-2),
    """
    def kernel(x):
        top = x.amax(-1, keepdim=True)
        weights = (x - top).exp()
        total = weights.sum(-1, keepdim=True)
        return weights / total
    """,
    "rows cols spread",
    *((2, 16, 1), (3, 33, 200), (4, 2050, 1)),
)
SUM = problem(
    "sum",
    """
def generate_input(size, seed):
    generator = seeded(seed)
    mean, deviation = torch.tensor([1, 0.1]) + torch.tensor([99, 9.9]) * torch.rand(2, generator=generator)
    return (mean + deviation * torch.randn(size, generator=generator),)
def ref_kernel(data):
    return data[0].double().sum().float()
"""
    + _CLOSE.format(1e-5, 1e-8),
    """
    def kernel(x):
        return x.double().sum().float()
    """,
    "size",
    *((1023,), (1024,), (32768,)),
)
MATMUL = problem(
    "matmul",
    """
def generate_input(m, k, values, seed):
    draw = torch.rand if values == "uniform" else torch.randn
    a, b = draw(2, m, k, generator=seeded(seed))
    return a.clone(), b.T.clone()
def ref_kernel(data):
    return data[0] @ data[1]
"""
    + _CLOSE.format(5e-2, 1e-1),
    """
    def kernel(a, b):
        return a @ b
    """,
    "m k values",
    *((4, 64, "uniform"), (5, 96, "normal"), (8, 4100, "uniform")),
)
LAYERNORM = problem(
    "layernorm",
    """
def generate_input(rows, cols, mean, deviation, seed):
    x = torch.randn(rows + 1, cols, generator=seeded(seed))
    return mean + deviation * x[1:], x[0].clone()
def ref_kernel(data):
    return torch.nn.functional.layer_norm(data[0].double(), data[1].shape, data[1].double()).float()
"""
    + _CLOSE.format(1e-2, 1e-2),
    """
    def kernel(x, weight):
        centred = x - x.mean(-1, keepdim=True)
        variance = centred.square().mean(-1, keepdim=True)
        return centred * (variance + 1e-5).rsqrt() * weight
    """,
    "rows cols mean deviation",
    *((2, 32, 0, 1.0), (2, 48, 1000, 1.0), (3, 32, 0, 0.001), (16, 512, 0, 1.0)),
)
QR = problem(
    "qr",
    """
def generate_input(batch, n, case, seed):
    a = torch.randn(batch, 2 * n, n, generator=seeded(seed))
    if case != "dense":
        hard = slice(None) if case == "collinear" else int(torch.randint(batch, (), generator=seeded(seed)))
        a[hard] = a[hard][..., :1] + 1e-3 * a[hard]
    return (a,)
def ref_kernel(data):
    return tuple(torch.linalg.qr(data[0]))
def check_implementation(data, output):
    a, q, r = data[0].double(), output[0].double(), output[1].double().triu()
    residual = torch.linalg.matrix_norm(q @ r - a) / torch.linalg.matrix_norm(a)
    slant = torch.linalg.matrix_norm(q.mT @ q - torch.eye(a.shape[-1]))
    return bool((residual <= 1e-4).all() and (slant <= 1e-3).all()), "it is no QR factorisation"
""",
    """
    def by_cholesky(a):
        r = torch.linalg.cholesky_ex(a.mT @ a, upper=True).L
        return torch.linalg.solve_triangular(r, a, upper=True, left=False), r
    def kernel(a):
        q, r = torch.linalg.qr(a)
        return q, r
    """,
    "batch n case",
    *((1, 6, "dense"), (2, 8, "collinear"), (1, 8, "mixed"), (6, 16, "dense")),
)
HISTOGRAM = problem(
    "histogram",
    """
def generate_input(size, contention, seed):
    generator = seeded(seed)
    values = torch.randint(256, (size,), generator=generator, dtype=torch.uint8)
    values[torch.rand(size, generator=generator) < contention / 100] = int(values[0])
    return values, torch.empty(256, dtype=torch.int64)
def ref_kernel(data):
    return data[1].copy_(torch.bincount(data[0], minlength=256))
def check_implementation(data, output):
    return torch.equal(output, ref_kernel(data)), "counts differ"
""",
    """
    def kernel(values, out):
        counts = torch.bincount(values, minlength=256)
        return out.copy_(counts)
    """,
    "size contention",
    *((1024, 10), (2048, 90), (50_001, 10)),
)
