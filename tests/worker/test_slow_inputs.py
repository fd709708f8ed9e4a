"""Slow inputs and reference answers are made once or twice in a search, and no kernel can spoil them."""

import itertools
import json
from types import SimpleNamespace

import pytest
import torch
from toy import REFERENCE, python_kernel

from harness.disk_cache import IN_USE_S, prune_builds
from harness.records import Device, Shape
from harness.worker.verify.slow_inputs import SlowInputs


@pytest.fixture
def worker(tmp_path, monkeypatch):
    """Gives a new worker's store. A case lists the seconds that making it takes, each time."""
    made, clock = [], [0.0]

    def generate(case, offset):
        clock[0] += case.args["seconds"][min(made.count(case.name), len(case.args["seconds"]) - 1)]
        made.append(case.name)
        return torch.full((2, 3), offset).T, {"n": 3}

    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr("time.time", lambda: 0.0)
    reference = SimpleNamespace(generate=generate, problem=SimpleNamespace(reference="r"))
    return lambda: SlowInputs(reference, tmp_path, Device("cpu", "CPU", "x86_64", "cpu", {}), None), made


@pytest.mark.parametrize(
    ("seconds", "times_made", "is_shared"),
    [([9], 1, True), ([2], 2, True), ([2, 0], 5, False), ([0], 4, False)],
)
def test_only_an_input_that_is_really_slow_is_shared(worker, seconds, times_made, is_shared):
    (new, made), case, seen = worker, Shape("T1", {"seconds": seconds}), set()
    for fresh in (100, 200, 300):
        (inputs := new()).prepare([case])
        tensor, settings = inputs.generate(case, next(inputs.offsets(case, itertools.count(fresh))))
        assert (tensor.stride(), settings) == ((1, 3), {"n": 3})
        seen.add(tensor[0, 0].item())
        tensor.fill_(-1)
    assert (len(made), seen) == (times_made, {1} if is_shared else {100, 200, 300})


def test_kept_inputs_count_towards_the_bound_of_the_cache(worker, tmp_path, monkeypatch):
    worker[0]().prepare([Shape("T1", {"seconds": [9]})])
    [kept] = tmp_path.glob("builds/*.pt")
    monkeypatch.setattr("time.time", lambda: kept.stat().st_mtime + 2 * IN_USE_S if kept.exists() else 1e12)
    monkeypatch.setenv("HARNESS_CACHE_GB", "0")
    prune_builds(tmp_path)
    assert not kept.exists()


SLOW_REFERENCE = """
def ref_kernel(data):
    import os, time
    if len(data[0]) == 1024:
        time.sleep(1.1)
        open(os.environ["ANSWERS"], "a").write("x")
    return 2 * data[0] + data[1]


def matching(reference):
    return lambda data, output: (torch.allclose(output, reference(data), atol=1e-5), "mismatch")


check_implementation = matching(ref_kernel)
"""


@pytest.mark.slow
def test_screening_shares_a_slow_answer_with_the_checker_and_not_with_a_kernel(toy, tmp_path):
    (toy.problem / "reference.py").write_text(REFERENCE + SLOW_REFERENCE)
    toy.env["ANSWERS"] = str(answers := tmp_path / "answers")
    toy.add("k", python_kernel("return 2 * x + y + (K == 5)", "K = 1  # tune: 1..5"))
    toy.add("z", python_kernel("return reference.ref_kernel(data)", "import reference"))

    def answers_made(variant, trials):
        before = len(answers.read_text()) if answers.exists() else 0
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("harness.search.loop._confirm", lambda *_: None)
            toy.tune("--variant", variant, "--trials", trials, "--sampler", "grid")
        return len(answers.read_text()) - before

    assert answers_made("k", "2") == 3 + 2
    assert answers_made("k", "2") == 0
    assert answers_made("k", "1") > 0  # the wrong one is judged afresh
    assert list(toy.rows(variant="k").status) == ["ok"] * 4 + ["wrong"]
    assert json.loads(toy.rows(variant="k").extra.iloc[0])["check_s"] > 1
    answers_made("z", "1")
    assert toy.rows(variant="z").latency_us.iloc[0] > 1e6
