"""Problem folders as upstream lays them out: loading, checking, and timing by their own evaluator."""

import json
import sys
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pytest
import torch
from toy import Toy, cpp_kernel, python_kernel
from toy_board import CPU_REFERENCE, HOST_SAMPLE, MEAN_NS, REFERENCE, TASK, checkout

from harness.errors import UserError
from harness.problems.folder import load_problem
from harness.project import Project
from harness.records import Job, Limits, Timing
from harness.targets.table import TargetOptions, open_target
from harness.worker.modes import confirm
from harness.worker.timing.detection import Method, detect_timing
from harness.worker.verify.reference import Reference

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("three_rounds")]

EVENTS = """\
torch.cuda.synchronize()
torch.randn(16000, 1024, 1024, device="cuda")
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
start.record()
outputs = [custom_kernel(data) for data in inputs]
end.record()
time.perf_counter()
"""
GRAPH = """\
cache = torch.empty(2**26, device="cuda")
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    for _ in range(5):
        cache.zero_()
        outputs = [custom_kernel(inputs[0])]
time.sleep(1000)
"""
NO_FLUSH = """\
torch.empty(2**20, device="cuda").zero_().clone()
torch.cuda.synchronize()
kept = torch.zeros(2**20, device="cuda")
time.perf_counter()
outputs = [custom_kernel(inputs[0])]
torch.cuda.synchronize()
"""


def add(toy: Toy, name: str, text: str) -> None:
    folder = toy.root / "submissions" / "axpy_v2"
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.py").write_text(text)


def test_the_set_gives_the_board_and_harness_yml_outranks_it(tmp_path: Path) -> None:
    problem = load_problem(folder := checkout(tmp_path))
    assert (problem.name, problem.leaderboard, problem.gpus) == ("axpy_v2", "axpy_v2", ("H100", "L4"))
    assert (problem.deadline, problem.ranking_by) == (datetime(2031, 2, 3, 7, 59, tzinfo=UTC), "mean")
    (folder / "harness.yml").write_text("gpus: [B200]\n")
    assert load_problem(folder) == replace(problem, gpus=("B200",))


def test_the_starter_is_the_submission_else_the_template(tmp_path: Path) -> None:
    problem = load_problem(folder := checkout(tmp_path))
    assert (problem.starter, problem.baseline) == (folder / "submission.py", "starter")
    (folder / "submission.py").unlink()
    problem = load_problem(folder)
    assert (problem.starter, problem.baseline) == (folder / "../template.py", None)


def test_a_variant_made_from_the_starter_lies_in_the_workspace(toy: Toy) -> None:
    folder = checkout(toy.folder)
    made = toy.run("new", "fused", "--base", "starter", "--problem", str(folder), "--json").json
    assert made["files"] == [str(toy.root / "submissions" / "axpy_v2" / "v001_fused.py")]
    assert Path(made["path"]).read_text().startswith("#!POPCORN leaderboard axpy_v2\n")


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("task.yml", "lang: py", "multi_gpu: true", "task.yml:5: multi-GPU tasks are not supported"),
        ("task.yml", "lang: py", "lang: cu", "task.yml:5: `lang: cu` is not supported"),
        ("../eval.py", "custom_kernel", "forward", "eval.py: evaluators that do not call `custom_kernel"),
        ("../../toys.yaml", "axpy_v2", "../up", "toys.yaml:6: the board '../up' cannot name a folder"),
        ("../../toys.yaml", "2031-02-03", "soon", "toys.yaml:7: `deadline` must read like"),
    ],
)
def test_refusals_name_their_cause(tmp_path: Path, file: str, old: str, new: str, complaint: str) -> None:
    path = (folder := checkout(tmp_path)) / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError) as refusal:
        load_problem(folder)
    assert complaint in str(refusal.value)


def detect_timingd(folder: Path, monkeypatch: pytest.MonkeyPatch) -> Method:
    problem = load_problem(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.delitem(sys.modules, "reference", raising=False)
    Reference(problem, folder / "flat", on_cpu=True)
    torch.ones(2**20).sum()  # starts the thread pool, as an earlier job in the same worker would
    try:
        return detect_timing(problem, problem.shapes[0], folder / "cache")
    finally:
        del sys.modules["reference"]


@pytest.mark.parametrize(
    ("sample", "timing", "needs_gpu"),
    [
        (HOST_SAMPLE, Timing("fill", 2, clock="host", batch=4), False),
        (EVENTS, Timing("random", 64000, clock="events", batch=4), True),
        (GRAPH, Timing("fill", 256, clock="graph"), True),
        (NO_FLUSH, Timing("fill", 0, clock="host"), True),
    ],
    ids=["host", "events", "graph", "no flush"],
)
def test_the_method_is_found_by_watching_the_evaluator(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, sample: str, timing: Timing, needs_gpu: bool
) -> None:
    method = detect_timingd(checkout(tmp_path, REFERENCE, sample), monkeypatch)
    assert (method.timing, method.needs_gpu, method.environment["TOY_JUDGE"]) == (timing, needs_gpu, "1")


@pytest.mark.parametrize(
    ("sample", "complaint"),
    [
        ("import absent_library", r"eval.py:11: cannot be imported: .* 'absent_library'"),
        ("1 / 0", r"eval.py:11: cannot be followed; state its `timing` in harness.yml"),
    ],
    ids=["missing module", "broken"],
)
def test_an_evaluator_that_cannot_be_watched_is_refused(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, sample: str, complaint: str
) -> None:
    with pytest.raises(UserError, match=complaint):
        detect_timingd(checkout(tmp_path, sample=sample), monkeypatch)


def test_stated_timing_outranks_the_evaluator(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (checkout(tmp_path, sample="1 / 0") / "harness.yml").write_text("timing: {flush_mib: 7}\n")
    assert detect_timingd(tmp_path / "problems/toys/axpy_py", monkeypatch).timing == Timing("fill", 7)


def test_check_redirects_cuda_and_passes_booleans_as_words(toy: Toy) -> None:
    add(toy, "on_gpu", python_kernel('return torch.full((1,), 2.0, device="cuda") * x.cuda() + y'))
    folder = checkout(toy.folder, REFERENCE)
    result = toy.run("check", "on_gpu", "--problem", str(folder), "--target", "cpu", "--jobs", "1", "--json")
    assert [case["status"] for case in result.json["cases"]] == ["ok", "ok"]


def test_tuning_screens_like_the_evaluator_and_confirms_by_it(toy: Toy) -> None:
    folder = checkout(toy.folder)
    add(toy, "native", cpp_kernel(top="// the judge sets this\n") + '\nimport os\nos.environ["TOY_JUDGE"]\n')
    toy.wrap_compiler()
    before = sorted(folder.parent.rglob("*"))
    assert toy.tune("--problem", str(folder), "--trials", "2").status == 0
    assert set(toy.rows().status) == {"ok"} and set(toy.rows().variant) == {"native", "starter"}
    assert set(toy.rows(stage="screen").protocol) == {"screen/fill-2MiB+host+batch4"}
    confirmed = toy.rows(stage="confirm")
    assert confirmed.protocol.str.startswith("evaluator/").all()
    assert set(confirmed.latency_us) == {MEAN_NS / 1000}
    assert json.loads(confirmed.extra.iloc[0])["err_us"] == 0.01
    assert len(toy.compiles()) == 1
    assert sorted(folder.parent.rglob("*")) == before


@pytest.mark.parametrize(("seconds", "samples"), [(1e-9, 3), (1e9, 100)])
def test_a_slow_evaluator_takes_only_the_samples_that_there_is_time_for(
    toy: Toy, monkeypatch: pytest.MonkeyPatch, seconds: float, samples: int
) -> None:
    evaluator = (folder := checkout(toy.folder)).parent / "eval.py"
    text = evaluator.read_text().replace("def run(case):", "def run(case, max_repeats):")
    text = text.replace("range(3):", "range(max_repeats):\n        os.environ['RUNS'] = str(_ + 1)")
    text = text.replace("(case,)", "(case, 100)").replace('"err": 10', '"err": os.environ["RUNS"] + "000"')
    evaluator.write_text(text)
    for name, value in toy.env.items():
        monkeypatch.setenv(name, value)
    project = Project.open(toy.root, str(folder))
    shape = project.problem.shapes[0]
    job = Job(project.registry.find("starter").render(shape, {}), shape, "confirm", seconds=seconds)
    with open_target(project, TargetOptions("cpu", 1)) as target:
        (measured,) = target.evaluate([job])
    assert (measured.status, measured.extra["err_us"]) == ("ok", samples)  # which carries the count


def test_a_rounds_time_is_shared_among_all_the_calls_of_a_sample(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(confirm, "judge", judge := mock.MagicMock())
    trial = mock.MagicMock(checked_call_s=2**-8, timing=Timing(batch=50), job=mock.Mock(seconds=2))
    confirm._time_by_evaluator(trial)
    assert judge.call_args.args[-1] == 10


def test_the_evaluators_own_pauses_are_skipped(toy: Toy) -> None:
    folder = checkout(toy.folder, sample=f"{HOST_SAMPLE}time.sleep(99)", task=TASK + "ranked_timeout: 30\n")
    assert toy.tune("--problem", str(folder), "--timeout", "30s").status == 0
    assert set(toy.rows(stage="confirm").latency_us) == {MEAN_NS / 1000}


def test_failures_under_the_evaluator_alone(toy: Toy, monkeypatch: pytest.MonkeyPatch) -> None:
    folder = checkout(toy.folder, CPU_REFERENCE, task=TASK + "ranked_timeout: 2\n")
    faults = {
        "wrong": "return x",
        "runtime_error": "1 / 0",
        "crash": "os.abort()",
        "timeout": "time.sleep(99)",
    }
    for name, fault in faults.items():
        add(toy, name, python_kernel(f'if "test" in sys.argv: {fault}\nreturn 2 * x + y', "import sys"))
    for name, value in toy.env.items():
        monkeypatch.setenv(name, value)
    project = Project.open(toy.root, str(folder))
    shape, tests = project.problem.shapes[0], project.problem.tests
    jobs = [
        Job(project.registry.find(name).render(shape, {}), shape, "confirm", tests=tests) for name in faults
    ]
    with open_target(project, TargetOptions("cpu", 1, Limits(run_s=1))) as target:
        results = {one.job.candidate.variant: one for one in target.evaluate(jobs)}
    assert [one.status for one in results.values()] == list(faults)
    assert results["wrong"].message.startswith("on the test T1") and "mismatch" in results["wrong"].message
    assert results["timeout"].extra["timeout_s"] == 2
