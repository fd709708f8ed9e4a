"""What was built with the stand-in for torch's headers proves neither that it builds nor that it is slow."""

from dataclasses import replace

import pytest
from fake_target import measurement, with_knobs

from harness.results.ranking import best


def through_stand_in(job, latency_us, is_timed=False):
    extra = {"stand_in": True} | ({"stand_in_timed": True} if is_timed else {})
    return replace(measurement(job, latency_us), extra=extra)


@pytest.fixture
def variants(toy):
    toy.add("plain", with_knobs(B="1..3"))
    toy.add("typed", with_knobs(A="1..30"))


def test_code_that_builds_only_with_it_is_neither_a_best_nor_a_default(toy, fake, variants):
    def outcome(job):
        if job.candidate.variant == "plain":
            return 100.0
        return through_stand_in(job, 1.0) if job.stage == "screen" else "compile_error"

    fake.outcome = outcome
    found = toy.tune("--trials", "33", "--json").json["shapes"]["S1"]["best"]
    assert (found["variant"], found["evidence"]) == ("plain", "confirmed")
    assert fake.variants("confirm").count("typed") <= 4
    shapes = toy.run("assemble", "--gpu", "Fake CPU", "--no-verify", "--json").json["shapes"]
    assert {shape["variant"] for shape in shapes.values()} == {"plain"}


def test_an_interrupted_search_leaves_no_best_that_only_it_has_built(toy, fake, variants):
    def outcome(job):
        if job.stage == "confirm":
            raise KeyboardInterrupt
        return 100.0 if job.candidate.variant == "plain" else through_stand_in(job, 1.0)

    fake.outcome = outcome
    toy.tune("--trials", "6")
    project = toy.project()
    assert best(project.index, "Fake CPU", project.problem.shapes[0]).variant.name == "plain"
    assert (
        toy.run("assemble", "--gpu", "Fake CPU", "--no-verify", "--json").json["shapes"]["S1"]["variant"]
        == "plain"
    )


@pytest.mark.parametrize("is_timed", [True, False])
@pytest.mark.parametrize("command", [("tune", "--trials", "4"), ("try", "typed")])
def test_its_figure_rules_code_out_only_if_the_host_was_off_the_clock(toy, fake, variants, command, is_timed):
    def outcome(job):
        if job.candidate.variant == "plain":
            return 100.0
        return through_stand_in(job, 10_000.0, is_timed) if job.stage == "screen" else 1.0

    fake.outcome = outcome
    toy.tune("--variant", "plain")
    toy.run(*command, "--shape", "S1", "--target", "cpu")
    project = toy.project()
    found = best(project.index, "Fake CPU", project.problem.shapes[0])
    assert found.variant.name == ("typed" if is_timed else "plain")
