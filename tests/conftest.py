from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from fake_target import FakeTarget
from toy import Toy


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU, and is skipped without one")


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available() or torch.version.hip:
            pytest.skip("needs an NVIDIA GPU")


@pytest.fixture
def toy(tmp_path: Path) -> Toy:
    return Toy(tmp_path)


@pytest.fixture
def fake(monkeypatch: pytest.MonkeyPatch) -> FakeTarget:
    """Takes the place of the workers in the commands that `toy.run` and `toy.tune` run."""
    target = FakeTarget()

    @contextmanager
    def open_target(*_: object) -> Iterator[FakeTarget]:
        target.jobs.clear()
        yield target

    for workflow in ("tune", "check", "compare"):
        monkeypatch.setattr(f"harness.workflows.{workflow}.open_target", open_target)
    return target
