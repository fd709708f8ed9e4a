from pathlib import Path

import pytest
from hypothesis import given
from variant_files import MEGABYTE, PROBLEM, S1, S2, SAVED_AS, fuzz, outcome, refusal, soup, write

from harness.errors import UserError
from harness.problems.folder import find_problem, load_problem, select_shapes
from harness.problems.yaml_file import read_yaml
from harness.records import Problem, Timing
from harness.workspace import Workspace

TASK = """\
files:
    - {"name": "submission.py", "source": "@SUBMISSION@"}
    - {"name": "reference.py", "source": "reference.py"}
    - {"name": "eval.py", "source": "../eval.py"}
tests:
    - {m: 1, seed: 1}
benchmarks:
    - {m: 4, seed: 2}
    - {m: [8, 16], dtype: half}
"""
SETTINGS = """\
leaderboard: board
gpus: [MI355X, B200]
baseline: v001
timing:
    flush: random
    samples: 50
published_us:
    vendor: {S1: 8, S2: 20.5}
"""
FILES = {"task.yml": TASK, "reference.py": "def generate_input(m):\n    return m\n", "../eval.py": "x = 1\n"}


def problem_in(folder, **changed):
    files = FILES | {name.replace("_", "."): text for name, text in changed.items()}
    write(folder / "toy", files)
    return load_problem(folder / "toy")


def test_an_upstream_folder_needs_no_settings(tmp_path):
    problem = problem_in(tmp_path)
    assert [(case.name, case.args) for case in problem.tests + problem.shapes] == [
        ("T1", {"m": 1, "seed": 1}),
        ("S1", {"m": 4, "seed": 2}),
        ("S2", {"m": [8, 16], "dtype": "half"}),
    ]
    assert list(problem.files) == ["reference.py", "eval.py"]
    assert (problem.leaderboard, problem.gpus, problem.timing, problem.baseline) == (
        "toy",
        (),
        Timing(),
        None,
    )


def test_without_a_file_list_the_folder_is_the_list(tmp_path):
    problem = problem_in(tmp_path, task_yml="benchmarks: [{m: 1}]", task_py="", submission_py="")
    assert list(problem.files) == ["reference.py", "task.py"]


def test_settings(tmp_path):
    problem = problem_in(tmp_path, harness_yml=SETTINGS)
    assert (problem.leaderboard, problem.gpus, problem.baseline) == ("board", ("MI355X", "B200"), "v001")
    assert problem.timing == Timing("random", 256, 50)
    assert problem.published_us == {"vendor": {"S1": 8, "S2": 20.5}}
    assert problem_in(tmp_path, harness_yml="gpus: MI355X").gpus == ("MI355X",)


def test_a_tab_is_four_columns(tmp_path):
    settings = "timing:\n\tflush: Random\n    samples:\u00a09\n"
    assert problem_in(tmp_path, harness_yml=settings).timing == Timing("random", 256, 9)
    error = refusal(lambda: problem_in(tmp_path, harness_yml=settings.replace("    ", "  ")))
    assert error.line == 3 and "indent with spaces" in error.cause


def test_the_shipped_problems_load():
    tasks = list(Path(__file__).parents[2].glob("configs/*/task.yml"))
    assert tasks and all(load_problem(task.parent).tests for task in tasks)


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_read_the_same_however_they_were_saved(tmp_path, form):
    clean = problem_in(tmp_path, harness_yml=SETTINGS)
    for name in ("task.yml", "harness.yml", "reference.py"):
        path = tmp_path / "toy" / name
        path.write_bytes(SAVED_AS[form](path.read_text()))
    assert vars(load_problem(tmp_path / "toy")) | {"files": None} == vars(clean) | {"files": None}


def test_the_reference_hash_follows_only_what_decides_correctness(tmp_path):
    plain = problem_in(tmp_path).reference
    assert problem_in(tmp_path, reference_py="# why\n" + FILES["reference.py"]).reference == plain
    assert problem_in(tmp_path, task_yml=TASK + "    - {m: 99}\n").reference == plain
    assert problem_in(tmp_path, reference_py=FILES["reference.py"] + "TOLERANCE = 1").reference != plain


@pytest.mark.parametrize(
    ("name", "text", "line", "words"),
    [
        ("task.yml", "", 1, "at least one case"),
        ("task.yml", "- a", 1, "must be a mapping"),
        ("task.yml", TASK + "    - {m: 1\n", 11, "from line 10"),
        ("task.yml", TASK + "    - {m:1}\n", 10, "write `name: value`"),
        ("task.yml", TASK + "    - 5\n", 10, "must be a mapping"),
        ("task.yml", TASK + "tests: []\n", 10, "appears twice; keep one"),
        ("task.yml", TASK + "a: \x07\n", 10, "control character"),
        ("task.yml", TASK.replace("tests", "test"), 5, "did you mean `tests`"),
        ("task.yml", TASK.replace("../eval", "gone"), 4, "does not exist"),
        ("task.yml", TASK.replace('"eval.py"', '"../x.py"'), 4, "plain file name"),
        ("task.yml", TASK.replace('"name": "reference', '"name": "other'), 1, "needs a reference.py"),
        ("reference.py", "\ndef f(:", 2, "not valid Python"),
        ("harness.yaml", SETTINGS, None, "name it harness.yml"),
        ("harness.yml", "\ngpu: [B200]", 2, "did you mean `gpus`"),
        ("harness.yml", "timing: 3", 1, "must be a mapping"),
        ("harness.yml", "timing:\n  flush: cold", 2, "fill or random"),
        ("harness.yml", "timing:\n  flush:\n", 2, "it must be text"),
        ("harness.yml", "timing:\n  samples: 1", 2, "at least 3"),
        ("harness.yml", "timing:\n  flush_mib: 64,000", 2, "whole number"),
        ("harness.yml", "published_us:\n  a:\n    S7: 1", 3, "unknown key `S7`"),
        ("harness.yml", "published_us:\n  a:\n    S1: .nan", 3, "positive number"),
        ("harness.yml", "deadline: true", 1, "must read like"),
        ("harness.yml", "floor:\n  not_needed: [yes]", 2, "a place in the input"),
        ("harness.yml", "floor:\n  operations: true", 2, "must be a number"),
        ("harness.yml", "baseline: 2026-13-45", None, "quote it"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_errors_name_the_place_and_the_remedy(tmp_path, name, text, line, words):
    error = refusal(lambda: problem_in(tmp_path, **{name: text}))
    assert (error.path.name, error.line) == (name, line)
    assert words in error.cause


def test_a_problem_in_one_file_need_not_be_named_once_it_has_variants(tmp_path):
    text = "SHAPES = [dict(n=1)]\ndef inputs(n):\n    return n,\ndef twice(x):\n    return 2 * x\n"
    write(tmp_path, {"twice.py": text, "submissions/twice/fast.py": "", "submissions/gone/fast.py": ""})
    assert find_problem(Workspace(tmp_path), None).name == "twice"


def test_choosing_the_problem(tmp_path, monkeypatch):
    workspace = Workspace(tmp_path)
    assert "holds no problem" in refusal(lambda: find_problem(workspace, None)).cause
    write(workspace.configs / "a", FILES)
    assert find_problem(workspace, None).name == "a"
    write(tmp_path / "elsewhere/c", FILES | {"../../configs/eval.py": ""})
    (workspace.configs / "b").symlink_to(tmp_path / "elsewhere/c")
    assert "(a, b); pass --problem" in refusal(lambda: find_problem(workspace, None)).cause
    write(workspace.configs, {"harness.yml": "problem: b"})
    assert [find_problem(workspace, wanted).name for wanted in (None, "a")] == ["b", "a"]
    monkeypatch.chdir(tmp_path / "elsewhere/c")
    assert find_problem(workspace, ".").name == "c"
    assert "one of: a, b" in refusal(lambda: find_problem(workspace, "z" * 999)).cause


def test_choosing_shapes():
    assert select_shapes(PROBLEM, None) == select_shapes(PROBLEM, "ALL") == [S1, S2]
    assert select_shapes(PROBLEM, "s2, S1,S2,") == [S2, S1]
    assert "S1 (m=4 k=512)" in refusal(lambda: select_shapes(PROBLEM, "S3")).cause


PIECES = (
    *("\n", "  ", "\t", "- ", ": ", ", ", "[", "]", "{", "}", '"', "? ", "&a ", "*a", "<<: ", "1", "m", "~"),
    *("!!int ", "!!bool ", "!!timestamp ", "!!set ", "!!binary ", '"\\UFFFFFFFF"', "S1", "flush", "name"),
)


@pytest.mark.slow
@pytest.mark.parametrize("key", ["files", "tests", "gpus", "timing", "published_us"])
def test_any_yaml_gives_a_problem_or_a_message(tmp_path, key):
    name, start = ("task.yml", "benchmarks: [{m: 1}]\n") if key in ("files", "tests") else ("harness.yml", "")
    problem_in(tmp_path, task_yml="benchmarks: [{m: 1}]")

    @fuzz
    @given(soup(*PIECES))
    def check(text):
        (tmp_path / "toy" / name).write_bytes(f"{start}{key}: {text}".encode())
        assert isinstance(outcome(lambda: load_problem(tmp_path / "toy")), Problem | UserError)

    check()


LAUGHS = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    "text",
    ["a: " + "x" * MEGABYTE, "- " * 5000, "a: &a [*a]", LAUGHS, "a: " + "1:" * 50_000 + "1"],
    ids=["long", "deep", "circular", "aliases", "number"],
)
def test_yaml_past_the_limits_is_refused(text):
    cause = refusal(lambda: read_yaml(Path("task.yml"), text)).cause
    assert "limit" in cause or "too long" in cause
