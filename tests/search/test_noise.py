"""Every command that races, under seeded noise: twins are not told apart, and a gain of a tenth is found.

`NOISE_RUNS=200 pytest -s tests/search/test_noise.py` prints the rates over that many runs.
"""

import math
import os
import random
import re
from types import SimpleNamespace

import pytest
from fake_kernelbot import Board
from fake_target import with_knobs
from toy import SETTINGS, TASK, Toy

pytestmark = pytest.mark.slow

RUNS = int(os.environ.get("NOISE_RUNS", 20))


def workspace(folder, shapes):
    toy = Toy(folder)
    cases = "".join(f"  - {{n: {size}, seed: 3}}\n" for size in range(1024, 1024 + shapes))
    (toy.problem / "task.yml").write_text(
        f"{TASK.partition('benchmarks')[0]}benchmarks:\n{cases}ranking_by: geom\n"
    )
    (toy.problem / "harness.yml").write_text(f"{SETTINGS}gpus: MI355X\n")
    toy.add("a", with_knobs("NEW = 0"))
    toy.add("b", with_knobs("NEW = 1"))
    return toy


def true_us(source, ratio):
    return 100 * ratio ** int(re.search(r"NEW = (\d)", source)[1])


def tune(toy, *where):
    toy.add("tiled", with_knobs(NEW="0, 1"))
    shapes = toy.run("tune", "--variant", "tiled", *where).json["shapes"]
    return ["faster" if shape["best"]["config"]["NEW"] else "undecided" for shape in shapes.values()]


def try_(toy, *where):
    toy.run("try", "a", *where)
    shapes = toy.run("try", "b", *where).json["shapes"]
    assert all(shape["kept"] == (shape["verdict"] == "faster") for shape in shapes.values())
    return [shape["verdict"] for shape in shapes.values()]


def compare(toy, *where):
    shapes = toy.run("compare", "a", "b", "--run", *where).json["shapes"]
    return [shape["verdict"] for shape in shapes.values()]


def check(verdicts, ratio, name):
    wanted = ("faster", "slower") if ratio == 1 else ("faster",)
    share = sum(verdict in wanted for verdict in verdicts) / len(verdicts)
    print(f"\n{name}, B takes {ratio} of A's time: {share:.1%} of {len(verdicts)} runs")
    assert share <= 0.05 if ratio == 1 else share >= 0.8


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr("harness.submit.checks.guard_diagnostics", lambda *_: [])


@pytest.mark.parametrize("ratio", [1, 0.9])
@pytest.mark.parametrize("command", [tune, try_, compare])
def test_here(tmp_path, fake, monkeypatch, command, ratio):
    """A process takes a second and varies by 3%, and one in ten is slowed by 60%. Each shape is a run."""
    noise, verdicts = random.Random(0), []
    monkeypatch.setattr("harness.search.budget.time", SimpleNamespace(monotonic=lambda: len(fake.jobs)))

    def outcome(job):
        disturbance = 1.6 if noise.random() < 0.1 else 1
        return true_us(job.candidate.source, ratio) * noise.lognormvariate(0, 0.03) * disturbance

    fake.outcome = outcome
    for number in range(math.ceil(RUNS / 10)):
        verdicts += command(workspace(tmp_path / str(number), 10), "--target", "cpu", "--json")
    check(verdicts, ratio, command.__name__)


@pytest.mark.parametrize("ratio", [1, 0.9])
@pytest.mark.parametrize("command", [try_, compare])
def test_on_the_judge(tmp_path, kernelbot, command, ratio):
    """Its machines differ by 4%, which takes up to 24 uploads."""
    noise, verdicts = random.Random(0), []
    kernelbot.boards["toy"] = Board(benchmarks=[{"n": 1024, "seed": 3}])
    kernelbot.measure = lambda source, case: true_us(source, ratio) * noise.lognormvariate(0, 0.04)
    where = "--target", "kernelbot", "--max-submissions", "24", "--yes", "--json"
    for number in range(RUNS):
        verdicts += command(workspace(tmp_path / str(number), 1), *where)
    check(verdicts, ratio, f"{command.__name__} on the judge")
