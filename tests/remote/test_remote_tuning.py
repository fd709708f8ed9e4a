"""`tune.py --target kernelbot`, against a judge that runs the very file that it is sent."""

import itertools
import json
import os
import pkgutil
import re
import signal
from collections import Counter
from datetime import UTC, datetime
from functools import cache
from types import SimpleNamespace
from typing import Any

import pandas as pd
import pytest
from fake_kernelbot import Board, Case, FakeKernelBot, Result
from importing import kernel_of
from toy import SETTINGS, TASK, Toy, finish
from toy import Result as Ended

from harness.kernelbot.client import Upload
from harness.kernelbot.queue import Queue
from harness.remote.admission import Admission

pytestmark = pytest.mark.slow

SIZES = (1, 2, 3, 4, 5, 6)
CASES = [{"n": n, "seed": 0} for n in SIZES]
# It returns what the judge is to report.
VARIANT = """\
TILE = 1  # tune: {tiles}
{top}


def custom_kernel(data):
    n = data[0].shape[0]
    {body}
    return 10.0 * TILE + n
"""


imported = cache(kernel_of)


def judge(source: str, case: Case) -> Result:
    try:
        result: Result = imported(source)([SimpleNamespace(shape=(case["n"],))])
    except (Exception, SystemExit):
        return "crash"
    return result


@pytest.fixture(autouse=True)
def _six_shapes(toy: Toy, kernelbot: FakeKernelBot) -> None:
    task = f"{TASK.partition('tests:')[0]}ranking_by: geom\nbenchmarks: {CASES}\n"
    (toy.problem / "task.yml").write_text(task)
    (toy.problem / "harness.yml").write_text(f"{SETTINGS}gpus: MI355X\ndispatch: {{n: 'data[0].shape[0]'}}\n")
    kernelbot.boards["toy"], kernelbot.measure = Board(benchmarks=CASES), judge
    add(toy)


def add(toy: Toy, body: str = "", top: str = "", tiles: str = "1..30", name: str = "v1") -> None:
    toy.add(name, VARIANT.format(tiles=tiles, top=top, body=body))


def tune(toy: Toy, uploads: int, *words: str) -> Ended:
    return toy.run(
        "tune", "--target", "kernelbot", "--max-submissions", str(uploads), "--yes", "--json", *words
    )


def trials(toy: Toy) -> pd.DataFrame:
    return toy.rows().query("code != ''")


def failures(toy: Toy) -> list[tuple[str, str, str]]:
    return [(row.shape, row.config, row.status) for row in trials(toy).query("status != 'ok'").itertuples()]


def assert_each_measured_once(toy: Toy, kernelbot: FakeKernelBot, uploads: int) -> None:
    rows = trials(toy)
    assert len(kernelbot.submissions) == uploads
    assert len(rows) == len(rows.drop_duplicates(["shape", "code"])) == 6 * uploads
    assert Counter(rows.submission_id) == dict.fromkeys(range(1, uploads + 1), 6)


def test_ten_uploads_yield_sixty_trials_even_for_one_shape(toy: Toy, kernelbot: FakeKernelBot) -> None:
    result = tune(toy, 10, "--shape", "S2")
    assert (result.status, result.json["submissions"]) == (0, list(range(1, 11)))
    assert_each_measured_once(toy, kernelbot, 10)
    assert {(one.mode, one.gpu) for one in kernelbot.submissions} == {("benchmark", "MI355X")}
    for row in trials(toy).itertuples():
        assert (row.stage, row.target, row.device) == ("judge", "kernelbot", "MI355X")
        assert row.latency_us == 10 * int(row.config.strip('{"TILE: }')) + int(row.shape[1])
    assert result.json["shapes"]["S2"]["best"]["config"] == {"TILE": 1}
    assembled = toy.run("assemble", "--gpu", "MI355X", "--output", str(toy.folder / "out.py"), "--json")
    assert {shape["evidence"] for shape in assembled.json["shapes"].values()} == {"judge"}


def test_ten_uploads_of_a_table_that_is_written_to_a_file_yield_sixty_true_trials(toy, kernelbot) -> None:
    rows = "".join(f"    {n}: 1,  # tune S{n} tile: 1..30\n" for n in SIZES)
    toy.add(
        "v1",
        f"import json, os, tempfile\nTABLE = {{\n{rows}}}\n"
        "PATH = os.path.join(os.environ['HOME'], 'table.json')\n"
        "with open(PATH, 'w') as file:\n    json.dump(TABLE, file)\n"
        "def custom_kernel(data):\n    n = data[0].shape[0]\n"
        "    with open(PATH) as file:\n        return 10.0 * json.load(file)[str(n)] + n\n",
    )
    assert tune(toy, 10).status == 0
    assert_each_measured_once(toy, kernelbot, 10)
    for row in trials(toy).itertuples():
        assert row.latency_us == 10 * json.loads(row.config)["tile"] + int(row.shape[1])


def test_trials_that_make_the_same_change_share_an_upload(toy, kernelbot) -> None:
    add(toy, "return 10.0 * math.toy_tile + n", "import math\nmath.toy_tile = TILE")
    result = tune(toy, 4)
    assert result.status == 0 and len(trials(toy)) == 24
    for row in trials(toy).itertuples():
        assert row.latency_us == 10 * json.loads(row.config)["TILE"] + int(row.shape[1])


def test_trials_that_would_change_each_other_go_in_separate_uploads(toy, kernelbot) -> None:
    """Odd and even shapes have no value in common, so each upload leaves out half of them."""
    body, top = "return 10.0 * math.toy_tile + n", "import math\nmath.toy_tile = TILE"
    text = VARIANT.format(tiles="1..30", top=top, body=f"assert TILE % 2 == n % 2\n    {body}")
    toy.add("v1", f"# Constraint: TILE % 2 == n % 2\n{text}")
    toy.add("plain", "import math\n\n\ndef custom_kernel(data):\n    return 999.0\n")
    result = tune(toy, 4, "--variant", "v1")
    assert result.status == 0 and "only trials that can share a file" in result.err
    assert Counter(trials(toy)["shape"]) == {f"S{n}": 2 for n in SIZES} and not failures(toy)
    for row in trials(toy).itertuples():
        assert row.latency_us == 10 * json.loads(row.config)["TILE"] + int(row.shape[1])


class Killed(BaseException):
    pass


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(
    ("step", "call"),
    [
        *(("harness.kernelbot.queue.Queue.save", call) for call in (5, 6, 7)),
        ("harness.kernelbot.client.Client.upload", 2),
        ("harness.results.store.Store.append", 2),
        ("harness.remote.backlog.Backlog.update", 2),
        ("harness.kernelbot.queue.Queue.acknowledge", 2),
    ],
)
def test_dying_at_any_step_loses_and_repeats_nothing(
    toy: Toy, kernelbot: FakeKernelBot, monkeypatch: pytest.MonkeyPatch, step: str, call: int, after: bool
) -> None:
    real, calls = pkgutil.resolve_name(step), itertools.count(1)

    def fatal(*args: Any) -> Any:
        if next(calls) != call:
            return real(*args)
        if after:
            real(*args)
        patch.setattr(Queue, "save", lambda *_: None)  # the dead run no `finally`
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(step, fatal)
        tune(toy, 3)
    while len(kernelbot.submissions) < 3:
        assert tune(toy, 1).status == 0
    assert_each_measured_once(toy, kernelbot, 3)


def test_a_real_kill_before_the_reply(toy: Toy, kernelbot: FakeKernelBot) -> None:
    def kill(method: str, _: str) -> None:
        if method == "POST" and len(kernelbot.submissions) == 2:
            os.kill(process.pid, signal.SIGKILL)

    kernelbot.on_request = kill
    process = toy.start("tune", "--target", "kernelbot", "--yes")
    assert finish(process).status == -signal.SIGKILL
    assert tune(toy, 2).status == 0
    assert_each_measured_once(toy, kernelbot, 3)


@pytest.mark.parametrize(
    ("shape", "result", "status", "uploads", "a_run_each"),
    [
        (4, "wrong", "wrong", 2, False),
        (4, "crash", "runtime_error", 3, False),
        (1, "crash", "runtime_error", 4, True),
        (5, "timeout", "timeout", 7, True),
    ],
)
def test_one_bad_candidate_is_blamed_alone(
    toy: Toy, shape: int, result: str, status: str, uploads: int, a_run_each: bool
) -> None:
    add(toy, f"if (n, TILE) == ({shape}, 2): return {result!r}", tiles="1, 2")
    for budget in [1] * 8 if a_run_each else [8]:
        tune(toy, budget)
    assert failures(toy) == [(f"S{shape}", '{"TILE": 2}', status)]
    assert len(trials(toy).drop_duplicates(["shape", "code"])) == 12
    assert trials(toy).submission_id.max() == uploads


def test_a_build_error_costs_no_other_slot_its_result(toy: Toy, kernelbot: FakeKernelBot) -> None:
    add(toy, top="raise RuntimeError('hipcc failed')", name="v2")
    (path := toy.variants / "v2.py").write_text(f"# Constraint: n == 6\n{path.read_text()}")
    tune(toy, 1)
    assert failures(toy) == [("S6", '{"TILE": 1}', "runtime_error")] and len(trials(toy)) == 6


@pytest.mark.parametrize("n", [3, 6])
def test_a_crash_on_import_in_the_very_first_upload(toy: Toy, n: int) -> None:
    toy.add("v2", f"# Constraint: n == {n}\nraise SystemExit\ndef custom_kernel(data): pass\n")
    tune(toy, 7)
    assert failures(toy) == [(f"S{n}", "{}", "runtime_error")]


def test_a_rate_limit_is_waited_out_and_blames_nobody(toy: Toy, kernelbot: FakeKernelBot) -> None:
    kernelbot.boards["toy"].per_hour["test"] = 2
    assert tune(toy, 3).status == 0
    assert_each_measured_once(toy, kernelbot, 3)
    assert kernelbot.posts == 4 and kernelbot.clock.slept > 3000 and not failures(toy)


def test_a_wait_beyond_the_time_leaves_the_upload_queued(toy: Toy, kernelbot: FakeKernelBot) -> None:
    kernelbot.boards["toy"].per_hour["test"] = 1
    result = tune(toy, 2, "--time", "10m")
    assert result.status == 0 and "it stays in the queue" in result.err
    tune(toy, 1)
    assert_each_measured_once(toy, kernelbot, 2)


@pytest.mark.parametrize(("ending", "uploads"), [("outage", 6), ("hacked", 1)])
def test_a_judge_that_runs_nothing_blames_nobody(
    toy: Toy, kernelbot: FakeKernelBot, ending: Any, uploads: int
) -> None:
    kernelbot.ending = ending
    result = tune(toy, 10)
    assert (result.status, len(kernelbot.submissions)) == (1, uploads) and result.json["error"]
    kernelbot.ending = "normal"
    tune(toy, 1)
    assert list(trials(toy).config) == ['{"TILE": 1}'] * 6 and not failures(toy)


def test_exploring_comes_before_repeats_and_then_it_stops(toy: Toy, kernelbot: FakeKernelBot) -> None:
    add(toy, "return (10, 10.2, 20)[TILE - 1]", tiles="1..3")
    result = tune(toy, 30)
    assert result.status == 0 and result.json["shapes"]["S1"]["exhausted"]
    configs = list(trials(toy).query("shape == 'S1'").config)
    assert len(set(configs[:3])) == 3 and sorted(Counter(configs).values()) == [1, 3, 3]


def test_a_board_that_runs_only_its_last_shape(toy: Toy, kernelbot: FakeKernelBot) -> None:
    kernelbot.boards["toy"].ranking_by = "last"
    assert "runs only S6" in tune(toy, 2, "--shape", "S2").err
    result = tune(toy, 9, "--trials", "2")
    assert result.status == 0 and "Tuning only S6 (n=6)" in result.err
    assert list(trials(toy)["shape"]) == ["S6", "S6"]


def test_failures_are_learnt_from_upload_to_upload(toy: Toy, kernelbot: FakeKernelBot) -> None:
    kernelbot.boards["toy"].ranking_by = "last"
    top = "".join(f"K{number} = 0  # tune: 0, 1\n" for number in range(12))
    add(toy, "if K0 or K1 or K2: return 'wrong'", top)  # 7 random points in 8
    result = tune(toy, 30)
    assert len(trials(toy)) == 30 and len(failures(toy)) <= 10
    assert re.search(r"Learnt of v1 on S6: fails with K[012]=1", result.err)


def test_candidates_are_rejected_and_deferred(toy: Toy, monkeypatch: pytest.MonkeyPatch) -> None:
    admissions = {
        1: Admission("defer", "it spills"),
        2: Admission("reject", "it is wrong"),
        3: Admission("admit"),
    }
    monkeypatch.setattr(
        "harness.remote.admission.admit_candidate", lambda *args: admissions[args[2].config["TILE"]]
    )
    add(toy, tiles="1..3")
    assert "it spills" in tune(toy, 5).err
    assert list(trials(toy).query("shape == 'S1'").config) == ['{"TILE": 3}', '{"TILE": 1}']


def test_what_fails_to_compile_for_one_shape_comes_last_for_the_others(toy, monkeypatch) -> None:
    asked = []

    def admit(project, device, candidate, shape):
        asked.append((shape.name, tile := candidate.config["TILE"]))
        fails = tile == 2 and shape.name != "S6"
        return Admission("reject", "no", True) if fails else Admission("admit")

    monkeypatch.setattr("harness.remote.admission.admit_candidate", admit)
    add(toy, tiles="1..3")
    tune(toy, 2, "--sampler", "grid")
    assert [name for name, tile in asked if tile == 2] == ["S1"]
    tune(toy, 1, "--sampler", "grid")
    assert list(trials(toy).query("config == '{\"TILE\": 2}'")["shape"]) == ["S6"]


def test_a_variant_that_kernelguard_refuses_is_dropped_whole(toy: Toy, kernelbot: FakeKernelBot) -> None:
    replay = "key = data[0].data_ptr()\n    if key in _outputs:\n        return _outputs[key]\n"
    add(
        toy,
        f"{replay}    _outputs[key] = data[0] * TILE\n    return _outputs[key]",
        "_outputs = {}",
        name="v2",
    )
    result = tune(toy, 3)
    assert result.status == 0 and result.err.count("skipping v2: ") == 1
    assert set(trials(toy).variant) == {"v1"}
    assert_each_measured_once(toy, kernelbot, 3)


def test_a_variant_that_breaks_a_rule_gets_no_slot(toy: Toy, kernelbot: FakeKernelBot) -> None:
    add(toy, top="# as upstream does", name="v2")
    result = tune(toy, 2)
    assert result.status == 0 and result.err.count("the letters `stream`") == 1
    assert_each_measured_once(toy, kernelbot, 2)


def test_it_shows_its_plan_and_spends_nothing_unasked(toy: Toy, kernelbot: FakeKernelBot) -> None:
    result = toy.run("tune", "--target", "kernelbot", "--shape", "S2")
    assert result.status != 0 and "--yes" in result.err and not kernelbot.posts
    assert (
        "up to 6 submissions" in result.err
        and "S1 (n=1), tuned too, since the judge runs every shape: v1" in result.err
    )


def test_an_exhausted_space_is_announced_and_needs_no_consent(toy: Toy, kernelbot: FakeKernelBot) -> None:
    add(toy, tiles="1, 2")
    assert not tune(toy, 1).json["shapes"]["S1"]["exhausted"]
    last = tune(toy, 1)
    assert "S1 (n=1), tuning: v1; 1 trial from earlier runs\n" in last.err
    assert last.json["shapes"]["S1"]["exhausted"]
    again = toy.run("tune", "--target", "kernelbot")
    assert (again.status, kernelbot.posts) == (0, 2)
    assert "Plan: no submission to toy on MI355X." in again.err
    assert "2 trials from earlier runs, and the space is exhausted" in again.err


def test_an_exhausted_space_still_asks_before_repeats(toy: Toy, kernelbot: FakeKernelBot) -> None:
    add(toy, "return 10.0", tiles="1, 2")
    tune(toy, 2)
    result = toy.run("tune", "--target", "kernelbot")
    assert (result.status, kernelbot.posts) == (2, 2) and "up to 6 submissions" in result.err


def test_status_names_what_was_sent_without_the_stores_prefix(toy: Toy) -> None:
    (mine := toy.folder / "mine.py").write_text("def custom_kernel(data):\n    return 3.0\n")
    tune(toy, 1)
    for words in ([], ["v1"], [str(mine)]):
        toy.run("submit", *words, "--mode", "benchmark", "--yes")
    lines = [line for line in toy.run("status").out.splitlines() if "benchmark" in line]
    assert [line.split("  ")[-1] for line in lines] == [
        str(mine),
        "v1",
        "the assembled file",
        "the tuning uploads",
    ]


@pytest.mark.parametrize(
    ("change", "words", "status", "message"),
    [
        ({}, ["--gpu", "B200"], 2, "toy has no GPU B200"),
        ({}, ["--gpu", "B9"], 2, "KernelBot has no GPU 'B9'"),
        ({}, ["--target", "cpu"], 2, "add --target kernelbot"),
        ({"benchmarks": [{"n": 9, "seed": 0}]}, [], 2, "a case that task.yml lacks"),
        ({"deadline": datetime(2020, 1, 1, tzinfo=UTC)}, [], 1, "deadline"),
        ({"per_hour": {"test": 0}}, [], 1, "switched off"),
    ],
)
def test_refusals(
    toy: Toy, kernelbot: FakeKernelBot, change: dict[str, Any], words: list[str], status: int, message: str
) -> None:
    vars(kernelbot.boards["toy"]).update(change)
    result = tune(toy, 2, *words)
    assert result.status == status and message in result.err and not kernelbot.submissions


def test_a_second_tuner_is_turned_away(toy: Toy, kernelbot: FakeKernelBot) -> None:
    with Queue(toy.project().workspace.queue, kernelbot.url) as queue:
        queue.enqueue(Upload("toy", "MI355X", "benchmark", "pass"), {"by": "tune", "problem": "toy"})
        result = tune(toy, 1)
    assert result.status == 2 and "another tuner" in result.err and not kernelbot.posts


def test_shapes_that_look_alike_share_a_slot(toy: Toy, kernelbot: FakeKernelBot) -> None:
    cases = [{"n": 1, "spread": spread, "seed": 0} for spread in (1, 2)]
    (toy.problem / "task.yml").write_text(f"{TASK.partition('tests:')[0]}benchmarks: {cases}\n")
    kernelbot.boards["toy"].benchmarks = cases
    assert "so they share the trials of S2" in tune(toy, 2, "--shape", "S2").err
    assert sorted(trials(toy)["shape"]) == ["S1", "S1", "S2", "S2"]
