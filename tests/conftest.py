from pathlib import Path

import pytest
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
