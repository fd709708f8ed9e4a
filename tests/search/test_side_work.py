"""Work that goes on beside a search ends with it, and an interruption leaves no trace of it."""

import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
from fake_target import DEVICE, measurement, with_knobs

from harness import Session
from harness.errors import UserError
from harness.search.ahead import Ahead
from harness.search.floors import measure_missing
from harness.targets.pool import Pool


def test_floors_that_are_interrupted_neither_hang_nor_count_as_failed(toy):
    """With one job at a time, the second thread's has not started when the pool closes."""
    project, started, closed, said = toy.project(), threading.Event(), threading.Event(), []

    class Host:
        label, machine, devices, jobs = "host", "", (DEVICE,), 1

        def run(self, *_):
            started.set()
            closed.wait(10)
            time.sleep(0.1)
            raise UserError("workers cannot start: their server was killed")

    def measure():
        with pytest.raises(InterruptedError):
            measure_missing(project, pool, project.problem.shapes, said.append, retry=False)
        said.append("interrupted")

    hosts = [Host()]
    pool = Pool("ssh", SimpleNamespace(hosts=lambda: hosts, close=closed.set), jobs=1)
    threads = [threading.Thread(target=measure, daemon=True) for _ in range(2)]
    with closing(pool):
        for thread in threads:
            thread.start()
        started.wait()
        time.sleep(0.3)
    for thread in threads:
        thread.join(10)
    assert said == ["interrupted"] * 2


@pytest.mark.parametrize("is_slow", [True, False])
def test_work_ahead_does_not_outlive_a_call(toy, fake, monkeypatch, is_slow):
    closed = threading.Event()

    def outcome(job):
        if job.is_ahead and is_slow:
            closed.wait(10)
        if job.stage == "confirm" and not is_slow:
            for thread in threading.enumerate():
                if isinstance(thread, Ahead):
                    thread.join()
        return replace(measurement(job, 10.0), extra={"stand_in": True})

    @contextmanager
    def open_fake(*_):
        yield fake
        closed.set()

    monkeypatch.setattr("harness.targets.held.open_target", open_fake)
    toy.add("k", with_knobs(A="1"))
    fake.outcome = outcome
    with Session(toy.root, target="cpu") as session:
        session.tune("k", "S1")
        assert closed.is_set() == is_slow
