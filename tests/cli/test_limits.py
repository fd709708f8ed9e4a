"""The manual's limits that no test of a single parser covers."""

import ast
import json
import math
import os
import sys
from pathlib import Path

import pytest
import saved_logs
from hypothesis import given
from toy import REPOSITORY, python_kernel
from variant_files import MEGABYTE, S1, fuzz, load, outcome, refusal, soup

from harness.errors import UserError
from harness.files import read_text
from harness.importer.saved_output import MAX_REPORTS, read_saved_output
from harness.kernelbot.client import MAX_REPLY_MIB
from harness.problems.yaml_file import read_yaml

pytestmark = pytest.mark.slow


def knobs(count: int, values: str, form: str = "X{} = 1  # tune: ") -> str:
    return "".join(f"{form.format(number)}{values}\n" for number in range(count))


def test_a_file_that_is_too_large_or_has_no_end(tmp_path):
    (tmp_path / "large").write_bytes(b"#" * (8 * MEGABYTE + 1))
    os.mkfifo(tmp_path / "pipe")
    assert "limit of 8 MiB" in refusal(lambda: read_text(tmp_path / "large")).cause
    assert "not a regular file" in refusal(lambda: read_text(tmp_path / "pipe")).cause


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (knobs(10_001, "1"), 10_001, "10,000 knobs"),
        (knobs(1, "1," * 100_001), 1, "100,000 values"),
        (knobs(17, f"1..{2**61}"), 17, "10^300 configurations"),
        ("# Constraint: m < 100000\n" * 2_001, 2_001, "20,000 characters"),
    ],
    ids=["marks", "values", "space", "constraints"],
)
def test_a_variant_past_a_limit(tmp_path, text, line, words):
    error = refusal(lambda: load(tmp_path, text))
    assert error.line == line and words in error.cause


def test_listed_values_are_counted_across_a_variants_files(tmp_path):
    headers = {f"{name}.h": knobs(6, "2..99999", f"#define {name}{{}} 1  // tune: ") for name in "ab"}
    error = refusal(lambda: load(tmp_path, 'S = """\n#include "a.h"\n#include "b.h"\n"""', headers))
    assert error.path.name == "b.h" and "1,000,000 values" in error.cause


@pytest.mark.parametrize("growth", ["9**999 * 9**999", "m << 4000 << 4000"])
def test_a_constraints_numbers_cannot_grow_step_by_step(tmp_path, growth):
    variant = load(tmp_path, f"# Constraint: {growth} > 0")
    assert "too large" in refusal(lambda: variant.serves(S1, {})).cause


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: 1\nb: " + "{" * 200_000, "limit of 32"),
        ("# long\na: [&x " + "x" * 20_000 + ", *x" * 500 + "]", "aliases expand"),
    ],
    ids=["deep", "aliases of one long text"],
)
def test_yaml_past_a_limit(text, words):
    error = refusal(lambda: read_yaml(Path("task.yml"), text))
    assert error.line == 2 and words in error.cause


@pytest.mark.parametrize("as_array", [False, True])
def test_a_log_is_not_read_far_past_its_limit(as_array):
    receipts = [{"runs": [], "done": True}] * (3 * MAX_REPORTS)
    text = json.dumps(receipts) if as_array else "n: 1\n ⏱ 1 µs\n" * len(receipts)
    assert MAX_REPORTS < len(read_saved_output(text).reports) < MAX_REPORTS + 5


@pytest.mark.parametrize("text", [saved_logs.receipt(1e308), "Geomean score (public) on H100: 1e308 s"])
def test_a_score_cannot_overflow(text):
    assert all(math.isfinite(report.score_us or 0) for report in read_saved_output(text).reports)


def test_the_memory_limit_holds_for_what_a_variant_starts(toy):
    hog = [sys.executable, "-c", "import time; held = b'x' * 2**30; time.sleep(60)"]
    toy.add("greedy", python_kernel(top=f"import subprocess\nsubprocess.run({hog})"))
    toy.env["HARNESS_MEMORY_GIB"] = "0.9"
    assert toy.tune().status == 1
    assert "limit of 0.9 GiB" in toy.rows(status="crash").message.item()


@pytest.mark.parametrize("literal", ["2u", "1.5f", '"a"b'])
def test_a_word_joined_to_a_python_literal_is_refused(tmp_path, literal):
    assert "joined" in refusal(lambda: load(tmp_path, f'X = {literal}  # tune X: "c"')).cause


@fuzz
@given(literal=soup("1", "2u", "-", ".", "'a'", "f", " ", "True", "0x", ",", "e9"))
def test_a_variant_that_loads_renders_to_python(tmp_path, literal):
    variant = outcome(lambda: load(tmp_path, f"X = ({literal}  # tune X: -3, 'b'\n)"))
    if not isinstance(variant, UserError):
        for config in variant.space(S1):
            ast.parse(variant.render(S1, config).source)


def test_the_limit_on_a_reply_is_the_documented_one():
    assert f"reply over {MAX_REPLY_MIB} MiB" in (REPOSITORY / "docs" / "submitting.md").read_text("utf-8")
