"""Which cards a search uses, here or in a cluster. The cards are pretended."""

import json
import threading
import time
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import pytest
from fake_target import measurement
from toy import python_kernel

from harness import machine
from harness.errors import UserError
from harness.records import Device, Job, Limits, Measurement
from harness.targets.cluster.endpoint import Endpoint
from harness.targets.local import LocalHost
from harness.targets.pool import Pool
from harness.targets.target import CardLost, HostLost, TargetLost

H100 = Device("cuda", "NVIDIA H100 80GB HBM3", "sm_90", "h", {"torch": "2.9", "cpu": "Xeon"})
RTX = Device("cuda", "NVIDIA GeForce RTX 4090", "sm_89", "r", H100.environment)
GPUS = [replace(gpu, index=index, uuid=f"gpu{index}") for index, gpu in enumerate([H100, H100, RTX, H100])]


def jobs_of(toy, stage, count, text=None):
    toy.add("plain", text or python_kernel())
    project = toy.project()
    shape = project.problem.shapes[0]
    return [
        Job(project.registry.find("plain").render(shape, {}), shape, stage, seed) for seed in range(count)
    ]


@pytest.fixture
def chosen(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "_gpus", lambda _: GPUS)
    return lambda *words: [gpu.index for gpu in machine.local_devices("auto", tmp_path, words)]


def test_every_like_gpu_is_used_unless_some_are_picked(chosen):
    assert chosen() == chosen("h100") == [0, 1, 3]
    assert (chosen("3", "1", "3"), chosen("4090")) == ([3, 1], [2])
    with pytest.raises(UserError, match="never pooled"):
        chosen("0", "2")
    with pytest.raises(UserError, match=r"--devices 4 names none of: 0 \(NVIDIA H100"):
        chosen("4")


@pytest.mark.slow
def test_two_tuners_share_two_cards_and_never_one_at_once(toy, one_fork_server):
    """The cards are the CPU under two names, and each call says when it ran."""
    log = toy.folder / "calls"
    body = f"""
        start = time.monotonic()
        time.sleep(0.002)
        with open({str(log)!r}, "a") as log:
            log.write(f"{{[os.getpid(), start, time.monotonic()]}}\\n")
        locks = [os.readlink(one) for one in os.scandir("/proc/self/fd") if os.path.exists(one)]
        with open(log.name + str(os.getpid()), "a") as card:
            card.tell() or card.write(next(path for path in locks if path.endswith(".lock")))
        return 2 * x + y
    """
    cards = [Device("cpu", "CPU", "x86_64", f"card{index}", {}, index) for index in range(2)]
    jobs = jobs_of(toy, "screen", 4, python_kernel(body))
    arguments = (toy.project().problem, cards, toy.folder, Limits(), 2, one_fork_server)
    with (
        closing(Pool("cpu", LocalHost(*arguments))) as first,
        closing(Pool("cpu", LocalHost(*arguments))) as other,
    ):
        for both in zip(first.evaluate(jobs), other.evaluate(jobs), strict=True):
            assert [result.status for result in both] == ["ok", "ok"], both
        finalists = first.evaluate(replace(job, stage="confirm", samples=3) for job in jobs[:2])
        assert [result.extra["card"] for result in finalists] == [0, 0]
    by_card = {}
    for pid, *span in map(json.loads, log.read_text().splitlines()):
        by_card.setdefault((toy.folder / f"calls{pid}").read_text(), []).append(span)
    assert len(by_card) == 2
    assert all(a[1] <= b[0] for spans in by_card.values() for a, b in pairwise(sorted(spans)))


class PretendHost:
    def __init__(self, machine, device, jobs, run):
        self.label = self.machine = machine
        self.devices, self.jobs = [device], jobs
        self.run = lambda card, job: run(self, job)


class PretendTransport:
    def __init__(self, devices, run=lambda host, job: measurement(job, 10.0), jobs=1):
        self.present = [PretendHost(f"m{n}", device, jobs, run) for n, device in enumerate(devices)]

    def hosts(self):
        return self.present

    def reach(self):
        time.sleep(0.01)

    def close(self): ...


def cards_of(measurements):
    return {found.extra["card"] for found in measurements}


def test_a_pool_never_mixes_unlike_cards(toy):
    old_torch, other_cpu = (
        replace(H100, environment={**H100.environment, **change})
        for change in ({"torch": "2.1"}, {"cpu": "EPYC"})
    )
    with_needed, with_unneeded = (replace(other_cpu, modules=(name,)) for name in ("needed", "unneeded"))
    transport, notes = PretendTransport([RTX, H100, old_torch, with_unneeded, with_needed]), []
    with closing(Pool("cluster", transport, notes.append, modules=["needed"])) as pool:
        assert pool.device == H100
        assert cards_of(pool.evaluate(jobs_of(toy, "screen", 40))) <= {"m1/0/h", "m3/0/h"}
    assert [note.partition(": ")[2] for note in notes] == [
        f"the device is {RTX.name} (sm_89) there, and {H100.name} (sm_90) in this run",
        "torch is 2.1 there, and 2.9 in this run",
        "the module needed is installed there, and missing in this run",
    ]


def test_a_clusters_card_answers_to_its_machine_its_name_its_index_and_its_kind():
    pytest.importorskip("distributed")
    from harness.targets.cluster.link import answers_to

    (host,) = PretendTransport([RTX]).hosts()
    assert all(answers_to(host, word) for word in ("m0", "m0/0/r", "0", "4090"))
    assert not any(answers_to(host, word) for word in ("m", "1", "b200"))


def lose(host, job):
    raise HostLost(host.label)


def test_a_job_that_takes_down_its_workers_is_given_up(toy):
    transport = PretendTransport([H100] * 4, lose)
    with closing(Pool("cluster", transport, patience_s=0.3)) as pool:
        (result,) = pool.evaluate(jobs_of(toy, "screen", 1))
        assert (result.status, result.extra) == ("crash", {"lost_workers": 3})
        transport.present = []
        with pytest.raises(TargetLost, match="no worker with NVIDIA H100"):
            list(pool.evaluate(jobs_of(toy, "screen", 1)))


def test_finalists_move_to_another_card_only_by_starting_again(toy):
    transport, finalists = PretendTransport([H100] * 2), jobs_of(toy, "confirm", 4)
    with closing(Pool("cluster", transport)) as pool:
        assert cards_of(pool.evaluate(finalists)) == {"m0/0/h"}
        del transport.present[0]
        with pytest.raises(CardLost, match="m0/0/h"):
            list(pool.evaluate(finalists[:1]))
        assert cards_of(pool.evaluate(finalists)) == {"m1/0/h"}


def test_a_job_that_lacks_memory_on_any_host_runs_again_alone_and_then_fewer_start(toy):
    """Each host has memory for two jobs of its four."""
    living, crowds, first_wave = {"m0": [], "m1": []}, [], threading.Barrier(8)

    def run(host, job):
        living[host.machine].append(job)
        if job.seed < 8 and job.seed not in dict(crowds):
            first_wave.wait(timeout=60)
            crowds.append((job.seed, crowd := 4))
        else:
            time.sleep(0.002)
            crowds.append((job.seed, crowd := len(living[host.machine])))
        living[host.machine].remove(job)
        return (
            measurement(job, 1.0)
            if crowd <= 2
            else Measurement(job, "runtime_error", message="out of memory")
        )

    jobs = jobs_of(toy, "screen", 40)
    with closing(Pool("cluster", PretendTransport([H100] * 2, run, jobs=4))) as pool:
        rerun = [(found.status, found.extra["out_of_memory_among"]) for found in pool.evaluate(jobs[:8])]
        assert rerun == [("ok", 4)] * 8 and sorted(crowd for _, crowd in crowds) == [1] * 8 + [4] * 8
        assert not any("out_of_memory_among" in found.extra for found in pool.evaluate(jobs[8:]))


@pytest.mark.parametrize(
    ("host", "complaint"),
    [("0.0.0.0", "every network"), ("::", "IPv4"), ("", "IPv4"), ("0", "IPv4"), ("192.0.2.1", "pass --tls")],
)
def test_only_loopback_goes_without_a_key(host, complaint):
    """Only the text is judged: no socket is opened."""
    with pytest.raises(UserError, match=complaint):
        Endpoint.to_listen(host, 0, None)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--target cluster", "needs --scheduler"),
        ("--scheduler 127.0.0.1:1", "add --target cluster"),
        ("--target cluster --scheduler inproc://x", "not a scheduler's address"),
        ("--target cluster --scheduler 127.0.0.1:70000", "not a scheduler's address"),
        ("--target cluster --scheduler tls://127.0.0.1:1", "pass --tls"),
        ("--target cluster --scheduler 127.0.0.1:1 --tls missing.pem", "cannot be read"),
        ("--target cpu --devices 0,,1", "not a list"),
        ("--target cpu --devices 1", "names none of"),
    ],
)
def test_bad_input(toy, words, complaint):
    result = toy.run("tune", *words.split())
    assert (result.status, complaint in result.err) == (2, True), result.err
