"""Which submissions can share a process: what each does to it, and whether another would notice."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from toy import python_kernel
from variant_files import PROBLEM

from harness.assemble.footprints import Footprints

TORCH, AITER = "import torch\ndef f(x): return x.mm(x)", "import aiter\ndef f(x): return aiter.gemm(x)"
BUILD = "from torch.utils.cpp_extension import load_inline\nload_inline('k', '')"
OPERATORS = "from torch import library\nlibrary.Library('a', 'DEF')"
CLASHES = {
    "a setting that is no flag": ("import torch\ntorch.backends.cudnn.benchmark_limit = 1", TORCH),
    "a default, through a star": ("from torch import *\nset_default_dtype(float64)", TORCH),
    "a default, through text": ("import torch\nexec('torch.set_default_dtype(torch.float64)')", TORCH),
    "operators by a computed name": (f"import torch\n{OPERATORS}\ngetattr(torch.ops, 'a')", BUILD),
    "operators through an import": (f"from torch import ops\n{OPERATORS}\ngetattr(ops, 'a')", OPERATORS),
    "operators through an alias": (f"{OPERATORS}\nimport torch as t\nspace = t.ops\nspace.a.f", OPERATORS),
    "torch's own operator": ("import torch\ntorch.library.Library('aten', 'IMPL').impl('mm', f)", TORCH),
    "a build under another name": (f"{BUILD}\nbuild = partial(load_inline, 'k')", BUILD),
    "a binding that is put together": (f"{BUILD}\nS = 'PYBIND11_MODULE(%s, m)' % 'k'", BUILD),
    "a default": ("import torch as t\nt.set_default_dtype(t.float64)", TORCH),
    "a default, set in the call": ("import torch\ndef f(): torch.set_num_threads(1)", TORCH),
    "an imported setter": ("from torch import set_grad_enabled as s\ns(False)", TORCH),
    "a mode left open": ("import torch\ntorch.inference_mode().__enter__()", TORCH),
    "a mode left on a stack": ("import torch\nSTACK.enter_context(torch.no_grad())", TORCH),
    "a module of its own making": tuple(f"import sys\nsys.modules['cfg'].TILE = {n}" for n in (1, 2)),
    "a patch": ("import aiter\naiter.ops.config = lambda *_: 1", AITER),
    "a patch through an alias": ("import aiter.ops\nm = aiter.ops\nsetattr(m, 'f', 1)", AITER),
    "a library's table": ("from aiter.ops import TABLE\nTABLE[4] = 16", AITER),
    "a library's variable": ("import os\nos.environ['AITER_CONFIG'] = 'a.csv'", AITER),
    "any variable": ("import os\nos.environ.update({'HIP_FORCE_DEV_KERNARG': '1'})", TORCH),
    "a settings file": ("from pathlib import Path\nPath('/tmp/a.csv').write_text('1')", AITER),
    "a device limit": ("S = 'cudaDeviceSetLimit(cudaLimitStackSize, 1);'", TORCH),
    "a patch that wraps, twice": ("import aiter\nold = aiter.f\naiter.f = lambda: old() + 1",) * 2,
}
NEIGHBOURS = {
    "a flag": ("import torch\ntorch.backends.cudnn.benchmark = True", TORCH),
    "a precision": ("import torch\ndef f(): torch.set_float32_matmul_precision('high')", TORCH),
    "a computed name": ("def f(n): return globals()[f'kernel_{n}']", TORCH),
    "its own module": ("import sys\nsys.modules[__name__].TILE = 1", TORCH),
    "a star": ("from math import *\nTILE = floor(pi)", TORCH),
    "text that sets its own name": ("exec('TILE = 1')", TORCH),
    "two builds": (BUILD.replace("import load_inline", "import (load_inline, load)"), BUILD),
    "operators by their names": (f"import torch\n{OPERATORS}\ntorch.ops.a.f", OPERATORS),
    "the same file": ("import aiter\nopen('/tmp/a.csv', 'w').write('1')",) * 2,
    "a library that the other does not use": ("import aiter\naiter.ops.config = 1", TORCH),
    "a compiler": ("import os\nos.environ['CXX'] = 'clang++'", TORCH),
    "a scoped mode": ("import torch\ndef f():\n    with torch.set_grad_enabled(False): pass", TORCH),
    "its own tensor": ("import torch\nout = torch.empty(4)\nout[0] = 1", TORCH),
    "its own table": ("TABLE = {}\nTABLE[1] = 2", TORCH),
}


def noticed(source, other):
    footprints = Footprints(SimpleNamespace(problem=PROBLEM, of_variant=lambda _: []))
    variant = SimpleNamespace(name="v", path=Path("v.py"))
    own, others = (footprints.of(text, variant) for text in (source, other))
    return [effect.words for effect in own.effects if others.notices(effect)]


@pytest.mark.parametrize("pair", CLASHES.values(), ids=CLASHES)
def test_parts_that_clash(pair):
    assert noticed(*pair)


@pytest.mark.parametrize("pair", NEIGHBOURS.values(), ids=NEIGHBOURS)
def test_parts_that_can_share_a_file(pair):
    assert noticed(*pair) == []


def test_an_import_is_watched_where_reading_cannot_tell(tmp_path, monkeypatch):
    library = "TILE = 1\ndef choose(n):\n    global TILE\n    TILE = n\ndef describe(n):\n    return n\n"
    (tmp_path / "toy_library.py").write_text(library)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    other = "import toy_library"
    assert noticed(f"{other}\nchosen = toy_library.choose(2)", other) == ["changes toy_library.TILE"]
    assert noticed(f"{other}\ntoy_library.describe(2)", other) == []
    assert "toy_library" not in sys.modules


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "call", "effects"),
    [
        ("import json, toy_library\ntoy_library.describe(2)", "toy_library.choose(3)", []),
        ("import toy_library\nchosen = toy_library.choose(2)", "pass", [["library", "toy_library.TILE"]]),
        ("import os", "exec('os.environ.update(TILE=str(1))')", [["variable", "TILE"]]),
        ("import toy_library", "toy_library.prepare()", [["process", "torch's settings"]]),
        ("import torch._dynamo\ntorch.backends.cudnn.benchmark = True", "pass", []),
        (
            "import torch\nnames = vars(__import__('math'))\nnames |= {'erf': lambda x: 0}",
            "pass",
            [["process", "math.erf"]],
        ),
    ],
)
def test_a_confirmed_run_stores_its_effects_and_assembling_reads_them(toy, tmp_path, top, call, effects):
    library = "import torch\nTILE = 1\ndef choose(n):\n    global TILE\n    TILE = n\ndef describe(n): pass\n"
    (tmp_path / "toy_library.py").write_text(f"{library}def prepare(): torch.set_flush_denormal(True)")
    top = f"# Requires: cpu\nimport sys\nsys.path.append({str(tmp_path)!r})\n{top}"
    toy.add("v1", python_kernel(f"{call}\nreturn 2 * x + y", top))
    assert toy.tune("--time", "1s").status == 0
    project = toy.project()
    assert [row.details["effects"] for row in project.index.rows if "effects" in row.details] == [effects]
    variant = project.variant("v1")
    found = Footprints(project.index).of(variant.source, variant).effects
    assert {(effect.kind, effect.subject) for effect in found if effect.subject != "sys.path.append"} == {
        *map(tuple, effects)
    }
