"""Finding what a machine has, where it is laid out as rented machines are."""

import sys
import time
from contextlib import closing
from threading import Barrier
from types import SimpleNamespace

import pytest
from fake_target import measurement

from harness import machine
from harness.records import Candidate, Device, Job, Limits, Shape
from harness.targets.local import LocalHost
from harness.targets.pool import Pool

GIB = 2**30


@pytest.fixture(autouse=True)
def _nothing_remembered():
    machine._environment.cache_clear()
    machine._memory.cache_clear()
    yield
    machine._environment.cache_clear()
    machine._memory.cache_clear()


def write(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)


V1 = "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a"
CPU = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("own", "files", "jobs", "memory_gib"),
    [
        ("0::/", {"cpu.max": "max 100000\n", "memory.max": "max\n"}, 64, 512),
        ("0::/", {"cpu.max": "250000 100000\n"}, 3, 512),
        ("0::/job/step", {"job/memory.max": f"{16 * GIB}\n", "job/step/memory.max": "max\n"}, 8, 16),
        (
            V1,
            CPU | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n", "memory/memory.limit_in_bytes": f"{2**63}"},
            64,
            512,
        ),
        (V1, CPU | {"cpu,cpuacct/cpu.cfs_quota_us": "600000\n"}, 6, 512),
        (V1, {"memory/docker/a/memory.limit_in_bytes": f"{8 * GIB}\n"}, 4, 8),
    ],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, own, files, jobs, memory_gib):
    write(tmp_path, {"own": own, **files})
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=512 * GIB))
    assert (machine.default_jobs(), machine.memory_limit()) == (jobs, 0.75 * memory_gib * GIB)


def test_rocms_triton_is_found(tmp_path, monkeypatch):
    write(tmp_path, {"triton_rocm-3.6.1.dist-info/METADATA": "Name: triton-rocm\nVersion: 3.6.1\n"})
    monkeypatch.setattr(
        sys, "path", [str(tmp_path), *(entry for entry in sys.path if "-packages" not in entry)]
    )
    assert machine._environment()["triton"] == "3.6.1"


def test_compilers_beside_python_and_in_rocms_wheel_are_found(tmp_path, monkeypatch):
    tools = {"bin/nvcc": "nvcc", "bin/c++": "c++", "_rocm_sdk_core/bin/hipcc": "hipcc"}
    write(tmp_path, {path: f"#!/bin/sh\necho our {name}" for path, name in tools.items()})
    write(tmp_path, {"_rocm_sdk_core/__init__.py": ""})
    for name in ("CXX", "CUDA_HOME", "CUDA_PATH", "ROCM_HOME", "ROCM_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bare"))
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(tmp_path / "bin"))
    monkeypatch.syspath_prepend(tmp_path)
    assert [machine._environment()[name] for name in tools.values()] == ["our nvcc", "our c++", "our hipcc"]
    # Torch looks for them as the workers' server imports it.
    assert machine.worker_environment(hide_gpus=False)["PATH"].endswith(str(tmp_path / "bin"))


@pytest.mark.parametrize(
    ("kind", "stage", "most"), [("rocm", "screen", 16), ("rocm", "confirm", 8), ("cuda", "confirm", 32)]
)
def test_an_amd_card_gets_no_more_processes_than_it_serves(tmp_path, monkeypatch, kind, stage, most):
    cards = [Device(kind, "card", "", str(index), {}, index) for index in range(2)]
    host, together = LocalHost(None, cards, tmp_path, Limits(), 32, None), Barrier(most)
    living, crowds = [], []

    def run(card, job):
        living.append(job)
        together.wait(timeout=60)
        time.sleep(0.01)  # for any that should not have been let in
        crowds.append(len(living))
        living.pop()
        return measurement(job, 1.0)

    monkeypatch.setattr(host, "run", run)
    job = Job(Candidate("plain", {}, "", ""), Shape("S1", {}), stage)
    with closing(Pool(kind, host)) as pool:
        assert {found.status for found in pool.evaluate([job] * 32)} == {"ok"}
    assert max(crowds) == most
