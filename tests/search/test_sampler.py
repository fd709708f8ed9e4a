import itertools
import math
import random
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from harness.errors import UserError
from harness.records import Config, Value, canonical_json
from harness.search.sampler.study import SAMPLERS, Study
from harness.search.sampler.surrogate import GaussianProcess
from harness.variants.space import Rule, Space

# A ResourceWarning comes when garbage is collected, so it may be about any earlier test.
pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
every_sampler = pytest.mark.parametrize("sampler", SAMPLERS)
Latency = Callable[[Config], float | None]


def space_of(*rules: Rule, **domains: Sequence[Value]) -> Space:
    return Space(domains, {name: values[0] for name, values in domains.items()}, rules)


def run(study: Study, latency: Latency, trials: int, pending: int = 0) -> list[Config]:
    asked: list[Config] = []
    while len(asked) < trials and (config := study.ask()) is not None:
        asked.append(config)
        if len(asked) > pending:
            study.tell(asked[-1 - pending], latency(asked[-1 - pending]))
    return asked


def keys(configs: Sequence[Config]) -> list[str]:
    return sorted(map(canonical_json, configs))


def arbitrary(config: Config) -> float | None:
    draw = random.Random(canonical_json(config)).random()
    return None if draw < 0.2 else draw


def bowl(config: Config) -> float:
    return 1 + sum((math.log2(float(value)) - 3) ** 2 for value in config.values())


SMALL = space_of(
    Rule(frozenset("ab"), lambda c: int(c["a"]) * int(c["b"]) <= 8), a=[4, 1, 2, 8], b=[1, 2, 4], c=["x", "y"]
)
BOWL = space_of(**dict.fromkeys("abcdef", (16, 1, 4, 32, 2, 8)))


@every_sampler
@pytest.mark.parametrize("pending", [0, 5, 100])
def test_every_valid_configuration_is_proposed_once(sampler: str, pending: int) -> None:
    study = Study(SMALL, sampler)
    assert keys(run(study, arbitrary, 100, pending)) == keys(list(SMALL))
    assert study.ask() is None


@every_sampler
@pytest.mark.parametrize(
    "space",
    [
        space_of(),
        space_of(only=[3]),
        space_of(Rule(frozenset(), lambda _: False)),
        space_of(Rule(frozenset("a"), lambda _: False), a=[1, 2]),
        space_of(mixed=[1, True, 1.0, "1", 0.5, "auto", -2, False], down=range(6, 0, -3), fixed=["x"]),
    ],
    ids=["no knobs", "one value", "no knobs and invalid", "nothing valid", "mixed types"],
)
def test_odd_spaces_are_exhausted(sampler: str, space: Space) -> None:
    assert keys(run(Study(space, sampler), arbitrary, 100)) == keys(list(space))


@every_sampler
def test_search_goes_on_when_everything_fails(sampler: str) -> None:
    assert keys(run(Study(SMALL, sampler), lambda _: None, 100)) == keys(list(SMALL))


@every_sampler
def test_a_seed_fixes_the_proposals(sampler: str) -> None:
    first, again, other = (run(Study(BOWL, sampler, seed), bowl, 20, pending=3) for seed in (1, 1, 2))
    assert first == again
    assert (first == other) == (sampler == "grid")


@every_sampler
def test_told_configurations_are_not_proposed(sampler: str) -> None:
    study, configs = Study(SMALL, sampler), list(SMALL)
    stale: list[Config] = [{"a": 3, "b": 1, "c": "x"}, {"a": 8, "b": 4, "c": "x"}, {"a": 1}, {}]
    for config in configs[3:] + stale + configs[-1:]:
        study.tell(config, arbitrary(config))
    assert keys(run(study, arbitrary, 100)) == keys(configs[:3])


@every_sampler
def test_suggestions_come_first_and_in_order(sampler: str) -> None:
    study = Study(SMALL, sampler)
    told, *_, second, first = SMALL
    for config in (first, {**first, "b": 4}, {**first, "c": "z"}, {"a": 1}, told, first, second):
        study.suggest(config)
    study.tell(told, 1.0)
    asked = run(study, arbitrary, 100)
    assert asked[:2] == [first, second]
    assert keys([told, *asked]) == keys(list(SMALL))


def test_a_suggestion_takes_the_type_of_the_domain() -> None:
    study = Study(space_of(scale=[0.5, 1.0], size=range(10**9)))
    for size in ("many", 0.5, math.inf, 999_999_999.0):
        study.suggest({"scale": 1, "size": size})
    assert canonical_json(study.ask()) == '{"scale": 1.0, "size": 999999999}'


@pytest.mark.slow
@every_sampler
def test_a_huge_space_with_tight_rules_is_searched(sampler: str) -> None:
    names = [f"k{i}" for i in range(8)]
    rules = [
        Rule(frozenset((left, right)), lambda c, left=left, right=right: c[left] == c[right])  # type: ignore[misc]
        for left, right in itertools.pairwise(names)
    ]
    space = space_of(*rules, size=range(10**9), **dict.fromkeys(names, range(10)))
    asked = run(Study(space, sampler), arbitrary, 14)
    assert len(set(keys(asked))) == 14
    assert all(space.allows(config) for config in asked)
    assert all(value in space.domains[name] for config in asked for name, value in config.items())


@pytest.mark.slow
def test_a_huge_space_with_nothing_valid_is_given_up() -> None:
    assert Study(space_of(Rule(frozenset("a"), lambda _: False), a=range(10**9))).ask() is None


@pytest.mark.slow
@pytest.mark.parametrize(("pending", "trials"), [(0, 60), (15, 100)])
def test_auto_finds_one_optimum_among_46656(pending: int, trials: int) -> None:
    found = [min(map(bowl, run(Study(BOWL, seed=seed), bowl, trials, pending))) for seed in range(3)]
    assert statistics.median(found) == 1


def test_auto_closes_in_on_a_value_in_a_huge_range() -> None:
    def latency(config: Config) -> float:
        return 1 + abs(math.log(int(config["size"]) / 3_000_000))

    assert min(map(latency, run(Study(space_of(size=range(1, 10**9))), latency, 50))) < 1.05


def test_auto_learns_to_avoid_failures() -> None:
    def latency(config: Config) -> float | None:
        return None if int(config["a"]) >= 8 else bowl(config)

    late = run(Study(BOWL), latency, 60)[20:]
    assert sum(latency(config) is None for config in late) < len(late) / 4  # by chance, half would fail


def test_auto_resumes_from_a_long_history() -> None:
    study, rng = Study(BOWL), random.Random(0)
    for config in filter(None, (BOWL.sample(rng) for _ in range(2000))):
        if bowl(config) > 2:
            study.tell(config, bowl(config))
    assert min(map(bowl, run(study, bowl, 10))) <= 2


def test_a_pending_point_makes_its_surroundings_unattractive() -> None:
    model = GaussianProcess(np.array([0]))
    seen, scores = np.array([[-6.0], [0.0], [6.0]]), np.array([-1.0, 1.0, -1.0])
    candidates = np.array([[-1.5], [1.5]])
    left, right = model.expected_improvement(seen, scores, np.empty((0, 1)), candidates)
    assert left == pytest.approx(right)
    left, right = model.expected_improvement(seen, scores, np.array([[1.4]]), candidates)
    assert right < left / 2


def test_an_unknown_sampler_is_refused() -> None:
    with pytest.raises(UserError, match="auto, tpe, random, grid"):
        Study(SMALL, "anneal")


@pytest.mark.slow
def test_the_benchmark_replays_a_folder_quietly(tmp_path: Path) -> None:
    # In grid order, the first 50 evaluations hold 10 failures and reach 20 ms. The optimum is 10 ms.
    times = [math.nan] * 10 + [20.0] * 40 + [10.0] * 10
    rows = [(a, b) for a in range(12) for b in range(10) if (a + b) % 2]
    frame = pd.DataFrame(rows, columns=["a", "b"]).assign(time_ms=times, status="ok")
    frame.to_parquet(tmp_path / "toy.parquet")
    script = Path(__file__).parents[2] / "benchmarks" / "search.py"
    command = [sys.executable, str(script), str(tmp_path), "--seeds=2", "--sampler=grid", "--pending=3"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "0.5000 1.0000"
    assert result.stderr == ""


def test_slow_values_go_before_one_that_always_fails() -> None:
    def latency(config: Config) -> float | None:
        return None if config["width"] == 8 else int(config["width"]) ** 2 + int(config["b"]) / 10

    space = space_of(width=[32, 8, 16, 64, 128], a=range(6), b=range(5))
    asked = run(Study(space), latency, trials=110, pending=20)
    assert sum(config["width"] == 8 for config in asked) <= 15  # of its 30
