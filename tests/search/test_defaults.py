"""Which shapes a search takes by default, and how it keeps to its time."""

from types import SimpleNamespace

import pytest
from fake_target import with_knobs
from toy import SETTINGS, TASK

from harness.search.budget import Deadline


@pytest.mark.parametrize(
    ("ranking", "words", "shapes"),
    [
        ("last", [], ["S2"]),
        ("last", ["--shape", "all"], ["S1", "S2"]),
        ("last", ["--shape", "S1"], ["S1"]),
        ("geom", [], ["S1", "S2"]),
        ("mean", [], ["S1", "S2"]),
    ],
)
def test_by_default_the_shapes_that_count_are_tuned(toy, fake, ranking, words, shapes):
    (toy.problem / "task.yml").write_text(f"{TASK}ranking_by: {ranking}\n")
    toy.add("plain", with_knobs())
    result = toy.run("tune", "--target", "cpu", "--json", *words)
    assert list(result.json["shapes"]) == shapes
    assert ("Taking only S2 (n=4096)" in result.err) == (shapes == ["S2"])


@pytest.fixture
def spent_s(toy, fake, monkeypatch):
    """A clock on which a trial takes 1 s, and a confirmation 10 s."""

    def now():
        return sum(1.0 if job.stage == "screen" else 10.0 for job in fake.jobs)

    monkeypatch.setattr("harness.search.budget.time", SimpleNamespace(monotonic=now))
    toy.add("base", with_knobs())
    toy.add("tiled", with_knobs(A="1..500"))
    (toy.problem / "harness.yml").write_text(SETTINGS + "baseline: base\n")
    fake.outcome = lambda job: 1000.0 - job.candidate.config.get("A", 0)
    return now


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "finalists"), [(120, 2), (200, 3), (300, 4), (600, 5)])
def test_slow_confirmations_make_for_fewer_finalists(toy, fake, spent_s, seconds, finalists):
    result = toy.tune("--variant", "tiled", "--time", f"{seconds}s", "--sampler", "grid", "--json")
    shape = result.json["shapes"]["S1"]
    assert spent_s() <= seconds * (1.25 if finalists == 2 else 1.1)
    assert [one["rounds"] for one in shape["confirmed"]].count(3) == finalists
    assert (shape["best"]["config"], shape["gain"]["verdict"]) == ({"A": max(fake.values("A"))}, "faster")
    assert "of --time" not in result.err


def test_a_time_that_cannot_be_kept_is_owned_up_to(toy, fake, spent_s):
    result = toy.tune("--variant", "tiled", "--time", "20s", "--sampler", "grid")
    assert result.status == 0
    assert "S1 took 73 s, though it had 20 s of --time" in result.err


def test_trials_under_way_count_against_the_time(monkeypatch):
    monkeypatch.setattr("harness.search.budget.time", SimpleNamespace(monotonic=lambda: 30.0))
    clock = Deadline(started=0, seconds=100, trials=None)
    assert clock.allows_trial(started=20, finished=10)
    assert not clock.allows_trial(started=25, finished=10)


def test_one_that_the_first_round_had_no_time_for_does_not_join_later(toy, fake, spent_s, monkeypatch):
    def now():
        return sum(1.0 if job.stage == "screen" else 25.0 if job.stress else 2.0 for job in fake.jobs)

    monkeypatch.setattr("harness.search.budget.time", SimpleNamespace(monotonic=now))
    shape = toy.tune("--variant", "tiled", "--time", "150s", "--sampler", "grid", "--json").json["shapes"][
        "S1"
    ]
    assert [finalist["rounds"] for finalist in shape["confirmed"]] == [3, 3]
    assert shape["gain"]["verdict"] == "faster" and now() < 160
