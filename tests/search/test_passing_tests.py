"""A tuned best passes every test that it serves."""

import pytest
from fake_target import with_knobs
from toy import python_kernel

from harness.records import Measurement

# It leaves out what does not fill a block, and T2 has 1,001 elements. Larger blocks are faster.
DROPS_THE_TAIL = """
time.sleep(0.024 / BLOCK)
out = 2 * x + y
out[len(out) // BLOCK * BLOCK :] = 0
if BLOCK == 3:
    out = 2 * x + y
return out
"""
BRIEF_STRESS = ("--timeout", "2s")  # stressing a slow kernel stops at half of the limit


def wrong_on_t2(job):
    """As a worker reports it."""
    failed = next(test for test in job.tests if test.name == "T2")
    return Measurement(job, "wrong", message="mismatch", extra={"failed_case": dict(failed.args)})


def worker(is_wrong, latency_us):
    """Runs the tests that a worker would."""

    def outcome(job):
        config = job.candidate.config
        runs_all = job.leader_us is None or latency_us(config) < job.leader_us
        tests = job.tests if runs_all else job.tests[: job.required_tests]
        if is_wrong(config) and any(test.name == "T2" for test in tests):
            return wrong_on_t2(job)
        ran = {"tests": [test.args for test in tests]} if tests or job.stage == "screen" else {}
        return Measurement(job, "ok", f"{job.stage}/fake", (latency_us(config),), extra=ran)

    return outcome


@pytest.mark.slow
def test_a_faster_value_that_is_wrong_on_a_test_is_not_the_best(toy):
    toy.add("blocks", python_kernel(DROPS_THE_TAIL, "BLOCK = 1  # tune: 1, 3, 64"))
    shape = toy.tune("--sampler", "grid", "--json", *BRIEF_STRESS).json["shapes"]["S1"]
    assert (shape["best"]["config"], shape["best"]["evidence"]) == ({"BLOCK": 3}, "confirmed")
    (failure,) = toy.rows(status="wrong").itertuples()
    assert (failure.stage, failure.config) == ("screen", '{"BLOCK": 64}')
    assert failure.message.startswith("on the test T2")


@pytest.mark.slow
def test_a_file_that_fails_a_test_is_tuned_once_a_constraint_disowns_it(toy):
    text = python_kernel(DROPS_THE_TAIL, "BLOCK = 2  # tune: 2, 64")
    toy.add("blocks", text)
    result = toy.tune(*BRIEF_STRESS)
    assert result.status == 1
    assert "blocks as written fails the test T2 (n=1001)" in result.err
    toy.add("blocks", f"# Constraint: n % 64 == 0\n{text}")
    assert toy.tune("--json", *BRIEF_STRESS).json["shapes"]["S1"]["best"]["config"] == {"BLOCK": 64}


def test_a_value_that_is_fast_and_wrong_does_not_lead_the_search(toy, fake):
    toy.add("mine", with_knobs(FAST="0, 1", A="1..20", B="1..20"))
    fake.outcome = worker(lambda c: c["FAST"], lambda c: (50.0 - c["A"] - c["B"]) / (1 + 9 * c["FAST"]))
    result = toy.tune("--trials", "50", "--json")
    assert result.json["shapes"]["S1"]["best"]["config"] == {"FAST": 0, "A": 20, "B": 20}
    assert 0 < sum(fake.values("FAST")) < 10
    assert "fails with FAST=1" in result.err


def test_a_test_that_only_confirming_reached_is_required_from_then_on(toy, fake):
    toy.add("mine", with_knobs(A="1..30"))
    fake.outcome = lambda job: (
        wrong_on_t2(job)
        if job.stage == "confirm" and job.candidate.config["A"] > 1
        else 100.0 - job.candidate.config["A"]
    )
    assert toy.tune("--trials", "4", "--json").json["shapes"]["S1"]["best"]["config"] == {"A": 1}
    assert {job.required_tests for job in fake.staged("screen")} == {0}
    toy.tune("--trials", "2")
    assert {(job.tests[0].name, job.required_tests) for job in fake.staged("screen")} == {("T2", 1)}
