"""Whole submissions share one file, and each still does what it did alone."""

import ast
import importlib.util
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from typing import Any
from unittest import mock

import kernelguard
import pytest
from hypothesis import Phase, given, reject, settings
from hypothesis import strategies as st

from harness.assemble.writer import Route, write_assembly
from harness.kernelbot.rules import client_directives
from harness.source.part_loader import part_sources
from harness.worker.verify.torch_flags import TORCH_FLAGS


def merged(*sources: str, contain: bool = False) -> str:
    """Part number i serves the input i."""
    routes = [
        Route(
            f"data == {i}",
            f"s{i}",
            dedent(source) if source[0] == "\n" else source,
            Path(f"v{i}.py"),
            f"part {i}",
            f"S{i}",
        )
        for i, source in enumerate(sources)
    ]
    return write_assembly(["#!POPCORN leaderboard toy"], routes, {}, contain)


def load(source: str, folder: Path) -> Any:
    (path := folder / "merged.py").write_text(source)
    spec = importlib.util.spec_from_file_location("merged", path)
    assert spec and spec.loader
    sys.modules["merged"] = module = importlib.util.module_from_spec(spec)
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))  # no bytecode of an earlier text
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
    "the loader's names": (
        "PART = import_part = run_s1 = 1\ndef custom_kernel(data): return PART",
        "X = 2\nclass custom_kernel:\n    def __new__(cls, data): return X",
    ),
    "a declaration that is a whole block": (
        "X = Y = Z = 1\ndef custom_kernel(data): return X",
        "if 1: global X\nelse:\n    global Y; Y = 0\nif 1:\n    global Z\nX = 2\ncustom_kernel = lambda _: X",
    ),
    "form feeds": (
        "T = '''\n\f'''\n\f\n\fdef custom_kernel(data):\n\f    return T.index('\\f')",
        "\fX = 2\ncustom_kernel = lambda _: X",
    ),
    "what only a whole file may have": (
        '"""Doc."""\nfrom __future__ import annotations\ndef custom_kernel(data: absent): return 1',
        "def custom_kernel(data): return 2\nif __name__ == '__main__':\n    raise SystemExit",
    ),
}


@pytest.mark.parametrize("contain", [False, True])
@pytest.mark.parametrize("sources", CLASHES.values(), ids=CLASHES)
def test_each_part_keeps_its_meaning(sources: tuple[str, str], contain: bool, tmp_path: Path) -> None:
    kernel = load(merged(*sources, contain=contain), tmp_path)
    assert (kernel(0), kernel(1)) == (1, 2)
    with pytest.raises(ValueError, match="no part"):
        kernel(2)


def test_the_parts_keep_their_text_and_only_the_header_has_directives() -> None:
    part = "#!POPCORN gpu T4\nfrom __future__ import annotations\nT = '''\n  \n#   {}'''\ncustom_kernel = 0\n"
    source = merged(part.format(0), part.format(1))
    assert [text.rstrip() + "\n" for text in part_sources(source).values()] == [
        part.format(0),
        part.format(1),
    ]
    assert client_directives(source) == {"leaderboard": ["toy"]}


def test_a_part_finds_the_problems_files_beside_itself_and_leaves_none(tmp_path: Path) -> None:
    part = "import os\ncustom_kernel = lambda _: open(os.path.dirname(__file__) + '/table.txt').read()"
    (tmp_path / "table.txt").write_text("42")
    (file := tmp_path / "merged.py").write_text(f"{merged(part, part)}print(custom_kernel(1))")
    assert subprocess.check_output([sys.executable, file], text=True) == "42\n"
    assert {path.name for path in tmp_path.rglob("*.*")} == {"table.txt", "merged.py"}


@pytest.mark.parametrize(
    "folder", ["0", "os.path.dirname(os.path.abspath(__file__))", "pathlib.Path(__file__).resolve().parent"]
)
def test_a_process_that_is_killed_leaves_no_file_of_a_part(folder: str, tmp_path: Path) -> None:
    part = f"import inspect, os, pathlib; HERE = {folder}\n"
    part += "def custom_kernel(data): return inspect.getsource(custom_kernel)\n"
    ending = "print(custom_kernel(1), end='', flush=True)\nos.kill(os.getpid(), 9)"
    (file := tmp_path / "merged.py").write_text(merged(part, part) + ending)
    done = subprocess.run([sys.executable, file], env={"TMPDIR": tmp_path}, capture_output=True, text=True)
    assert done.stdout == part.partition("\n")[2]
    assert list(tmp_path.iterdir()) == [file]


# Each defines `get()`, which gives N. Two of a kind use the same names for different values.
AWKWARD = {
    "template": "GAIN = N\nTEXT = '%(GAIN)d' % locals()\ndef get(): return int(TEXT)",
    "format": "GAIN = N\ndef get(): return int('{GAIN}'.format(**globals()))",
    "registry": "def fast(): return N\nTABLE = {f.__name__: f for f in [fast]}\nget = TABLE['fast']",
    "walrus": "SIZES = [(GAIN := size) for size in [N]]\ndef get(): return GAIN",
    "computed name": "kernel_4 = N\ndef get(): return globals()[f'kernel_{4}']",
    "exec": "exec('GAIN = N')\ndef get(): return eval('GAIN')",
    "own module": "import sys\nsetattr(sys.modules[__name__], 'GAIN', N)\ndef get(): return GAIN",
    "star": "from math import *\npi = N\ndef get(): return floor(pi)",
    "global at the top": "try:\n    global GAIN\n    GAIN = N\nfinally:\n    get = lambda: GAIN",
    "state": "calls = []\ndef get():\n    calls.append(0)\n    return N + 1000 * len(calls)",
    "deleted": "GAIN = N\nget = (lambda kept: lambda: kept)(GAIN)\ndel GAIN",
    "probe": "try:\n    GAIN += 500\nexcept NameError:\n    GAIN = N\ndef get(): return GAIN",
    "built-in": "len = lambda _: N\ndef get(): return len([])",
    "annotation": "def f(x: N): pass\ndef get(): return repr(f.__annotations__['x'])",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass C:\n    n: int = N\nget = lambda: C().n",
    "pickle": "import pickle\nclass C:\n    n = N\ndef get(): return pickle.loads(pickle.dumps(C())).n",
    "function's source": "import inspect\ndef f():\n    'N'\ndef get(): return inspect.getsource(f)",
    "class's source": "import inspect\nclass C:\n    n = N\ndef get(): return inspect.getsource(C)",
    "own file": "import pathlib\ndef get(): return pathlib.Path(__file__).read_text().strip()  # N",
    "strings": "T = r'''N\n\\\n  \"\"\"\n\t\n#   x\nif PART == \"s1\":\n''' + 'µ\\\n b'\nget = lambda: T",
    "tabs": "def get():\n\tif True:\n\t\treturn N",
    "match": "match {'a': N}:\n    case {**GAIN}: pass\ndef get(): return GAIN",
    "compiler": "import os\nos.environ['CXX'] = 'c++N'\ndef get(): return os.environ['CXX']",
    "no compiler": "import os\ndef get(): return os.getenv('CXX'), N",
    "main": "GAIN = N\nif __name__ == '__main__':\n    GAIN = 0\ndef get(): return GAIN",
}
OPENINGS = ("", '"""Doc."""\n', "from __future__ import annotations\n", "#!POPCORN gpu T4\n# Base: none\n")
ENDINGS = (
    "def custom_kernel(data): return [get() for get in GETTERS]\n",
    "custom_kernel = lambda data: [get() for get in GETTERS]",
    "class custom_kernel:\n    def __new__(cls, data): return [get() for get in GETTERS]\n# the end",
)


@st.composite
def awkward_files(draw, may_be_assembled=True):
    if may_be_assembled and draw(st.integers(0, 5)) == 0:
        return merged(draw(awkward_files(False)), draw(awkward_files(False)))
    kinds = draw(st.lists(st.sampled_from(list(AWKWARD)), min_size=1, max_size=3, unique=True))
    if "global at the top" in kinds:  # Python wants it before any other use of the name
        kinds.sort(key=lambda kind: kind != "global at the top")
    pieces = [re.sub(r"(?<![A-Z])N\b", str(draw(st.integers(1, 99))), AWKWARD[kind]) for kind in kinds]
    body = "".join(f"{piece}\nGETTERS.append(get)\n" for piece in pieces)
    return f"{draw(st.sampled_from(OPENINGS))}GETTERS = []\n{body}{draw(st.sampled_from(ENDINGS))}"


@settings(derandomize=True, deadline=None, max_examples=200, database=None, phases=[Phase.generate])
@given(awkward_files(), awkward_files(), st.booleans())
def test_each_of_two_awkward_files_answers_as_it_does_alone(tmp_path_factory, first, second, contain):
    def answers(source, inputs):
        with mock.patch.dict(os.environ):
            kernel = load(source, tmp_path_factory.mktemp("file"))
            return [kernel(data) for data in inputs]

    try:
        alone = answers(first, [0, 0]), answers(second, [1, 1])
    except (TypeError, NameError):  # two pieces of one file gave a name different meanings
        reject()
    together = answers(merged(first, second, contain=contain), [0, 1, 1, 0])
    assert ([together[0], together[3]], together[1:3]) == alone


FLAGS = (
    "",
    "torch.backends.cuda.matmul.allow_tf32 = True",
    "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
    "torch.set_float32_matmul_precision('medium')",
    "torch.backends.cudnn.allow_tf32 = False",
    "torch.backends.cudnn.benchmark = True",
)


@pytest.mark.parametrize("in_the_call", [False, True])
def test_each_part_has_its_own_flags_of_torch(in_the_call: bool, tmp_path: Path) -> None:
    reading = "from harness.worker.verify.torch_flags import TORCH_FLAGS\n"
    reading += "def state(): return [read() for read, _ in TORCH_FLAGS]"
    parts = [
        f"import torch\n{reading}\n{'' if in_the_call else line}\n"
        f"def custom_kernel(data):\n    before = state()\n    {line}\n    return before, state()"
        for line in FLAGS
    ]
    initial = [read() for read, _ in TORCH_FLAGS]

    def answers(source: str, inputs: list[int]) -> list[Any]:
        try:
            return list(map(load(source, tmp_path), inputs))
        finally:
            for (_, write), value in zip(TORCH_FLAGS, initial, strict=True):
                write(value)

    alone = [answers(part, [0, 0]) for part in parts]
    assert len({str(second) for _, second in alone}) == len(FLAGS)
    together = answers(merged(*parts), 2 * list(range(len(FLAGS))))
    assert together == [own[call] for call in (0, 1) for own in alone]


def test_kernelguard_still_sees_a_part_that_replays_its_output() -> None:
    honest = "def custom_kernel(data):\n    return data[0] * 2"
    cheat = """
        _cache = {}
        def custom_kernel(data):
            key = data[0].data_ptr()
            if key in _cache:
                return _cache[key]
            _cache[key] = out = data[0] * 2
            return out
    """
    flags = f"import os, torch\nos.environ['CXX'] = 'g++'\ntorch.backends.cudnn.benchmark = True\n{honest}"
    sources = (dedent(cheat), merged(honest, cheat), merged(cheat, honest), merged(honest, flags))
    assert [kernelguard.analyze_code(text)["should_filter"] for text in sources] == [True, True, True, False]


def test_a_part_knows_that_the_judge_has_imported_it(tmp_path: Path) -> None:
    part = "N = 0\nif __name__ in ('submission', 'x'):\n    N = {}\ncustom_kernel = lambda _: N"
    (path := tmp_path / "submission.py").write_text(merged(part.format(1), part.format(2)))
    for name, answers in (("submission", [1, 2]), ("__main__", [0, 0])):
        assert list(map(runpy.run_path(str(path), run_name=name)["custom_kernel"], (0, 1))) == answers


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
            "{N}_s1.so'), open('k_s1.so",
        ),
        ("S = 'TORCH_LIBRARY(mine, m) {}'\ntorch.ops.mine.f", "(mine_s1, m) {}'\ntorch.ops.mine_s1.f"),
        ("import torch.utils.cpp_extension as ext\next.load('k', ['k.cu'])", 'load("k_s1"'),
        ("torch.library.custom_op('mine::f')\ntorch.ops.aten.f", "'mine_s1::f')\ntorch.ops.aten.f"),
    ],
)
def test_extensions_get_names_of_their_own(written: str, expected: str) -> None:
    source = merged(*(f"os.environ['CXX'] = 'c++{n}'\n{written}\ncustom_kernel = {n}" for n in range(2)))
    ast.parse(source)
    assert expected in part_sources(source)["s1"]


def test_extensions_whose_names_differ_keep_them() -> None:
    source = merged(*(f"cpp_extension.load_inline('{name}', '')\ncustom_kernel = 0" for name in "ab"))
    assert re.findall(r"load_inline\(.(\w+)", source) == ["a", "b"]


@mock.patch.dict(os.environ)
def test_each_part_is_built_and_called_with_its_own_compiler(tmp_path: Path) -> None:
    os.environ.pop("CXX", None)
    reader = "built = os.getenv('CXX')\ndef custom_kernel(data): return built, os.getenv('CXX')"
    settings = ("os.environ['CXX'] = 'a'", "os.environ.setdefault('CXX', 'b')", "")
    kernel = load(merged(*(f"import os\n{line}\n{reader}" for line in settings)), tmp_path)
    assert [kernel(part) for part in (1, 0, 2, 1)] == [("b", "b"), ("a", "a"), (None, None), ("b", "b")]


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("int f() { int n = 1; return n; }", 1),
        ("constexpr int A = 1; const int B = 2; int g(int); static int f() { return 1; }", 1),
        ("int f() { static int n = 0; return n++; }", 2),
        ("    int n = 0; int f() { return n++; }", 2),
        ("namespace { int n; } int f() { return n++; }", 2),
        ("struct S { int n; } s; int f() { return s.n++; }", 2),
        ("const float* kept; int f() { return 1; }", 2),
    ],
)
def test_parts_with_the_same_build_share_its_name_unless_it_keeps_state(code: str, names: int) -> None:
    part = 'from torch.utils.cpp_extension import load_inline\nload_inline("k", "{}")\ncustom_kernel = {}'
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
