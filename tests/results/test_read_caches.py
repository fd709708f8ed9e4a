"""The caches of parsed variants and of the store never change an answer."""

import pytest
from fake_target import with_knobs
from past import Past
from toy import REPOSITORY

from harness.project import Project
from harness.results.store import Store
from harness.variants.registry import Registry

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
    for name in (
        "variants.registry._FEWEST_TO_CACHE",
        "results.store.FEWEST_FILES",
        "results.snapshot.FEWEST_FILES",
    ):
        monkeypatch.setattr(f"harness.{name}", 1)


def facts(registry):
    return [
        (
            one.header,
            one.knobs,
            one.requirements,
            one.reads,
            [rule.text for rule in one.constraints],
            rendered,
        )
        for one in registry.variants()
        for shape in registry.problem.shapes
        for rendered in [one.render(shape, {knob.name: knob.values[-1] for knob in one.knobs})]
    ]


def afresh(project):
    return facts(Registry(project.workspace, project.problem))


def test_the_shipped_variants_come_back_the_same_without_parsing(monkeypatch):
    expected = afresh(Project.open(REPOSITORY, "amd-mxfp4-mm"))
    assert facts(Project.open(REPOSITORY, "amd-mxfp4-mm").registry) == expected
    monkeypatch.delattr("harness.variants.cache.load_variant")
    assert facts(Project.open(REPOSITORY, "amd-mxfp4-mm").registry) == expected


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
    before = facts(toy.project().registry)
    (toy.variants / file).write_text(text)
    assert before != facts(toy.project().registry) == afresh(toy.project())


def test_the_snapshot_follows_files_that_come_change_and_go(toy):
    past = Past(toy)

    def agrees():
        return toy.project().index.rows == Store(toy.root / "results").read("toy")

    for name in ("a", "b", "c"):
        past.write(name)
        for figure in (10.0, 11.0):
            past.add(name, figure)
            assert agrees()
    min((toy.root / "results" / "trials").iterdir()).unlink()
    assert agrees() and len(toy.project().index.rows) == 4


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"stamp": 1'])
def test_a_damaged_cache_is_passed_over(toy, fake, damage):
    toy.add("tiled", with_knobs(A="1..3"))
    toy.tune("--trials", "3")
    expected, cache = toy.run("history", "--json").json, toy.project().workspace.cache()
    saved = [*cache.glob("variants/*.json"), *cache.glob("trials-*.arrow")]
    assert len(saved) == 2
    for path in saved:
        path.write_bytes(damage)
    assert toy.run("history", "--json").json == expected
