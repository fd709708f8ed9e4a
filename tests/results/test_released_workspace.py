"""What users stored with the first release opens whole."""

import io
import json
import subprocess
import tarfile

import pandas as pd
import pyarrow as pa
import pytest
from fake_kernelbot import Board
from toy import REPOSITORY

import harness
from harness.project import Project
from harness.results import store
from harness.results.rows import SCHEMA

RELEASE, PROBLEM = "fd44799", "amd-mxfp4-mm"
BESTS = {  # as that release's own `harness history` gives them
    "S1": ("v004_direct", 5.39, [1, 2, 1, 1, 4]),
    "S2": ("v003_split_k", 10.04, [9, 1, 2, 7, 8, 0]),
    "S3": ("v004_direct", 6.13, [2, 2, 1, 2, 4]),
    "S4": ("v004_direct", 5.85, [2, 2, 1, 2, 4]),
    "S5": ("v005_wgmma", 11.18, [64, 2, 2, 4, 3, False, 1, 4, 8, False]),
    "S6": ("v005_wgmma", 11.11, [64, 3, 2, 4, 2, False, 1, 2, 8, True]),
}


@pytest.fixture
def workspace(tmp_path):
    command = ["git", "archive", RELEASE, "configs", "submissions", "results"]
    archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone that has the commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "old", filter="data")
    return tmp_path / "old"


def test_every_row_and_variant_opens_and_the_bests_are_the_same(workspace):
    projects = [Project.open(workspace, folder.name) for folder in (workspace / "submissions").iterdir()]
    stored = pd.read_parquet(workspace / "results" / "trials")
    assert sorted(row.id for one in projects for row in one.index.rows) == sorted(stored.id)
    assert [one.registry.unreadable() for one in projects] == [{}, {}]
    bests = harness.Session(workspace, PROBLEM).history(device="H100").holders
    assert {(one.evidence, one.version) for one in bests.values()} == {("confirmed", None)}
    found = {
        name: (one.variant, round(one.latency_us, 2), [*one.config.values()]) for name, one in bests.items()
    }
    assert found == BESTS


def test_an_upload_that_it_left_in_the_queue_is_sent_and_stored(workspace, kernelbot):
    problem, source = Project.open(workspace, PROBLEM).problem, "def custom_kernel(data): ...\n"
    kernelbot.boards[PROBLEM] = Board(
        *([case.args for case in cases] for cases in (problem.tests, problem.shapes))
    )
    entry = {
        "key": "20261225-120000-000000-abcdef",
        "url": kernelbot.url,
        "upload": {
            "board": PROBLEM,
            "gpu": "MI355X",
            "mode": "benchmark",
            "source": source,
            "file_name": "a.py",
        },
        "note": {"by": "submit", "problem": PROBLEM, "reference": problem.reference}
        | {"name": "_unlinked/a.py", "serving": {}},
        "listen": False,
        "state": "waiting",
        "not_before": 0.0,
        "sent_at": 0.0,
        "newest_id": 0,
        "submission_id": None,
        "receipt": {},
        "event": {},
        "error": "",
    }
    (queue := workspace / ".harness" / "queue").mkdir(parents=True)
    (queue / f"{entry['key']}.json").write_text(json.dumps(entry))
    (sent,) = harness.Session(workspace, PROBLEM).resume().submissions
    assert (sent.verdict, len(sent.benchmarks), kernelbot.submissions[0].source) == ("passed", 6, source)
    assert len(Project.open(workspace, PROBLEM).index.of_variant("_unlinked/a.py")) == 7


def test_a_column_that_is_added_later_is_blank_in_its_files(workspace):
    path = next((workspace / "results" / "trials").glob("*.parquet"))
    table = store._read_file(path, SCHEMA.append(pa.field("clock_mhz", pa.float64())))
    assert table["clock_mhz"].null_count == len(table) > 0
