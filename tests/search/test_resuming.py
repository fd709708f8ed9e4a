"""What a rerun takes over from the store, and what it tries again."""

from dataclasses import replace

import pytest
from fake_target import DEVICE, with_knobs
from toy import REFERENCE, TASK

from harness.records import Measurement

UPGRADED = replace(DEVICE, environment={**DEVICE.environment, "torch": "3.0"})


def test_a_changed_knob_list_reuses_what_it_still_holds(toy, fake):
    toy.add("tiled", with_knobs(TILE="16, 32"))
    toy.tune()
    toy.add("tiled", with_knobs(TILE="32, 64"))
    fake.outcome = lambda job: 20.0 if job.candidate.config["TILE"] == 64 else 10.0
    shape = toy.tune("--json").json["shapes"]["S1"]
    assert fake.values("TILE") == [64]
    assert {32, 64} <= {one["config"]["TILE"] for one in shape["screened"]}
    assert shape["exhausted"]


@pytest.mark.parametrize(
    ("file", "old", "new", "repeated"),
    [
        ("submissions/toy/tiled.py", "import torch", "import torch  # a remark", 0),
        ("submissions/toy/tiled.py", "2 * x + y", "x + x + y", 3),
        ("configs/toy/reference.py", REFERENCE, REFERENCE.replace("1e-5", "1e-6"), 3),
        ("configs/toy/task.yml", TASK, TASK.replace("n: 1024", "n: 2048"), 3),
    ],
    ids=["comment", "code", "reference", "shape"],
)
def test_an_edit_voids_results_only_if_it_matters(toy, fake, file, old, new, repeated):
    toy.add("tiled", with_knobs(A="1..3"))
    toy.tune()
    path = toy.root / file
    path.write_text(path.read_text().replace(old, new))
    assert toy.tune().status == 0
    assert len(fake.configs()) == repeated


def test_a_shape_keeps_its_results_under_a_new_name(toy, fake):
    toy.add("tiled", with_knobs(A="1..3"))
    toy.tune()
    (toy.problem / "task.yml").write_text(TASK.replace("benchmarks:", "benchmarks:\n  - {n: 8, seed: 9}"))
    shapes = toy.tune("--json", shape="S1,S2").json["shapes"]
    assert [(shape["trials"], shape["resumed"]) for shape in shapes.values()] == [(3, 0), (0, 3)]


def test_another_device_starts_afresh(toy, fake):
    toy.add("tiled", with_knobs(A="1..3"))
    toy.tune()
    fake.device = replace(DEVICE, name="Another CPU")
    toy.tune()
    assert len(fake.configs()) == 3


@pytest.mark.parametrize("stage", ["screen", "confirm"])
@pytest.mark.parametrize(
    ("status", "mended"),
    [("compile_error", True), ("runtime_error", True), ("crash", True), ("wrong", False)],
)
def test_a_new_toolchain_gives_all_but_a_wrong_answer_another_try(toy, fake, stage, status, mended):
    toy.add("plain", with_knobs())
    fake.outcome = lambda job: status if job.stage == stage else 10.0
    assert toy.tune().status == 1
    fake.outcome = lambda job: 10.0
    assert (toy.tune().status, fake.jobs) == (1, [])
    fake.device = UPGRADED
    assert toy.tune().status == (0 if mended else 1)


@pytest.mark.parametrize("stage", ["screen", "confirm"])
def test_a_failure_that_outlasts_a_new_toolchain_is_settled(toy, fake, stage):
    toy.add("plain", with_knobs())
    fake.outcome = lambda job: "crash" if job.stage == stage else 10.0
    toy.tune()
    fake.device = UPGRADED
    toy.tune()
    assert (toy.tune().status, fake.jobs) == (1, [])


def test_a_new_toolchain_repeats_no_trial_that_passed(toy, fake):
    toy.add("plain", with_knobs())
    toy.tune()
    fake.device = UPGRADED
    assert (toy.tune().status, fake.configs()) == (0, [])


@pytest.mark.parametrize("stage", ["screen", "confirm"])
def test_a_lack_of_memory_is_no_ban(toy, fake, stage):
    toy.add("plain", with_knobs())
    fake.outcome = lambda job: (
        Measurement(job, "runtime_error", message="CUDA out of memory") if job.stage == stage else 10.0
    )
    assert toy.tune().status == 1
    fake.outcome = lambda job: 10.0
    assert toy.tune().status == 0


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ("runtime_error", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        ("wrong", "the checker cannot read the output (float32): RuntimeError: CUDA error: out of memory"),
    ],
)
def test_a_lack_of_memory_teaches_nothing_and_leaves_the_space_open(toy, fake, status, message):
    toy.add("tiled", with_knobs(TILE="16, 32, 64", WARPS="1, 2, 4, 8"))
    fake.outcome = lambda job: (
        Measurement(job, status, message=message) if job.candidate.config["TILE"] == 64 else 10.0
    )
    first = toy.tune()
    assert "4 ran out of memory" in first.err + first.out
    assert "fails with" not in first.err + first.out and "exhausted" not in first.out
    fake.outcome = lambda job: 10.0
    assert toy.tune("--json").json["shapes"]["S1"]["exhausted"]
    assert fake.values("TILE") == [64] * 4
