"""What users stored with each release opens whole. `released/record.py` has a release write its workspace."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import harness
from harness.project import Project
from harness.records import digest
from harness.results import store
from harness.results.rows import SCHEMA

RELEASED = Path(__file__).parent / "released"
# How today's answer is meant to differ from the release's own, by release, device and shape.
CHANGED = {
    # CHANGELOG.md: every measured version competes.
    ("fd44799", "Fake CPU", "S1"): {"config": {"A": 2}, "version": "771efdc70d98d3c7", "latency_us": 15.97},
    # CHANGELOG.md: imported figures from the judge rank with submitted ones.
    ("fd44799", "MI355X", "S2"): {
        "variant": "v002_sleepy",
        "config": {"MS": 1},
        "evidence": "imported",
        "latency_us": 41.0,
    },
    # The same best, without the round that a busy host slowed.
    ("fd44799", "AMD EPYC", "S1"): {"latency_us": 10.97},
}


@pytest.fixture(params=sorted(path.stem for path in RELEASED.glob("*.json")))
def workspace(request, tmp_path):
    return shutil.copytree(RELEASED / request.param, tmp_path / request.param)


def assert_bests_are_kept(workspace, devices=("AMD EPYC", "Fake CPU", "MI355X")):
    reported = json.loads((RELEASED / f"{workspace.name}.json").read_text())
    for device in devices:
        bests = harness.Session(workspace).history(device=device).holders
        assert bests.keys() == reported[device].keys()
        for shape, best in bests.items():
            then = {"version": None, **reported[device][shape]}
            then |= CHANGED.get((workspace.name, device, shape), {})
            assert best.latency_us == pytest.approx(then["latency_us"], rel=0.001)
            for field in ("variant", "version", "config", "evidence", "protocol"):
                assert getattr(best, field) == then[field], (device, shape, field)


def test_every_row_variant_and_measured_file_opens(workspace):
    stored = pd.read_parquet(workspace / "results" / "trials")
    project = Project.open(workspace, None)
    assert sorted(row.id for row in project.index.rows) == sorted(stored.id)
    assert project.registry.unreadable() == {}
    for row in project.index.rows:
        assert project.registry.has(row.variant) and project.index.applies(row)
        assert not row.candidate or digest(project.index.store.source_of(row)) == row.candidate


def test_the_bests_are_those_that_the_release_reported(workspace):
    assert_bests_are_kept(workspace)
    assert_bests_are_kept(workspace)  # now with whatever the first reading left on disk


def test_reading_changes_no_stored_file(workspace):
    assert_bests_are_kept(workspace)
    for path in (path for path in (RELEASED / workspace.name).rglob("*") if path.is_file()):
        assert (workspace / path.relative_to(RELEASED / workspace.name)).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("workspace", ["a065ff4"], indirect=True)
def test_a_retirement_is_all_that_keeps_the_fastest_variant_out(workspace):
    session = harness.Session(workspace)
    session.retire("v006_retired", undo=True)
    assert session.history(device="Fake CPU").holders["S1"].variant == "v006_retired"


def test_an_upload_that_it_left_in_the_queue_is_sent_and_stored(workspace, kernelbot):
    (path,) = (workspace / ".harness" / "queue").glob("*.json")
    entry = json.loads(path.read_text())
    path.write_text(json.dumps({**entry, "url": kernelbot.url, "not_before": 0.0}))
    kernelbot.measure = lambda source, case: 5.0
    (sent,) = harness.Session(workspace).resume().submissions
    assert (sent.verdict, kernelbot.submissions[0].source) == ("passed", entry["upload"]["source"])
    bests = harness.Session(workspace).history(device="MI355X").holders.values()
    assert [(best.variant, best.latency_us) for best in bests] == [("v005_fused", 5.0)] * 2
    assert_bests_are_kept(workspace, ("AMD EPYC", "Fake CPU"))


def test_a_column_that_is_added_later_is_blank_in_its_files(workspace):
    path = next((workspace / "results" / "trials").glob("*.parquet"))
    _, table = store._read_file(path, SCHEMA.append(pa.field("clock_mhz", pa.float64())))
    assert table["clock_mhz"].null_count == len(table) > 0
