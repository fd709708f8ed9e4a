import compileall
import os
import site
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

import pytest
from fake_kernelbot import CLI_ID, FakeKernelBot
from fake_target import FakeTarget
from three_rounds import three_rounds_a_search
from toy import REPOSITORY, THREE_ROUNDS, Toy
from warm_start import WarmStarts

from harness.targets.processes import ForkServer


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--hip-samples", type=int, default=1, help="configurations of each HIP variant to emulate"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU, and is skipped without one")
    config.addinivalue_line(
        "markers", "slow: takes a second or more, and so is left out of the quick selection"
    )
    # Torch's threads otherwise spin while they wait for each other, on cores that other tests need.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    if not hasattr(config, "workerinput"):
        # Under PYTHONDONTWRITEBYTECODE, each of hundreds of processes would compile the package anew.
        compileall.compile_dir(REPOSITORY / "harness", quiet=2)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config: pytest.Config, log: object) -> object:
    """A file's tests stay in one process, so that what they share is built or tuned once."""
    from xdist.scheduler import LoadFileScheduling

    return LoadFileScheduling(config, log) if config.getvalue("dist") == "load" else None


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available() or torch.version.hip:
            pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_real_kernelbot(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """No test, nor any process that one starts, finds the real service or the user's login."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))  # ours, and not listening
        patch.setenv("POPCORN_API_URL", f"http://127.0.0.1:{closed_port.getsockname()[1]}")
        patch.setenv("PYTHONUSERBASE", site.getuserbase())  # packages installed under the real home
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("HARNESS_STANDBY_S", "0")  # so that no process outlives its test
        # No certificate is trusted, which also spares each HTTP client the loading of them all.
        patch.delenv("SSL_CERT_FILE", raising=False)
        patch.setenv("SSL_CERT_DIR", str(tmp_path_factory.mktemp("certificates")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _warm_fork_servers() -> Iterator[None]:
    with closing(WarmStarts()) as starts, mock.patch("harness.targets.processes.subprocess", starts):
        yield


@pytest.fixture
def kernelbot(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[FakeKernelBot]:
    """A judge to which the user is logged in. In this process, waiting for it takes no time."""
    server, home = FakeKernelBot(), tmp_path / "home"
    home.mkdir(exist_ok=True)
    (home / ".popcorn.yaml").write_text(f"cli_id: {CLI_ID}\n")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("POPCORN_API_URL", server.url)
    for module in ("client", "submitter"):
        monkeypatch.setattr(f"harness.kernelbot.{module}.time", server.clock)
    yield server
    server.close()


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

    monkeypatch.setattr("harness.targets.held.open_target", open_target)
    return target


@pytest.fixture(scope="module")
def three_rounds() -> Iterator[None]:
    """For real workers, where it does not matter who wins. Near ties would race for up to twenty rounds.

    It lasts to the end of the file.
    """
    with (
        three_rounds_a_search(),
        mock.patch.object(Toy, "tuner", ("-c", f"{THREE_ROUNDS}; import harness.__main__")),
    ):
        yield


@pytest.fixture(scope="module")
def one_fork_server() -> Iterator[ForkServer]:
    """For a test that makes its own `LocalHost`."""
    with closing(ForkServer(hide_gpus=True)) as server:
        yield server
