"""Whole submissions share one file, and each still does what it did alone."""

import ast
import importlib.util
import os
import re
from pathlib import Path
from textwrap import dedent
from typing import Any
from unittest import mock

import pytest

from harness.assemble.writer import Route, write_assembly


def merged(*sources: str, contain: bool = False) -> str:
    """Part number i serves the input i."""
    routes = [
        Route(f"data == {i}", f"s{i}", dedent(source), Path(f"v{i}.py"), f"part {i}", f"S{i}")
        for i, source in enumerate(sources)
    ]
    return write_assembly(["#!POPCORN leaderboard toy"], routes, {}, contain)


def load(source: str, folder: Path, name: str = "merged") -> Any:
    (path := folder / "merged.py").write_text(source)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.custom_kernel


CLASHES = {
    "constants and helpers": (
        "TILE = 1\ndef helper(TILE=TILE): return TILE\ndef custom_kernel(data): return helper(TILE=TILE)",
        "TILE = 2\ndef helper(): return TILE\ndef custom_kernel(data): return int(f'{helper()}')",
    ),
    "state": (
        "n = 0\ndef custom_kernel(data):\n    global n\n    n += 1\n    return n",
        "n = 1\ndef custom_kernel(data):\n    globals()['n'] += 1\n    return n",
    ),
    "imports": (
        "from math import floor as f\ndef custom_kernel(data): return f(1.5)",
        "from math import ceil as f\ndef custom_kernel(data): return f(1.5)",
    ),
    "a dotted import": (
        "import os.path\ndef custom_kernel(data): return len(os.path.basename('a/b') + os.sep) - 1",
        "os = 2\ndef custom_kernel(data): return os",
    ),
    "an optional import": (
        "import math\ndef custom_kernel(data): return math.floor(1.5)",
        "try:\n    import absent as math\nexcept ImportError:\n    math = 2\ncustom_kernel = lambda _: math",
    ),
    "a built-in": ("def custom_kernel(data): return min(1, 5)", "min = 2\ncustom_kernel = lambda data: min"),
    "the new name": (
        "X = 1\nX_S0 = 7\ndef custom_kernel(data): return X",
        "X = 2\nclass custom_kernel:\n    def __new__(cls, data): return X",
    ),
    "what only a whole file may have": (
        '"""Doc."""\nfrom __future__ import annotations\ndef custom_kernel(data: absent): return 1',
        "def custom_kernel(data): return 2\nif __name__ == '__main__':\n    raise SystemExit",
    ),
}


@pytest.mark.parametrize("contain", [False, True])
@pytest.mark.parametrize("sources", CLASHES.values(), ids=CLASHES)
def test_each_part_keeps_its_meaning(sources: tuple[str, str], contain: bool, tmp_path: Path) -> None:
    kernel = load(merged(*sources, contain=contain), tmp_path, "__main__")
    assert (kernel(0), kernel(1)) == (1, 2)
    with pytest.raises(ValueError, match="no part"):
        kernel(2)


def test_only_clashes_are_renamed_and_only_the_header_has_directives() -> None:
    part = "#!POPCORN gpu T4\nimport math\nOWN{0} = TILE = {0}\ndef custom_kernel(data): return math.pi"
    source = merged(part.format(0), part.format(1))
    assert "import math\nOWN1 = TILE_S1 = 1" in source
    assert source.count("POPCORN") == 1


@pytest.mark.parametrize("contain", [False, True])
def test_a_jit_function_can_read_its_own_source(contain: bool, tmp_path: Path) -> None:
    """As Triton does: it dedents the text, and looks its names up among the function's globals."""
    part = """
        import inspect, textwrap
        def jit(function):
            return textwrap.dedent(inspect.getsource(function)), function.__globals__
        BLOCK = {}
        @jit
        def kernel():
            return BLOCK
        def custom_kernel(data): return kernel
    """
    text, scope = load(merged(part.format(16), part.format(32), contain=contain), tmp_path)(1)
    assert text == "@jit_s1\ndef kernel_s1():\n    return BLOCK_S1\n" and scope["BLOCK_S1"] == 32


def test_a_contained_part_fails_alone_and_strings_keep_their_text(tmp_path: Path) -> None:
    broken = "raise RuntimeError('nvcc failed')\ndef custom_kernel(data): pass"
    kernel = load(merged(broken, 'T = """a\nb\n"""\ncustom_kernel = lambda _: T', contain=True), tmp_path)
    assert kernel(1) == "a\nb\n"
    with pytest.raises(RuntimeError, match="nvcc failed"):
        kernel(0)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (
            'from torch.utils.cpp_extension import load_inline\nload_inline("k", "")',
            'load_inline("k_s1", "")',
        ),
        ("import torch.utils.cpp_extension as e\ne.load_inline(name=a or b)", 'name=(a or b) + "_s1"'),
        ("from torch.utils.cpp_extension import load_inline as build\nbuild(f'k{1}')", "f'k{1}' + \"_s1\""),
        ("cpp_extension.load_inline('k', 'PYBIND11_MODULE(k, m) {}')", "PYBIND11_MODULE(k_s1, m)"),
        (
            "N = 'k'\ncpp_extension.load_inline(N)\nopen(f'{N}.so'), open('k.so')",
            "{N_S1}_s1.so'), open('k_s1.so",
        ),
        ("S = 'TORCH_LIBRARY(mine, m) {}'\ntorch.ops.mine.f", "(mine_s1, m) {}'\ntorch.ops.mine_s1.f"),
        ("torch.library.custom_op('mine::f')\ntorch.ops.aten.f", "'mine_s1::f')\ntorch.ops.aten.f"),
    ],
)
def test_extensions_get_names_of_their_own(written: str, expected: str) -> None:
    source = merged(*(f"os.environ['CXX'] = 'c++{n}'\n{written}\ncustom_kernel = {n}" for n in range(2)))
    ast.parse(source)
    assert expected in source


@mock.patch.dict(os.environ)
def test_each_part_is_built_and_called_with_its_own_compiler(tmp_path: Path) -> None:
    os.environ.pop("CXX", None)
    reader = "built = os.getenv('CXX')\ndef custom_kernel(data): return built, os.getenv('CXX')"
    settings = ("os.environ['CXX'] = 'a'", "os.environ.setdefault('CXX', 'b')", "")
    kernel = load(merged(*(f"import os\n{line}\n{reader}" for line in settings)), tmp_path)
    assert [kernel(part) for part in (1, 0, 2, 1)] == [("b", "b"), ("a", "a"), (None, None), ("b", "b")]


def test_parts_with_the_same_build_share_its_name_unless_it_keeps_state() -> None:
    part = 'from torch.utils.cpp_extension import load_inline\nload_inline("k", "{}")\ncustom_kernel = {}'
    for code, names in (("int f() { return 1; }", 1), ("int f() { static int n = 0; return n++; }", 2)):
        source = merged(part.format(code, 0), part.format(code, 1))
        assert len(set(re.findall(r'load_inline\("(\w+)', source))) == names


@pytest.mark.parametrize("contain", [False, True])
def test_triton_compiles_each_part_with_its_own_constants(contain: bool, tmp_path: Path) -> None:
    triton = pytest.importorskip("triton")
    part = """
        import triton
        import triton.language as tl
        VALUE = tl.constexpr({})
        @triton.jit
        def value():
            return VALUE
        @triton.jit
        def fill(out):
            tl.store(out, value())
        def custom_kernel(data): return fill
    """
    kernel = load(merged(part.format(1234), part.format(5678), contain=contain), tmp_path)
    source = triton.compiler.ASTSource(kernel(1), {"out": "*i32"})
    with mock.patch.dict(os.environ, TRITON_CACHE_DIR=str(tmp_path)):
        compiled = triton.compile(source, triton.backends.compiler.GPUTarget("hip", "gfx950", 64))
    assert "5678" in compiled.asm["ttir"] and "1234" not in compiled.asm["ttir"].replace(str(tmp_path), "")
