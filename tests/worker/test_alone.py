"""`python -m harness.worker JOB OUT`, as a profiler or a batch system would start it."""

import json
import os
import subprocess
import sys

import pytest
from toy import REPOSITORY, cpp_kernel, python_kernel

pytestmark = pytest.mark.slow


def work(toy, **job):
    (path := toy.root / "job.json").write_text(
        json.dumps(
            {"problem": "configs/toy", "file": "submissions/toy/v1.py", "shape": "S1", **job}, indent=1
        )
    )
    command = [sys.executable, "-m", "harness.worker", path, toy.folder / "out"]
    with subprocess.Popen(
        command, cwd=REPOSITORY, env=os.environ | toy.env, stderr=subprocess.PIPE
    ) as process:
        return process, process.communicate()[1].decode()


def measurement(toy):
    return json.loads((toy.folder / "out" / "measurement.json").read_text())


def test_it_leaves_a_measurement_the_file_and_the_library(toy):
    toy.add("v1", cpp_kernel(top="#define TILE 1  // tune: 1, 2"))
    process, _ = work(toy, mode="confirm", target="cpu", config={"TILE": 2}, samples=5)
    found, folder = measurement(toy), toy.folder / "out" / "candidate"
    assert (process.returncode, found["status"], len(found["samples_us"])) == (0, "ok", 5)
    assert "#define TILE 2" in (folder / "submission.py").read_text() and list(folder.glob("*/*.so"))


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_kernel_runs_in_the_very_process_that_was_started(toy, target):
    toy.add("v1", python_kernel("raise RuntimeError(f'{os.getpid()} {x.device.type}')"))
    process, _ = work(toy, target=target)
    assert process.returncode == 1 and f"RuntimeError: {process.pid} {target}" in measurement(toy)["message"]


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        ({"mode": "fast"}, "job.json:5: `mode` must be one of"),
        ({"shapes": "S1"}, "job.json:5: unknown key `shapes`"),
        ({"config": {"TILE": 2}}, "has no knob 'TILE'"),
    ],
)
def test_a_bad_job(toy, job, cause):
    toy.add("v1", python_kernel())
    process, said = work(toy, **job)
    assert process.returncode == 2 and cause in said and not (toy.folder / "out").exists()
