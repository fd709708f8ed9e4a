"""Which cards a search uses, here or in a cluster. The cards are pretended."""

import json
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import pytest
from fake_target import measurement
from toy import python_kernel

from harness import machine
from harness.errors import UserError
from harness.records import Device, Job, Limits
from harness.targets.cluster.endpoint import Endpoint
from harness.targets.local import LocalTarget
from harness.targets.target import TargetLost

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
    with closing(LocalTarget(*arguments)) as one, closing(LocalTarget(*arguments)) as other:
        for both in zip(one.evaluate(jobs), other.evaluate(jobs), strict=True):
            assert [result.status for result in both] == ["ok", "ok"], both
        finalists = one.evaluate(replace(job, stage="confirm", samples=3) for job in jobs[:2])
        assert [result.extra["card"] for result in finalists] == [0, 0]
    by_card = {}
    for pid, *span in map(json.loads, log.read_text().splitlines()):
        by_card.setdefault((toy.folder / f"calls{pid}").read_text(), []).append(span)
    assert len(by_card) == 2
    assert all(a[1] <= b[0] for spans in by_card.values() for a, b in pairwise(sorted(spans)))


class PretendLink:
    scheduler = Endpoint("127.0.0.1", 1)

    def __init__(self, devices):
        from harness.targets.cluster.link import Member
        from harness.targets.cluster.plugin import Card

        self.present = [Member(f"w{n}", 1, "", Card(f"m{n}", device)) for n, device in enumerate(devices)]
        self.kills = False

    def members(self):
        return self.present

    def run(self, member, task):
        return None if self.kills else measurement(task.args[-1], 10.0)

    def close(self): ...


@pytest.fixture
def cluster_of(toy):
    pytest.importorskip("distributed")
    from harness.targets.cluster.target import ClusterTarget

    def cluster(devices, *wanted):
        link, notes = PretendLink(devices), []
        return (
            closing(ClusterTarget(link, toy.project().problem, Limits(), wanted, None, notes.append)),
            link,
            notes,
        )

    return cluster


def test_a_cluster_never_pools_unlike_cards(toy, cluster_of):
    old_torch, other_cpu = (
        replace(H100, environment={**H100.environment, **change})
        for change in ({"torch": "2.1"}, {"cpu": "EPYC"})
    )
    devices, jobs = [RTX, H100, old_torch, other_cpu], jobs_of(toy, "screen", 40)
    opened, _, notes = cluster_of(devices)
    with opened as target:
        assert target.device == H100
        assert {one.extra["card"] for one in target.evaluate(jobs)} <= {"m1/0/h", "m3/0/h"}
    assert [note.partition(": ")[2] for note in notes] == [
        f"the device is {RTX.name} (sm_89) there, and {H100.name} (sm_90) in this run",
        "torch is 2.1 there, and 2.9 in this run",
    ]
    with cluster_of(devices, "4090")[0] as target:
        assert (target.device, {one.extra["card"] for one in target.evaluate(jobs)}) == (RTX, {"m0/0/r"})
    with pytest.raises(UserError, match="--devices b200 names none of: m0/0/r"):
        cluster_of(devices, "b200")


def test_a_job_that_takes_down_its_workers_is_given_up(toy, cluster_of, monkeypatch):
    monkeypatch.setattr("harness.targets.cluster.target.PATIENCE_S", 0.3)
    opened, link, _ = cluster_of([H100] * 4)
    link.kills = True
    with opened as target:
        (result,) = target.evaluate(jobs_of(toy, "screen", 1))
        assert (result.status, result.extra) == ("crash", {"lost_workers": 3})
        link.present = []
        with pytest.raises(TargetLost, match="no worker with NVIDIA H100"):
            list(target.evaluate(jobs_of(toy, "screen", 1)))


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
