"""A problem in one Python file, and the module that is assembled for it."""

import importlib.util
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
from toy import REPOSITORY

from harness import Session
from harness.cli import main
from harness.errors import UserError
from harness.problems.adapters import Function
from harness.project import Project
from harness.records import Entry
from harness.worker.verify.redirect import redirected

SCALE = """\
import torch

SHAPES = [dict(n=8), dict(n=16)]

def inputs(n):
    return torch.randn(n, 4), 2.0

def scale(x, by):
    return x * by
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """It was never initialised."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def problem_of(text, name="scale.py"):
    Path(name).write_text(text)
    return Project.open(None, name).problem


def imported(path):
    spec = importlib.util.spec_from_file_location("tuned", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.slow
def test_the_readmes_two_commands_give_a_tuned_function(folder, three_rounds):
    readme = (REPOSITORY / "README.md").read_text()
    assert (REPOSITORY / "docs/examples/rmsnorm.py").read_text() in readme
    shutil.copytree(REPOSITORY / "docs/examples", folder / "docs/examples")
    tune, assemble = (line for line in readme.split("\n") if "--problem docs/examples/rmsnorm.py" in line)
    assert main([*shlex.split(tune)[1:], "--target", "cpu", "--trials", "2"]) == 0
    assert main([*shlex.split(assemble)[1:], "--gpu", "cpu", "--no-verify"]) == 0

    rows = Project.open(None, "docs/examples/rmsnorm.py").index.rows
    tried = {(row.shape, row.knobs["BLOCK_ROWS"]) for row in rows if row.stage == "screen"}
    assert sorted(shape for shape, _ in tried) == ["S1", "S1", "S2", "S2"]
    assert "POPCORN" not in (folder / "assembled.py").read_text()
    tuned = imported(folder / "assembled.py").rmsnorm
    for x in (torch.randn(64, 8192), torch.randn(3, 5)):
        weight = torch.randn(x.shape[1])
        torch.testing.assert_close(tuned(x, weight), torch.rms_norm(x, weight.shape, weight, 1e-6))


def test_each_tuned_shape_runs_its_best_and_other_inputs_the_file_as_written(folder, fake):
    problem_of(SCALE)
    Path("mine.py").write_text(
        "# A stream.\nT = 1  # tune: 1, 2, 3\ndef scale(x, by, more=0):\n    return T\n"
    )
    best = {8: 2, 16: 3}
    fake.outcome = lambda job: 1.0 if job.candidate.config.get("T") == best[job.shape.args["n"]] else 9.0
    with Session(problem=folder / "scale.py") as session:
        session.tune("mine.py", "S1")
        assert session.assemble("Fake CPU", verify=False).shapes["S2"].config == {"T": 1}
        assert list(session.tune("mine.py").shapes) == ["S1", "S2"]
        session.assemble("Fake CPU", verify=False)
        with pytest.raises(UserError, match="is a source"):
            session.assemble("cpu", "scale.py", verify=False)
        with pytest.raises(UserError, match="scale has no leaderboard"):
            session.submit("mine.py", gpu="H100", dry_run=True)
        with pytest.raises(UserError, match="scale has no leaderboard"):
            session.status()
    with pytest.raises(UserError, match="scale has no leaderboard"):
        Session(problem="scale.py", target="kernelbot").tune("mine.py", gpu="H100")
    scale, x = imported(folder / "assembled.py").scale, torch.zeros(8, 4)
    assert (scale(x, 2.0), scale(torch.zeros(16, 4), 2.0), scale(by=2.0, x=x)) == (2, 3, 2)
    others = [
        (torch.zeros(9, 4), 2.0),
        (x.half(), 2.0),
        (torch.zeros(4, 8).T, 2.0),
        (x, 3.0),
        (None, []),
        (x, 2.0, 1),
    ]
    assert [scale(*other) for other in others] == [1] * len(others)
    assert scale(x, 2.0, more=1) == 1


def test_other_strides_and_arguments_without_a_literal_miss_the_tuned_kernel(folder, fake):
    problem_of(SCALE.replace("torch.randn(n, 4), 2.0", "torch.randn(4, n).T, torch.half, torch.inf"))
    Path("mine.py").write_text("T = 1  # tune: 1, 2\ndef scale(*given):\n    return T\n")
    fake.outcome = lambda job: 1.0 if job.candidate.config.get("T") == 2 else 9.0
    with Session(problem="scale.py") as session:
        session.tune("mine.py", "S1")
        session.assemble("Fake CPU", verify=False)
    scale, x = imported(folder / "assembled.py").scale, torch.zeros(4, 8).T
    assert scale(x, torch.half, torch.inf) == 2
    assert scale(torch.zeros(8, 9)[:, :4], torch.half, torch.inf) == 1
    assert (scale(x, torch.float, torch.inf), scale(x, torch.half, 30.0)) == (1, 1)


@pytest.mark.slow
def test_a_kernel_must_leave_its_arguments_as_the_reference_does():
    fused = SCALE.replace("2.0", "torch.randn(n, 4)").replace("return x * by", "by += 1\n    return x.relu()")
    problem_of(fused)
    bodies = {
        "by.add_(1); return x.relu()": "",
        "by.add_(1); return x.relu_()": "changed its input data[0]",
        "return x.relu()": "the reference writes to data[1]",
    }
    with Session(problem="scale.py", target="cpu") as session:
        for number, (body, said) in enumerate(bodies.items()):
            Path(f"v{number}.py").write_text(f"def scale(x, by):\n    {body}\n")
            result = session.check(f"v{number}.py", "S1")
            assert said in result.cases[0].message and result.passed == (not said)


def test_the_reference_is_timed_but_not_checked_against_itself(fake):
    problem_of(SCALE)
    Path("mine.py").write_text("def scale(x, by):\n    return by * x\n")
    with Session(problem="scale.py") as session:
        session.tune("mine.py", "S1")
    confirmed = [job for job in fake.jobs if job.stage == "confirm"]
    assert {job.candidate.variant for job in confirmed} == {"mine.py", "starter"}
    assert {job.candidate.variant for job in confirmed if job.stress or job.sweep} == {"mine.py"}


@pytest.mark.slow
def test_a_shape_that_only_the_reference_ran_assembles_without_making_its_input(three_rounds, monkeypatch):
    problem_of(SCALE.replace(", dict(n=16)", ""))
    with Session(problem="scale.py", target="cpu") as session:
        session.tune("starter", "S1")
        monkeypatch.delattr("harness.assemble.signatures._generate")
        assert list(session.assemble("cpu", verify=False).shapes) == ["S1"]


@pytest.mark.gpu
def test_a_launch_as_slow_as_tritons_is_hidden_in_confirming(three_rounds):
    problem_of(SCALE)
    Path("mine.py").write_text("import time\ndef scale(x, by):\n    time.sleep(2e-4)\n    return by * x\n")
    with Session(problem="scale.py", target="cuda") as session:
        assert session.tune("mine.py", "S1").shapes["S1"].best.latency_us < 100


def test_a_search_ends_once_it_stalls_unless_it_has_a_budget(fake):
    problem_of(SCALE)
    Path("mine.py").write_text("T = 1  # tune: 1..60\ndef scale(x, by):\n    return T\n")
    with Session(problem="scale.py") as session:
        assert session.tune("mine.py", "S1").shapes["S1"].trials == 1 + 24
        assert session.tune("mine.py", "S2", time=60).shapes["S2"].trials == 60


def test_a_stalled_search_tries_every_step_from_its_leader(fake, monkeypatch):
    monkeypatch.setattr("harness.search.budget._LEAST_PATIENCE", 0)
    monkeypatch.setattr("harness.search.budget._PATIENCE_PER_KNOB", 0)
    problem_of(SCALE)
    Path("mine.py").write_text(
        "A = 5  # tune: 1..9\nB = 5  # tune: 1..9\ndef scale(x, by):\n    return A, B\n"
    )
    fake.outcome = lambda job: 10.0 + abs(job.candidate.config.get("A", 0) - 7)
    with Session(problem="scale.py") as session:
        shape = session.tune("mine.py", "S1").shapes["S1"]
    assert (shape.best.config, shape.exhausted) == ({"A": 7, "B": 5}, False)
    tried = [(config["A"], config["B"]) for config in fake.configs()]
    assert tried == [(5, 5), (4, 5), (6, 5), (7, 5), (8, 5), (7, 4), (7, 6)]


@pytest.mark.slow
def test_check_finds_a_wrong_answer_and_applies_no_rule_of_the_judge():
    problem_of(SCALE)
    Path("right.py").write_text("def scale(x, by):\n    stream = x + x\n    return stream\n")
    Path("wrong.py").write_text("def scale(x, by):\n    return x * 2.01\n")
    with Session(problem="scale.py", target="cpu") as session:
        right, wrong = session.check("right.py", "S1"), session.check("wrong.py", "S1")
    assert right.passed and not right.objections
    assert wrong.cases[0].status == "wrong" and "rtol=0.0001" in wrong.cases[0].message


def test_shapes_are_worked_out_without_running_the_rest():
    Path("sizes.py").write_text("WIDE = 2**5\n")
    listing = (
        "import a_library_that_is_absent\nfrom sizes import WIDE\nROWS = [1]\nROWS.append(2)\n"
        "SHAPES = [dict(n=n * WIDE) for n in ROWS]\nfor n in (64, 7):\n    SHAPES += [{'n': n}]"
    )
    problem = problem_of(SCALE.replace("SHAPES = [dict(n=8), dict(n=16)]", listing))
    assert [shape.args for shape in problem.shapes] == [{"n": 32}, {"n": 64}, {"n": 7}]
    assert "sizes.py" in problem.files and "sizes" not in sys.modules


def test_a_new_shape_keeps_the_results_and_a_new_reference_does_not():
    first = problem_of(SCALE).reference
    assert problem_of(SCALE.replace("n=16", "n=32") + "# A remark.\n").reference == first
    assert problem_of(SCALE.replace("x * by", "x / by")).reference != first
    assert problem_of(SCALE + "RTOL = 0.5\n").reference != first


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("def scale", "def other", "scale.py: defines no `scale`"),
        ("def inputs", "def input", "scale.py: defines no `inputs`"),
        ("n=16", "n=BIG", "scale.py:3: `SHAPES` cannot be worked out: NameError"),
        ("dict(n=16)", "(16, 4)", "scale.py:3: `SHAPES` must list the arguments"),
        ("n=16", "n=print", "scale.py:3: .* is not a number"),
        ("x * by", "x *", "scale.py:9: "),
    ],
)
def test_a_faulty_file_is_refused_at_its_line(old, new, said):
    with pytest.raises(UserError, match=said):
        problem_of(SCALE.replace(old, new))


def complaint(expected, got, **names):
    module = type("module", (), {"f": staticmethod(lambda: expected), **names})
    return Function(module, Entry("f")).check_implementation((), got)


def test_the_tolerance_follows_the_dtype_and_the_size_of_the_values():
    small = torch.linspace(1e-7, 2e-7, 99)
    assert not complaint(small, small * 1.00001)
    assert complaint(small, small * 1.001) and complaint(small, small * 0 + 1e-7)
    assert not complaint(small, small * 1.001, RTOL=0.01) and not complaint(small, small * 2, ATOL=1e-6)
    assert not complaint(small.bfloat16(), (small * 1.01).bfloat16())
    assert complaint(torch.tensor([2**60]), torch.tensor([2**60 + 1]))
    masked = torch.tensor([1.0, -torch.inf])
    assert not complaint(masked, masked.clone()) and not complaint(masked * 0, masked * 0, RTOL=0)
    assert complaint(masked, torch.tensor([1.0, -1e30])) and complaint(masked, masked * torch.nan)


def test_a_sum_that_cancels_by_chance_keeps_its_usual_tolerance():
    names = {"f": staticmethod(torch.sum), "inputs": staticmethod(torch.randn)}
    adapter = Function(type("module", (), names), Entry("f"))
    with redirected():
        (x,) = adapter.generate_input(size=(4096,))
        x -= x.mean()
        assert not adapter.check_implementation((x,), x.sum() + 1e-4)
        assert adapter.check_implementation((x,), x.sum() + 0.1)


def test_every_output_must_be_there_in_its_own_form():
    x = torch.ones(3)
    assert not complaint(x.sort(), (x, torch.arange(3)))
    assert "the reference returns output[0], output[1]" in complaint((x, x), x)
    assert "of shape (1, 3)" in complaint(x, x[None])


def test_assemble_replaces_its_own_file_but_not_the_users(toy, fake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy.add("k", "def custom_kernel(data):\n    return 2 * data[0] + data[1]\n")
    toy.tune()
    words = "assemble", "--gpu", "Fake CPU", "--no-verify"
    assert [toy.run(*words).status for _ in range(2)] == [0, 0]
    (tmp_path / "assembled.py").write_text("mine = 1\n")
    assert "was not written by" in toy.run(*words).err
    assert (tmp_path / "assembled.py").read_text() == "mine = 1\n"


@pytest.mark.parametrize("command", ["assemble --no-verify", "submit k --dry-run"])
def test_no_output_replaces_a_kernel_that_lost_or_the_problem(toy, fake, folder, command):
    text = "def custom_kernel(data):\n    return 2 * data[0] + data[1]\n"
    toy.add("k", text)
    (outsider := folder / "draft.py").write_text(text.replace("2 *", "2.0 *"))
    fake.outcome = lambda job: 10.0 if job.candidate.variant == "k" else 20.0
    toy.tune("--variant", "k", "--variant", str(outsider))
    untried = toy.add("untried", text.replace("2 *", "2.00 *"))
    for path in (outsider, untried, toy.problem / "reference.py"):
        before, done = path.read_text(), toy.run(*command.split(), "--gpu", "H100", "--output", str(path))
        assert "name another file" in done.err and path.read_text() == before
