"""The judge's Python is newer than ours may be, and its grammar is the one that counts."""

import ast

import pytest
from hypothesis import example, given
from variant_files import S1, fuzz, load, refusal, soup

from harness.source.newer_syntax import in_older_syntax


@pytest.mark.parametrize(
    "line",
    [
        'name = f"k_{options["tile"]}"',
        "name = f'{'\\n'.join(lines)}'",
        'name = f"{\n    tile\n}"',
        "def first[T](values: list[T]) -> T: ...",
        "type Pair[T] = tuple[T, T]",
    ],
)
def test_it_is_read_and_sent_as_written(tmp_path, line):
    variant = load(tmp_path, f"{line}\nTILE = 1  # tune: 1, 2\n")
    assert variant.render(S1, {"TILE": 2}).source.startswith(f"{line}\nTILE = 2")


def test_a_mistake_after_it_is_still_found_on_its_line(tmp_path):
    assert refusal(lambda: load(tmp_path, 'a = f"{b["c"]}"\n\ndef f(:\n')).line == 3


def test_an_f_string_that_closes_at_the_margin_keeps_the_lines_after_it(tmp_path):
    assert refusal(lambda: load(tmp_path, 'a = f"{\n    b\n}"\ndef f(:\n')).line == 4


@fuzz
@example('f"\nf"')
@example('"""\ndef f[T](\n"""')
@given(
    soup(
        'f"', "f'", '"', "'", '"""', "{", "}", "{{", "a", "[", "]", "\n", "#", ":", "\\", "x = ", "def f[T]("
    )
)
def test_every_position_is_kept_and_older_code_is_left_alone(text):
    older = in_older_syntax(text)
    assert [len(line) for line in older.split("\n")] == [len(line) for line in text.split("\n")]
    try:
        ast.parse(text, feature_version=(3, 11))
    except (SyntaxError, ValueError):
        return
    assert older == text
