"""Marks beyond one list for one literal: several clauses, None, tuples, shapes, followers and additions."""

import ast
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from variant_files import MEGABYTE, PROBLEM, S1, S2, fuzz, load, outcome, refusal, run_source, soup

from harness.disk_cache import DiskCache
from harness.errors import UserError
from harness.variants.cache import parse
from harness.variants.settings import read_config

LAUNCH = "def launch(*arguments, **options):\n    return arguments, options\n"
AUTOTUNE = "def autotune(configs, key=()):\n    return configs\n"


@pytest.mark.parametrize(
    ("line", "config", "expected"),
    [
        ("X = dict(BM=16, BN=32)  # tune BM: 16, 32; BN: 32, 64", {"BM": 32, "BN": 64}, {"BM": 32, "BN": 64}),
        ("X = dict(a=1, b=2)  # tune b: 4; tune a: 3;  # why", {"a": 3, "b": 4}, {"a": 3, "b": 4}),
        ("X = dict(a=1, b=2)  # tune a: 3  # tune b: 4", {"a": 3, "b": 4}, {"a": 3, "b": 4}),
        ("X = dict(a='p;q', b=2)  # tune a: 'r; s'; b: 4", {"a": "r; s"}, {"a": "r; s", "b": 2}),
        ("X = {'hint': None}  # tune: '.cg', None", {"hint": ".cg"}, {"hint": ".cg"}),
        ("X = {'hint': None}  # tune: '.cg'", {"hint": ".cg"}, {"hint": ".cg"}),
        ("X = {'hint': '.cg'}  # tune: None", {"hint": "None"}, {"hint": None}),
        ("X = 'None'  # tune: 'None', 'all'", {"X": "None"}, "None"),
        ("X = [4, None]  # tune size: 8", {"size": 8}, [8, None]),
        ("X = (32, 128)  # tune: (32,128), (64, 256)", {"X": "(64, 256)"}, (64, 256)),
        ("X = [1, 'a']  # tune: (2, 'b, c'), None", {"X": "(2, 'b, c')"}, [2, "b, c"]),
        ("X = {(4, 512): (1, 2)}  # tune row: (3,), (3, -4)", {"row": "(3, -4)"}, {(4, 512): (3, -4)}),
        ("X = 16, 8  # tune a@1: 32; b@2: 4", {"a": 32, "b": 4}, (32, 4)),
        ("X = [dict(N=1, M=5), dict(N=2)]  # tune N@2: 3", {"N": 3}, [{"N": 1, "M": 5}, {"N": 3}]),
        ("a, b = 16, 8  # tune a: 32; b: 4\nX = a, b", {"a": 32, "b": 4}, (32, 4)),
        ("X = dict(\n[], a=1,  # tune a: 2\n)", {"a": 2}, {"a": 2}),
        ("X = 16 if 1 < 4 else 32  # tune X@1: 8", {"X": 8}, 8),
    ],
)
def test_forms(tmp_path, line, config, expected):
    variant = load(tmp_path, line)
    assert all(value in variant.knobs_for(S1)[name].values for name, value in config.items())
    assert run_source(variant.render(S1, config).source)["X"] == expected


def test_a_tuple_in_c_keeps_its_brackets(tmp_path):
    variant = load(tmp_path, 'X = """\ndim3 block{16, 16};  // 256 // tune: (32, 8)\n"""')
    assert "block{32, 8};" in variant.render(S1, {"block": "(32, 8)"}).source


def test_one_literal_for_several_shapes(tmp_path):
    variant = load(tmp_path, "X = dict(a=1, b=2)  # tune S1, S2 a: 1, 3; b: 4\nY = 1  # tune S1: 2; S2: 3")
    assert variant.space(S1).domains == {"a": (1, 3), "b": (4, 2), "Y": (2, 1)}
    assert variant.space(S2).domains == {"a": (1, 3), "b": (4, 2), "Y": (3, 1)}
    for shape in (S1, S2):
        assert run_source(variant.render(shape, {"a": 3}).source)["X"] == {"a": 3, "b": 2}
        assert variant.code(shape, {"a": 3}) != variant.code(shape, {})
    assert run_source(variant.with_values({("S2", "a"): 3}))["X"] == {"a": 3, "b": 2}
    assert variant.can_share({("S1", "a"): 3, ("S2", "a"): 3}, {"S1", "S2"})
    assert variant.can_share({("S1", "a"): 3}, {"S1"})
    assert not variant.can_share({("S1", "a"): 3}, {"S1", "S2"})


def test_followers_move_with_their_knob(tmp_path):
    text = '''
        WARPS = 4  # tune: 4, 8
        GRID = (1000 + 127) // 128  # tune less@2: = 32 * WARPS - 1; size: = 32 * WARPS
        SRC = """
        #define THREADS 128  // tune: = 32 * WARPS
        """
        '''
    variant = load(tmp_path, text)
    assert list(variant.space(S1).domains) == ["WARPS"]
    for source in (variant.render(S1, {"WARPS": 8}).source, variant.with_values({(None, "WARPS"): 8})):
        assert run_source(source)["GRID"] == 4 and "THREADS 256 " in source
    assert variant.code(S1, {"WARPS": 8}) == load(tmp_path, variant.render(S1, {"WARPS": 8}).source).code(
        S1, {}
    )


@pytest.mark.parametrize(
    "call", ["launch(1)  {}", "launch(1,)  {}", "launch(  {}\n 1,  # (\n)", "launch(  {}\n1\n)"]
)
def test_an_argument_that_the_call_leaves_out(tmp_path, call):
    plain = load(tmp_path, f"{LAUNCH}X = {call.format('')}\n")
    variant = load(tmp_path, f"{LAUNCH}X = {call.format('# tune +warps: 2, 8; +stages_2: 1..3')}\n")
    assert variant.code(S1, {}) == plain.code(S1, {})
    assert run_source(variant.render(S1, {"stages_2": 3}).source)["X"] == ((1,), {"stages": 3})
    rendered = variant.render(S1, {"warps": 8, "stages_2": 1}).source
    assert run_source(rendered)["X"] == ((1,), {"warps": 8, "stages": 1})
    assert load(tmp_path, rendered).space(S1).default == {"warps": 8, "stages_2": 1}
    assert not load(tmp_path, variant.with_values({(None, "warps"): 2})).knobs


def test_one_of_an_autotuners_configurations(tmp_path):
    variant = load(
        tmp_path, f"{AUTOTUNE}X = autotune(configs=['a', 'b', 'c'], key=['n'])  # tune +config: 0..2"
    )
    assert run_source(variant.source)["X"] == ["a", "b", "c"]
    again = load(tmp_path, variant.render(S1, {"config": 1}).source)
    assert run_source(again.source)["X"] == ["b"]
    assert run_source(again.render(S1, {"config": 2}).source)["X"] == ["c"]


def test_constraints_and_settings_see_none_and_tuples(tmp_path):
    header = "# Constraint: T[0] * T[1] <= 8 and T != (1, 2) and H is not None\n"
    variant = load(tmp_path, f"{header}T = (1, 2)  # tune: (2, 4), (4, 4)\nH = None  # tune: 3")
    assert [variant.settings(S1, one) for one in variant.space(S1)] == [{"T": (2, 4), "H": 3}]
    assert read_config(variant, {"T": "(4,4)", "H": "7"}) == {"T": "(4, 4)", "H": 7}
    assert "add (8, 8) to the mark" in refusal(lambda: read_config(variant, {"T": "(8, 8)"})).cause


def test_the_cache_keeps_every_form(tmp_path, monkeypatch):
    text = "A = (1, 2)  # tune S1,S2: None\nB = 4  # tune: 8\nC = 8  # tune: = 2 * B\nf(1)  # tune +w: 2"
    parsed, config = load(tmp_path, text), {"A": "None", "B": 8, "w": 2}
    for _ in range(2):
        cached = parse("v1", parsed.path, PROBLEM, DiskCache(tmp_path / "cache")).result
        assert cached.knobs == parsed.knobs and cached.render(S2, config) == parsed.render(S2, config)
        monkeypatch.setattr("harness.variants.cache.load_variant", None)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("X = f(1, 2)  # tune a: 3; b: 4", "`a@1` and `b@2`"),
        ("X = f(1, 2)  # tune a@3: 3", "which is `a@2`"),
        ("X = f(a=1, b=2)  # tune a: 3; 4, 5", "name the next knob"),
        ("X = (1, 2)  # tune X: (2, 3); b@1: 4", "part of another's tuple"),
        ("X = f(1, 2)  # tune T: (2, 3)", "belongs to a call"),
        ("X = None  # tune: 'None', 1", "with quotes and without"),
        ("X = '#define N 1  // tune: None'", "has no None"),
        ("X = 3  # tune: = 2 * A", "gives 2 as the knobs are written, but this line has 3"),
        ("X = 3  # tune: = B", "uses B, which is not a knob"),
        ("X = 3  # tune: = 1 // (A - 1)", "cannot evaluate"),
        ("X = 3  # tune: =", "name the knob to follow"),
        ("X = 3  # tune +warps: 4", "no call opens on this line"),
        ("X = f(warps=n)  # tune +warps: 4", "already sets warps"),
        ("X = autotune(a + b)  # tune +config: 0, 1", "assign them to a name"),
        ("X = autotune(a)  # tune +config: 'a'", "places in the list"),
    ],
)
def test_errors_name_the_place_and_the_remedy(tmp_path, line, words):
    error = refusal(lambda: load(tmp_path, f"A = 1  # tune: 1, 2\n{line}\n"))
    assert "v1.py:2: " in str(error) and words in error.cause


CLAUSES = (
    "a: 2",
    "b: None",
    "S1,S2 ",
    "S2 ",
    "+c: 3",
    "a@1: 5",
    "t@2: (3, 4)",
    "d@3: = a",
    "; ",
    "; ",
    " ",
    "(",
    "@",
)


@fuzz
@given(
    st.sampled_from(["X = f(a=1, b=None)", "X = f((1, 2), 1, a=1,)", "X = {'a': 1, 't': (1, 2), 'b': 1}"]),
    st.lists(st.sampled_from(CLAUSES[:8]), min_size=1, max_size=4).map("; ".join) | soup(*CLAUSES),
)
def test_any_clauses_give_valid_python_or_a_message(tmp_path, code, clauses):
    variant = outcome(lambda: load(tmp_path, f"{code}  # tune {clauses.encode(errors='replace').decode()}\n"))
    if not isinstance(variant, UserError):
        assert variant.render(S2, {}).source == variant.source
        config = variant.space(S2).sample(random.Random(0))
        assert isinstance(
            outcome(lambda: ast.parse(variant.render(S2, config).source)), ast.Module | UserError
        )


@pytest.mark.parametrize(
    ("before", "unit"), [("a: 1", "; a: 1"), (": ", "(1, "), ("S1", ", S1"), (": =", "(")]
)
def test_a_huge_mark_ends(tmp_path, before, unit):
    found = outcome(lambda: load(tmp_path, f"X = 1  # tune {before}{unit * (MEGABYTE // 4 // len(unit))}\n"))
    assert isinstance(found, UserError) or not found.knobs
