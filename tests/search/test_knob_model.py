"""A search among guessed knobs: it learns what fails and what changes nothing."""

import math
import random
import re
import subprocess
import sys

import pandas as pd
import pytest
from fake_target import with_knobs
from toy import REPOSITORY

from harness.records import canonical_json
from harness.search.sampler.study import Study
from harness.variants.space import Space

# A ResourceWarning comes when garbage is collected, so it may be about any earlier test.
pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

SIZES = (1, 2, 4, 8, 16, 32)


def guessed(live, dead=""):
    domains = {**dict.fromkeys(live, SIZES), **dict.fromkeys(dead, SIZES[:3])}
    return Space(domains, dict.fromkeys(domains, 1))


def bowl(config, live="abcd"):
    """Least at 8, with 1% of noise."""
    noise = random.Random(canonical_json(config)).lognormvariate(0, 0.01)
    return noise * math.prod(1.3 ** abs(math.log2(config[name]) - 3) for name in live)


def search(space, latency, trials, seed=0):
    study, tried = Study(space, seed=seed), []
    study.suggest(space.default)
    while len(tried) < trials and (config := study.ask()) is not None:
        tried.append(config)
        study.tell(config, latency(config))
    return study, tried


@pytest.mark.slow
def test_where_nearly_every_random_point_fails_most_trials_pass():
    space = guessed("abcd", [f"k{number}" for number in range(30)])

    def latency(config):  # 2 random points in 1,000 pass
        return None if any(config[f"k{number}"] == 4 for number in range(15)) else bowl(config)

    _, tried = search(space, latency, 100)
    figures = list(filter(None, map(latency, tried)))
    assert len(figures) > 65
    assert min(figures) < 1.4 < 20 < figures[0]


def test_a_value_that_fails_is_soon_left_alone():
    study, tried = search(guessed("abcd"), lambda c: None if c["a"] == 8 else bowl(c), 80)
    assert 0 < sum(config["a"] == 8 for config in tried) <= 5  # though all that is around it points there
    assert "fails with a=8" in study.knob_model().summary()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_value_that_fails_beside_a_written_one_is_not_lost(seed):
    def latency(config):
        return None if config["a"] == 8 and config["e"] == 1 else bowl(config)

    _, tried = search(guessed("abcd", "e"), latency, 120, seed)
    assert min(filter(latency, tried), key=latency)["a"] == 8


def test_knobs_that_change_nothing_go_back_to_their_written_values():
    dead = "stuvwxyz"
    study, tried = search(guessed("abcd", dead), bowl, 100)
    assert study.knob_model().summary() == f"little effect from {', '.join(dead)}"
    assert sum(any(config[name] != 1 for name in dead) for config in tried[70:]) <= 8
    assert min(map(bowl, tried)) < 1.05


@pytest.mark.slow
def test_a_knob_that_matters_only_near_the_best_is_looked_at_again():
    def latency(config):
        return bowl(config) * (0.7 if config["z"] == 4 and bowl(config) < 1.1 else 1)

    _, tried = search(guessed("abcd", "wxyz"), latency, 150)
    assert min(map(latency, tried)) < 0.75


def test_the_order_of_the_results_does_not_matter():
    def latency(config):
        return None if config["a"] == 2 or config["b"] * config["c"] > 128 else bowl(config)

    space = guessed("abcd", "xyz")
    first, tried = search(space, latency, 70)
    second = Study(space, seed=1)
    for config in reversed(tried):
        second.tell(config, latency(config))
    assert re.fullmatch("fails with .*; little effect from .*", first.knob_model().summary())
    assert second.knob_model().summary() == first.knob_model().summary()


@pytest.fixture
def guesses(toy, fake):
    toy.add("mine", with_knobs(A="1, 2, 4, 8, 16, 32", B="1..12", C="1..12", **dict.fromkeys("WXYZ", "1..3")))
    fake.outcome = lambda job: (
        "compile_error" if job.candidate.config["A"] == 8 else bowl(job.candidate.config, "ABC")
    )


@pytest.mark.slow
def test_a_search_says_what_it_learnt_and_a_rerun_knows_it(toy, fake, guesses):
    line = "Learnt of mine on S1: fails with A=8; little effect from W, X, Y, Z."
    assert line in toy.tune("--trials", "80").err.splitlines()
    assert line in toy.tune("--trials", "0").err.splitlines()
    toy.tune("--trials", "20", "--seed", "7")
    assert fake.values("A").count(8) <= 2  # one trial in twelve may give it other company
    assert all(fake.values(name).count(1) >= 15 for name in "WXYZ")


@pytest.mark.slow
def test_what_does_not_compile_on_one_shape_is_avoided_on_the_next(toy, fake, guesses):
    toy.tune("--trials", "80")
    toy.tune("--trials", "30", shape="S2")
    assert fake.values("A").count(8) <= 2


@pytest.mark.slow
def test_the_benchmark_plants_faults_that_spare_the_optimum(tmp_path):
    rows = [(a, b, 1.0 + a + b) for a in range(3) for b in range(3)]
    pd.DataFrame(rows, columns=["a", "b", "time_ms"]).to_parquet(tmp_path / "toy.parquet")
    script = REPOSITORY / "benchmarks" / "guesses.py"
    command = [sys.executable, script, tmp_path, "--seeds=2", "--sampler=grid", "--dead=1", "--failing=1"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    failed, _, optimum = map(float, printed.splitlines()[-1].split()[1:4])
    assert failed > 0.1 and optimum == 1
