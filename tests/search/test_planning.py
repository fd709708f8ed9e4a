"""What a search does with its first run: the plan that it prints, and the work that it starts early."""

import itertools
import threading
import time
from dataclasses import replace

import pytest
from fake_target import measurement, with_knobs
from toy import python_kernel

from harness.search.budget import Budget, Deadline
from harness.search.sampler.by_kernel import best_of_each

FIRST_RUN = {"ran": "", "input_s": 0.25, "check_s": 1.5, "peak_bytes": 3 * 2**30}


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


@pytest.mark.parametrize(("knobs", "times_each"), [("ABCDEF", True), ("ABCD", False)])
def test_the_plan_is_printed_and_kernels_are_timed_if_the_knobs_are_many(toy, fake, knobs, times_each):
    def outcome(job):
        times = kernels_us(job.candidate.config)
        extra = {**FIRST_RUN, "kernels_us": times} if job.times_kernels else {}
        return replace(measurement(job, sum(times.values())), extra=extra)

    toy.add("k", with_knobs(**dict.fromkeys(knobs, "1..5")))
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


def test_starting_up_counts_towards_the_time_but_takes_at_most_half():
    clocks = [Budget(seconds=100).start(spent_s) for spent_s in (10, 500)]
    assert [round(clock.left_s) for clock in clocks] == [90, 50]


def test_other_trials_wait_for_the_first_run(toy, fake):
    waves = []

    def twenty_at_once(jobs):
        jobs = iter(jobs)
        while wave := list(itertools.islice(jobs, 20)):
            waves.append(len(wave))
            yield from (replace(measurement(job, 10.0), extra={"ran": ""}) for job in wave)

    toy.add("k", with_knobs(A="1..50"))
    fake.evaluate = twenty_at_once
    assert toy.tune("--trials", "30").status == 0
    assert waves[:3] == [1, 20, 9]


AUTOTUNED = python_kernel(
    top="""
    # Constraint: config is not None
    A = 3  # tune: 1..9
    B = 3  # tune: 1..9
    autotune = lambda configs, key: lambda function: function
    @autotune([1, 2, 3], key=[])  # tune +config: 0..2
    def kernel(): pass
    """
)


@pytest.mark.parametrize(("whole_list_us", "verdict"), [(200.0, "faster"), (50.0, "slower")])
def test_an_autotuned_file_is_raced_as_written_but_one_entry_is_kept(toy, fake, whole_list_us, verdict):
    toy.add("k", AUTOTUNED)
    fake.outcome = lambda job: whole_list_us if job.candidate.config["config"] == "None" else 100.0
    shape = toy.tune("--trials", "5", "--json").json["shapes"]["S1"]
    assert (fake.configs()[0]["A"], fake.configs()[0]["B"]) == (3, 3)
    assert (shape["gain"]["verdict"], shape["as_written"]["latency_us"]) == (verdict, whole_list_us)
    assert not any(job.tests or job.sweep for job in fake.jobs if job.candidate.config["config"] == "None")
    assembled = toy.run("assemble", "--gpu", "Fake CPU", "--no-verify", "--json").json["shapes"]["S1"]
    assert assembled["config"] == shape["best"]["config"] and assembled["config"]["config"] is not None


def test_of_tied_winners_the_one_with_the_fewest_changes_is_kept(toy, fake):
    toy.add("k", with_knobs(A="1..2", B="1..3"))
    fake.outcome = lambda job: 200.0 / job.candidate.config["A"] - 0.1 * job.candidate.config["B"]
    assert toy.tune("--json").json["shapes"]["S1"]["best"]["config"] == {"A": 2, "B": 1}


def test_a_race_goes_on_past_its_time_for_a_rival_that_leads_every_round(toy, fake, monkeypatch):
    rounds = {1: [3711.0, 3285.0, 1690.0], 2: [948.0, 353.0, 353.0]}

    def outcome(job):
        return rounds[job.candidate.config["A"]][min(2 if job.round is None else job.round, 2)]

    toy.add("k", with_knobs(A="1..2"))
    fake.outcome = outcome
    monkeypatch.setattr(Deadline, "left_with_overtime_s", -1.0)
    assert toy.tune("--trials", "2", "--json").json["shapes"]["S1"]["best"]["config"] == {"A": 2}


def test_an_autotuned_files_tests_and_whole_list_both_start_early(toy, fake):
    toy.add("k", AUTOTUNED)
    fake.outcome = lambda job: replace(measurement(job, 10.0), extra={"tests": []})
    toy.tune("--time", "3s")
    for thread in threading.enumerate():
        if type(thread).__name__ == "Ahead":
            thread.join()
    ahead = {job.candidate.config["config"] == "None": len(job.tests) for job in fake.jobs if job.is_ahead}
    assert ahead == {True: 0, False: 2}
