"""`harness doctor --self-test`, on the CPU."""

import pytest
from toy import python_kernel

pytestmark = pytest.mark.slow

SELF_TEST = ("doctor", "--self-test", "--target", "cpu", "--jobs", "1")


def test_it_checks_the_tests_times_the_benchmarks_and_records_nothing(toy):
    toy.add("plain", python_kernel())
    toy.add("wide", python_kernel(top="# Constraint: n == 1024 * WIDTH\nWIDTH = 3  # tune: 3, 4"))
    toy.add("idle", python_kernel(top="# Constraint: n < 0"))
    toy.add("hopper", python_kernel(top="# Requires: sm_90"))
    toy.add("unreadable", python_kernel(top="# Constraint: n <"))
    result = toy.run(*SELF_TEST, "--json")
    report = result.json["self_test"]
    assert (result.status, report["passed"]) == (0, True)
    assert [
        (one["variant"], one["case"], one["config"], bool(one["latency_us"])) for one in report["cases"]
    ] == [
        ("plain", "T1", {}, False),
        ("plain", "T2", {}, False),
        ("plain", "S1", {}, True),
        ("plain", "S2", {}, True),
        ("wide", "S2", {"WIDTH": 4}, True),
    ]
    assert set(report["skipped"]) == {"idle", "hopper", "unreadable"}
    assert result.json["findings"]
    assert not list(toy.root.glob("results/**/*.parquet"))


def test_a_failure_is_in_the_table_and_its_message_is_shown_once(toy):
    toy.add("small", python_kernel("assert len(x) < 1024, 'too' + ' long'\nreturn 2 * x + y"))
    toy.add("sound", python_kernel(top="# Constraint: n == 1024"))
    result = toy.run(*SELF_TEST)
    lines = [line.split() for line in result.out.splitlines()]
    assert result.status == 1
    assert ["small", "2/2", "runtime_error", "runtime_error"] in lines
    assert any(line[:2] == ["sound", "-"] and line[-1] == "-" and len(line) == 5 for line in lines)
    assert "small on S1, S2\nruntime_error: AssertionError: too long" in result.out
    assert result.out.endswith("Failed: 2 cases.\n")


def test_running_nothing_is_no_pass(toy):
    toy.add("hopper", python_kernel(top="# Requires: sm_90"))
    result = toy.run(*SELF_TEST)
    assert result.status == 1
    assert "no variant can run here" in result.out
