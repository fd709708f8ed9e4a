import ast
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from variant_files import MEGABYTE, S1, S2, fuzz, load, outcome, refusal, soup

from harness.errors import UserError
from harness.records import Shape
from harness.variants.constraints import Constraint

VALUES = {"m": 4, "k": 512, "MODE": "fast"}


def holds(text):
    return Constraint.parse(text, Path("v1.py"), 7).holds(VALUES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("m <= 16 and k % (128 * m) == 0", True),
        ("1 < m < 4", False),
        ("m in (2, 4) and MODE not in ['slow']", True),
        ("cdiv(k, 100) == 6 and min(m, k) == abs(-4) < max(m, k)", True),
        ("k > 9999 if MODE == 'fast' else True", False),
        ("m\u00a0==\t2 ** 2 == 1 << 2  # a remark", True),
        ("k % (m - 4) == 0", False),
        ("m == 4 or k % 0", True),
    ],
)
def test_meaning(text, expected):
    assert holds(text) is expected


OPERATORS = ["+", "-", "*", "//", "%", "&", "|", "^", "<", "<=", "==", "!=", "and", "or"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["m", "k", "0", "3", "-2"]),
    lambda inner: st.tuples(
        st.sampled_from(["{} {} {}", "({} {} {})", "(not {} {} {})"]),
        inner,
        st.sampled_from(OPERATORS),
        inner,
    ).map(lambda parts: parts[0].format(*parts[1:])),
    max_leaves=6,
)


@fuzz
@given(EXPRESSIONS)
def test_it_agrees_with_python(text):
    try:
        expected = bool(eval(text, dict(VALUES)))
    except ZeroDivisionError:
        expected = False
    assert holds(text) is expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("m = 4", "such as `m <= 16"),
        ("m < 4 && k > 1", "such as `m <= 16"),
        ("m < 4, k > 1", "with `and`"),
        ("print(m)", "the functions are min"),
        ("m.real", "not supported"),
        ("MODE < 3", "cannot evaluate"),
        ("MODE * 10**12", "needs numbers"),
        ("9 ** 9 ** 9", "too large"),
        ("1 << 10**12", "too large"),
        ("-" * 1999 + "m", "nested too deeply"),
        ("m" * MEGABYTE, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_errors(text, words):
    error = refusal(lambda: holds(text))
    assert str(error).startswith("v1.py:7: ")
    assert words in error.cause


@pytest.mark.parametrize(
    "text",
    [
        "HINT is None or m > 9",
        "TILE[1] == 8 * m",
        "TILE == (16, cdiv(125, m))",
        "max(max, m) == 5",
    ],
)
def test_with_its_knobs_written_in_it_is_plain_python(text):
    config = {"HINT": "None", "TILE": "(16, 32)", "max": 5}
    constraint = Constraint.parse(text)
    assert constraint.holds({**config, "m": 4})
    assert eval(ast.unparse(constraint.expression.given(config)), {"m": 4})


def test_nested_chains_take_linear_time():
    assert holds("0 < (" * 60 + "m" + ") < 9" * 60)


@fuzz
@given(
    soup("m", "k", "MODE", "9", "1.5", "'", "(", ")", ",", "**", "<<", "-", "/", "<", " in ", "min(", "\0")
)
def test_any_text_gives_a_verdict_or_a_message(text):
    constraint = outcome(lambda: Constraint.parse(text, Path("v1.py"), 7))
    if isinstance(constraint, UserError):
        assert constraint.line == 7
    else:
        values = dict.fromkeys(constraint.names, 1) | VALUES
        assert isinstance(outcome(lambda: constraint.holds(values)), bool | UserError)


KNOBS = "W = 1  # tune: 1..4\nA = 1  # tune S1: 1, 2\nB = 1  # tune S2: 1, 2\n"


def test_constraints_shape_the_space(tmp_path):
    variant = load(tmp_path, f"# Constraint: k % (128 * W) == 0\n# Constraint: A == 2\n{KNOBS}")
    assert list(variant.space(S1)) == [{"W": waves, "A": 2} for waves in (1, 2, 4)]
    assert {(config["W"], config["B"]) for config in variant.space(S2)} == {
        (waves, b) for waves in (1, 2, 3) for b in (1, 2)
    }


def test_constraints_say_which_shapes_are_served(tmp_path):
    variant = load(tmp_path, f"# Constraint: m <= 16 * W\n# Constraint: k < 600\n{KNOBS}")
    assert list(variant.space(S2)) == []
    case = Shape("T1", {"m": 32, "k": 512})
    assert [variant.serves(case, config) for config in ({}, {"W": 2})] == [False, True]


@pytest.mark.parametrize(
    ("text", "words"),
    [("M < 4", "it may use A, B, W, k, m"), ("A < B", "one for each shape"), ("k > 1", "rename the knob")],
)
def test_names_are_checked_on_loading(tmp_path, text, words):
    error = refusal(lambda: load(tmp_path, f"\n# Constraint: {text}\n{KNOBS}k = 1  # tune: 1, 2\n"))
    assert (error.path.name, error.line) == ("v1.py", 2)
    assert words in error.cause
