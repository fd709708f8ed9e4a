"""Each line of what runs leads back to the line that the user wrote."""

from pathlib import Path

import pytest
from variant_files import PROBLEM, S1, load, refusal

from harness.assemble.writer import Route, write_assembly
from harness.variants.source_map import SourceMap, lines_above
from harness.variants.variant import load_variant

MAIN = '''\
# Discovered: 0123456789abcdef
# Constraint: TILE > 1
from __future__ import annotations
from pathlib import Path
import _helper
with open(Path(__file__).with_name("kernel.cu")) as file:
    SOURCE = file.read()
INLINE = """
#include "shared.h"
__global__ void inner() {}
"""
TILE = 2  # tune: 2, 4
def custom_kernel(data):
    wait()
    return _helper.wait(TILE)
'''
SIBLINGS = {
    "_helper.py": '\n\n"""Dropped,\non two lines."""\ndef wait(tile):\n    wait()\n    return tile\n',
    "kernel.cu": '// top\n#include "shared.h"\n#include "shared.h"\nwait();\nint outer;\nwait();\n',
    "shared.h": "// shared\n#pragma once\n\nint shared;\nwait();\n",
}


def places_of(source_map, text):
    lines = enumerate(source_map.source.split("\n"), 1)
    return [str(source_map.place(number)) for number, line in lines if text in line]


@pytest.mark.parametrize(
    ("text", "places"),
    [
        ("wait()", "_helper.py:6 shared.h:5 kernel.cu:4 kernel.cu:6 shared.h:5 v1.py:14"),
        ("def helper_wait", "_helper.py:5"),
        ("return helper_wait", "v1.py:15"),
        ("SOURCE =", "v1.py:7"),
        ("int shared", "shared.h:4 shared.h:4"),
        ("inner()", "v1.py:10"),
        ("TILE = 4", "v1.py:12"),
    ],
)
def test_through_modules_reads_includes_renames_and_marks(tmp_path, text, places):
    variant = load(tmp_path, MAIN, SIBLINGS)
    source_map = SourceMap.of(variant.render(S1, {"TILE": 4}).source, [variant])
    assert places_of(source_map, text) == places.split()


def assembled(variants):
    routes = [
        Route(f"data == {index}", f"s{index}", part.with_values({}), part.path, part.source_hash, "")
        for index, part in enumerate(variants)
    ]
    return write_assembly(["# header"], routes, {})


def test_the_parts_of_an_assembled_file_are_told_apart_though_they_are_near_copies(tmp_path):
    first = load(tmp_path, MAIN, SIBLINGS)
    (tmp_path / "v2.py").write_text(MAIN.replace("TILE = 2", "\nTILE = 4"))
    parts = [load_variant("v2", tmp_path / "v2.py", PROBLEM), first]
    source_map = SourceMap.of(assembled(parts), parts[::-1])
    assert places_of(source_map, "return helper_wait") == ["v2.py:16", "v1.py:15"]
    assert places_of(source_map, "if data == 1") == ["None"]


def test_the_judges_traceback_of_a_part_names_the_users_file(tmp_path):
    parts = [load(tmp_path, "from _helper import wait\n", SIBLINGS)]
    line = parts[0].text.split("\n").index("    return tile") + 1
    frame = f'  File "/tmp/submission_s0-k3_x9q1z.py", line {line}, in wait\n    '
    translated = SourceMap.of(assembled(parts), parts).translated
    assert translated(f"{frame}return tile") == '  File "_helper.py", line 7, in wait\n    return tile'
    assert translated(f"{frame}import os") == f"{frame}import os"


def test_a_part_within_a_part_is_found_by_its_modules_name(tmp_path):
    inner = load(tmp_path, "def custom_kernel(data):\n    return deep\n")
    outer = load(tmp_path, assembled([inner]))
    source = assembled([outer])
    line = lines_above(source)["submission_s0_s0"] + 2
    assert source.split("\n")[line - 1].strip() == "return deep"
    source_map = SourceMap.of(source, [outer])
    assert source_map.text(source_map.place(line)) == "return deep"


def test_a_file_that_has_changed_since_gives_no_wrong_line(tmp_path):
    variant = load(tmp_path, MAIN, SIBLINGS)
    (tmp_path / "_helper.py").write_text("import os\n" + SIBLINGS["_helper.py"])
    frame = "  line 9 of the rendered file, in wait: wait()"
    assert SourceMap.of(variant.text, [variant]).translated(frame) == frame


@pytest.mark.parametrize(
    ("message", "named"),
    [
        ("kernels.hip:9:1: error: no\n    9 | int outer;\n      | ^", "kernel.cu:5:1: error"),
        ("cuda.cu(9): error: no\n  int shared;\n  ^", "shared.h:4: error"),
        ("  at kernels.hip:9: wait();", "at kernels.hip:9:"),
        ("  at kernels.hip:9: wait();\n  from kernels.hip:8: int outer;", "at kernel.cu:6:"),
        ("main.cpp:1: error: unquoted", "main.cpp:1:"),
    ],
)
def test_a_compilers_place_changes_only_where_it_is_certain(tmp_path, message, named):
    variant = load(tmp_path, MAIN, SIBLINGS)
    assert named in SourceMap.of(variant.text, [variant]).translated(message)


@pytest.mark.parametrize(
    ("frame", "place"),
    [
        ("v1.py:15, in custom_kernel: return helper_wait(TILE)", "v1.py:15"),
        ("v1.py:14, in wait: return tile", "_helper.py:7"),
        ("line 99 of the rendered file, in wait: return tile", "_helper.py:7"),
    ],
    ids=["renamed", "moved since", "as earlier releases stored it"],
)
def test_the_culprit_of_a_stored_traceback(tmp_path, frame, place):
    variant = load(tmp_path, MAIN, SIBLINGS)
    assert str(SourceMap.of(variant.text, [variant]).culprit(f"Error\n  {frame}")) == place


def test_an_error_of_the_flat_text_names_the_users_line(tmp_path):
    siblings = {"_helper.py": "\n" * 9 + "def wait():\n    pass\n"}
    error = refusal(lambda: load(tmp_path, "from _helper import wait\nglobal wait\n", siblings))
    assert (Path(error.path).name, error.line) == ("v1.py", 2)
