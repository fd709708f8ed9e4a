"""`harness profile`, and the judge's profiles. A stand-in for ncu hands back a report of an H100."""

import base64
import io
import json
import lzma
import os
import shutil
import zipfile
from pathlib import Path

import pyarrow
import pytest
from fake_target import with_knobs
from toy import SETTINGS, cpp_kernel, python_kernel

from harness.profiler import ncu
from harness.records import Device, Job, Limits, Measurement
from harness.worker.process.messages import Setup
from harness.worker.profiling.trace import typical_call

HERE = Path(__file__).parent
REPORT = lzma.decompress((HERE / "saved" / "bank_conflicts.ncu-rep.xz").read_bytes())
COMPRESSED = pyarrow.compress(REPORT, "zstd", asbytes=True)  # as a .ncu-repz is
TRACE = typical_call(json.loads((HERE / "saved" / "traces.json").read_text())["bank_conflicts"], on_gpu=True)
H100 = Device(
    "cuda", "NVIDIA H100 80GB HBM3", "sm_90", "stand-in", {"torch": "2.11", "nvcc": "13", "c++": "g++"}
)
CONFLICT = "submissions/toy/transpose.cu:25"
TABLE = """\
----------------  ---------  -------------  ----------
            Name  CPU total  CUDA time avg  # of Calls
----------------  ---------  -------------  ----------
        aten::mm   90.000us        1.200ms           1
 void gemm<[red]    0.000us        1.200ms           1
        quantise    0.000us      400.000us           2
 Memcpy DtoD (D)    0.000us        9.000us           1
----------------  ---------  -------------  ----------
Self CPU time total: 1.000ms
"""


def stand_in(toy, script):
    """An ncu that notes its arguments, and then runs the script with the report's name in $out."""
    (path := toy.folder / "bin" / "ncu").parent.mkdir(exist_ok=True)
    path.write_text(
        '#!/bin/sh\n[ "$1" = --list-sections ] && exit\n'
        f'echo "$NVCC_APPEND_FLAGS $*" >> "{toy.folder}/asked"\n'
        f'while [ "$1" != --export ]; do shift; done\nout=$2.ncu-rep; shift 2\n{script}\n'
    )
    path.chmod(0o755)
    toy.env["PATH"] = f"{path.parent}{os.pathsep}{os.environ['PATH']}"
    return path


@pytest.fixture
def transpose(toy):
    pytest.importorskip("ncu_report")
    shutil.copytree(HERE / "planted" / "submissions" / "transpose", toy.variants, dirs_exist_ok=True)
    (toy.folder / "report").write_bytes(REPORT)


@pytest.fixture
def card(toy, fake, transpose, monkeypatch):
    extra = {"trace": TRACE, "multiprocessors": 132}
    fake.device, fake.outcome = H100, lambda job: Measurement(job, "ok", "screen/x", (27.9,), extra=extra)
    monkeypatch.setattr("harness.profiler.profiling.measure_floors", lambda *_: None)
    stand_in(toy, f'cp "{toy.folder}/report" "$out"')
    return fake


def only(result):
    return result.json["shapes"]["S1"]["variants"][0]


def test_it_names_the_users_line_and_keeps_the_report(toy, card):
    result = toy.run("profile", "transpose", "--shape", "S1", "--set", "FAULT=2", "--json")
    (advice,) = only(result)["profile"]["advice"]
    assert (result.status, advice["rule"], card.configs("profile")) == (0, "bank_conflicts", [{"FAULT": 2}])
    assert "{file}:{line}".format(**advice["lines"][0]) == CONFLICT
    assert (Path(only(result)["folder"]) / "report.ncu-rep").read_bytes() == REPORT
    assert (toy.root / "results" / "profiles" / ".gitignore").read_text() == "*\n"
    assert not (toy.root / "results" / "trials").exists()
    asked = (toy.folder / "asked").read_text()
    assert "--clock-control none" in asked and asked.startswith("-lineinfo")


def test_two_variants_as_text(toy, card):
    toy.add("other", python_kernel())
    result = toy.run("profile", "transpose", "other", "--shape", "S1")
    assert result.out.count("1. Remove the bank conflicts") == 2 and result.out.count(CONFLICT) == 2
    assert "bound by memory" in result.out and "what changed" in result.out


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo '==ERROR== ERR_NVGPUCTRPERM - no permission'", "may not read the GPU's counters"),
        ("echo '==ERROR== LibraryNotLoaded'; exit 9", "status 9:\n==ERROR== LibraryNotLoaded"),
        ('echo damaged > "$out"', "is damaged"),
        ("sleep 60", "--build-timeout"),
        (None, "ncu was not found"),
    ],
)
def test_without_counters_it_gives_the_trace_and_says_why(toy, card, monkeypatch, script, cause):
    stand_in(toy, script) if script else monkeypatch.setattr(ncu, "find_ncu", lambda: None)
    limit = "0.2s" if script == "sleep 60" else "60s"
    result = toy.run("profile", "transpose", "--shape", "S1", "--build-timeout", limit, "--json")
    (kernel,), missing = (only(result)["profile"][key] for key in ("kernels", "missing"))
    assert (result.status, kernel["registers"], kernel["occupancy"], kernel["counters"]) == (0, 32, 1, None)
    assert cause in missing[0] and missing[1].startswith("No spills")


@pytest.mark.parametrize(
    ("kind", "words", "cause"),
    [("rocm", (), "NVIDIA's GPUs"), ("cuda", ("--target", "ssh", "--host", "box"), "only on this machine")],
)
def test_ncu_is_not_run_for_another_makers_gpu_or_another_machine(toy, card, kind, words, cause):
    card.device = Device(kind, "a GPU", "other", "stand-in", {})
    toy.add("plain", python_kernel())
    profile = only(toy.run("profile", "plain", "--shape", "S1", "--json", *words))["profile"]
    assert cause in profile["missing"][0] and profile["kernels"] and not (toy.folder / "asked").exists()


def test_it_profiles_the_tuned_best_of_the_shapes_that_are_served(toy, fake):
    toy.add("v1", with_knobs("# Constraint: n < 2000", A="1..3"))
    fake.outcome = lambda job: 10.0 / job.candidate.config["A"]
    toy.tune()
    fake.outcome = lambda job: "wrong"
    result = toy.run("profile", "v1", "--shape", "all", "--json")
    assert (result.status, fake.configs("profile"), result.json["not_served"]) == (1, [{"A": 3}], ["S2"])
    assert (only(result)["status"], only(result)["profile"]) == ("wrong", None)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--set", "B=1"), "v1.py: has no knob 'B'"),
        (("--set", "A"), "KNOB=VALUE"),
        (("--set", "A=3"), "v1.py:1: these knobs break the constraint"),
        (("--shape", "S9"), "no shape 'S9'"),
    ],
)
def test_bad_input(toy, fake, words, cause):
    toy.add("v1", with_knobs("# Constraint: A < 3", A="1..3"))
    result = toy.run("profile", "v1", *words)
    assert result.status == 2 and cause in result.err


@pytest.mark.slow
def test_on_the_cpu_it_lists_the_operators(toy):
    toy.add("plain", python_kernel("return x.mul(2).add(y)"))
    profile = only(toy.run("profile", "plain", "--shape", "S1", "--target", "cpu", "--json"))["profile"]
    assert [one["name"] for one in profile["kernels"]] == ["aten::mul", "aten::add"]
    assert profile["latency_us"] > 0 and profile["protocol"].startswith("screen/")


@pytest.mark.slow
def test_ncu_wraps_a_worker_that_runs_the_very_job(toy, monkeypatch):
    monkeypatch.setenv("HARNESS_LOCKS", toy.env["HARNESS_LOCKS"])
    toy.add("v1", cpp_kernel())
    project, folder = toy.project(), toy.folder / "run"
    shape, device = project.problem.shapes[0], Device("cpu", "CPU", "x86_64", "cpu", {})
    job = Job(project.variant("v1").render(shape, {}), shape, "profile", samples=0)
    setup = Setup(project.problem, device, toy.folder / "cache", Limits())
    assert ncu.NcuRun(stand_in(toy, '"$@" && touch "$out"'), setup, job, folder).report().exists()
    measured = json.loads((folder / "out" / "measurement.json").read_text())
    assert (measured["samples_us"], measured["extra"]["calls_checked"]) == ([], 3)


def from_the_judge(toy, monkeypatch, files, *words):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(f"profile_data/{name}", data)
    monkeypatch.setattr("fake_kernelbot._trace", lambda _: base64.b64encode(content.getvalue()).decode())
    (toy.problem / "harness.yml").write_text(SETTINGS + "gpus: [H100]\n")
    monkeypatch.setattr("harness.submit.submitting.with_slow_checks", lambda *_: ([], []))
    return toy.run("submit", "transpose", "--profile", "--shape", "S1", *words)


def test_a_newer_ncus_compressed_report_is_read_and_replaces_the_last(toy, card):
    toy.run("profile", "transpose", "--shape", "S1", "--set", "FAULT=2")
    (toy.folder / "report").write_bytes(COMPRESSED)
    stand_in(toy, f'cp "{toy.folder}/report" "$out"z')
    found = only(toy.run("profile", "transpose", "--shape", "S1", "--set", "FAULT=2", "--json"))
    assert [advice["rule"] for advice in found["profile"]["advice"]] == ["bank_conflicts"]
    assert [path.name for path in Path(found["folder"]).glob("report*")] == ["report.ncu-repz"]


@pytest.mark.parametrize("files", [{"profile.ncu-rep": REPORT}, {"profile.ncu-repz": COMPRESSED}])
def test_the_judges_report_gets_the_same_advice(toy, kernelbot, transpose, monkeypatch, files):
    result = from_the_judge(toy, monkeypatch, files)
    assert "1. Remove the bank conflicts" in result.out and CONFLICT in result.out


def test_so_does_its_table_of_torchs_profiler(toy, kernelbot, transpose, monkeypatch):
    (one,) = from_the_judge(toy, monkeypatch, {"ncu-details.txt": TABLE}, "--json").json["profiles"]
    assert [kernel["duration_us"] for kernel in one["profile"]["kernels"]] == [1200, 400, 400]
    assert (one["profile"]["advice"][0]["rule"], one["profile"]["advice"][0]["gain_us"]) == ("launches", 800)
