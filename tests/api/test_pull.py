"""`harness pull`, against a KernelBot on loopback."""

import shutil
from typing import Any

import pytest
from fake_kernelbot import FakeKernelBot, Reply
from toy import REPOSITORY, Toy
from toy_board import REFERENCE, evaluator

from harness.project import Project

SECRET = 625694822
FILES = {"submission.py": "@SUBMISSION@", "reference.py": REFERENCE, "eval.py": evaluator()}


def offer(kernelbot: FakeKernelBot, **changes: Any) -> None:
    cases = [{"seed": 1, "n": 64, "doubled": False}]
    task = {"lang": "py", "files": FILES, "config": {"main": "eval.py"}, "tests": cases, "benchmarks": cases}
    board = {
        "name": "axpy",
        "description": "Two lines\nof text.\n",
        "deadline": "2100-12-31T00:00:00+00:00",
        "gpu_types": ["H100"],
        "secret_seed": SECRET,
        "task": {**task, "ranking_by": "geom", "seed": SECRET, "multi_gpu": False, **changes},
    }
    kernelbot.fail("GET /leaderboards", Reply(200, [board]))


@pytest.mark.slow
def test_a_pulled_board_checks_at_once_and_keeps_no_secret(toy: Toy, kernelbot: FakeKernelBot) -> None:
    offer(kernelbot)
    pulled = toy.run("pull", "axpy", "--json")
    problem = Project.open(toy.root, "axpy").problem
    assert (problem.gpus, problem.ranking_by, problem.baseline) == (("H100",), "geom", "starter")
    assert problem.evaluator and problem.deadline and problem.files["reference.py"] == REFERENCE
    written = "".join(path.read_text() for path in toy.root.rglob("*") if path.is_file())
    assert str(SECRET) not in written + pulled.out
    assert toy.run("check", "starter", "--problem", "axpy", "--target", "cpu", "--jobs", "1").status == 0


def test_nothing_is_overwritten(toy: Toy, kernelbot: FakeKernelBot) -> None:
    assert "already exists" in toy.run("pull", "axpy", "--name", "toy").err
    (mine := toy.root / "submissions" / "copy" / "starter.py").parent.mkdir()
    mine.write_text("mine")
    offer(kernelbot)
    assert toy.run("pull", "axpy", "--name", "copy").status == 0
    assert (mine.read_text(), Project.open(toy.root, "copy").problem.leaderboard) == ("mine", "axpy")


@pytest.mark.parametrize(
    ("board", "changes", "complaint"),
    [
        ("axpi", {}, "did you mean axpy?"),
        ("../axpy", {}, "cannot name a folder"),
        ("axpy", {"files": {**FILES, "../outside.py": ""}}, "cannot be kept"),
        ("axpy", {"files": {**FILES, "task.yml": ""}}, "cannot be kept"),
        ("axpy", {"files": None}, "without its files"),
        ("axpy", {"multi_gpu": True}, "multi-GPU"),
        ("axpy", {"lang": "cu"}, "`lang: cu` is not supported"),
    ],
)
def test_a_refused_board_leaves_nothing(
    toy: Toy, kernelbot: FakeKernelBot, board: str, changes: dict[str, Any], complaint: str
) -> None:
    offer(kernelbot, **changes)
    before = sorted(toy.root.rglob("*"))
    result = toy.run("pull", board)
    assert (result.status, sorted(toy.root.rglob("*"))) == (2, before)
    assert complaint in " ".join(result.err.split())


def test_a_board_that_is_built_in_only_gets_a_starter(toy: Toy) -> None:
    folder = shutil.copytree(REPOSITORY / "configs" / "vectoradd_v2", toy.root / "configs" / "vectoradd_v2")
    pulled = toy.run("pull", "vectoradd_v2", "--json")
    assert (pulled.status, pulled.json["folder"]) == (0, str(folder))
    assert Project.open(toy.root, "vectoradd_v2").registry.names == ["starter"]
