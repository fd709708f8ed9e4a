import shutil
import subprocess

import pytest
from variant_files import KERNEL, MEGABYTE, S1, S2, load, refusal, run_in_place, run_source

BASE = '''\
# Technique: tiles
"""About it."""
WAVES = 8  # tune: 4, 8
TABLE = {
    4: 1,  # tune S1 split: 1, 2
    64: 1,  # tune S2 split: 1, 2
}
SRC = r"""
#define TILE 16  // tune: 16, 32
#define NEXT (x)
// the kernel
int f(int a) { puts("a  // b"); return a - -TILE; }
"""
MORE = f"""__global__ void g() {{ h({WAVES // 2}); }}"""
SCRIPT = """
def make(n):
    return "__global__", n // 2
"""

def custom_kernel(data):
    """Runs it."""
    if data:
        data = max(data, 1)
        data += 1
    return data, "a", "b  # c", [
        "alone"
    ]
'''


def test_only_the_marked_literals_change(tmp_path):
    variant = load(tmp_path, BASE)
    assert variant.render(S1, {}).source == BASE
    expected = BASE.replace("= 8", "= 4").replace("64: 1", "64: 2").replace("TILE 16", "TILE 32")
    candidate = variant.render(S2, {"WAVES": 4, "split": 2, "TILE": 32})
    assert candidate.source == expected
    assert candidate.code != variant.code(S2, {})
    assert load(tmp_path, expected).code(S2, {}) == candidate.code


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("tiles", "other words\n# Constraint: m < 9"),
        ("About it.", "More\nabout it."),
        ('    """Runs it."""\n', ""),
        ("data += 1", "data+=1  # why\n\n"),
        ("max(data, 1)", "max(\n    data,  # why\n  1\n)"),
        ("data = max", "data = \\\n max"),
        ("\n\ndef custom", "\ndef custom"),
        (
            "    if data:\n        data = max(data, 1)\n        data",
            "    if data:\n     data = max(data, 1)\n     data",
        ),
        ('"a", ', "'a', "),
        ("tune: 4, 8", "tune: 1..64"),
        ("  # tune: 4, 8", ""),
        ("tune: 16, 32", "tune: 8"),
        ("64: 1,", "64: 2,"),
        ("// the kernel", "/* other\n words */\n"),
        ("int f(int a) {", "  int  f( int a ){"),
    ],
)
def test_code_ignores(tmp_path, old, new):
    assert old in BASE
    assert load(tmp_path, BASE).code(S1, {}) == load(tmp_path, BASE.replace(old, new)).code(S1, {})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("WAVES = 8", "WAVES = 4"),
        ("    4: 1,", "    4: 2,"),
        ("        data += 1", "    data += 1"),
        ("b  # c", "b  # d"),
        ("b  # c", "b # c"),
        ('"a", "b  # c"', "'a\",\"b  # c'"),
        ('"alone"', '"other"'),
        ("a  // b", "a  // c"),
        ("a  // b", "a // b"),
        ("a - -TILE", "a--TILE"),
        ("NEXT (x)", "NEXT(x)"),
        ("// the kernel", "// the kernel \\"),
        ("WAVES // 2", "WAVES // 4"),
        ("n // 2", "n // 4"),
        ('SRC = r"""', 'SRC = """'),
    ],
)
def test_code_changes_with(tmp_path, old, new):
    assert old in BASE
    assert load(tmp_path, BASE).code(S1, {}) != load(tmp_path, BASE.replace(old, new)).code(S1, {})


def test_a_docstring_counts_where_it_is_read(tmp_path):
    codes = {load(tmp_path, f'"{text}"\nSRC = __doc__\n').code(S1, {}) for text in "ab"}
    assert len(codes) == 2


def test_code_does_not_drift(tmp_path):
    """Stored results are matched by it, so a change here voids everyone's history."""
    assert load(tmp_path, BASE).code(S1, {}) == "7cc69b761410a841"


def test_python_inside_a_string_does_not_cut_the_module(tmp_path):
    variant = load(tmp_path, 'TEXT = """\n\ndef f(:\n\nclass A {};\n"""\nN = 1  # tune: 1, 2\n')
    assert run_source(variant.render(S1, {"N": 2}).source)["N"] == 2


@pytest.mark.parametrize(
    "unit",
    ["x = [1, 2]  # a line of code and its comment\n", "'''" + "const a " * 999 + "'''\n", " " * 999 + "\n"],
    ids=["code", "strings", "spaces"],
)
def test_a_huge_file_loads(tmp_path, unit):
    assert load(tmp_path, "N = 1  # tune: 1, 2\n" + unit * (MEGABYTE // len(unit))).space(S1).grid_size == 2


PATHS = "import os\nfrom pathlib import Path\n"
RETURN_SRC = "\ndef custom_kernel(data):\n    return SRC\n"


def assert_behaves_as_the_original(folder, text, siblings):
    source = load(folder, text, siblings).source
    namespace = run_source(source.replace("__file__", "'/nowhere/submission.py'"))
    assert namespace["custom_kernel"](3) == run_in_place(folder)


@pytest.mark.parametrize(
    "reading",
    [
        'SRC = Path(__file__).with_name("v1.cu").read_text(encoding="utf-8")',
        'SRC = Path(__file__).with_suffix(".cu").read_text()',
        'HERE: Path = Path(__file__).resolve().parent\nSRC = "é" + (HERE / "k" / "b.cu").read_text()',
        'SRC = Path(__file__).parents[0].joinpath("k", "b.cu").open().read()',
        'SRC = open(os.path.join(os.path.dirname(__file__), "k", "b.cu"), "r").read()',
        'with open(Path(__file__).parent / "v1.cu") as file:\n    SRC = file.read()',
        'def get():\n    here = Path(__file__).parent\n    return (here / "v1.cu").read_text()\nSRC = get()',
        'P = Path(__file__).with_name("v1.cu")\nSRC = P.read_text()\nP = P.parent / "k/b.cu"\n'
        "SRC += P.read_text()",
        'P = Path(__file__).with_name("v1.cu")\nSRC = P.read_text()\ndef f(P): return P.read_text()\n'
        'SRC += f(type("T", (), {"read_text": lambda: "own"}))',
        'SRC = ""\nif not Path(__file__).with_name("none.json"):\n'
        '    Path(__file__).with_name("none.json").read_text()',
    ],
)
def test_files_that_are_read_are_inlined(tmp_path, reading):
    siblings = {"v1.cu": 'puts("a\\n");\n', "k/b.cu": "int b;\n"}
    assert_behaves_as_the_original(tmp_path, PATHS + reading + RETURN_SRC, siblings)


READ = PATHS + 'SRC = Path(__file__).with_name("k.cu").read_text()\n'


@pytest.mark.parametrize("text", ["", 'a"', "a\\", '"""', "\"\"\" ''' \\n \\", "{x} %s é\n"])
def test_any_text_survives_inlining(tmp_path, text):
    assert run_source(load(tmp_path, READ, {"k.cu": text}).source)["SRC"] == text


HEADERS = {
    "once.h": "#pragma once\n#define TILE 16  // tune: 16, 32\nstruct Once { char c = '\\n'; };\n",
    "lib/once.h": '#pragma once\n#include "../once.h"\nstruct Other {};\n',
    "guarded.h": '// why\n#ifndef G\n#define G\n#include "once.h"\n#include "guarded.h"\n'
    "struct G1 {};\n#endif\n",
    "twice.inc": "+ 1\n",
    "k.cu": """\
        #if 0
        #include "lib/once.h"
        #endif
        /*
        #include "twice.inc"
        */
        #include "guarded.h"  /* why */
        #include "lib/once.h"  // why
        #include "guarded.h"
        #include "stddef.h"
        constexpr int total = TILE
        #include "twice.inc"
        #include "twice.inc"
        ;
        static_assert(total == 34 && sizeof(Other) && sizeof(G1), "");
        """,
}


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_includes_are_inlined_and_compile(tmp_path):
    variant = load(tmp_path, READ, HEADERS)
    assert [(knob.name, knob.path.name, knob.line) for knob in variant.knobs] == [("TILE", "once.h", 2)]
    source = run_source(variant.render(S1, {"TILE": 32}).source)["SRC"]
    assert source.count("struct G1") == 1
    done = subprocess.run(
        ["g++", "-fsyntax-only", "-xc++", "-"], input=source, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "string",
    [
        '"""\n#include "a.h"\n"""',
        'r"""\n#include "a.h"\n"""',
        'f"""\n#include "a.h"\n"""',
        "'#include \"a.h\"\\n'",
        '"int x;\\n#include \\"a.h\\"\\n"',
    ],
)
def test_includes_in_embedded_c(tmp_path, string):
    header = '#define N {}  // tune: 1, 2\nvoid f() {{ puts("\'\\n"); }}\n'
    variant = load(tmp_path, f"SRC = {string}\n", {"a.h": header.format(1)})
    assert header.format(2) in run_source(variant.render(S1, {"N": 2}).source)["SRC"]


def test_code_follows_sibling_files(tmp_path):
    def code(header, module):
        siblings = {"k.cu": '#include "a.h"\n', "a.h": header, "_a.py": module}
        return load(tmp_path, READ + "from _a import X\n", siblings).code(S1, {})

    plain = code("#define A 1\n", "X = 1\n")
    assert plain == code("// why\n#define A 1\n", '"""Why."""\nX = 1  # why\n')
    assert len({plain, code("#define A 2\n", "X = 1\n"), code("#define A 1\n", "X = 2\n")}) == 3


def test_includes_that_multiply_are_refused(tmp_path):
    headers = {f"{index}.h": f'#include "{index + 1}.h"\n' * 2 for index in range(40)}
    assert (
        "#pragma once" in refusal(lambda: load(tmp_path, READ, {"k.cu": '#include "0.h"', **headers})).cause
    )


HELPER = "N = 10\ndef f(x):\n    return x + N\n"
MODULES = {
    "from": ("from _a import f", "f(data)", {"_a.py": HELPER}),
    "as": ("from _a import f as g, N as f", "[g(1), f]", {"_a.py": HELPER}),
    "star": ("N = 1\nfrom _a import *", "[f(1), N]", {"_a.py": HELPER}),
    "__all__": ("N = 1\nfrom _a import *", "[f(1), N]", {"_a.py": HELPER + "__all__ = ['f']"}),
    "qualified": ("import _a\nN = 1", "[_a.f(1), _a.N, N]", {"_a.py": HELPER}),
    "clash": ("from _a import f\nN = 1\na_N = 2", "[f(1), N, a_N]", {"_a.py": HELPER}),
    "rebound here": ("from _a import f, N\nN += 1", "[f(1), N]", {"_a.py": HELPER}),
    "local captures": ("import _a\ndef g(N): return _a.N + N", "g(1)", {"_a.py": HELPER}),
    "local captures alias": (
        "def g(N):\n    from _a import N as M\n    return M + N",
        "g(1)",
        {"_a.py": HELPER},
    ),
    "alias shadowed": ("import _a as h\ndef g(h): return h.real", "[g(1), h.N]", {"_a.py": HELPER}),
    "assigned through": ("import _a\ndef g(): _a.N = 5", "[g(), _a.f(0)]", {"_a.py": HELPER}),
    "in functions": (
        "def g():\n    import _a\n    return _a.N\ndef h():\n    import _a\n    return _a.f(1)",
        "[g(), h()]",
        {"_a.py": HELPER},
    ),
    "semicolon": ("from _a import f; y = 2", "f(y)", {"_a.py": HELPER}),
    "builtin": (
        "from _a import g",
        "[g(), max(1, 2)]",
        {"_a.py": "def max(): return 7\ndef g(): return max()"},
    ),
    "two siblings": (
        "from _a import f\nfrom _b import f as g",
        "[f(0), g(0)]",
        {"_a.py": HELPER, "_b.py": HELPER.replace("10", "20")},
    ),
    "passed on": ("from _b import f", "f(0)", {"_a.py": HELPER, "_b.py": "from _a import *"}),
    "borrowed name clashes": (
        "N = 1\nfrom _b import g",
        "[g(), N]",
        {"_a.py": HELPER, "_b.py": "from _a import N\ndef g(): return N"},
    ),
    "diamond": (
        "from _b import B\nfrom _a import L",
        "[L, B is L]",
        {"_a.py": "L = []", "_b.py": "from _a import L as B\nB.append(1)"},
    ),
    "rebound there": (
        "from _a import N, bump",
        "[bump(), N]",
        {"_a.py": "N = 0\ndef bump():\n    global N\n    N += 1\n    return N"},
    ),
    "scopes": (
        "from _a import C, g\nN = 1",
        "[C.N, C().m(), g(2), N]",
        {
            "_a.py": "N = 10\nclass C:\n    N = N + 1\n    def m(self): return N\n"
            "g = lambda N: [N for _ in 'a']"
        },
    ),
    "same import": (
        "import math\nfrom _a import *",
        "[math.floor(P)]",
        {"_a.py": "import math\nP = math.pi"},
    ),
    "future and guard": (
        '"""Doc."""\nimport math\nfrom _a import f',
        "f(1)",
        {
            "_a.py": "from __future__ import annotations\ndef f(x: No): return x\n"
            "if __name__ == '__main__': 1 / 0"
        },
    ),
}


@pytest.mark.parametrize("case", MODULES)
def test_sibling_modules_are_inlined(tmp_path, case):
    top, result, siblings = MODULES[case]
    assert_behaves_as_the_original(
        tmp_path, f"{top}\ndef custom_kernel(data):\n    return {result}\n", siblings
    )


def test_an_inlined_module_keeps_its_names_and_knobs(tmp_path):
    header = "#!POPCORN leaderboard toy\n"
    variant = load(tmp_path, header + "from _a import f\n", {"_a.py": HELPER.replace("10", "10  # tune: 20")})
    assert variant.source.startswith(header)
    assert "def f(x):\n    return x + N\n" in variant.source
    assert run_source(variant.render(S1, {"N": 20}).source)["f"](1) == 21
    assert variant.requirements.modules == ()


@pytest.mark.parametrize(
    ("line", "siblings", "place", "words"),
    [
        ("def f(:", {}, "v1.py:4", "not valid Python"),
        ('Path(__file__).with_name("no.cu").read_text()', {}, "v1.py:4", "fix the name"),
        ("f\"{Path(__file__).with_name('k.cu').read_text()}\"", {}, "v1.py:4", "assign it to a name"),
        ("import _a", {"_a.py": "\nx = ("}, "_a.py:2", "not valid Python"),
        ("import _a", {"_a.py": "import _b", "_b.py": "import _a"}, "_b.py:1", "cycle; break it"),
        ("import _a, os", {"_a.py": ""}, "v1.py:4", "line of its own"),
        ("import os, _a", {"_a.py": ""}, "v1.py:4", "line of its own"),
        ("import _a; print(_a)", {"_a.py": ""}, "v1.py:4", "`_a.name`"),
        ("from _a import SRC", {"_a.py": ""}, "v1.py:4", "defines no `SRC`"),
        ("import _a; pi = 3", {"_a.py": "from math import pi"}, "v1.py:4", "another name"),
        ("import _a; pow(2, 2)", {"_a.py": "from math import pow"}, "v1.py:4", "another name"),
        ("", {"k.cu": '#include "a.h"', "a.h": "\n#define A 1 // tune: x"}, "a.h:2", "malformed knob"),
    ],
)
def test_errors_give_the_line_as_it_was_written(tmp_path, line, siblings, place, words):
    error = refusal(lambda: load(tmp_path, READ + line + KERNEL, {"k.cu": "int a;\n" * 9, **siblings}))
    assert f"{place}: " in str(error)
    assert words in error.cause


def test_a_read_of_the_problems_own_file_is_left_as_it_is(tmp_path):
    text = "from pathlib import Path\nTEXT = Path(__file__).with_name('task.py').read_text()\n"
    assert load(tmp_path, text).source.startswith(text)
    assert "tusk.py" in str(refusal(lambda: load(tmp_path, text.replace("task", "tusk"))))


@pytest.mark.parametrize(("own", "value"), [({}, 1), ({"_common.py": "X = 2\n"}, 2)])
def test_a_module_may_be_shared_by_several_problems_unless_one_has_its_own(tmp_path, own, value):
    siblings = {"../_shared/_common.py": "X = 1\n", **own}
    variant = load(tmp_path / "problem", "from _common import X\n", siblings)
    assert run_source(variant.source)["X"] == value
