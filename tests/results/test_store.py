"""The results folder, read by our code and by plain pandas."""

import random
import re
import shutil
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from fake_target import with_knobs
from toy import REPOSITORY, python_kernel

from harness.errors import UserError
from harness.records import digest
from harness.results.rows import FORMAT_VERSION, Row
from harness.results.store import Store

COLUMNS = """
    id run time format_version problem shape shape_args reference variant config candidate code target device
    protocol environment stage status latency_us samples_us build_s message submission_id extra sequence
"""
TEXTS = ("", "plain", "µs × 行", "two\nlines\r\n", "\0\x1b[2J", "x" * 5_000)


def random_row(rng: random.Random, number: int) -> Row:
    return Row(**{name: rng.choice(TEXTS) for name in Row._fields})._replace(
        id=f"row {number}",
        time=datetime(2030, 1, 1, tzinfo=UTC) + timedelta(microseconds=number),
        format_version=FORMAT_VERSION,
        problem=rng.choice(["toy", "other"]),
        latency_us=rng.choice([None, rng.random()]),
        samples_us=[rng.random() for _ in range(rng.randrange(4))],
        build_s=rng.choice([None, 0.0, 1.5]),
        submission_id=rng.choice([None, 2**40]),
        sequence=None,
    )


def read_whole(store: Store) -> list[Row]:
    rows = store.read("toy")
    samples = store.samples([row._replace(run="") for row in rows])  # their runs do not name their files
    return [row._replace(samples_us=list(samples[row.id])) for row in rows]


def toy_rows(count: int) -> list[Row]:
    return [random_row(random.Random(number), number)._replace(problem="toy") for number in range(count)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_interleaved_runs_give_back_every_row_once(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("harness.results.store.ROWS_PER_FILE", 5)
    rng, runs, written = random.Random(seed), [Store(tmp_path) for _ in range(3)], []
    for _ in range(30):
        if rng.random() < 0.1:  # one run dies, and another starts
            runs[rng.randrange(3)] = Store(tmp_path)
        batch = [random_row(rng, len(written) + offset) for offset in range(rng.randrange(4))]
        rng.choice(runs).append(batch)
        written += batch
        assert read_whole(Store(tmp_path)) == [row for row in written if row.problem == "toy"]
    table = pd.read_parquet(tmp_path / "trials").sort_values("time")
    assert list(zip(table.id, table.message, strict=True)) == [(row.id, row.message) for row in written]


def test_a_long_run_is_split_into_files(tmp_path):
    store, rows = Store(tmp_path), toy_rows(201)
    for batch in (rows[:199], rows[199:200], rows[200:]):
        store.append(batch)
    assert [len(pd.read_parquet(path)) for path in sorted(store.trials.iterdir())] == [200, 1]


def test_a_copied_file_and_one_saved_again_by_pandas_are_read(tmp_path):
    store, rows = Store(tmp_path), toy_rows(6)
    store.append(rows)
    (path,) = store.trials.iterdir()
    pd.read_parquet(path).iloc[[0, 2, 3, 5]].to_parquet(path)
    shutil.copy(path, path.with_name("copy.parquet"))
    assert read_whole(store) == [rows[index] for index in (0, 2, 3, 5)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda table: table.assign(format_version=FORMAT_VERSION + 1), "upgrade"),
        (lambda table: table.drop(columns="code"), "lacks the column code"),
        (lambda table: table.assign(latency_us="fast"), "wrong type"),
        (lambda table: table.assign(time=None), "time"),
    ],
    ids=["newer", "lacking", "mistyped", "undated"],
)
def test_a_file_that_cannot_be_trusted_is_named(tmp_path, change, expected):
    store = Store(tmp_path)
    store.append(toy_rows(2))
    (path,) = store.trials.iterdir()
    change(pd.read_parquet(path)).to_parquet(path)
    with pytest.raises(UserError, match=expected) as caught:
        store.read("toy")
    assert caught.value.path == path


@pytest.mark.slow
def test_no_flipped_bit_is_read_as_other_rows(tmp_path):
    store, rows = Store(tmp_path), toy_rows(5)
    store.append(rows)
    (path,) = store.trials.iterdir()
    whole, rng, refusals = path.read_bytes(), random.Random(0), 0
    for place in rng.sample(range(len(whole)), 1_500):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << rng.randrange(8)]) + whole[place + 1 :])
        try:
            assert read_whole(store) == rows, place
        except UserError as error:
            refusals += error.path == path
    assert refusals > 300


def test_a_damaged_source_is_not_given_out_and_is_stored_again(tmp_path):
    name = Store(tmp_path).keep_source("TILE = 16\n")
    row = toy_rows(1)[0]._replace(candidate=name, extra="{}")
    (tmp_path / "sources" / f"{name}.py").write_text("TILE = 17\n")
    assert Store(tmp_path).source_of(row) is None
    Store(tmp_path).keep_source("TILE = 16\n")
    assert Store(tmp_path).source_of(row) == "TILE = 16\n"


def test_pandas_gives_every_column_though_the_first_file_holds_only_a_failure(toy, fake):
    toy.add("tiled", with_knobs(A="1, 2"))
    fake.outcome = lambda job: "crash" if job.candidate.config["A"] == 1 else 12.5
    toy.tune("--trials", "1")
    toy.tune("--trials", "1")
    table = pd.read_parquet(toy.root / "results" / "trials").sort_values("time")
    assert list(table.columns) == COLUMNS.split()
    assert table.id.is_unique
    assert (table.run.nunique(), str(table.time.dt.tz)) == (2, "UTC")
    failed, passed = table.iloc[0], table.iloc[1]
    assert (failed.status, failed.message, pd.isna(failed.latency_us)) == ("crash", "a planted crash", True)
    assert (passed.latency_us, list(passed.samples_us), passed.config) == (12.5, [12.5], '{"A": 2}')
    assert (passed["shape"], passed.shape_args) == ("S1", '{"n": 1024, "seed": 3}')


@pytest.fixture
def measured(toy, fake):
    """The sources that a search ran, by hash. Their variant has since been deleted."""
    (toy.variants / "kernel.cpp").write_text("// µs × 行\n#define TILE 8  // tune: 8, 1024\n")
    top = """
        from pathlib import Path
        MODE = "é"  # tune: "é", "longer"
        SOURCE = Path(__file__).with_name("kernel.cpp").read_text()
    """
    toy.add("tiled", python_kernel(top=top))
    fake.outcome = lambda job: 1e4 / job.candidate.config["TILE"] - len(job.candidate.config["MODE"])
    toy.tune(shape="S2")
    shutil.rmtree(toy.variants)
    return {digest(job.candidate.source): job.candidate.source for job in fake.jobs}


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_one_stored_source_gives_back_each_rows_very_file(toy, measured, line_end):
    store = Store(toy.root / "results")
    (path,) = store.sources.iterdir()
    path.write_bytes(path.read_bytes().replace(b"\n", line_end))
    rows = store.read("toy")
    assert {row.candidate: store.source_of(row) for row in rows} == measured
    assert len(measured) == 4
    path.unlink()
    assert store.source_of(rows[0]) is None


def test_the_manuals_examples_run(toy, measured, monkeypatch):
    monkeypatch.chdir(toy.root)
    manual = (REPOSITORY / "docs" / "results.md").read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, {})
    written = (toy.root / "submission.py").read_text(encoding="utf-8")
    assert written in measured.values()
    assert "#define TILE 1024" in written
