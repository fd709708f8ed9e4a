import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from variant_files import (
    KERNEL,
    MEGABYTE,
    PROBLEM,
    S1,
    S2,
    SAVED_AS,
    fuzz,
    load,
    outcome,
    refusal,
    run_source,
    soup,
)

from harness.errors import UserError
from harness.variants.knobs import find_knobs
from harness.variants.variant import load_variant

PATH = Path("v1.py")


@pytest.mark.parametrize(
    ("language", "line", "name", "default", "values"),
    [
        ("python", "WAVES = 8  # tune: 2, 4, 8", "WAVES", 8, [2, 4, 8]),
        ("python", "WAVES=8#tune:2,4,", "WAVES", 8, [2, 4, 8]),
        ("python", "N: int = 2  # Tune : 1..3", "N", 2, [1, 2, 3]),
        ("python", "N = 9  # tune: 1 .. 2, 4, 4", "N", 9, [1, 2, 4, 9]),
        ("python", "N = -1  # tune: -2..0", "N", -1, [-2, -1, 0]),
        ("python", "N = 0x10  # tune: 0x20, 1_024", "N", 16, [32, 1024, 16]),
        ("python", "N = 1  # a note  # tune: 1, 2  # another", "N", 1, [1, 2]),
        ("python", "EPS = 1e-3  # tune: 1e-3, .5, 2", "EPS", 0.001, [0.001, 0.5, 2.0]),
        ("python", "FAST = True  # tune: True, False", "FAST", True, [True, False]),
        ("python", "MODE = '#a'  # tune: \"b, c\", '#a'", "MODE", "#a", ["b, c", "#a"]),
        ("python", '    "BLOCK_N": 64,  # tune: 32, 64', "BLOCK_N", 64, [32, 64]),
        ("python", "f(x, num_stages=2, num_warps=4)  # tune: 4, 8", "num_warps", 4, [4, 8]),
        ("python", 'config["BK"] = 4  # tune: 4, 8', "BK", 4, [4, 8]),
        ("python", "self.tile = 4  # tune: 4, 8", "tile", 4, [4, 8]),
        ("python", "BK = tl.constexpr( 4 )  # tune: 4, 8", "BK", 4, [4, 8]),
        ("python", "(4, 512): (16, 2),  # tune split: 0..3", "split", 2, [0, 1, 2, 3]),
        ("python", "return -1  # tune bias: -1, 1", "bias", -1, [-1, 1]),
        ("python", "x = n-1  # tune less: 1, 2", "less", 1, [1, 2]),
        ("python", "größe = 1  # tune: 1, 2", "größe", 1, [1, 2]),
        ("python", "N = 1  #\u00a0tune:\u00a01,\u00a02", "N", 1, [1, 2]),
        ("python", "C = dict(BM=16, BN=32)  # tune BM: 64", "BM", 16, [64, 16]),
        ("python", "C = {'BM': 16, 'BN': 32, 'cache': '.cg'}  # tune BN: 64", "BN", 32, [64, 32]),
        ("python", "C = dict(BM=16, BN=32)  # tune BM_2: 64", "BM_2", 16, [64, 16]),
        ("python", "C = dict(BM=16, BN=32)  # tune bm: 64", "bm", 16, [64, 16]),
        ("python", "def f(bm: int = 16, bn: int = 32):  # tune bm: 64", "bm", 16, [64, 16]),
        ("python", "f(bm=max(m, 16), bn=32)  # tune bm: 64", "bm", 16, [64, 16]),
        ("python", "a = 1; b = 2  # tune a: 3", "a", 1, [3, 1]),
        ("python", "n = size & -16  # tune ALIGN: -16, -32", "ALIGN", -16, [-16, -32]),
        ("python", "n = size ^ - 16  # tune ALIGN: -32", "ALIGN", -16, [-32, -16]),
        ("python", "n = size[0] - 16  # tune LESS: 16, -1", "LESS", 16, [16, -1]),
        ("python", "N = 64  # tune: 64,128,256", "N", 64, [64, 128, 256]),
        ("python", "N = 1024  # tune: 128,256,512", "N", 1024, [128, 256, 512, 1024]),
        ("python", "N = 4  # tune: 1,2, 4,8", "N", 4, [1, 2, 4, 8]),
        ("c", "constexpr int BM = 16, BN = 32;  // tune BM: 64", "BM", 16, [64, 16]),
        ("c", "Tile tile{.rows = 16, .columns = 32};  // tune rows: 64", "rows", 16, [64, 16]),
        ("c", "case -1:  // tune which: -2", "which", -1, [-2, -1]),
        ("c", "int n = {{ 64 // 2 }} * 4;  // tune times: 8", "times", 4, [8, 4]),
        ("c", "#define TILE 16  // tune: 16, 32", "TILE", 16, [16, 32]),
        ("c", "#  define\tTILE\t(-16)//tune: 32", "TILE", -16, [32, -16]),
        ("c", "#define TILE 16 /* was 8 */ // tune: 16, 32", "TILE", 16, [16, 32]),
        ("c", "constexpr int kTile = 16;  // tune: 16, 32", "kTile", 16, [16, 32]),
        ("c", "constexpr unsigned kTile{16u};  // tune: 16u, 32u", "kTile", 16, [16, 32]),
        ("c", "template <int kTile = 16>  // tune: 16, 32", "kTile", 16, [16, 32]),
        ("c", "constexpr float kScale = 0.5f;  // tune: 0.5f, 2", "kScale", 0.5, [0.5, 2.0]),
        ("c", "constexpr bool kFast = true;  // tune: true, false", "kFast", True, [True, False]),
        ("c", "#pragma unroll 4  // tune unroll: 1, 4", "unroll", 4, [1, 4]),
    ],
)
def test_forms(language, line, name, default, values):
    text = f"\n\n{line}\n"
    [knob] = find_knobs(text, PATH, language)
    assert (knob.name, knob.default, knob.line) == (name, default, 3)
    assert repr(list(knob.values)) == repr(values)
    assert text[knob.start :].startswith(knob.written)


@pytest.mark.parametrize(
    "text",
    [
        "# N = 1  # tune: 1, 2",
        "# tune: later, once it is right",
        "N = 1  # autotune: 1, 2",
        "N = 1  # tune this later",
        "N = 1  # tune later: try 128",
        "TEXT = 'N = 1  # tune: 1, 2'",
        'SRC = """\n// #define N 1  // tune: 1, 2\n/*\n#define M 1  // tune: 1, 2\n*/"""',
    ],
)
def test_text_that_is_no_knob(text):
    assert find_knobs(text, PATH, "python") == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("N = 1  # tune:", "list some"),
        ("N = 1  # tune 1, 2", "colon must follow"),
        ("N = 1  # tune: 1 2", "with commas"),
        ("N = 'a'  # tune: a, b", "quoted strings"),
        ("N = 'a'  # tune: 'a, b", "quoted string"),
        ("N = 1  # tune: 8..1", "write low..high"),
        ("N = 1  # tune: 0.5..2", "range of integers"),
        ("N = 1  # tune: 1e999", "too large"),
        ("N = 1  # tune: 0x" + "f" * 5000, "too large"),
        ("N = 0  # tune: 1..1000000000", "hold the written value"),
        ("N = 2 * 16  # tune: 1, 2", "name it in the mark"),
        ("N = M  # tune: 1, 2", "as in `TILE = 16`"),
        ("T = {'N': n}  # tune M: 1, 2", "no value is a string"),
        ("T = dict(N=n, M=4)  # tune N: 1, 2", "N is set to `n`"),
        ("T = dict(N=1), dict(N=2)  # tune N: 1, 2", "more than once"),
        ("N = 1000  # tune: 1,000", "write `1000` or `1, 000`"),
        ("N = 512  # tune: 512, 2,500", "write `2500` or `2, 500`"),
        ("N = 2000  # tune: 2,500", "one number or several"),
        ("N = 0.5  # tune: 0,25, 0,5", "write `0.25`"),
        ("N = M -16  # tune D: -16, -32", "a sign or a subtraction"),
        ("# tune: 1, 2", "same line"),
        ("N = 1  # tune S1-S2: 1, 2", "list the shapes with commas"),
        ("N = 1  # tune S9: 1, 2", "the shapes are S1, S2"),
        ("A = 1  # tune: 1, 2", "already at v1.py:1; name this one"),
        ("A = 1  # tune S1: 1, 2", "already at v1.py:1"),
        ("SRC = '#define N 1 /* tune: 1, 2 */'", "line comment"),
        ("__knob_0__ = 1", "reserved; rename"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_name_the_place_and_the_remedy(tmp_path, line, words):
    error = refusal(lambda: load(tmp_path, f"A = 1  # tune: 1, 2\n{line}\n"))
    assert "v1.py:2: " in str(error)
    assert words in error.cause


def test_a_huge_range_is_never_listed(tmp_path):
    variant = load(
        tmp_path, "# Constraint: A % 2 == 0\nA = 2  # tune: 1..1000000000000\nB = 1  # tune: 0..999999\n"
    )
    space = variant.space(S1)
    assert space.grid_size == 10**18
    config = space.sample(random.Random(0))
    assert config["A"] % 2 == 0
    assert run_source(variant.render(S1, config).source)["A"] == config["A"]


def test_knobs_tied_to_shapes(tmp_path):
    variant = load(
        tmp_path,
        """
        WAVES = 4  # tune: 4, 8
        TABLE = {
            4: (16, 0),  # tune S1 split: 0..3
            64: (32, 1),  # tune s2 split: 1, 2
        }
        ONLY = 1  # tune S2: 1, 2
        """,
    )
    assert variant.space(S1).default == {"WAVES": 4, "split": 0}
    assert variant.space(S2).default == {"WAVES": 4, "split": 1, "ONLY": 1}
    candidate = variant.render(S1, {"split": 3, "ONLY": 2, "GONE": 1})
    assert candidate.config == {"WAVES": 4, "split": 3}
    rendered = run_source(candidate.source)
    assert (rendered["TABLE"], rendered["ONLY"]) == ({4: (16, 3), 64: (32, 1)}, 1)


@pytest.mark.parametrize(
    ("written", "config", "expected"),
    [
        ('r"""\n#define N 1  // tune: 1, 2\n"""', {"N": 2}, "#define N 2 "),
        ('f"""\nint f() {{ return {7 // 2}; }}\nint n = 1;  // tune: 1, 2\n"""', {"n": 2}, "int n = 2;"),
        ('("#define N 1 // tune: 1, 2\\n" "int x;")', {"N": 2}, "#define N 2 "),
        ('"""constexpr float s = 0.5f;  // tune: 2"""', {"s": 2}, "s = 2.0f;"),
        ('"""constexpr bool b = true;  // tune: false"""', {"b": False}, "b = false;"),
        ('"""unsigned k = 0x85EBCA6B;  // tune: 0xC2B2AE35"""', {"k": 0xC2B2AE35}, "k = 0xC2B2AE35;"),
        ('"""unsigned k = 1;  // tune: 0xFFFFFFFFu"""', {"k": 2**32 - 1}, "k = 0xFFFFFFFF;"),
        ('"""long k = 0x10;  // tune: 4294967295"""', {"k": 2**32 - 1}, "k = 4294967295;"),
        ('"""int k = n-1;  // tune d: 1, -1"""', {"d": -1}, "k = n-(-1);"),
        ('"""#define M "nt"  // tune: "sc0"\n"""', {"M": "sc0"}, 'M "sc0" '),
        ('"""constexpr char c = \'N\';  // tune: \'T\'\n"""', {"c": "T"}, "c = 'T';"),
    ],
)
def test_embedded_c_is_spelled_as_c(tmp_path, written, config, expected):
    assert expected in run_source(load(tmp_path, f"SRC = {written}\n").render(S1, config).source)["SRC"]


def test_a_negative_value_keeps_its_sign_under_a_power(tmp_path):
    variant = load(tmp_path, "TWO = 2\nZ = 3 ** TWO  # tune base: 3, -3\n")
    assert run_source(variant.render(S1, {"base": -3}).source)["Z"] == 9


@pytest.mark.parametrize(
    "template",
    [
        "int n = {{ K // N }};",
        "int n = {{ K\n// N }};",
        "int n = ${K // N};",
        "int n = {K // N};",
        "{% set n = K // N %}",
        "{% for i in range(K\n// N) %}",
        "<% n = K // N %>",
        "% for i in range(K // N):",
        "// {% if N %}",
    ],
)
def test_a_templates_code_is_no_comment(tmp_path, template):
    def code(number, remark):
        text = f'S = """#include <x>\n{template.replace("N", number)}\nint x;  // {remark}\n"""\n'
        return load(tmp_path, text).code(S1, {})

    assert code("2", "one") == code("2", "other") != code("4", "one")


def test_a_comment_that_the_file_replaces_is_code(tmp_path):
    def code(body):
        return load(tmp_path, f'S = """#include <x>\n{body}""".replace("/*STEP*/", "i++;")\n').code(S1, {})

    assert code("/*STEP*/ f(i);") != code("f(i); /*STEP*/") == code("f(i); /*STEP*/ // why")


SAMPLE = f'''\
# Technique: naïve tiles
# Constraint: k % WAVES == 0
WAVES = 8  # tune: 2, 4, 8
TABLE = {{
    "BN": 64,  # tune S1: 32, 64
}}
SRC = r"""
#define TILE 16  // tune: 16, 32
int f() {{
    return TILE + 1;
}}
"""
{KERNEL}'''


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form):
    clean = load(tmp_path, SAMPLE)
    clean.path.write_bytes(SAVED_AS[form](SAMPLE))
    saved = load_variant("v1", clean.path, PROBLEM)
    assert saved.space(S1).domains == {"WAVES": (2, 4, 8), "BN": (32, 64), "TILE": (16, 32)}
    assert saved.header.get("technique").split() == ["naïve", "tiles"]
    assert [constraint.names for constraint in saved.constraints] == [{"k", "WAVES"}]
    assert saved.code(S1, {"TILE": 32}) == clean.code(S1, {"TILE": 32})


VALUES = st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False) | st.booleans()


@fuzz
@given(st.lists(VALUES, min_size=1, max_size=4) | st.lists(st.text(max_size=5), min_size=1, max_size=4))
def test_listed_values_are_read_and_spelled_back(values):
    [knob] = find_knobs(f"X = {values[0]!r}  # tune: {', '.join(map(repr, values))}", PATH, "python")
    expected = [float(one) if type(one) is int and type(values[0]) is float else one for one in values]
    assert {run_source(f"X = {knob.spell(value)}")["X"] for value in knob.values} == set(expected)


PIECES = (
    "1",
    "-",
    "..",
    ",",
    " ",
    ".",
    "0x",
    "e9",
    "_",
    "'",
    '"',
    "\\",
    "true",
    "#",
    "//",
    ":",
    "=",
    "X",
    "\n",
)


@fuzz
@given(soup(*PIECES, '"""', "X = ", "#define X "), soup("", " S1", " a"), soup(*PIECES), st.booleans())
def test_any_line_gives_knobs_or_a_message(code, label, values, is_c):
    text = f"{code}1 {'//' if is_c else '#'} tune{label}:{values}"
    found = outcome(lambda: find_knobs(text, PATH, "c" if is_c else "python"))
    if isinstance(found, UserError):
        assert 1 <= found.line <= text.count("\n") + 1
    else:
        assert all(one.default in one.values and text.startswith(one.written, one.start) for one in found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "unit", "after"),
    [
        ("X = ", "1", "x  # tune: 1"),
        ("X", " ", "1  # tune: 1"),
        ("", "a.", " 1  # tune: 1"),
        ("X = 1  # tune", " ", "x"),
        ("X = 1  # tune: ", "1,          ", ""),
        ("X = 1  # tune: ", "1", "x"),
        ("", '\\"', "# tune: 1"),
        ("", "# we tune it                  \n", ""),
        ("'''#define ", "/* ", "// tune: 1'''"),
        ("'''#define ", 'R"( ', "// tune: 1'''"),
        ("'''", "constexpr a ", "tune'''"),
        ("", "X = 1  # tune: 2..99999\n", ""),
    ],
)
def test_a_huge_input_ends(before, unit, after):
    text = before + unit * (MEGABYTE // len(unit)) + after
    assert isinstance(outcome(lambda: find_knobs(text, PATH, "python")), list | UserError)
