"""The race itself, the verdict that it stores, and what is printed of it."""

import random
import re
import shutil
from dataclasses import replace

import pytest
from fake_target import DEVICE, FakeTarget, measurement, with_knobs

from harness.records import Job
from harness.results import verdict
from harness.results.ranking import best
from harness.results.result import Result
from harness.search.confirming import Confirmer
from harness.search.stopping import COMPARE, TRY
from harness.targets.recorder import Observer, Recorder


def race(toy, figures, rule=COMPARE):
    """`figures` has, for each value of the knob, its latency or a function of the round."""

    def outcome(job):
        figure = figures[job.candidate.config["A"]]
        return figure(job.round) if callable(figure) else figure

    project = toy.project()
    sides = [Result(project.variant("tiled"), {"A": value}) for value in figures]
    recorder = Recorder(FakeTarget(outcome), project.index, Observer())
    return Confirmer(project, recorder, project.problem.shapes[0], ["tiled"]).race_briefly(sides, rule)


def winner(toy):
    project = toy.project()
    return best(project.index, DEVICE.name, project.problem.shapes[0]).config["A"]


@pytest.fixture(autouse=True)
def _tiled(toy):
    toy.add("tiled", with_knobs(A="1..9"))


@pytest.mark.parametrize(
    ("rule", "rounds"),
    [
        (replace(COMPARE, most_rounds=7), 7),
        (replace(COMPARE, seconds=0), 3),
        (replace(COMPARE, seconds=0, fewest_rounds=5), 5),
        (TRY, 3),
    ],
)
def test_the_rule_says_when_an_undecided_race_stops(toy, rule, rounds):
    standings = race(toy, {1: 100.0, 2: lambda round: (104.0, 98.0)[round % 2]}, rule)
    assert [len(entrant.rows) for entrant in standings.order] == [rounds] * 2
    assert standings.cut_short == (rule.seconds == 0)


@pytest.mark.parametrize(("margin_then", "margin_now", "crowned"), [(0.01, 0.5, 2), (0.5, 0.01, 1)])
def test_a_change_of_policy_does_not_rewrite_who_won(toy, monkeypatch, margin_then, margin_now, crowned):
    monkeypatch.setattr(verdict, "MARGIN", margin_then)
    assert race(toy, {1: 100.0, 2: 80.0}).order[0].config == {"A": crowned}
    monkeypatch.setattr(verdict, "MARGIN", margin_now)
    assert winner(toy) == crowned


@pytest.mark.parametrize("cause", ["retired", "wrong", "dropped"])
def test_a_winner_gives_way_to_the_next_in_the_stored_order(toy, cause):
    toy.add("other", with_knobs("OTHER = 1", A="5, 6"))
    project = toy.project()
    entered = [("other", 5), ("tiled", 2), ("tiled", 1)]
    sides = [Result(project.variant(name), {"A": value}) for name, value in entered]
    target = FakeTarget(lambda job: {5: 50.0, 1: 80.2, 2: 80.0}[job.candidate.config["A"]])
    recorder, shape = Recorder(target, project.index, Observer()), project.problem.shapes[0]
    Confirmer(project, recorder, shape, ["other", "tiled"]).race_briefly(sides, TRY)
    assert winner(toy) == 5
    if cause == "retired":
        toy.run("retire", "other")
    elif cause == "wrong":
        project.index.record(measurement(target.jobs[0], "wrong"), "cpu", DEVICE)
    else:
        toy.add("other", with_knobs("OTHER = 1", A="6, 7"))
    assert winner(toy) == 1  # as written, and not shown to be slower


def test_a_variants_own_best_keeps_a_tie_though_the_shapes_best_is_away(toy, fake):
    toy.add("other", with_knobs("OTHER = 1", A="5, 6"))
    race(toy, {1: 100.0, 2: 80.0})
    fake.outcome = lambda job: 10.0
    toy.tune("--variant", "other")
    assert race(toy, {1: 80.0, 2: 80.0}).order[0].config == {"A": 2}


@pytest.mark.parametrize(("rounds", "crowned"), [(2, 1), (4, 2)])
def test_a_race_that_is_cut_off_leaves_its_verdict_so_far(toy, rounds, crowned):
    def until_killed(round):
        if round == rounds:
            raise KeyboardInterrupt
        return 80.0

    race(toy, {1: 100.0})
    with pytest.raises(KeyboardInterrupt):
        race(toy, {1: 100.0, 2: until_killed}, replace(COMPARE, fewest_rounds=9))
    assert winner(toy) == crowned


def test_runs_can_be_deleted_and_merged_and_a_variant_renamed(toy):
    trials, theirs = toy.root / "results" / "trials", toy.folder / "theirs"
    race(toy, {1: 100.0})
    run = race(toy, {1: 100.0, 2: 70.0}).order[0].rows[0].run
    shutil.move(next(trials.glob(f"{run}*")), theirs)
    assert winner(toy) == 1
    race(toy, {1: 100.0, 3: 90.0})
    assert winner(toy) == 3
    shutil.move(theirs, trials / f"{run}-000.parquet")
    (toy.variants / "tiled.py").rename(toy.variants / "renamed.py")
    assert winner(toy) == 2


def bests_without_verdicts(toy):
    """Of seeded races between near ties on a busy host, stored as releases before stored verdicts did."""
    noise, index, crowned = random.Random(0), toy.project().index, ""
    shape, variant = index.problem.shapes[0], index.registry.find("tiled")
    for _ in range(60):
        index.store.start_run()
        values = {int(crowned[-1:] or 1), *noise.sample(range(1, 10), 2)}
        means = {value: noise.uniform(90, 110) for value in sorted(values)}
        rows = []
        for round in range(noise.randint(3, 8)):
            for value, mean_us in means.items():
                figure = mean_us * noise.gauss(1, 0.01) * (1.6 if noise.random() < 0.15 else 1)
                job = Job(variant.render(shape, {"A": value}), shape, "confirm", round=round)
                rows.append(index.row_of(measurement(job, figure), "cpu", DEVICE))
        index.add(rows)
        crowned += str(best(index, DEVICE.name, shape).config["A"])
    return crowned


@pytest.fixture
def another_policy(monkeypatch):
    for name, value in {"MARGIN": 0.5, "RISK": 1e-9, "NOISY": 9, "FEWEST_PAIRS": 50}.items():
        monkeypatch.setattr(verdict, name, value)


@pytest.mark.slow
def test_races_without_a_stored_verdict_keep_the_winners_of_their_day(toy, another_policy):
    """The answer is that of commit a065ff4."""
    assert bests_without_verdicts(toy) == "188222111111153338888655551179999999888888888666911111133388"


@pytest.mark.parametrize("hit", [(0,), (1, 4), (0, 2, 3)])
@pytest.mark.parametrize("factor", [1.15, 1.6, 100, 10_000])
@pytest.mark.parametrize("command", [("try", "b"), ("compare", "a", "b", "--run")])
def test_the_figures_the_change_and_the_interval_agree_though_a_round_is_wild(
    toy, fake, command, factor, hit
):
    toy.add("a", with_knobs("OLD = 1"))
    toy.add("b", with_knobs("NEW = 1"))
    toy.tune("--variant", "a")
    fake.outcome = lambda job: (
        90.02 if job.candidate.variant == "b" else 90.23 * (factor if job.round in hit else 1)
    )
    words = "--shape", "S1", "--target", "cpu", "--time", "0.01ms", "--force", "--json"
    shape = toy.run(*command, *words).json["shapes"]["S1"]
    old, new = (shape["against"], shape) if command[0] == "try" else (shape["a"], shape["b"])
    if shape["change"] is None:  # no two of its rounds were quiet, so the quietest stands alone
        assert (hit, shape["verdict"], old["latency_us"]) == ((0, 2, 3), "undecided", 90.23)
        return
    assert shape["change"] == pytest.approx(new["latency_us"] / old["latency_us"] - 1)
    low, high = shape["interval"] or (shape["change"],) * 2
    assert shape["verdict"] == "undecided" and low <= shape["change"] <= high < 1
    assert len(hit) > 1 or abs(shape["change"]) < 0.06


@pytest.mark.parametrize("factor", [1, 1.3, 100])
def test_a_searchs_gain_agrees_with_the_figures_beside_it(toy, fake, factor):
    toy.add("tiled", with_knobs(A="1, 2"))
    fake.outcome = lambda job: (
        1.0 if job.candidate.config["A"] == 2 else 90.0 * (factor if job.round == 1 else 1)
    )
    out = toy.tune().out
    [line] = re.findall(r"Faster than tiled as written.*", out)
    change, figures = re.search(r"(-[\d.]+)% in time", line)[1], re.findall(r"([\d.]+)(?: ± \S+)? µs", line)
    tuned_us, written_us = map(float, ["1.0", *figures][-2:])
    assert float(change) == pytest.approx(100 * (tuned_us / written_us - 1), abs=0.06)
