"""What a reference reads, writes and multiplies."""

import importlib
import math
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import pytest
import torch
from toy import Toy

from harness.floors.floor import floor_of, work_of
from harness.records import Shape
from harness.worker.profiling.counting import count, without_values


@pytest.fixture(scope="module", autouse=True)
def _compiler_imported() -> None:
    """Meta tensors would import it under the patches of `without_values`, and this process lives on."""
    importlib.import_module("torch._dynamo")


def counted(generate: Callable[[], Any], answer: Callable[..., Any]) -> tuple[list[int], int, int]:
    reference: Any = SimpleNamespace(generate=lambda *_: generate(), answer=lambda _, data: answer(*data))
    found = count(reference, Shape("S1", {}))
    return list(found["reads"].values()), found["written"], found["operations"]


def floats(*sizes: int | tuple[int, ...]) -> Callable[[], list[torch.Tensor]]:
    return lambda: [torch.ones(size) for size in sizes]


def with_a_cache() -> tuple[Any, ...]:
    return torch.ones(10), SimpleNamespace(rows=torch.zeros(100, 10))


def append_and_sum(row: torch.Tensor, cache: Any) -> Any:
    cache.rows[7] = row
    return cache.rows[:8].sum(0), cache.rows


CASES = {
    "a product": (floats((8, 16), (4, 16)), lambda a, b: a @ b.T, ([512, 256], 128, 2 * 8 * 16 * 4)),
    "only its sizes": (floats(10, 99), lambda x, y: x * y.shape[0] + torch.ones_like(y)[0], ([40, 0], 40, 0)),
    "a part, twice": (floats((10, 10)), lambda x: x[:2] * x[:2].T.sum(), ([80], 80, 0)),
    "a broadcast": (floats(10), lambda x: x.expand(50, 10) + 1, ([40], 2000, 0)),
    "a gather": (floats((100, 10)), lambda table: table[torch.arange(3)], ([120], 120, 0)),
    "a buffer that is filled": (floats(10, 10), lambda x, out: out.copy_(x + 1), ([40, 0], 40, 0)),
    "a buffer as out": (floats(10, 10), lambda x, out: torch.neg(x, out=out), ([40, 0], 40, 0)),
    "a buffer that is cleared": (floats(10, 10), lambda x, out: out.zero_().add_(x), ([40, 0], 40, 0)),
    "a buffer that is added to": (floats(10, 10), lambda x, out: out.add_(x), ([40, 40], 40, 0)),
    "a buffer passed over": (floats(10, 10), lambda x, out: x.double().cumsum(0), ([40, 0], 40, 0)),
    "a cache in an object": (with_a_cache, append_and_sum, ([40, 280], 80, 0)),
}


@pytest.mark.parametrize("name", CASES)
def test_the_count_is_the_same_with_values_and_without(name: str) -> None:
    generate, answer, expected = CASES[name]
    assert counted(generate, answer) == expected
    with without_values(math.inf):
        assert counted(generate, answer) == expected


def test_terabytes_on_a_gpu_that_is_not_there_are_counted_but_not_made() -> None:
    def generate() -> list[torch.Tensor]:
        scale = torch.rand(1, device="cuda", generator=torch.Generator("cuda")).item()
        return [(torch.randn(2**40, device="cuda") * scale).cpu()]

    with without_values(math.inf):
        assert counted(generate, torch.sum) == ([2**42], 4, 0)


@pytest.mark.parametrize(
    "answer",
    [
        lambda x: x[: int(x[0].item())] + 1,
        lambda x: x.data_ptr(),
        lambda x: [x + 1 for _ in range(50)],
    ],
    ids=["a size from a value", "a kernel that torch does not know", "a long loop"],
)
def test_what_needs_values_fails_without_them(answer: Callable[..., Any]) -> None:
    with pytest.raises((ValueError, NotImplementedError, TimeoutError)), without_values(40):
        counted(floats(10), answer)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs workers")
def test_history_counts_in_a_worker_with_real_values_if_it_must(toy: Toy) -> None:
    path = toy.problem / "reference.py"
    body = (
        "assert len(data[0]) < 2000, 'too long'\n    return data[0][: int(data[1].isfinite().sum()) // 2] * 2"
    )
    path.write_text(path.read_text().replace("return 2 * data[0] + data[1]", body))
    result, project = toy.run("history", "--floors"), toy.project()
    small, large = project.problem.shapes
    work = work_of(project, small)
    assert (
        result.status == 0
        and work
        and (work.reads, work.written) == ({"data[0]": 2048, "data[1]": 4096}, 2048)
    )
    assert "could not be measured for S2" in result.err
    assert "reference.py:11: `ref_kernel` fails on S2 (n=4096): AssertionError: too long" in result.err
    assert floor_of(project, "MI355X", small) and not floor_of(project, "MI355X", large)
    assert not (toy.root / "results" / "trials").exists()


ATTENTION = torch.nn.functional.scaled_dot_product_attention


@pytest.mark.parametrize(
    ("sizes", "answer", "operations"),
    [
        ((1, 2, 30, 8), lambda x: ATTENTION(x, x, x), 4 * 2 * 30 * 30 * 8),
        ((5, 30, 30), torch.geqrf, 5 * 4 * 30**3 // 3),
        ((60, 30), torch.linalg.qr, 2 * 60 * 30**2 - 2 * 30**3 // 3),
        ((30, 30), torch.linalg.cholesky, 30**3 // 3),
        ((30, 30), torch.linalg.lu_factor, 2 * 30**3 // 3),
        ((30, 30), torch.linalg.eigh, 4 * 30**3 // 3),
        ((30, 30), lambda x: torch.linalg.solve_triangular(x, x[:, :4], upper=True), 4 * 30**2),
    ],
)
def test_attention_and_factorisations_have_their_textbook_counts(sizes, answer, operations):
    assert counted(lambda: [torch.eye(*sizes[-2:]).expand(sizes).contiguous()], answer)[2] == operations
