"""What scripts rely on: one JSON document with the manual's keys, and a true exit status."""

import os
import re
import subprocess
import sys

import pytest
from fake_target import with_knobs
from reference_page import documented_keys
from toy import REPOSITORY, SETTINGS, finish, python_kernel

pytestmark = pytest.mark.slow


def keys_of(document: dict, *lists: str) -> set[str]:
    return {*document, *(key for name in lists for item in document[name] for key in item)}


def test_tune(toy, fake):
    toy.add("base", with_knobs("# Constraint: n == 1024"))
    toy.add("tiled", with_knobs("# Constraint: n == 1024", A="1..3"))
    (toy.problem / "harness.yml").write_text(SETTINGS + "baseline: base\n")
    fake.outcome = lambda job: {None: 40.0, 1: 20.0, 2: 10.0, 3: "crash"}[job.candidate.config.get("A")]
    result = toy.tune("--json", shape="all")
    assert result.status == 0
    assert keys_of(result.json) == documented_keys("tune")
    assert (result.json["run"], result.json["device"]) == (toy.rows().run.iloc[0], "Fake CPU")
    served, unserved = result.json["shapes"].values()
    assert (served["trials"], served["statuses"], served["exhausted"]) == (4, {"ok": 3, "crash": 1}, True)
    assert served["best"] == {
        "variant": "tiled",
        "version": None,
        "config": {"A": 2},
        "latency_us": 10,
        "error_us": 0,
        "rounds": 3,
        "evidence": "confirmed",
        "protocol": "confirm/fake",
        "speedup": 4,
    }
    assert [(one["latency_us"], one["speedup"]) for one in served["screened"]] == [
        (latency_us, None) for latency_us in (10, 20, 40)
    ]
    assert (unserved["trials"], unserved["best"]) == (0, None)
    assert "no variant serves S2" in result.err


def test_tune_fails_if_one_shape_has_no_best(toy, fake):
    toy.add("plain", with_knobs())
    fake.outcome = lambda job: "crash" if job.shape.name == "S1" else 10.0
    result = toy.tune("--json", shape="all")
    assert result.status == 1
    assert [shape["best"] is None for shape in result.json["shapes"].values()] == [True, False]


def test_tune_passes_over_a_broken_file_unless_it_is_asked_for(toy, fake):
    toy.add("broken", with_knobs(A="1, two"))
    toy.add("plain", with_knobs())
    result = toy.tune()
    assert (result.status, fake.variants()) == (0, ["plain"])
    assert re.search(r"skipping .*broken\.py:1:", result.err)
    assert toy.tune("--variant", "broken").status == 2


def test_list(toy):
    toy.add("broken", with_knobs(A="1, two"))
    toy.add("for_amd", with_knobs("# Requires: gfx950"))
    toy.add("huge", with_knobs("# Constraint: A * B > C", A="1..1000", B="1..1000", C="1..1000"))
    toy.add("tiled", with_knobs("# Technique: tiles\n# Constraint: TILE * n <= 2048", TILE="1, 2, 4"))
    result = toy.run("list", "--target", "cpu", "--json")
    assert result.status == 0
    assert keys_of(result.json, "variants", "skipped") == documented_keys("list", "variants", "skipped")
    for_amd, huge, tiled = result.json["variants"]
    assert (for_amd["runnable"], for_amd["reason"]) == (False, "needs gfx950; the target is cpu")
    assert huge["spaces"]["S1"] == {"size": 10**9, "exact": False}
    assert [space["size"] for space in tiled["spaces"].values()] == [2, 0]
    assert tiled["knobs"] == [{"name": "TILE", "shape": None, "default": 1, "values": [1, 2, 4]}]
    assert (tiled["runnable"], tiled["technique"]) == (True, "tiles")
    assert [(one["name"], one["line"]) for one in result.json["skipped"]] == [("broken", 1)]


def test_new(toy):
    toy.add("v001_plain", with_knobs(A="1, 2"))
    result = toy.run("new", "wider", "--base", "v001", "--hypothesis", "more is faster", "--json")
    assert result.status == 0
    assert keys_of(result.json) == documented_keys("new")
    created = toy.run("list", "--target", "cpu", "--json").json["variants"][1]
    assert (result.json["name"], result.json["path"]) == ("v002_wider", created["path"])
    assert (created["base"], created["hypothesis"]) == ("v001_plain", "more is faster")


def test_check_covers_the_file_as_written_and_its_tuned_best(toy, fake):
    toy.add("tiled", with_knobs("# Constraint: n % 2 == 0", A="1, 2"))
    fake.outcome = lambda job: 10.0 / job.candidate.config["A"]
    toy.tune()
    before = len(toy.rows())
    result = toy.run("check", "tiled", "--json")
    assert keys_of(result.json, "cases") == documented_keys("check", "cases")
    assert (result.status, result.json["passed"], result.json["not_served"]) == (0, True, ["T2"])
    cases = [(case["case"], case["config"]["A"]) for case in result.json["cases"]]
    assert cases == [("T1", 1), ("S1", 1), ("S1", 2), ("S2", 1)]
    assert len(toy.rows()) == before


def test_check_fails_on_a_wrong_answer_and_records_it(toy):
    toy.add("odd", python_kernel("return 2 * x + y + len(x) % 2"))
    result = toy.run("check", "odd", "--target", "cpu", "--jobs", "1", "--json")
    assert (result.status, result.json["passed"]) == (1, False)
    assert [case["status"] for case in result.json["cases"]] == ["ok", "wrong", "ok", "ok"]
    assert list(zip(toy.rows()["shape"], toy.rows().status, strict=True)) == [("T2", "wrong")]


def test_doctor_names_the_remedy_and_still_succeeds(toy):
    toy.env["CXX"] = "/nonexistent"
    result = finish(toy.start("doctor", "--json"))
    assert result.status == 0
    assert keys_of(result.json, "findings") == documented_keys("doctor", "findings")
    remedies = {finding["subject"]: finding["remedy"] for finding in result.json["findings"]}
    assert "install g++" in remedies["c++"]
    assert remedies["torch"] == ""


@pytest.mark.parametrize(
    "words",
    [[], ["absent"], ["list", "--problem", "absent"], ["new", "x", "--base", "absent"], ["check", "absent"]],
    ids=" ".join,
)
def test_bad_input_is_a_json_error(toy, words):
    result = toy.run(*words, "--json")
    assert (result.status, set(result.json)) == (2, {"error", "file", "line"})


@pytest.mark.parametrize(
    ("stream", "words", "status"),
    [
        ("stdout", "list", 141),
        ("stdout", "list --json", 141),
        ("stderr", "tune", 141),
        ("stderr", "absent", 2),
    ],
)
def test_a_closed_pipe_ends_it_quietly(toy, stream, words, status):
    toy.add("plain", python_kernel())
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        result = finish(toy.start(*words.split(), "--target", "cpu", **{stream: closed}))
    assert (result.status, result.err or result.out or "") == (status, "")


def test_the_tuner_itself_imports_neither_torch_nor_a_variant(toy):
    toy.add("v1_plain", python_kernel(top="import os; os.environ['VARIANT_RAN'] = '1'"))
    script = """if True:
        import os, sys
        from harness.cli import main

        for words in ("list", "doctor", "tune --shape S1", "check v1", "new next --base v1"):
            target = [] if words.startswith(("doctor", "new")) else ["--target", "cpu"]
            assert main([*words.split(), *target]) == 0, words
            assert "torch" not in sys.modules and "VARIANT_RAN" not in os.environ, words
    """
    environment = {**os.environ, **toy.env, "PYTHONPATH": str(REPOSITORY)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=toy.root, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "words",
    [
        "list",
        "history",
        "history a",
        "compare a b",
        "doctor",
        "report --output OUT",
        "assemble --no-verify --output OUT",
    ],
)
def test_a_command_that_reads_works_in_a_read_only_workspace(toy, fake, words):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    for name in "ab":
        toy.add(name, with_knobs(f"NAME = {name!r}"))
    toy.tune()
    mount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    words = [str(toy.folder / "out") if word == "OUT" else word for word in words.split()]
    command = ["unshare", "-rm", "sh", "-c", mount, toy.root, sys.executable, "-m", "harness", *words]
    done = subprocess.run([*command, "--workspace", toy.root], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
