"""The figures that a large history keeps between commands never change its answer."""

import shutil

import pytest
from past import Past

from harness.history import tallies


@pytest.fixture
def past(toy, monkeypatch):
    monkeypatch.setattr("harness.disk_cache.FEWEST_FILES", 1)
    past = Past(toy)
    for name, figure in {"a": 10.0, "b": 12.0}.items():
        past.write(name, "# Base: none")
        past.add(name, figure)
        past.add(name, figure + 5, A=2, stage="screen")
    return past


CHANGES = {
    "a new row": lambda toy, past: past.add("b", 8.0, A=3),
    "an edit": lambda toy, past: past.write("b", "EDITED = 1"),
    "a retirement": lambda toy, past: toy.run("retire", "b"),
    "a deletion": lambda toy, past: (toy.variants / "b.py").unlink(),
    "a rename": lambda toy, past: (toy.variants / "b.py").rename(toy.variants / "c.py"),
    "its code fails elsewhere": lambda toy, past: past.add("b", "wrong", variant="a", device="Other"),
    "a run is forgotten": lambda toy, past: min((toy.root / "results" / "trials").iterdir()).unlink(),
    "a new reference": lambda toy, past: (toy.problem / "reference.py").write_text(
        (toy.problem / "reference.py").read_text() + "CHANGED = 1\n"
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_every_change_is_noticed(toy, past, change):
    before = toy.run("history", "--json").json
    CHANGES[change](toy, past)
    after = toy.run("history", "--json").json
    shutil.rmtree(toy.env["HARNESS_CACHE"])
    assert before["variants"] != after["variants"] and after == toy.run("history", "--json").json


@pytest.fixture
def tallied(monkeypatch):
    names, whole = [], tallies.tally
    monkeypatch.setattr(tallies, "tally", lambda *args: names.append(args[2]) or whole(*args))
    return names


def test_only_the_variant_that_changed_is_worked_out_again(toy, past, tallied):
    past.write("c", "# Base: none")
    toy.run("history")
    past.add("c", 8.0)
    tallied.clear()
    assert toy.run("history", "--json").json["holders"]["S1"]["variant"] == "c"
    assert tallied == ["c"]


def test_files_that_git_writes_again_are_not_worked_out_again(toy, past, tallied):
    before = toy.run("history", "--json").json["holders"]
    for path in (*toy.variants.iterdir(), *(toy.root / "results" / "trials").iterdir()):
        content = path.read_bytes()
        path.unlink()
        path.write_bytes(content)
    assert toy.run("history", "--json").json["holders"] == before
    assert tallied == ["a", "b"]
