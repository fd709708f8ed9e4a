"""The job that measures a card, in a process of its own, since the interpreter patches Triton for good."""

import importlib.util
import os
import subprocess
import sys

import pytest
from toy import REPOSITORY, Toy

SCRIPT = """
import pathlib, random, sys, torch
from harness.floors.card import measured_card
from harness.project import Project
from harness.records import Candidate, Device, Job, Limits
from harness.worker.profiling import calibration
from harness.worker.timing.backend import CpuBackend
from harness.worker.job import JobRunner
from harness.worker.process.messages import Setup

size = 2 * calibration.SIZES[0]
for reader in calibration.READERS:
    assert all(one % (4 * calibration.WORDS_PER_LOAD * reader[0]) == 0 for one in calibration.SIZES)
    for place, is_read in ((0, True), (size // 4 - 1, True), (size // 4, False)):
        words = torch.zeros(size // 2, dtype=torch.int32)
        words[place] = 1  # the one value that it answers, by writing a 2
        calibration.launch(words, size, *reader)
        assert (2 in words) == is_read, (reader, place)

# A simulated card: 3 µs to launch, then 2 GB/s by its best reader and half that by others, and 0.5 TFLOP/s.
calibration.SIZES, calibration._SIDE = (2**14, 2**15, 2**18), 100
torch.cuda._sleep, costs_us = lambda cycles: None, []
def launch(words, size, loads, policy):
    costs_us.append(3 + size / (2000 if (loads > 1) == (size > 2**14) else 1000))
calibration.launch = launch
torch.mm = lambda left, right, out: costs_us.append(2 * left.numel() * right.shape[1] / 0.5e6)
sample, noise = CpuBackend.sample, random.Random(0)
def disturbed_sample(self, call):
    return sample(self, call)._replace(latency_us=costs_us[-1] * noise.choice([1] * 9 + [30]))
CpuBackend.sample = disturbed_sample
problem, scratch = Project.open(pathlib.Path(sys.argv[1]), None).problem, pathlib.Path(sys.argv[2])
setup = Setup(problem, Device("cpu", "CPU", "x86_64", "cpu", {}), scratch / "cache", Limits())
job = Job(Candidate("card", {}, "", ""), problem.shapes[0], "floor")
found = JobRunner(setup, job, scratch, lambda news: None).run()
assert found.status == "ok", found.message
card = measured_card("a new card", **found.extra["card_figures"])
assert (card.launch_us, round(card.bandwidth_gb_s, 3), card.rate_tflop_s) == (3, 2, 0.5), card
assert card.reads == tuple((size, round(3 + size / 2000, 3)) for size in calibration.SIZES), card
"""


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_each_reader_reads_its_bytes_and_a_simulated_card_is_measured_truly(toy: Toy) -> None:
    environment = {**os.environ, **toy.env, "TRITON_INTERPRET": "1"}
    command = [sys.executable, "-c", SCRIPT, toy.root, toy.folder]
    done = subprocess.run(
        command, cwd=REPOSITORY, env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr[-3000:]
