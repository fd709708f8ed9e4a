"""A result counts only while what its variant read from outside its own file is unchanged."""

import json
import shutil

import pytest
from toy import cpp_kernel, python_kernel

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("three_rounds")]

SCALED = "return SCALE * x + y"


def with_include_path(folder):
    kernel = cpp_kernel("out[i] = SCALE * x[i] + y[i];", '#include "outer.h"')
    return kernel.replace("SOURCE, no_", f"SOURCE, extra_include_paths=[{str(folder)!r}], no_")


# name: (the variant, given the folder; the file that sets its scale; that file's text)
READERS = {
    "header": (with_include_path, "inner.h", "#define SCALE {}\n"),
    "module": (
        lambda folder: python_kernel(
            SCALED, f"# Requires: cpu\nimport sys\nsys.path.append({str(folder)!r})\nfrom scales import SCALE"
        ),
        "scales.py",
        "SCALE = {}\n",
    ),
    "data": (
        lambda folder: python_kernel(SCALED, f"SCALE = float(open({str(folder)!r} + '/scale').read())"),
        "scale",
        "{}",
    ),
    "data_by_a_library": (
        lambda folder: python_kernel(
            f"return float(numpy.loadtxt({str(folder)!r} + '/scale')) * x + y", "import numpy"
        ),
        "scale",
        "{}",
    ),
    "data_in_c": (
        lambda folder: cpp_kernel(
            "out[i] = SCALE * x[i] + y[i];",
            f'#include <stdio.h>\nfloat SCALE;\nint _ = fscanf(fopen("{folder}/scale", "r"), "%f", &SCALE);',
        ),
        "scale",
        "{}",
    ),
}


def evidence(toy):
    return toy.run("history", "--device", "cpu", "--json").json["holders"].get("S1", {}).get("evidence")


@pytest.mark.parametrize("kind", READERS)
def test_an_edit_voids_failures_and_figures_until_undone(toy, kind):
    make, name, text = READERS[kind]
    (folder := toy.folder / "outside").mkdir()
    (folder / "outer.h").write_text('#include "inner.h"\n')
    toy.add("reader", make(folder))
    (folder / name).write_text(text.format("2.5"))
    assert toy.tune().status == 1
    (folder / name).write_text(text.format("2"))
    mended = toy.tune()
    assert (mended.status, evidence(toy)) == (0, "confirmed")
    assert f"{name} changed" in mended.err
    (folder / name).write_text(text.format("3.25"))
    assert evidence(toy) is None
    (folder / name).write_text(text.format("2"))
    assert evidence(toy) == "confirmed"


def test_a_header_that_was_missing_gets_another_try(toy):
    toy.add("reader", with_include_path(toy.folder))
    assert toy.tune().status == 1
    (toy.folder / "outer.h").write_text("#define SCALE 2\n")
    assert toy.tune().status == 0


@pytest.mark.parametrize(
    "text",
    [
        python_kernel(SCALED, "import os\nSCALE = float(os.environ.get('TOY_' + 'SCALE', 2))"),
        python_kernel("return float(os.getenv('TOY_SCALE', 2)) * x + y"),
        python_kernel(SCALED, "import os\nSCALE = float({**os.environ}.get('TOY_SCALE', 2))"),
        cpp_kernel('out[i] = atof(getenv("TOY_SCALE")) * x[i] + y[i];', "#include <stdlib.h>"),
    ],
    ids=["on import", "in a call", "from a copy", "in C"],
)
def test_a_variable_joins_the_identity_and_its_value_is_not_stored(toy, text):
    toy.add("reader", text)
    toy.env |= {"TOY_SCALE": "2.000000123", "TOY_OTHER": "1"}
    assert toy.tune().status == 0
    toy.env["TOY_OTHER"] = "2"
    assert evidence(toy) == "confirmed"
    (listing,) = (toy.root / "results" / "dependencies").iterdir()
    assert list(json.loads(listing.read_text())) == ["$TOY_SCALE"]
    assert "000000123" not in listing.read_text() + toy.rows().to_csv()
    toy.env["TOY_SCALE"] = "3"
    assert evidence(toy) is None


def test_a_file_in_the_workspace_is_found_in_a_copy_of_it(toy):
    (toy.root / "scale").write_text("2")
    toy.add("reader", python_kernel(SCALED, f"SCALE = float(open({str(toy.root / 'scale')!r}).read())"))
    assert toy.tune().status == 0
    (listing,) = (toy.root / "results" / "dependencies").iterdir()
    assert list(json.loads(listing.read_text())) == ["scale"]
    toy.root = shutil.move(toy.root, toy.folder / "elsewhere")
    assert evidence(toy) == "confirmed"


def test_what_libraries_read_and_what_a_variant_sets_itself_are_no_dependencies(toy):
    top = "import os, tempfile, numpy.random\nos.environ['TOY_TILE'] = '4'\n"
    top += "os.environ['TOY_TILE'], tempfile.mkdtemp()"
    toy.add("built", f"{top}\n{cpp_kernel()}")
    assert toy.tune().status == 0
    assert not (toy.root / "results" / "dependencies").exists()
