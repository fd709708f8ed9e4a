"""The results stay right when a clock is wrong, or git moves files under a run."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from fake_target import DEVICE, measurement, with_knobs
from toy import SETTINGS

from harness.records import Job, digest
from harness.results.ranking import best
from harness.results.store import Store


@pytest.fixture
def clock(monkeypatch):
    class Clock(datetime):
        days = 0

        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=cls.days)

    for module in ("rows", "index", "store"):
        monkeypatch.setattr(f"harness.results.{module}.datetime", Clock)
    return Clock


@pytest.fixture(autouse=True)
def variant(toy):
    toy.add("tiled", with_knobs(A="1..9"))


def measure(index, outcome, stage="screen", value=1, **changes):
    shape = index.problem.shapes[0]
    found = measurement(Job(index.registry.find("tiled").render(shape, {"A": value}), shape, stage), outcome)
    return index.record(type(found)(**vars(found) | changes), "cpu", DEVICE)


def best_us(toy, device=DEVICE.name):
    index = toy.project().index
    found = best(index, device, index.problem.shapes[0])
    return found and found.latency_us


@pytest.mark.parametrize("days", [(1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (9000, -9000, 0)])
def test_a_crash_bars_code_until_it_passes_whatever_the_clock_says(toy, clock, days):
    for clock.days, outcome, expected in zip(days, (5.0, "crash", 5.0), (5, None, 5), strict=True):
        measure(toy.project().index, outcome)
        assert best_us(toy) == expected


def test_a_pass_in_another_clone_does_not_lift_a_crash_that_it_never_saw(toy, clock):
    ours, theirs = toy.project().index, toy.project().index
    clock.days = 1
    measure(theirs, 5.0)
    clock.days = 0
    measure(ours, "crash")
    assert best_us(toy) is None


def test_rows_without_a_sequence_come_before_new_ones(toy, clock):
    clock.days = 1
    measure(toy.project().index, 5.0)
    (path,) = (toy.root / "results" / "trials").iterdir()
    pd.read_parquet(path).drop(columns="sequence").to_parquet(path)
    clock.days = 0
    assert best_us(toy) == 5
    measure(toy.project().index, "crash")
    assert best_us(toy) is None


@pytest.mark.parametrize("changes", [{}, {"protocol": "another"}])
def test_the_last_run_decides_though_its_clock_is_behind(toy, clock, changes):
    measure(toy.project().index, 5.0, "confirm")
    clock.days = -1
    measure(toy.project().index, 8.0, "confirm", **changes)
    assert best_us(toy) == 8


@pytest.mark.parametrize("names", [["pass", "crash"], ["crash", "pass"]])
def test_a_log_from_the_future_hides_no_crash(toy, names):
    for name in names:
        path = toy.folder / f"{name}.csv"
        path.write_text(f"variant,shape,time (us),status\ntiled,S1,5,{name}\n")
        saved = (datetime.now(UTC) + timedelta(days=1 if name == "pass" else -1)).timestamp()
        os.utime(path, (saved, saved))
        assert toy.run("import", str(path), "--gpu", "H100", "--json").json["rows_added"] == 1
    assert best_us(toy, "H100") is None


@pytest.mark.parametrize("gone", ["", "sources", "dependencies", "trials"])
def test_a_run_writes_again_what_git_took_away(toy, monkeypatch, gone):
    monkeypatch.setattr("harness.results.store.ROWS_PER_FILE", 2)
    index, folder = toy.project().index, toy.root / "results"
    listed = index.store.keep_dependencies({"$TILE": "16"})
    rows = [measure(index, 5.0, value=value) for value in (1, 2, 3)]
    shutil.rmtree(folder / gone)
    rows.append(measure(index, 5.0, value=4))
    store = Store(folder)
    assert [digest(store.source_of(row)) for row in store.read("toy")] == [row.candidate for row in rows]
    assert store.dependencies(listed) == {"$TILE": "16"}


def test_a_file_outside_the_folder_keeps_its_source_when_it_vanishes(toy):
    (path := toy.root / "outside.py").write_text(with_knobs(B="1, 2"))
    index = toy.project().index
    shape = index.problem.shapes[0]
    job = Job(index.registry.find(str(path)).render(shape, {}), shape, "screen")
    path.unlink()
    row = index.record(measurement(job, 5.0), "cpu", DEVICE)
    assert digest(index.store.source_of(row)) == row.candidate


def test_a_best_whose_source_is_lost_is_named(toy):
    (toy.problem / "harness.yml").write_text(SETTINGS + "gpus: H100\ndispatch: {n: 'len(data[0])'}\n")
    source = measure(toy.project().index, 5.0).details["source"]
    (toy.root / "results" / "sources" / f"{source}.py").unlink()

    def is_named(*words):
        return any(source in warning for warning in toy.run(*words, "--json").json["warnings"])

    assemble = ("assemble", "--no-verify", "--output", str(toy.folder / "out.py"))
    assert not is_named(*assemble)  # today's text still gives that code
    toy.add("tiled", with_knobs(B="1..9"))
    assert is_named(*assemble) and is_named("submit", "--dry-run", "--force")
