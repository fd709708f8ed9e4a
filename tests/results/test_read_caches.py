"""The caches of parsed variants and of the store never change an answer."""

import os
import random
import subprocess
import sys

import pytest
from fake_target import with_knobs
from past import Past
from toy import REPOSITORY

from harness.disk_cache import DiskCache
from harness.project import Project
from harness.results.store import Store
from harness.variants.variant import load_variant

KERNEL = """\
# Constraint: n % TILE == 0
from pathlib import Path
import _shared

SCALE = 1.0  # tune S2: 0.5, 2
SOURCE = Path(__file__).with_name("kernel.cu").read_text()
custom_kernel = print
"""


@pytest.fixture(autouse=True)
def cache_everything(monkeypatch, tmp_path):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "build cache"))
    monkeypatch.setattr("harness.disk_cache.FEWEST_FILES", 1)


def facts(project, variants=None):
    return [
        (
            one.header,
            one.knobs,
            one.requirements,
            one.reads,
            [rule.text for rule in one.constraints],
            rendered,
        )
        for one in variants or project.registry.variants()
        for shape in project.problem.shapes
        for rendered in [one.render(shape, {knob.name: knob.values[-1] for knob in one.knobs})]
    ]


def afresh(project):
    return facts(project, [load_variant(*pair, project.problem) for pair in project.registry.paths.items()])


def test_the_shipped_variants_come_back_the_same_without_parsing(monkeypatch):
    expected = afresh(Project.open(REPOSITORY, "amd-mxfp4-mm"))
    assert facts(Project.open(REPOSITORY, "amd-mxfp4-mm")) == expected
    monkeypatch.delattr("harness.variants.cache.load_variant")
    assert facts(Project.open(REPOSITORY, "amd-mxfp4-mm")) == expected


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("tiled.py", KERNEL.replace("1.0", "2.0")),
        ("kernel.cu", '#include "late.h"\n#define TILE 4  // tune: 1..8\n'),
        ("late.h", "int late;\n"),
        ("_shared.py", "SHARED = 1\n"),
    ],
)
def test_a_file_that_changes_or_appears_is_noticed(toy, file, text):
    toy.add("tiled", KERNEL)
    (toy.variants / "kernel.cu").write_text('#include "late.h"\n#define TILE 2  // tune: 1..8\n')
    before = facts(toy.project())
    (toy.variants / file).write_text(text)
    assert before != facts(toy.project()) == afresh(toy.project())


@pytest.mark.parametrize("seed", range(3))
def test_the_remembered_rows_follow_files_that_come_change_and_go(toy, monkeypatch, seed):
    monkeypatch.setattr("harness.results.store._FILES_PER_PACK", 3)
    past, rng, trials = Past(toy), random.Random(seed), toy.root / "results" / "trials"
    past.write("a")
    for figure in range(1, 30):
        if rng.random() < 0.5:
            past.index.store.start_run()
        past.add("a", float(figure))
        if rng.random() < 0.2:
            rng.choice(sorted(trials.iterdir())).unlink()
            past.write("a")
        assert toy.project().index.rows == Store(trials.parent).read("toy")


@pytest.mark.parametrize(
    "damage",
    [lambda saved: b"", lambda saved: saved[:-9], lambda saved: saved.replace(b"tiled", b"tolod")],
    ids=["empty", "cut", "altered"],
)
def test_a_damaged_cache_is_passed_over(toy, fake, damage):
    toy.add("tiled", with_knobs(A="1..3"))
    toy.tune("--trials", "3")
    expected = toy.run("history", "--json").json
    saved = list(toy.project().workspace.cache().glob("memos/*"))
    assert len(saved) >= 4  # the variant, its outline, the rows and the figures
    for path in saved:
        path.write_bytes(damage(path.read_bytes()))
    assert toy.run("history", "--json").json == expected


def test_an_entry_that_would_run_code_is_passed_over(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    cache = DiskCache(tmp_path / "cache")
    cache.put("plain", [1])
    cache.put("planted", [MakesAFolder()])
    assert [cache.get(key, list) for key in ("plain", "planted")] == [[1], None]
    assert not (tmp_path / "made").exists()


@pytest.mark.slow
@pytest.mark.parametrize("rows", [0, 1])
def test_reading_the_store_does_not_wait_for_pandas(toy, rows):
    past = Past(toy)
    past.write("a")
    for _ in range(rows):
        past.add("a", 10.0)
    script = "import sys, harness; harness.Session(sys.argv[1]).history(); assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, toy.root], cwd=REPOSITORY, check=True)
