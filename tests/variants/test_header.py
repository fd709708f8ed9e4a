import sys

import pytest
from hypothesis import given
from variant_files import MEGABYTE, fuzz, load, refusal, soup

from harness.records import Device
from harness.variants.header import parse_header


def test_every_kind_of_line():
    header = parse_header(
        "#!/usr/bin/env python\n"
        "#!POPCORN leaderboard amd-mxfp4-mm  \n"
        "#!POPCORN GPU MI355X\n"
        "# -*- coding: utf-8 -*-\n"
        "# Technique: run-length encoding: two passes\n"
        "# Hypothesis: S2 is bound by latency,\n"
        "#   Namely: loads, and one\n"
        "# reason: too few waves\n"
        "# Experiment: #177\n"
        "# ----------\n"
        "# free prose, see https://example.org\n"
        "\n"
        'r"""A docstring.\n# Base: not this\n"""\n'
        "#base :v003\n"
        "# a remark\n"
        "# Constraint: m <= 16\n"
        "# CONSTRAINT: k > 1\n"
        "import torch\n"
        "# Requires: too late\n"
    )
    assert header.directives == {"leaderboard": "amd-mxfp4-mm", "gpu": "MI355X"}
    assert header.get("technique") == "run-length encoding: two passes"
    assert header.get("hypothesis") == "S2 is bound by latency, Namely: loads, and one reason: too few waves"
    assert header.other == {"Experiment": "#177"}
    assert (header.get("base"), header.get("requires")) == ("v003", "")
    assert [(field.value, field.line) for field in header.all("constraint")] == [
        ("m <= 16", 18),
        ("k > 1", 19),
    ]


@pytest.mark.parametrize("text", ["", "import torch\n", "# just a comment\n", '"""unclosed\n# Base: v1\n'])
def test_every_line_is_optional(text):
    assert parse_header(text).fields == ()


@pytest.mark.parametrize("gap", ["", " ", "   ", "\t", "\u00a0"])
def test_evenly_indented_keys_are_all_keys(gap):
    assert parse_header(f"#{gap}Author: a\n#{gap}Note: b\n#{gap}Note: c\n").other == {
        "Author": "a",
        "Note": "b c",
    }


@pytest.mark.parametrize("wrap", [" and\n#  ", "\n#   and ", " and  # why\n# ", " and \\\n# "])
def test_a_wrapped_constraint_is_read_whole(wrap):
    assert (
        parse_header(f"# Constraint: m < 9{wrap}k > 1\n# a remark\n").get("constraint") == "m < 9 and k > 1"
    )


@fuzz
@given(soup("#", "# ", "\n", "Base", "Constraint", "Key", ":", " ", "\t", '"""', "'", "#!POPCORN ", " and"))
def test_any_text_gives_fields_that_stand_where_they_say(text):
    lines = text.split("\n")
    for field in parse_header(text).fields:
        assert field.key in lines[field.line - 1]
        assert field.line <= field.last_line <= len(lines)


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit", ["# more prose here\n", "# Key: a long value\n", '"""       """ ', " ", "#", "a"]
)
def test_a_huge_header_ends(unit):
    assert parse_header("# Note: x\n#" + "\n" * (len(unit) > 1) + unit * (MEGABYTE // len(unit))).other[
        "Note"
    ]


def device(kind, arch, *tools):
    return Device(kind, "card", arch, "0", dict.fromkeys(tools, "1"))


DEVICES = [
    device("cpu", "x86_64"),
    device("cuda", "sm_80"),
    device("cuda", "sm_90"),
    device("cuda", "sm_100"),
    device("rocm", "gfx942"),
    device("rocm", "gfx950"),
]


@pytest.mark.parametrize(
    ("requires", "runs_on"),
    [
        ("cpu", "x86_64"),
        ("CUDA", "sm_80 sm_90 sm_100"),
        ("sm_90", "sm_90 sm_100"),
        ("cuda, sm_90a", "sm_90"),
        ("rocm json  # a remark", "gfx942 gfx950"),
        ("gfx950 or cpu", "x86_64 gfx950"),
        ("sm_100,\n#   gfx942", "sm_100 gfx942"),
        ("gpu, task", "sm_80 sm_90 sm_100 gfx942 gfx950"),
    ],
)
def test_requires(tmp_path, requires, runs_on):
    variant = load(tmp_path, f"# Requires: {requires}\nimport not_installed\n")
    assert [one.arch for one in DEVICES if variant.skip_reason(one) is None] == runs_on.split()


@pytest.mark.parametrize("word", ["triton>=3", "MI355X", "H100", "sm90"])
def test_requires_refuses_what_is_no_device_or_module(tmp_path, word):
    error = refusal(lambda: load(tmp_path, f"\n# Requires: {word}\n"))
    assert error.line == 2
    assert word in error.cause and "gfx950" in error.cause


@pytest.mark.parametrize(
    ("text", "devices", "modules"),
    [
        ("import os, torch\nfrom task import input_t\n# __global__ on sm_90", (), ()),
        ("import numpy as np, triton.language as tl", ("gpu",), ("numpy", "triton")),
        ("from aiter import (\n    dtypes,\n)", ("rocm",), ("aiter",)),
        ("import cutlass\nimport cuda.bindings", ("cuda",), ("cutlass",)),
        ("try:\n    import aiter\nexcept ImportError:\n    pass", (), ()),
        ("def custom_kernel(data):\n    import aiter\n    if data:\n        import x", ("rocm",), ("aiter",)),
        ("def unused():\n    import aiter\nTEXT = '''\nimport triton\n'''", (), ()),
        ("import os; import aiter\ntry: import x; import y\nexcept: pass", ("rocm",), ("aiter",)),
        ("FLAGS = ['--offload-arch=gfx950']", ("gfx950",), ()),
        ("FLAGS = ['-arch=sm_90a']", ("sm_90a",), ()),
        ("SRC = '__global__ void f();'", ("gpu",), ()),
        ("x = zeros(1, device = 'cuda')", ("gpu",), ()),
        ("x = y.cuda() if is_available() else y", (), ()),
        ("load_inline('a', cpp_sources='', cuda_sources='')", (), ()),
    ],
)
def test_requirements_are_inferred(tmp_path, text, devices, modules):
    requirements = load(tmp_path, text).requirements
    assert (requirements.devices, requirements.modules) == (devices, modules)


def test_obstacles_say_what_to_do(tmp_path):
    cpu = DEVICES[0]
    assert load(tmp_path, "# Requires: gfx950").skip_reason(cpu) == "needs gfx950; the target is cpu"
    assert "module not_installed; install" in load(tmp_path, "import not_installed").skip_reason(cpu)
    assert "name it _my_tiles.py" in load(tmp_path, "import my_tiles", {"my_tiles.py": ""}).skip_reason(cpu)
    assert "my_tiles" not in sys.modules
    compiled = load(tmp_path, "from torch.x import load_inline as build\nbuild(cuda_sources=[SRC])")
    assert "install g++" in compiled.skip_reason(device("cuda", "sm_90"))
    assert "needs hipcc" in compiled.skip_reason(device("rocm", "gfx950", "c++"))
    assert compiled.skip_reason(device("cuda", "sm_90", "c++", "nvcc")) is None
