"""A search whose trials take no time, so that all that is left is the driver's own work."""

import random
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import common  # noqa: F401 (it puts this checkout on the path)

from harness.records import Device, Job, Measurement
from tests.support.toy import Toy, python_kernel

KNOBS = "\n".join(f"{name} = 1  # tune: 1..8" for name in "ABCDEFGH")


def wide_workspace(folder: Path) -> Toy:
    """One variant with 8^8 configurations: the sampler's hardest case, since one study gets every trial."""
    toy = Toy(folder)
    toy.add("wide", python_kernel(top=KNOBS))
    return toy


def measure_instantly(job: Job) -> Measurement:
    """A bowl, and 100 noisy samples of it, which do not compress any better than real ones."""
    latency_us = 10 + sum((int(value) - 5) ** 2 for value in job.candidate.config.values())
    samples = tuple(latency_us * random.uniform(0.98, 1.02) for _ in range(100))
    return Measurement(job, "ok", f"{job.stage}/instant", samples)


INSTANT_HOST = SimpleNamespace(run=lambda card, job: measure_instantly(job))


def instant_target() -> AbstractContextManager[object]:
    """While this lasts, it takes the place of whatever target `tune` would open."""
    device = Device("cpu", "Instant", "none", "cpu", {})
    target = SimpleNamespace(name="cpu", device=device, evaluate=lambda jobs: map(measure_instantly, jobs))
    return mock.patch("harness.targets.held.open_target", return_value=nullcontext(target))
