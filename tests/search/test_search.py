"""Which configurations a search tries: samplers, budgets and warm starts."""

from collections import Counter
from types import SimpleNamespace

import pytest
from fake_target import with_knobs

from harness.records import canonical_json
from harness.search.sampler.study import SAMPLERS

each_sampler = pytest.mark.parametrize("sampler", SAMPLERS)


@each_sampler
def test_30_trials_of_a_6_point_space_run_6(toy, fake, sampler):
    toy.add("small", with_knobs("# Constraint: A != B", A="1..3", B="1..3"))
    result = toy.tune("--trials", "30", "--sampler", sampler)
    tried = sorted((config["A"], config["B"]) for config in fake.configs())
    assert tried == [(1, 2), (1, 3), (2, 1), (2, 3), (3, 1), (3, 2)]
    assert result.status == 0
    assert "6 new trials" in result.out
    assert "The space is exhausted" in result.out


@pytest.mark.slow
@each_sampler
def test_a_space_of_a_billion_points_is_searched_and_resumed(toy, fake, sampler):
    toy.add("huge", with_knobs("# Constraint: (A + B) % 7 == 0", A="1..1000", B="1..1000", C="1..1000"))
    fake.outcome = lambda job: float(sum(job.candidate.config.values()))
    tried = []
    for resumed in (0, 12):
        shape = toy.tune("--trials", "12", "--sampler", sampler, "--json").json["shapes"]["S1"]
        assert (shape["trials"], shape["resumed"], shape["exhausted"]) == (12, resumed, False)
        tried += fake.configs()
    assert len(set(map(canonical_json, tried))) == 24
    assert {(config["A"] + config["B"]) % 7 for config in tried} == {0}


def test_the_grid_goes_in_order_after_the_written_values(toy, fake):
    toy.add("tiled", with_knobs(A="1..5").replace("A = 1", "A = 3"))
    toy.tune("--trials", "5", "--sampler", "grid")
    assert fake.values("A") == [3, 1, 2, 4, 5]


def test_a_seed_fixes_the_configurations_but_not_the_inputs(toy, fake):
    searches = []
    for name, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        toy.add(name, with_knobs(A="1..1000"))
        toy.tune("--variant", name, "--trials", "6", "--seed", seed)
        searches.append((fake.values("A"), {job.seed for job in fake.jobs}))
    (first, first_inputs), (again, again_inputs), (other, _) = searches
    assert first == again != other
    assert first_inputs.isdisjoint(again_inputs)


def test_trials_are_counted_for_each_shape_and_failures_count(toy, fake):
    toy.add("tiled", with_knobs(A="1..50"))
    fake.outcome = lambda job: 10.0 if job.candidate.config["A"] == 1 else "compile_error"
    assert toy.tune("--trials", "4", shape="all").status == 0
    assert Counter(job.shape.name for job in fake.staged("screen")) == {"S1": 4, "S2": 4}


@pytest.mark.parametrize(
    ("words", "trials"),
    [([], 8), (["--time", "1m"], 4), (["--time", "1ms"], 1), (["--trials", "20"], 20)],
)
def test_screening_takes_65_percent_of_the_time(toy, fake, monkeypatch, words, trials):
    every_job_takes_10_s = SimpleNamespace(monotonic=lambda: 10.0 * len(fake.jobs))
    monkeypatch.setattr("harness.search.budget.time", every_job_takes_10_s)
    toy.add("tiled", with_knobs(A="1..50"))
    shape = toy.tune(*words, "--json").json["shapes"]["S1"]
    assert (shape["trials"], shape["best"]["evidence"]) == (trials, "confirmed")


def test_variants_share_the_budget_by_promise(toy, fake):
    outcomes = {"broken": "crash", "close": 11.0, "far": 50.0, "leader": 10.0}
    for name in outcomes:
        toy.add(name, with_knobs(A="1..200"))
    fake.outcome = lambda job: outcomes[job.candidate.variant]
    toy.tune("--trials", "100", "--sampler", "random")
    assert set(fake.variants()[:4]) == set(outcomes)
    share = Counter(fake.variants())
    assert share["leader"] > share["close"] > 2 * max(share["far"], share["broken"])
    assert min(share["far"], share["broken"]) > 1


def test_what_a_small_space_leaves_goes_to_the_others(toy, fake):
    toy.add("small", with_knobs(A="1, 2"))
    toy.add("wide", with_knobs(A="1..100"))
    fake.outcome = lambda job: 1.0 if job.candidate.variant == "small" else 100.0
    toy.tune("--trials", "10")
    assert Counter(fake.variants()) == {"small": 2, "wide": 8}


def test_a_trial_is_told_what_counts_as_hopeless(toy, fake):
    toy.add("tiled", with_knobs(A="40, 80, 8, 16"))
    fake.outcome = lambda job: float(job.candidate.config["A"])
    toy.tune("--trials", "4", "--sampler", "grid")
    screened = fake.staged("screen")
    fastest_before = [min(fake.values("A")[:count]) for count in (1, 2, 3)]
    assert [job.hopeless_us for job in screened] == [None, *(1.25 * us for us in fastest_before)]


@pytest.fixture
def winners(toy, fake):
    """The two best values of a search of `v1_first` on S1."""
    toy.add("v1_first", with_knobs(A="1..100000"))
    fake.outcome = lambda job: 1e6 / job.candidate.config["A"]
    toy.tune("--trials", "6")
    return sorted(fake.values("A"), reverse=True)[:2]


def test_a_search_starts_warm_from_another_shape(toy, fake, winners):
    toy.tune("--trials", "3", "--seed", "5", shape="S2")
    assert fake.values("A") == [1, *winners]


def test_a_search_starts_warm_from_an_earlier_version(toy, fake, winners):
    toy.add("v1_first", with_knobs(A="1..100000", NEW="7, 8"))
    toy.tune("--trials", "3", "--seed", "5")
    assert fake.configs() == [{"A": value, "NEW": 7} for value in (1, *winners)]


def test_a_search_starts_warm_from_its_base(toy, fake, winners):
    toy.add("v2_second", with_knobs("# Base: v1", A="1..100000"))
    toy.tune("--variant", "v2", "--trials", "3", "--seed", "5")
    assert fake.values("A") == [1, *winners]


def test_a_warm_start_obeys_the_constraints(toy, fake, winners):
    toy.add("v1_first", with_knobs(f"# Constraint: n == 1024 or A != {winners[0]}", A="1..100000"))
    toy.tune("--trials", "2", "--seed", "5", shape="S2")
    assert fake.values("A") == [1, winners[1]]
