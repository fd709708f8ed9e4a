"""Who is measured again after a search, and which figure is reported."""

import random
import statistics
from collections import Counter
from dataclasses import replace

import pytest
from fake_target import DEVICE, measurement, with_knobs
from toy import SETTINGS, TASK, python_kernel

from harness.results.ranking import best as shapes_best
from harness.results.ranking import best_of
from harness.search.budget import Deadline


def test_of_50_equal_configurations_the_figure_is_a_fresh_one(toy, fake):
    toy.add("equal", with_knobs(A="1..50"))
    noise = random.Random(0)
    fake.outcome = lambda job: noise.gauss(100, 3)
    best = toy.tune("--trials", "50", "--sampler", "grid", "--json").json["shapes"]["S1"]["best"]
    fresh = toy.rows(stage="confirm", config=f'{{"A": {best["config"]["A"]}}}').latency_us
    assert (best["evidence"], len(fresh)) == ("confirmed", 3)
    assert best["latency_us"] == pytest.approx(statistics.fmean(fresh))
    assert toy.rows(stage="screen").latency_us.min() < 95 < best["latency_us"]


def test_finalists_take_turns_and_the_fresh_figures_decide(toy, fake):
    toy.add("tiled", with_knobs(A="1..5"))
    fake.outcome = lambda job: 100.0 + job.candidate.config["A"] * (1 if job.stage == "screen" else -1)
    best = toy.tune("--json").json["shapes"]["S1"]["best"]
    order = fake.values("A", "confirm")
    assert [sorted(order[start : start + 3]) for start in (0, 3, 6)] == [[1, 2, 3]] * 3
    assert (best["config"], best["latency_us"]) == ({"A": 3}, 97)


def test_the_stress_and_the_tests_come_once(toy, fake):
    toy.add("even", with_knobs("# Constraint: n % 2 == 0"))
    toy.tune()
    asked = [(job.stress, [test.name for test in job.tests]) for job in fake.staged("confirm")]
    assert asked == [(True, ["T1"]), (False, []), (False, [])]


@pytest.mark.slow
@pytest.mark.parametrize(("ranking", "sizes"), [("geom", "[1024, 4096]"), ("last", "[4096]")])
def test_each_round_is_timed_after_what_the_judge_would_run_before_it(toy, ranking, sizes):
    (toy.problem / "task.yml").write_text(f"{TASK}ranking_by: {ranking}\n")
    body = f"""
        SEEN[len(x)] = True
        time.sleep(0.02 * (list(SEEN) == {sizes}))
        return 2 * x + y if len(x) != 1024 else x  # S1's answer is no concern of S2's
    """
    toy.add("stateful", python_kernel(body, "SEEN = {}"))
    assert toy.tune("--timeout", "3s", shape="S2").status == 0
    rounds = toy.rows(stage="confirm").latency_us
    assert len(rounds) >= 3 and min(rounds) >= 20_000


@pytest.mark.parametrize(
    ("message", "runs_again"),
    [
        ("/usr/bin/ld: cannot find main.o: No such file or directory", True),
        ("OSError: /tmp/kernel-harness-x/candidate/tmpab_1/toy.so: file too short", True),
        ("main.cpp:1:10: fatal error: main.h: No such file or directory", False),
    ],
)
def test_a_stored_failure_of_the_build_cache_is_run_again(toy, fake, message, runs_again):
    toy.add("built", with_knobs())
    fake.outcome = lambda job: replace(measurement(job, "compile_error"), message=message)
    toy.tune()
    fake.outcome = lambda job: 10.0
    assert (toy.tune().status == 0) == runs_again


def test_a_variant_within_reach_is_a_finalist_and_nobody_drops_out_on_one_round(toy, fake):
    latencies = {"leader": 100.0, "near": 108.0, "far": 115.0}
    for name in latencies:
        toy.add(name, with_knobs(A="1..3"))
    fake.outcome = lambda job: latencies[job.candidate.variant]
    toy.tune()
    assert Counter(fake.variants("confirm")) == {"leader": 9, "near": 3}


@pytest.mark.parametrize("remark", ["launch_counted", "launch_may_count"])
def test_a_figure_that_the_host_may_have_moved_keeps_a_variant_within_reach(toy, fake, remark):
    screened, confirmed = {"light": 20.0, "busy": 48.0, "far": 70.0}, {"light": 20.0, "busy": 17.0}
    for name in screened:
        toy.add(name, with_knobs(f"NAME = {name!r}", A="1..3"))

    def outcome(job):
        name = job.candidate.variant
        if job.stage == "confirm":
            return confirmed[name]
        return replace(measurement(job, screened[name]), extra={} if name == "light" else {remark: True})

    fake.outcome = outcome
    assert toy.tune("--json").json["shapes"]["S1"]["best"]["variant"] == "busy"


def test_when_the_finalists_fail_the_next_in_line_are_drawn(toy, fake):
    toy.add("tiled", with_knobs(A="1..8"))
    fake.outcome = lambda job: (
        "wrong" if job.stage == "confirm" and job.candidate.config["A"] <= 4 else job.candidate.config["A"]
    )
    assert toy.tune("--json").json["shapes"]["S1"]["best"]["config"] == {"A": 5}


def test_a_leader_that_fails_in_a_late_round_makes_way(toy, fake):
    toy.add("racy", with_knobs(A="1..8"))
    fake.outcome = lambda job: (
        "wrong"
        if job.stage == "confirm" and not job.stress and job.candidate.config["A"] <= 3
        else 100.0 + job.candidate.config["A"]
    )
    assert toy.tune("--json").json["shapes"]["S1"]["best"]["config"] == {"A": 4}


def test_the_file_as_written_races_though_it_screened_last(toy, fake):
    toy.add("tiled", with_knobs(A="1..8"))
    fake.outcome = lambda job: (
        110.0 if job.candidate.config["A"] > 1 else {"screen": 160.0}.get(job.stage, 100.0)
    )
    assert toy.tune("--json").json["shapes"]["S1"]["best"]["config"] == {"A": 1}


def test_the_current_best_and_the_baseline_are_measured_beside_the_chosen(toy, fake):
    latencies = {"baseline": 40.0, "holder": 10.0, "rival": 20.0}
    for name in latencies:
        toy.add(name, with_knobs())
    (toy.problem / "harness.yml").write_text(SETTINGS + "baseline: baseline\n")
    fake.outcome = lambda job: latencies[job.candidate.variant]
    toy.tune("--variant", "holder")
    shape = toy.tune("--variant", "rival", "--json").json["shapes"]["S1"]
    assert fake.variants() == ["rival"]
    speedups = [(one["variant"], one["speedup"]) for one in shape["confirmed"]]
    assert speedups == [("holder", 4), ("rival", 2), ("baseline", 1)]
    assert (shape["best"]["variant"], shape["baseline"]["variant"]) == ("rival", "baseline")


@pytest.mark.parametrize(("written", "speedup"), [("v1", 1), ("v1_plane", None)])
def test_the_baseline_may_be_a_prefix_and_a_slip_in_it_is_named(toy, fake, written, speedup):
    toy.add("v1_plain", with_knobs())
    (toy.problem / "harness.yml").write_text(f"{SETTINGS}baseline: {written}\n")
    result = toy.tune("--json")
    assert result.json["shapes"]["S1"]["best"]["speedup"] == speedup
    assert ("did you mean v1_plain" in result.err) == (speedup is None)


def test_it_says_when_the_shapes_best_is_not_among_the_chosen(toy, fake):
    toy.add("fast", with_knobs("FAST = 1"))
    toy.add("mine", with_knobs())
    fake.outcome = lambda job: 5.0 if job.candidate.variant == "fast" else 9.0
    assert "among the chosen" not in toy.tune().out
    assert "The best of S1 is fast at 5.00" in toy.tune("--variant", "mine").out


def test_among_tied_settings_of_a_variant_its_best_is_the_one_that_the_shape_has(toy, fake):
    toy.add("holder", with_knobs("HOLDER = 1"))
    toy.add("mine", with_knobs(A="1..3"))
    latencies = {None: 50.0, 1: 200.0, 2: 80.0, 3: 85.0}
    fake.outcome = lambda job: latencies[job.candidate.config.get("A")]
    toy.tune("--variant", "holder")
    assert toy.tune("--variant", "mine", "--json").json["shapes"]["S1"]["best"]["config"] == {"A": 2}
    latencies |= {None: 100.0, 3: 79.6}
    shown = toy.tune("--variant", "mine", "--trials", "0", "--json").json["shapes"]["S1"]["best"]
    project = toy.project()
    where = project.index, DEVICE.name, project.problem.shapes[0]
    own = best_of(*where, project.registry.find("mine"))
    assert shown["config"] == own.config == shapes_best(*where).config == {"A": 3}


def test_it_says_when_time_ran_out_before_a_gain_was_shown_and_how_to_go_on(toy, fake, monkeypatch):
    toy.add("tiled", with_knobs(A="1, 2"))
    fake.outcome = lambda job: 100.0 if job.candidate.config["A"] == 1 else (98.0, 92.0)[(job.round or 0) % 2]
    with monkeypatch.context() as late:
        late.setattr(Deadline, "left_with_overtime_s", 0.0)
        hurried = toy.tune().out
    assert "Time ran out with the order still open. `--trials 0`" in hurried and "No gain" in hurried
    again = toy.tune("--trials", "0").out
    assert "Time ran out" not in again and "Faster than tiled as written" in again


def test_a_speedup_is_not_made_of_one_sides_quiet_rounds(toy, fake):
    toy.add("base", with_knobs())
    toy.add("mine", with_knobs("MINE = 1"))
    (toy.problem / "harness.yml").write_text(SETTINGS + "baseline: base\n")
    quiet = {"mine": (0, 1), "base": (0,)}
    fake.outcome = lambda job: 10.0 if job.round in quiet[job.candidate.variant] else 300.0
    shape = toy.tune("--json").json["shapes"]["S1"]
    assert [one["speedup"] for one in shape["confirmed"]] == [1, 1]
