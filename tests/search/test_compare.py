"""Verdicts: how often they are wrong, what they rest on, and what `harness compare` says without one."""

import math
import random

import pytest
from fake_target import DEVICE, with_knobs
from toy import finish, python_kernel

from harness.records import canonical_json
from harness.results.verdict import Estimate, combined, paired, unpaired

pytestmark = pytest.mark.slow

DRIFT = 0.03


def drifting(rng, latency_us=10.0, drift=DRIFT):
    return latency_us * math.exp(rng.gauss(0, drift))


def first_verdict(estimate_after, rounds):
    verdicts = (estimate.verdict for count in range(1, rounds + 1) if (estimate := estimate_after(count)))
    return next((verdict for verdict in verdicts if verdict != "undecided"), "undecided")


@pytest.mark.parametrize("method", ["paired", "unpaired"])
def test_a_file_is_rarely_faster_or_slower_than_itself_though_one_looks_after_every_run(method):
    rng, false_verdicts = random.Random(0), 0
    for _ in range(1000):
        a, b = ([drifting(rng) for _ in range(30)] for _ in "ab")

        def estimate_after(count, a=a, b=b):
            if method == "paired":
                return paired(list(zip(a[:count], b, strict=False)))
            return unpaired(a[:count], b[:count])

        false_verdicts += first_verdict(estimate_after, 30) in ("faster", "slower")
    assert 0 < false_verdicts <= 50


def test_a_twin_is_not_called_slower_when_three_rounds_agree_by_chance():
    assert paired([(10.0, 10.11), (10.02, 10.13), (9.99, 10.1)]).verdict == "undecided"


def test_on_a_busy_host_a_twin_gets_no_verdict_and_a_tenth_is_found():
    rng = random.Random(0)

    def verdict(factor):
        def run(latency_us):
            return drifting(rng, latency_us, 0.01) * (1.6 if rng.random() < 0.3 else 1)

        pairs = [(run(10), run(10 * factor)) for _ in range(20)]
        return first_verdict(lambda count: paired(pairs[:count]), 20)

    assert sum(verdict(1) in ("faster", "slower") for _ in range(1000)) <= 50
    assert sum(verdict(1.1) == "slower" for _ in range(200)) >= 180


def test_code_that_is_slow_in_half_its_processes_does_not_pass_for_disturbed():
    assert paired([(10.0, 9.0), (10.0, 30.0)] * 5).verdict != "faster"


def test_drift_that_both_share_does_not_hide_three_percent():
    rng, found = random.Random(1), 0
    for _ in range(200):
        cards = [drifting(rng) for _ in range(12)]
        pairs = [(drifting(rng, card, 0.005), drifting(rng, card * 1.03, 0.005)) for card in cards]
        found += first_verdict(lambda count, pairs=pairs: paired(pairs[:count]), 12) == "slower"
    assert found >= 195


@pytest.mark.parametrize(
    ("centre", "half_width", "verdict"),
    [
        (-0.05, 0.02, "faster"),
        (0.05, 0.02, "slower"),
        (0.005, 0.002, "same"),
        (0.008, 0.005, "undecided"),
        (0.05, 0.06, "undecided"),
    ],
)
def test_the_verdict_of_an_interval(centre, half_width, verdict):
    assert Estimate(centre, half_width).verdict == verdict


def test_errors_of_shapes_add_up_since_they_may_be_one_drift():
    assert combined([Estimate(0.02, 0.03)] * 6, [1] * 6).half_width == pytest.approx(0.03)


@pytest.fixture
def pair(toy):
    toy.add("a", with_knobs(X="1, 2"))
    toy.add("b", with_knobs(X="2, 1") + "SPARE = 1\n")
    return toy


def store(toy, name, figures, shape=0, **columns):
    """One run with a row for each figure. A dictionary holds several variants' figures."""
    project = toy.project()
    index, case = project.index, project.problem.shapes[shape]
    for variant_name, latencies in (figures if name is None else {name: figures}).items():
        candidate = project.registry.find(variant_name).render(case, {})
        blank = {"variant": variant_name, "code": candidate.code, "config": canonical_json(candidate.config)}
        blank |= {"device": DEVICE.name, "protocol": "ranked/fake", "stage": "confirm", "status": "ok"}
        index.add([index.new_row(case)._replace(**blank | columns, latency_us=one) for one in latencies])


def finding(toy, *words):
    return toy.run("compare", "a", "b", "--shape", "S1", "--json", *words).json["shapes"]["S1"]


def test_rounds_within_one_run_say_nothing_of_the_drift_between_two(pair):
    store(pair, "a", [10.0, 10.01, 9.99])
    store(pair, "b", [10.4, 10.41, 10.39])
    found = finding(pair)
    assert (found["verdict"], found["interval"]) == ("undecided", None)
    assert found["change"] == pytest.approx(0.04)
    assert "a second run of a and of b" in found["missing"]


def test_rounds_side_by_side_decide(pair):
    store(pair, None, {"a": [10.0, 10.21, 9.9], "b": [9.5, 9.69, 9.41]})
    found = finding(pair)
    assert (found["verdict"], found["knobs"]) == ("faster", {"X": [1, 2]})
    assert found["interval"][0] < -0.05 < found["interval"][1] < 0


def test_each_upload_to_the_judge_is_a_run(pair):
    for number, (name, figure) in enumerate([("a", 10.0), ("a", 10.2), ("b", 20.0), ("b", 20.6)], 1):
        judge = {"stage": "judge", "protocol": "judge/benchmark", "device": "MI355X", "run": "one"}
        store(pair, name, [figure], submission_id=number, **judge)
    result = pair.run("compare", "a", "b", "--shape", "S1", "--json")
    assert (result.json["device"], result.json["shapes"]["S1"]["verdict"]) == ("MI355X", "slower")
    assert "showing MI355X" in result.err


def test_rounding_is_not_averaged_away(pair):
    for name, figure in [("a", 10.0), ("b", 10.2)] * 5:
        store(pair, name, [figure], stage="imported", extra='{"rounding_us": 0.1}')
    assert finding(pair)["verdict"] == "undecided"


@pytest.mark.parametrize(
    ("unlike", "missing"),
    [({"protocol": "ranked/other"}, "one protocol"), ({"device": "Other"}, "a measurement of b")],
)
def test_unlike_rows_are_never_pooled(pair, unlike, missing):
    for _ in range(3):
        store(pair, "a", [10.0])
        store(pair, "b", [5.0], **unlike)
    found = finding(pair, "--device", "fake")
    assert (found["verdict"], found["change"]) == ("undecided", None)
    assert missing in found["missing"]


def test_a_large_change_is_printed_as_a_factor(pair):
    store(pair, None, {"a": [10.0] * 3, "b": [250.0] * 3})
    shown = pair.run("compare", "a", "b", "--shape", "S1").out
    assert "25.0×" in shown and "× to 26." in shown


def test_screened_figures_give_no_verdict(pair):
    store(pair, None, {"a": [10.0] * 3, "b": [5.0] * 3}, stage="screen")
    assert "confirmed" in finding(pair)["missing"]


def test_a_wrong_variant_is_not_faster(pair):
    store(pair, None, {"a": [10.0] * 3, "b": [5.0] * 3})
    store(pair, "b", [None], shape=1, status="wrong", message="3 elements differ")
    found = finding(pair)
    assert found["verdict"] == "undecided" and "3 elements differ" in found["missing"]


@pytest.mark.parametrize("status", ["crash", "compile_error", "runtime_error"])
def test_code_that_has_since_failed_is_not_faster(pair, fake, status):
    store(pair, None, {"a": [10.0] * 3, "b": [5.0] * 3})
    store(pair, "b", [None], status=status)
    found = finding(pair)
    assert found["verdict"] == "undecided" and f"b, which ended as {status}" in found["missing"]
    assert finding(pair, "--run")["verdict"] == "same"  # it gets another try


@pytest.mark.parametrize(
    "copy", [{"submission_id": 7}, {"extra": '{"rounding_us": 0.05}'}], ids=["by its id", "by its figures"]
)
def test_one_run_stored_twice_counts_once(pair, copy):
    judge = {"protocol": "judge/benchmark", "device": "MI355X"}
    for number, (name, figure) in enumerate([("a", 20.93), ("b", 10.31)], 7):
        store(pair, name, [figure], stage="judge", submission_id=number, **judge)
        again = {**copy, "submission_id": number} if "submission_id" in copy else copy
        store(pair, name, [round(figure, 1)], stage="imported", **judge, **again)
    assert "a second run of a and of b" in finding(pair)["missing"]
    for name, figure in [("a", 20.6), ("b", 10.5)]:
        store(pair, name, [figure], stage="imported", **judge)
    assert finding(pair)["basis"] == "2 and 2 runs"


def test_a_copy_with_other_comments_is_the_same(toy):
    toy.add("a", python_kernel())
    toy.add("b", "# Technique: [/bold] a copy\n" + python_kernel())
    assert finding(toy)["verdict"] == "same"
    assert "+# Technique: [/bold] a copy" in toy.run("compare", "a", "b", "--diff").out


@pytest.mark.parametrize(("ranking", "change"), [("geom", -0.10), ("mean", 0.0), ("last", 0.0125)])
def test_overall_follows_the_ranking(pair, ranking, change):
    with (pair.problem / "task.yml").open("a") as task:
        task.write(f"ranking_by: {ranking}\n")
    store(pair, None, {"a": [10.0] * 3, "b": [8.0] * 3})
    store(pair, None, {"a": [160.0] * 3, "b": [162.0] * 3}, shape=1)
    overall = pair.run("compare", "a", "b", "--json").json["overall"]
    assert overall["change"] == pytest.approx(change, abs=0.002)


def test_running_takes_turns_and_stops_at_a_verdict(pair, fake):
    rng = random.Random(2)
    fake.outcome = lambda job: drifting(rng, {"a": 10, "b": 11}[job.candidate.variant], 0.01)
    assert finding(pair, "--run")["verdict"] == "slower"
    assert fake.variants("confirm")[:6] == list("abbaab") and len(fake.jobs) <= 12
    assert finding(pair)["verdict"] == "slower"  # the rounds were stored


def test_running_stops_when_its_time_is_up(pair, fake):
    rng = random.Random(3)
    fake.outcome = lambda job: drifting(rng)
    assert finding(pair, "--run", "--time", "1ms")["verdict"] == "undecided"
    assert len(fake.jobs) == 6


def test_a_failure_while_running_is_named(pair, fake):
    fake.outcome = lambda job: "crash" if job.candidate.variant == "b" else 10.0
    result = pair.run("compare", "a", "b", "--run")
    assert result.status == 1 and "b, which ended as crash" in result.out


def test_a_variant_that_needs_a_card_is_pointed_to_checking(pair):
    pair.add("for_amd", python_kernel(top="# Requires: gfx950"))
    result = pair.run("compare", "a", "for_amd", "--run", "--target", "cpu")
    assert result.status == 2 and "`harness check for_amd --gpu G" in result.err


def test_real_kernels_are_compared(toy):
    toy.add("a", python_kernel("time.sleep(0.03)\nreturn 2 * x + y"))
    toy.add("b", python_kernel())
    brief_stress = ("--timeout", "3s")  # stressing a slow kernel stops at half of the limit
    assert finding(toy, "--run", "--target", "cpu", *brief_stress)["verdict"] == "faster"


def test_comparing_stored_rows_does_not_import_optuna(toy, fake):
    for name in "ab":
        toy.add(name, python_kernel(top=f"NAME = {name!r}"))
    toy.tune()
    toy.env["PYTHONPROFILEIMPORTTIME"] = "1"
    result = finish(toy.start("compare", "a", "b", "--device", DEVICE.name))
    assert result.status == 0, result.err[-300:]
    assert "harness.search.compare" in result.err and "optuna" not in result.err


@pytest.mark.parametrize("rounds", [[10.0, 500.0, 610.0], [80.0, 500.0, 610.0], [10.0, 700.0]])
def test_no_change_is_stated_where_one_side_has_no_two_quiet_rounds(pair, rounds):
    store(pair, None, {"a": rounds, "b": [10.0, 10.1, 10.2][: len(rounds)]})
    found = finding(pair)
    assert (found["verdict"], found["change"]) == ("undecided", None)
    assert (found["a"]["latency_us"], found["b"]["latency_us"]) == (rounds[0], 10.0)
