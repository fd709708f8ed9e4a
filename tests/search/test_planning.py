"""What a search does with its first run: the plan that it prints, and the work that it starts early."""

import threading
import time
from dataclasses import replace

import pytest
from fake_target import measurement, with_knobs

from harness.search.budget import Deadline
from harness.search.sampler.by_kernel import best_of_each

FIRST_RUN = {"ran": "", "input_s": 0.25, "check_s": 1.5, "peak_bytes": 3 * 2**30, "trace_s": 0.1}


def kernels_us(config):
    return {
        "void first<8>(float*)": 60.0 + 10 * abs(config["A"] - 3) + 10 * abs(config["B"] - 2),
        "second": 20.0 + 5 * abs(config["C"] - 4) + 5 * abs(config["D"] - 2),
        "tiny": 1.0,
    }


def test_each_kernel_gets_the_knobs_of_its_own_fastest_trial():
    written = {"A": 1, "B": 1, "C": 1, "D": 1}
    steps = [{}, {"A": 3}, {"B": 2}, {"C": 4}, {"D": 2}, {"A": 3, "B": 2}, {"C": 4, "D": 2}]
    configs = [written | step for step in steps]
    combined = best_of_each([(config, kernels_us(config)) for config in configs])
    assert combined == {
        "A": 3,
        "B": 2,
        "C": 4,
        "D": 2,
    }


@pytest.mark.parametrize(("build_s", "times_each"), [(10.0, True), (0.5, False)])
def test_the_plan_is_printed_and_kernels_are_timed_if_builds_leave_time(toy, fake, build_s, times_each):
    def outcome(job):
        times = kernels_us(job.candidate.config)
        extra = {**FIRST_RUN, "kernels_us": times} if job.times_kernels else {}
        return replace(measurement(job, sum(times.values())), extra=extra, build_s=build_s)

    toy.add("k", with_knobs(**dict.fromkeys("ABCDEF", "1..5")))
    fake.outcome = outcome
    said = " ".join(toy.tune("--trials", "6").err.split())
    assert "to make an input and 1.5 s to check an answer, with 3 GiB at its peak" in said
    assert "shares of the time: first 69%, second 31%." in said
    assert [job.times_kernels for job in fake.staged("screen")] == [True] + [times_each] * 5


def test_the_file_as_written_and_every_finalist_build_before_their_turn(toy, fake):
    def outcome(job):
        extra = {"stand_in": True, "tests": []} if job.stage == "screen" else {}
        return replace(measurement(job, 100.0 - 10 * job.candidate.config["A"]), extra=extra)

    toy.add("k", with_knobs(A="1..6"))
    fake.outcome = outcome
    assert toy.tune("--time", "60s").status == 0
    for thread in threading.enumerate():
        if type(thread).__name__ == "Ahead":
            thread.join()
    ahead = {job.candidate.config["A"]: len(job.tests) for job in fake.jobs if job.is_ahead}
    assert ahead == {1: 2, 4: 0, 5: 0}
    assert set(fake.values("A", "confirm")[:2]) == {1, 6}
    assert set(toy.rows().stage) == {"screen", "confirm"}


@pytest.mark.parametrize(("confirming_s", "ends_s"), [(0, 65), (40, 60), (500, 50)])
def test_screening_leaves_more_time_to_slow_confirming(confirming_s, ends_s):
    def allows_at(elapsed_s):
        return Deadline(time.monotonic() - elapsed_s, 100, None).allows_trial(5, 5, confirming_s)

    assert allows_at(ends_s - 2) and not allows_at(ends_s + 1)
