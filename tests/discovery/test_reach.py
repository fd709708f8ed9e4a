"""Knobs in code that cannot run are not offered: C that nothing calls, and branches for other cards."""

import pytest
from fake_kernelbot import Board
from toy import SETTINGS, TASK, python_kernel
from variant_files import PROBLEM, load

from harness.discovery.proposal import propose

SOURCE = '''\
SRC = r"""
#include <cuda_runtime.h>
#define SPREAD_THREADS 128
__global__ void add(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] += 1; }
__global__ void fill(float* x) {
#pragma unroll 4
  for (int i = 0; i < 64; ++i) x[blockIdx.x * blockDim.x + i] = 0;
}
void spread(float* x);
void start(float* x) { int threads = 256; add<<<1, threads>>>(x); INSIDE }
void spread(float* x) { fill<<<1, SPREAD_THREADS>>>(x); }
BELOW
"""
module = load_inline("m", "void start(float*);\\nvoid spread(float*);", SRC, functions=["start", "spread"])
def custom_kernel(data):
    module.start(data)
    PYTHON
'''
ALL = ["SPREAD_THREADS", "threads", "unroll"]
BOUND = 'PYBIND11_MODULE(m, m) { m.def("start", &start); m.def("other", &spread); }'


def written(inside="", below="", python="pass"):
    return SOURCE.replace("INSIDE", inside).replace("BELOW", below).replace("PYTHON", python)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (written(), ["threads"]),
        (written(inside="// spread(x);\n"), ["threads"]),
        (written(below=BOUND), ["threads"]),
        (written(below=BOUND, python="module.other(data)"), ALL),
        (written(inside="spread(x);"), ALL),
        (written(python="module.spread(data)"), ALL),
        (written(python="getattr(module, f'spr{data}')(data)"), ALL),
        (written(below="#define CALL(name) spr##name(x)"), ALL),
        (written(below="struct Once { Once() { spread(0); } } once;"), ALL),
        (written(below="static int done = (spread(0), make());"), ALL),
    ],
)
def test_c_has_knobs_only_where_python_leads(tmp_path, text, expected):
    assert sorted(knob.name for knob in propose(load(tmp_path, text), PROBLEM).marked.knobs) == expected


BY_CARD = python_kernel(
    """
    if torch.cuda.get_device_capability()[0] == 9:
        return 2 * x + y + 0 * HOPPER
    if x.sum() > 0:  # which cannot be known without the card
        return 2 * x + y + 0 * POSITIVE
    return 2 * x + y + 0 * OTHER
    """,
    "import requests\n" + "".join(f"{name} = 1  # tune: 1..4\n" for name in ("HOPPER", "POSITIVE", "OTHER")),
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "gpu", "expected"),
    [
        (BY_CARD, "H100", ["HOPPER"]),
        (BY_CARD, "B200", ["OTHER", "POSITIVE"]),
        (
            "from torch.utils.cpp_extension import load_inline\n"
            + written(python="if len(data[0]) == 1:\n        module.spread(data)"),
            "B200",
            ["threads"],
        ),
    ],
    ids=["hopper", "blackwell", "c"],
)
def test_knobs_for_a_gpu_are_those_that_a_run_without_it_may_reach(toy, text, gpu, expected):
    toy.add("v1", text)
    found = toy.run("knobs", "v1", "--gpu", gpu, "--json").json["knobs"]
    assert sorted(knob["name"] for knob in found) == expected


@pytest.mark.slow
def test_no_upload_is_spent_on_another_cards_branch(toy, kernelbot):
    cases = [{"n": 256, "seed": 3}]
    (toy.problem / "task.yml").write_text(f"{TASK.partition('tests:')[0]}benchmarks: {cases}\n")
    (toy.problem / "harness.yml").write_text(SETTINGS + "gpus: [H100]\ndispatch: {n: 'len(data[0])'}\n")
    kernelbot.boards["toy"] = Board(gpus=["H100"], benchmarks=cases)
    toy.add("v1", BY_CARD)
    result = toy.run("tune", "--target", "kernelbot", "--max-submissions", "4", "--yes")
    assert "It has not reached POSITIVE, OTHER" in result.err
    sent = [submission.source for submission in kernelbot.submissions]
    assert {source.partition("HOPPER = ")[2][0] for source in sent} == set("1234")
    assert all("POSITIVE = 1" in source and "OTHER = 1" in source for source in sent)
