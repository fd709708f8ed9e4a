"""The stand-in for torch's C++ API does what the real one does, and screening uses it where it suffices."""

import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.cpp_extension import load_inline

from harness.toolchains.torch_api import bridge
from harness.toolchains.torch_api.sources import lighter_build, with_fewer_headers, with_stand_in

CPP = Path(__file__).with_name("cpp")
SOURCE = (CPP / "torch_api.cpp").read_text()


def outcomes(module, operators):
    x, y = torch.arange(12.0), torch.ones(12)

    def added(*args, **kwargs):
        out = y.clone()
        operators.add_to(x, out, *args, **kwargs)
        return out

    calls = [
        lambda: module.axpy(x, y),
        lambda: module.axpy(x.double(), factor=3, y=y.double()),
        lambda: module.axpy(x, y[:5]),
        lambda: module.axpy(x[::2], y[::2]),
        lambda: module.axpy(x.int(), y.int()),
        lambda: module.axpy(x, y.double()),
        lambda: module.axpy(x, None),
        lambda: module.axpy(x, y, other=1),
        lambda: module.axpy(x),
        lambda: module.made(x, 3),
        lambda: module.made(x, 3.0),
        lambda: module.made(x, 2**40),
        lambda: module.views(x),
        lambda: module.views(x[:5]),
        lambda: module.facts(x[::2], None),
        lambda: module.facts(x.long(), y),
        lambda: (module.twice(4), module.twice("ab")),
        lambda: module.twice(1, 2),
        lambda: module.address(2**63 + 5),
        lambda: module.sizes(x.view(3, 4)),
        lambda: module.throws(),
        lambda: module.catches(x),
        added,
        lambda: added(2),
        lambda: added(times=3),
        lambda: operators.scaled(x, 0.5),
        lambda: str(operators.scaled.default._schema).partition("::")[2],
    ]
    return [outcome(call) for call in calls]


def outcome(call):
    try:
        return described(call())
    except (TypeError, RuntimeError) as error:
        own_words = [words for words in ("sizes differ: 12 and 5", "thrown") if words in str(error)]
        return "TypeError" if isinstance(error, TypeError) else "RuntimeError", own_words


def described(value):
    if isinstance(value, torch.Tensor):
        return value.dtype, tuple(value.shape), value.stride(), value.tolist()
    return (type(value), list(map(described, value))) if isinstance(value, list | tuple) else value


@pytest.mark.slow
def test_it_gives_what_torchs_own_headers_do(tmp_path):
    (tmp_path / "light.cpp").write_text(with_stand_in(SOURCE.replace("NAMESPACE", "light"), "c++"))
    flags = ("-std=c++17", "-shared", "-fPIC", "-DTORCH_EXTENSION_NAME=light")
    subprocess.run(["c++", *flags, "light.cpp", "-o", "light.so"], cwd=tmp_path, check=True)
    ours = outcomes(bridge.bind_library(str(tmp_path / "light.so"), "light"), torch.ops.light)
    assert ours[0] == described(2 * torch.arange(12.0) + 1)
    source = with_fewer_headers(SOURCE.replace("NAMESPACE", "real"))
    real = load_inline("real", source, build_directory=str(tmp_path), no_implicit_headers=True)
    assert ours == outcomes(real, torch.ops.real)


LINES = ["#include <torch/extension.h>", ' # include "ATen/ATen.h"', "#include <vector>", "", "at::Tensor x;"]


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.sampled_from(LINES)), st.booleans())
def test_every_line_keeps_its_number_and_no_header_of_torchs_is_left(lines, always):
    number, numbered = 1, {}
    for line in with_stand_in("\n".join(lines), "cuda", always).split("\n"):
        numbered[number] = line
        number = int(line.split()[1]) if line.startswith("#line") else number + 1
    assert [numbered[place] for place, _ in enumerate(lines, 1)] == [
        "" if line in LINES[:2] else line for line in lines
    ]


@pytest.mark.parametrize(
    ("log", "is_final"),
    [
        ("cuda.cu(9): error: static assertion failed", True),
        ("main.cpp:2:10: fatal error: ATen/Aten.h: No such file or directory", True),
        ("own.h:2:10: fatal error: ATen/ATen.h: No such file or directory", False),
        ("ptxas error   : Entry function 'k' uses too much shared data", True),
        ('cuda.cu(3): error: class "stand_in::api::Tensor" has no member "matmul"', False),
        ("binding.h:51: error: static assertion failed: the stand-in cannot infer this schema", False),
        ("main.cpp:3: error: 'deque' is not a member of 'std'\nstatic_assert(x);", False),
    ],
)
def test_only_an_error_that_no_header_mends_spares_the_real_build(log, is_final):
    with pytest.raises(OSError) if is_final else nullcontext(), lighter_build(OSError):
        raise OSError(log)


@pytest.mark.parametrize(
    ("header", "name", "compiles"),
    [
        ("ATen/ATen.h", "at::kFloat", True),
        ("ATen/Aten.h", "at::kFloat", False),
        ("ATen/ATen.h", "torch::kFloat", False),
        ("ATen/ATen.h", "at::empty({1}, c10::kFloat)", True),
        ("ATen/ATen.h", "c10::Tensor()", False),
        ("ATen/ATen.h", "c10::empty({1})", False),
        ("torch/types.h>\n#include <ATen/cuda/CUDAContext.h", "torch::cuda::getCurrentCUDAStream()", False),
        ("torch/extension.h", "at::cuda::getCurrentCUDAStream()", False),
        ("ATen/cuda/CUDAContext.h", "at::cuda::getCurrentCUDAStream()", True),
        ("ATen/cuda/CUDAContext.h", "at::cuda::CUDAGuard(0)", False),
    ],
)
def test_a_name_needs_the_header_that_torch_has_it_in(header, name, compiles):
    source = with_stand_in(f"#include <{header}>\nauto value = {name};", "c++")
    command = ["c++", "-std=c++17", "-fsyntax-only", "-xc++", "-"]
    assert (subprocess.run(command, input=source.encode(), capture_output=True).returncode == 0) == compiles
