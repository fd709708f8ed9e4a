"""Screening with many trials in flight: it uses its time, and does not wait on for a slow build."""

import heapq
from collections import Counter
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from fake_target import measurement, with_knobs
from toy import python_kernel

from harness.records import Device, Job, Limits
from harness.targets.local import LocalHost
from harness.targets.pool import Pool


@pytest.mark.parametrize(("device_s", "fewest", "most"), [(0.15, 100, 175), (2.0, 21, 21)])
def test_the_first_wave_of_twenty_trials_does_not_end_it(toy, fake, monkeypatch, device_s, fewest, most):
    """Builds take 3 s side by side, and then the trials take turns on the device. Screening has 26 s."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("harness.search.budget.time", clock)

    def evaluate(jobs):
        waiting, running = iter(jobs), []
        while True:
            while len(running) < 20 and (job := next(waiting, None)):
                heapq.heappush(running, (clock.now + 3, id(job), job))
            if not running:
                return
            built, _, job = heapq.heappop(running)
            clock.now = max(clock.now, built) + device_s
            yield measurement(job, 10.0)

    fake.evaluate = evaluate
    toy.add("tiled", with_knobs(A="1..500"))
    shape = toy.tune("--time", "40s", "--sampler", "grid", "--json").json["shapes"]["S1"]
    assert fewest <= shape["trials"] <= most
    assert shape["screening_s"] <= max(26 + 3, 2 * 3 + 21 * device_s)


@pytest.mark.slow
def test_a_build_is_given_up_only_when_it_is_late_and_unusually_slow(toy, one_fork_server, monkeypatch):
    monkeypatch.setattr("harness.targets.local._LEAST_PATIENCE_S", 0.0)
    monkeypatch.setenv("HARNESS_LOCKS", toy.env["HARNESS_LOCKS"])
    toy.add("kernel", python_kernel(top="import time\nSECONDS = 0  # tune: 0, 1, 600\ntime.sleep(SECONDS)"))
    project, cpu = toy.project(), Device("cpu", "CPU", "x86_64", "cpu", {})
    shape, variant = project.problem.shapes[0], project.variant("kernel")

    def job(seconds, due_s):
        return replace(Job(variant.render(shape, {"SECONDS": seconds}), shape, "screen"), due_s=due_s)

    host = LocalHost(project.problem, [cpu], toy.folder, Limits(), 1, one_fork_server)
    with closing(Pool("cpu", host)) as target:
        found = list(target.evaluate([job(1, 0), job(0, 0), job(0, 0), job(0, 0), job(1, 600), job(600, 0)]))
    assert Counter(one.status for one in found[:-1]) == {"ok": 5}
    assert (found[-1].status, found[-1].message[:14]) == ("timeout", "given up after")
