"""KernelBench's form, and the definitions and solutions of SOL-ExecBench and FlashInfer-Bench."""

import json
from pathlib import Path
from types import ModuleType

import pytest
import torch

from harness import Session
from harness.errors import UserError
from harness.problems import adapters
from harness.project import Project
from harness.worker.verify.redirect import redirected

MODEL = """\
import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x):
        return self.linear(x)

def get_inputs():
    return [torch.rand(5, 8)]

def get_init_inputs():
    return [8]"""
DEFINITION = {
    "name": "doubled",
    "axes": {
        "rows": {"type": "var"},
        "twice": {"type": "expr", "expression": "cols * 2"},
        "cols": {"type": "const", "value": 100},
    },
    "inputs": {
        "x": {"shape": ["rows", "cols"], "dtype": "float32"},
        "by": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "twice"], "dtype": "float32"}},
    "reference": "def run(x, by):\n    return x.repeat(1, 2) * by\n",
}
WORKLOAD = {
    "axes": {"rows": 2},
    "inputs": {"x": {"type": "random"}, "by": {"type": "scalar", "value": 1e-05}},
}
SOLUTION = {
    "name": "mine",
    "definition": "doubled",
    "spec": {"entry_point": "main.py::into"},
    "sources": [{"path": "main.py", "content": "def into(x, by, y):\n    y.copy_(x.repeat(1, 2) * by)\n"}],
}


@pytest.fixture(autouse=True)
def _in_a_bare_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(definition=DEFINITION, workloads=(WORKLOAD,), solution=SOLUTION):
    Path("definition.json").write_text(json.dumps(definition, indent=2))
    Path("workload.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in workloads))
    Path("solution.json").write_text(json.dumps(solution))
    return Project.open(None, ".")


def module_of(text):
    exec(text, vars(module := ModuleType("reference")))
    return module


def adapted(problem, shape=0):
    """With an input of that shape."""
    adapter = getattr(adapters, problem.entry.adapter)(
        module_of(problem.files["reference.py"]), problem.entry
    )
    with redirected():
        return adapter, adapter.generate_input(**problem.shapes[shape].args)


@pytest.mark.slow
def test_a_model_gets_the_references_weights_and_is_assembled_as_a_plain_file():
    Path("1_Linear.py").write_text(MODEL)
    right = MODEL.replace("Model", "ModelNew").replace(
        "self.linear(x)", "x @ self.linear.weight.T + self.linear.bias"
    )
    Path("right.py").write_text(right)
    Path("wrong.py").write_text(right.replace(" + self.linear.bias", " + self.linear.bias + 3e-4"))
    with Session(problem="1_Linear.py", target="cpu") as session:
        assert session.check("right.py").passed
        assert session.check("wrong.py").cases[0].status == "wrong"
        source = session.assemble("cpu", verify=False).source
    assert module_of(source).ModelNew(8)(torch.rand(1, 8)).shape == (1, 8)  # KernelBench gives it no file


@pytest.mark.slow
def test_a_solution_that_takes_its_outputs_is_checked_and_written_back():
    write(workloads=[WORKLOAD, {**WORKLOAD, "axes": {"rows": 3}}])
    with Session(problem=".", target="cpu") as session:
        assert session.check("solution.json").passed
        session.retire("starter")
        assert session.assemble("cpu", "tuned.json", verify=False).shapes["S2"].variant.startswith("mine_")
        assert session.check("tuned.json", "S2").passed
    written = json.loads(Path("tuned.json").read_text())
    assert (written["definition"], written["spec"]["destination_passing_style"]) == ("doubled", False)


def test_workloads_become_shapes_and_each_has_its_own_tolerance():
    loose = {
        "axes": {"rows": 3},
        "inputs": {"by": {"type": "scalar", "value": 1}},
        "tolerance": {"max_atol": 0.5},
    }
    problem = write(workloads=[WORKLOAD, WORKLOAD, loose]).problem
    assert [shape.args for shape in problem.shapes] == [{"rows": 2, "by": 1e-05}, {"rows": 3, "by": 1}]
    for shape, passes in enumerate((False, True)):
        adapter, data = adapted(problem)[0], adapted(problem, shape)[1]  # an input may come from the disk
        assert (not adapter.check_implementation(data, {"y": adapter.ref_kernel(data) + 0.4})) == passes


@pytest.mark.parametrize(("workload", "passes"), [(WORKLOAD, True), ({"workload": WORKLOAD}, False)])
def test_only_sol_execbench_forgives_one_element_in_a_hundred(workload, passes):
    adapter, data = adapted(write(workloads=[workload]).problem)
    answer = adapter.ref_kernel(data)
    assert "all zeros" in adapter.check_implementation(data, answer * 0)
    answer[0, 0] = 7
    assert (not adapter.check_implementation(data, answer)) == passes
    answer[0, 0] = torch.nan
    assert adapter.check_implementation(data, answer)


def test_an_inputs_name_decides_its_values():
    names = ("q_norm_weight", "up_proj", "causal_mask", "rstd", "attn_weights", "x")
    inputs = {name: {"shape": ["cols", "cols"], "dtype": "float32"} for name in names}
    made = adapted(write({**DEFINITION, "inputs": inputs}).problem)[1]
    ones, projection, mask, positive, shares, plain = made
    assert ones.eq(1).all() and positive.min() >= 0.1 and torch.allclose(shares.sum(-1), torch.ones(100))
    assert mask.tril().eq(0).all() and mask[0, 1] < -1e38
    assert (projection.std(), plain.std()) == pytest.approx((0.1, 1), rel=0.1)


def test_a_trace_set_keeps_its_workloads_in_another_folder():
    for path, content in (
        ("definitions/op/d.json", DEFINITION),
        ("workloads/op/d.jsonl", {"workload": WORKLOAD}),
    ):
        Path(path).parent.mkdir(parents=True)
        Path(path).write_text(json.dumps(content))
    assert Project.open(None, "definitions/op/d.json").problem.shapes[0].args["rows"] == 2


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"workloads": [WORKLOAD, {"axes": {}}]}, "workload.jsonl:2: `axes.rows` is missing"),
        (
            {"workloads": [{**WORKLOAD, "inputs": {"x": {"type": "safetensors"}}}]},
            "safetensors inputs are not",
        ),
        ({"definition": {**DEFINITION, "name": "../up"}}, "definition.json:2: `name` must be a plain"),
        ({"definition": json.loads(json.dumps(DEFINITION, sort_keys=True))}, "in the order of run.x, by"),
        ({"definition": {**DEFINITION, "op_type": "sampling"}}, "needs an evaluator of its own"),
        ({"definition": {**DEFINITION, "axes": {"a b": {}}}}, "definition.json:[0-9]+: "),
        ({"solution": {**SOLUTION, "definition": "other"}}, "is a solution of 'other'"),
        (
            {
                "solution": {
                    **SOLUTION,
                    "spec": {"entry_point": "a.cu::f"},
                    "sources": [{"path": "a.cu", "content": ""}],
                }
            },
            "C\\+\\+ or CUDA",
        ),
    ],
)
def test_what_is_faulty_or_unsupported_is_refused_by_name(change, said):
    with pytest.raises(UserError, match=said):
        write(**change).variant("solution.json")
