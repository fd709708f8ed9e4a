"""Bad input gets one message, with the file, the line and the remedy, and the exit status 2."""

import errno
import os
from unittest import mock

import pytest
from toy import REFERENCE, Result, cpp_kernel, finish, python_kernel

pytestmark = pytest.mark.slow


def assert_refused(result: Result, *words: str) -> None:
    assert result.status == 2, result.err
    assert result.err.count("error: ") == 1, result.err
    assert "Traceback" not in result.err
    assert [word for word in words if word not in result.err] == [], result.err


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--shape", "S9"], ["S9", "S1 (n=1024), S2 (n=4096)"]),
        (["--variant", "absent"], ["absent", "harness list"]),
        (["--problem", "absent"], ["absent", "toy"]),
        (["--trials", "-1"], ["--trials", "whole number"]),
        (["--time", "soon"], ["--time", "5m"]),
        (["--sampler", "best"], ["--sampler", "tpe"]),
        (["--trails", "3"], ["--trails", "--help"]),
    ],
)
def test_a_bad_argument(toy, words, expected):
    toy.add("plain", python_kernel())
    result = toy.tune(*words, "--json")
    assert_refused(result, *expected)
    assert expected[0] in result.json["error"]
    assert not (toy.root / "results").exists()


def test_a_malformed_knob(toy):
    path = toy.add("plain", python_kernel(top="A = 1\nTILE = 16  # tune: 16, thirty"))
    result = toy.tune("--json")
    assert_refused(result, "plain.py:2:", "thirty")
    assert (result.json["file"], result.json["line"]) == (str(path), 2)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("task.yml", "tests: []\nbenchmarks: [\n  {n: 1,,}\n", ["task.yml:3:"]),
        ("harness.yml", "gpus: H100\ntimings: {}\n", ["harness.yml:2:", "timing"]),
    ],
)
def test_malformed_yaml(toy, name, text, expected):
    (toy.problem / name).write_text(text)
    assert_refused(toy.tune(), *expected)


def test_a_workspace_without_variants(toy):
    assert_refused(toy.tune(), "submissions/toy", "custom_kernel")


def test_constraints_that_leave_nothing_are_named_before_any_build(toy):
    header = "# Constraint: TILE > 8\n# Constraint: TILE > n\n"
    toy.add("tiled", header + cpp_kernel(top="#define TILE 16  // tune: 16, 32"))
    assert_refused(toy.tune(), "tiled.py:2:", "`TILE > n`", "loosen")
    assert not list(toy.folder.rglob("*.o"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HARNESS_MEMORY_GIB", "8G"),
        ("HARNESS_MEMORY_GIB", "-1"),
        ("CXX", '"g++'),
        ("HARNESS_LOCKS", "absent"),
    ],
)
def test_a_bad_environment_variable(toy, name, value):
    toy.add("plain", python_kernel())
    toy.env[name] = value
    assert_refused(finish(toy.start("tune", "--target", "cpu")), name)
    assert not (toy.root / "results").exists()


def test_a_missing_compiler(toy):
    toy.add("built", cpp_kernel())
    toy.env["CXX"] = "/nonexistent"
    assert_refused(finish(toy.start("tune", "--target", "cpu")), "built.py", "install g++", "CXX")
    assert not (toy.root / "results").exists()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("import torch", "import torch, absent", ["reference.py:1:", "absent"]),
        ("import torch", "raise SystemExit('no GPU')", ["reference.py:1:", "no GPU"]),
        ("2 * data[0] +", "2 * * data[0] +", ["reference.py:11:"]),
        ("(n, seed)", "(size, seed)", ["reference.py", "S1 (n=1024)", "'n'"]),
        ("2 * data[0]", "2 * data[5]", ["reference.py:11:", "IndexError"]),
    ],
)
def test_a_broken_reference_is_not_blamed_on_a_candidate(toy, old, new, expected):
    toy.add("plain", python_kernel())
    (toy.problem / "reference.py").write_text(REFERENCE.replace(old, new))
    result = toy.tune("--json")
    assert_refused(result, *expected)
    assert result.json["file"] == str(toy.problem / "reference.py")
    assert not (toy.root / "results").exists()


def test_a_corrupt_parquet_file(toy):
    toy.add("plain", python_kernel())
    (toy.root / "results" / "trials").mkdir(parents=True)
    (toy.root / "results" / "trials" / "merged.parquet").write_text("<<<<<<< HEAD\n")
    assert_refused(toy.tune(), "merged.parquet", "restore it from git")


def test_a_disk_that_fills_loses_no_saved_trial(toy):
    toy.add("plain", python_kernel(top="A = 1  # tune: 1..5"))
    trials, real_fsync = toy.root / "results" / "trials", os.fsync

    def fsync(descriptor):
        if list(trials.glob("*.parquet")) and len(toy.rows()) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real_fsync(descriptor)

    with mock.patch("os.fsync", fsync):
        assert_refused(toy.tune(), "results/trials", "No space left on device", "Free some space")
    assert list(toy.rows().status) == ["ok", "ok"]
    assert len(list(trials.iterdir())) == 1


def test_a_compiler_that_finds_the_disk_full_blames_no_configuration(toy):
    toy.add("built", cpp_kernel())
    toy.wrap_compiler("echo 'fatal error: No space left on device'; exit 1")
    assert_refused(toy.tune(), "the disk is full", "free some space")
    assert not (toy.root / "results").exists()


def test_output_to_a_full_disk(toy):
    toy.add("plain", python_kernel())
    with open("/dev/full", "w") as full:
        result = finish(toy.start("list", "--target", "cpu", "--json", stdout=full))
    assert_refused(result, "No space left on device")
    assert len(result.err.splitlines()) == 1
