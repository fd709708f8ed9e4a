"""Whom a search crowns when whole processes run slow, by simulation."""

import random
from types import SimpleNamespace

import pytest
from fake_target import DEVICE, FakeTarget, with_knobs

from harness.records import Job
from harness.results.archive import Archive
from harness.results.ranking import best
from harness.results.store import Store
from harness.search.budget import Budget
from harness.search.confirming import Confirmer
from harness.search.finalists import Final, Finalists
from harness.search.stopping import TUNE
from harness.targets.recorder import Observer, Recorder

pytestmark = pytest.mark.slow

SEARCHES = 200


class StoreInMemory(Store):
    def append(self, rows): ...

    def keep_source(self, text):
        return "source"


def search(project, latency_of, index=None):
    """Screens every setting once, and races the finalists."""
    index = index or Archive(StoreInMemory(project.workspace.results), project.registry).index()
    variant, shape = project.registry.find("tiled"), project.problem.shapes[0]
    index.store.start_run()
    recorder = Recorder(FakeTarget(latency_of), index, Observer())
    list(recorder.run(Job(variant.render(shape, config), shape, "screen") for config in variant.space(shape)))
    confirmer, clock = Confirmer(project, recorder, shape, ["tiled"]), Budget(trials=1).start()
    winner = Finalists(confirmer, [variant], Final(), clock, 0).race([], TUNE).order[0]
    assert best(index, DEVICE.name, shape).config == winner.config  # the history agrees
    return SimpleNamespace(crowned=winner.config["A"], index=index)


def share_crowned(toy, factors):
    """Of searches that end with another setting than the written one, which is the first."""
    toy.add("tiled", with_knobs(A=f"1..{len(factors)}"))
    project, rng = toy.project(), random.Random(0)

    def latency_of(job):
        disturbance = 1.6 if rng.random() < 0.3 else 1
        return 100 * factors[job.candidate.config["A"] - 1] * disturbance * rng.gauss(1, 0.01)

    return [search(project, latency_of).crowned for _ in range(SEARCHES)]


@pytest.mark.parametrize("rivals", [1, 5])
def test_a_setting_that_is_a_tenth_slower_is_rarely_crowned(toy, rivals):
    crowned = share_crowned(toy, [1, *[1.1] * rivals])
    assert sum(value != 1 for value in crowned) <= 0.05 * SEARCHES


@pytest.mark.parametrize("equals", [0, 6])
def test_a_setting_that_is_a_tenth_faster_is_mostly_crowned(toy, equals):
    crowned = share_crowned(toy, [1, 0.9, *[1] * equals])
    assert crowned.count(2) >= 0.8 * SEARCHES


def test_the_earlier_best_stays_until_another_is_shown_to_be_faster(toy):
    toy.add("tiled", with_knobs(A="1..3"))
    project, index = toy.project(), None
    for latencies, crowned in [([100, 80, 90], 2), ([100, 80, 79.5], 2), ([100, 80, 75], 3)]:
        found = search(project, lambda job, us=latencies: us[job.candidate.config["A"] - 1], index)
        assert found.crowned == crowned
        index = found.index


def test_a_small_steady_gain_gets_the_rounds_that_show_it(toy):
    toy.add("tiled", with_knobs(A="1, 2"))
    found = search(toy.project(), lambda job: 100 if job.candidate.config["A"] == 1 else 98)
    assert found.crowned == 2
    assert 2 * 3 < sum(row.stage == "confirm" for row in found.index.rows) <= 2 * 6


def test_the_output_leads_with_the_gain_over_the_file_as_written(toy, fake):
    toy.add("tiled", with_knobs(A="1..6"))
    fake.outcome = lambda job: 110.0 - 10 * job.candidate.config["A"] + (job.round or 0) / 10
    shown = toy.tune().out.splitlines()
    assert shown[2].startswith(
        "Faster than tiled as written, at 100.1 ± 0.2 µs: -50.0% in time; 95% interval"
    )
    shape = toy.tune("--json").json["shapes"]["S1"]
    assert (shape["as_written"]["config"], shape["gain"]["verdict"]) == ({"A": 1}, "faster")
    assert (shape["best"]["rounds"], shape["best"]["error_us"]) == (3, pytest.approx(0.248, abs=0.001))


def test_without_a_gain_it_says_so(toy, fake):
    toy.add("tiled", with_knobs(A="1..6"))
    fake.outcome = lambda job: 100.0 - job.candidate.config["A"] / 10
    assert "No gain: no other setting was shown to be faster than tiled as written." in toy.tune().out
