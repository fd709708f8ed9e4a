"""The built-in problems of the open boards, beside those in a checkout of gpu-mode/reference-kernels.

Set REFERENCE_KERNELS to the checkout, or the comparisons skip.
"""

import importlib.util
import os
import sys
from pathlib import Path

import pytest
import torch
import yaml
from toy import REPOSITORY

from harness.problems.folder import load_problem
from harness.worker.verify.redirect import redirected
from harness.worker.verify.tensors import clone

BOARDS = ["histogram", "prefixsum", "vectorsum", "sort", "vectoradd", "grayscale"]
UPSTREAM = Path(os.environ.get("REFERENCE_KERNELS", "no checkout"), "problems", "pmpp_v2")
needs_upstream = pytest.mark.skipif(not UPSTREAM.is_dir(), reason="needs REFERENCE_KERNELS")


def last_imported(monkeypatch, *paths):
    for path in paths:
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
    return module


def ours(board, monkeypatch):
    folder = REPOSITORY / "configs" / f"{board}_v2"
    return load_problem(folder), last_imported(monkeypatch, folder / "task.py", folder / "reference.py")


@pytest.mark.parametrize("board", BOARDS)
def test_the_baseline_passes_and_one_wrong_element_fails(board, monkeypatch):
    problem, reference = ours(board, monkeypatch)
    baseline = last_imported(monkeypatch, REPOSITORY / "submissions" / problem.name / "v001_torch.py")
    data = reference.generate_input(**problem.tests[0].args)
    output = baseline.custom_kernel(clone(data))
    assert reference.check_implementation(data, output) == (True, "")
    assert not reference.check_implementation(data, output[None])[0]
    output.view(-1)[-1] += output.abs().max() + 1
    assert not reference.check_implementation(data, output)[0]


@needs_upstream
@pytest.mark.parametrize("board", BOARDS)
def test_the_cases_and_limits_are_upstreams(board):
    folders = (REPOSITORY / "configs" / f"{board}_v2", UPSTREAM / f"{board}_py")
    mine, theirs = (yaml.safe_load((folder / "task.yml").read_text()) for folder in folders)
    for key in ("tests", "benchmarks", "test_timeout", "benchmark_timeout", "ranked_timeout"):
        assert mine[key] == theirs[key]
    assert mine["ranking_by"] == theirs.get("ranking_by", "last")


@needs_upstream
@pytest.mark.parametrize("board", BOARDS)
def test_the_inputs_form_and_the_verdicts_are_upstreams(board, monkeypatch):
    problem, mine = ours(board, monkeypatch)
    folder = UPSTREAM / f"{board}_py"
    theirs = last_imported(monkeypatch, UPSTREAM / "utils.py", folder / "task.py", folder / "reference.py")
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", "")  # their checker sets it
    verdicts = set()
    for case in problem.tests:
        with redirected():
            data, own = theirs.generate_input(**case.args), mine.generate_input(**case.args)
            assert [(one.shape, one.dtype) for one in own] == [(one.shape, one.dtype) for one in data]
            if board != "vectorsum":  # whose seed picks the mean and the deviation
                moments = [torch.stack(torch.std_mean(one[0].double())) for one in (own, data)]
                torch.testing.assert_close(*moments, rtol=0.02, atol=0.1)
            for error in (0, *(3.0**-power for power in range(14))):
                output = (mine.ref_kernel(data).double() * (1 + error)).to(data[-1].dtype)
                passed = theirs.check_implementation(clone(data), output)[0]
                assert mine.check_implementation(data, output)[0] == passed, (case, error)
                verdicts.add(passed)
    assert verdicts == {True, False}
