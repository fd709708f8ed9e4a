"""Kernels that replay a CUDA graph, and so hand out the same output again."""

import pytest
from toy import Toy, python_kernel

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

COMPILED = """
import torch
twice_plus = torch.compile(lambda x, y: 2 * x + y, mode="reduce-overhead")
"""
CAPTURED = """
import torch
GRAPHS = {}


def captured(x, y):
    if x.numel() not in GRAPHS:
        inputs, graph = (x.clone(), y.clone()), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = 2 * inputs[0] + inputs[1]
        GRAPHS[x.numel()] = graph, inputs, out
    return GRAPHS[x.numel()]
"""
FIND, COPY = "graph, inputs, out = captured(x, y)\n", "inputs[0].copy_(x), inputs[1].copy_(y)\n"
REPLAY = "graph.replay()\nreturn out"
OVERRUN = """
import triton
import triton.language as tl


@triton.jit
def overrun(at):
    tl.store(at - 1, 0.0)
"""
KERNELS = {  # name: (file, status, what its message must hold)
    "compiled": (python_kernel("return twice_plus(x, y)", COMPILED), "ok", ""),
    "captured": (python_kernel(FIND + COPY + REPLAY, CAPTURED), "ok", ""),
    "stale_inputs": (python_kernel(FIND + REPLAY, CAPTURED), "wrong", "an earlier call's input"),
    "overrun_beside_a_graph": (
        python_kernel("out = twice_plus(x, y).clone()\noverrun[(1,)](out)\nreturn out", COMPILED + OVERRUN),
        "wrong",
        "before the start",
    ),
}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, three_rounds):
    toy = Toy(tmp_path_factory.mktemp("graphs"))
    for name, (text, _, _) in KERNELS.items():
        toy.add(name, text)
    toy.tune("--jobs", "6", target="cuda")
    return toy


@pytest.mark.parametrize("variant", KERNELS)
def test_a_graph_passes_if_it_is_right_and_only_then(tuned, variant):
    _, status, words = KERNELS[variant]
    rows = tuned.rows(variant=variant)
    assert set(rows.status) == {status}, list(rows.message)
    assert words in rows.message.iloc[0]
