"""The rules, on profiles of an H100. `benchmarks/advice.py --save` makes them afresh."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from harness.floors.floor import Floor
from harness.profiler.advice import advised
from harness.profiler.changes import changes
from harness.profiler.records import Counters, Kernel, Line, Profile, Wait


def saved(name):
    found = json.loads((Path(__file__).with_name("saved") / f"{name}.json").read_text())["profile"]

    def with_lines(kind, fields):
        return fields and kind(**{**fields, "lines": [Line(**one) for one in fields["lines"]]})

    kernels = [
        Kernel(**{**one, "counters": with_lines(Counters, one["counters"])}) for one in found["kernels"]
    ]
    waits, floor = [with_lines(Wait, one) for one in found["waits"]], Floor(**found["floor"])
    return Profile(
        **found | {"kernels": kernels, "waits": waits, "floor": floor, "advice": [], "bound": "unknown"}
    )


def altered(name, latency_us, counters=(), **fields):
    """Its first kernel, with other figures."""
    profile = saved(name)
    kernel = replace(profile.kernels[0], duration_us=latency_us - 2.5, **fields)
    kernel = replace(
        kernel, counters=None if counters is None else replace(kernel.counters, **dict(counters))
    )
    return replace(profile, kernels=[kernel], latency_us=latency_us)


@pytest.mark.parametrize("has_floor", [True, False])
@pytest.mark.parametrize(
    ("fault", "bound", "source"),
    [
        ("uncoalesced", "memory", "x[start + lane * n + row]"),
        ("bank_conflicts", "memory", "= tile[lane]"),
        ("spills", "memory", "held["),
        ("few_blocks", "latency", None),
        ("host_sync", "host", "cudaDeviceSynchronize()"),
        ("launches", "memory", None),
    ],
)
def test_the_first_advice_names_the_fault_and_about_its_cost(fault, bound, source, has_floor):
    profile = advised(saved(fault) if has_floor else replace(saved(fault), floor=None))
    first, cost_us = profile.advice[0], profile.latency_us - saved("clean").latency_us
    assert (first.rule, profile.bound) == (fault, bound)
    assert cost_us / 2.5 < first.gain_us < cost_us * 2.5
    assert source is None or source in first.lines[0].text


def test_the_clean_kernel_gets_no_advice():
    assert advised(saved("clean")).advice == advised(replace(saved("clean"), floor=None)).advice == []


QUIET = {"sm": 0.1, "l1": 0.1, "l2": 0.2, "dram": 0.15, "sms_active": 0.95}


@pytest.mark.parametrize(
    ("profile", "rule", "bound"),
    [
        (altered("clean", 60, QUIET), "stall_long_scoreboard", "latency"),
        (altered("clean", 60, QUIET | {"achieved_occupancy": 0.06}), "occupancy", "latency"),
        (altered("clean", 60, QUIET | {"sms_active": 0.3}), "imbalance", "latency"),
        (altered("clean", 60, QUIET | {"sm": 0.9}), "instructions", "arithmetic"),
        (altered("uncoalesced", 900, QUIET | {"atomic_unit": 0.5}), "atomics", "latency"),
        (altered("clean", 60, QUIET | {"atomic_unit": 0.02}), "stall_long_scoreboard", "latency"),
        (altered("clean", 60, {"sectors": 2**23}), "rereads", "memory"),
        (replace(altered("clean", 16), latency_us=200, launch_counted=True), "host", "host"),
        (altered("spills", 24, None, stack_bytes=184), "spills", "unknown"),
        (altered("few_blocks", 180, None), "few_blocks", "latency"),
        (replace(altered("few_blocks", 4.5, None), floor=None), None, "launch"),
        (altered("uncoalesced", 23, {"dram": 0.9}), None, "memory"),  # its waste costs nothing
    ],
)
def test_other_kernels(profile, rule, bound):
    profile = advised(profile)
    assert (next((one.rule for one in profile.advice), None), profile.bound) == (rule, bound)


def test_advice_is_ordered_merged_and_limited():
    names = ("uncoalesced", "uncoalesced", "bank_conflicts", "spills", "few_blocks")
    kernels = [replace(saved(name).kernels[0], name=name, start_us=None) for name in names]
    advice = advised(Profile(kernels, multiprocessors=132)).advice
    assert [one.rule for one in advice] == ["few_blocks", "launches", "uncoalesced"]


def test_what_changed():
    found = changes(saved("bank_conflicts"), saved("clean"))
    assert found["excess_wavefronts"][1] == 0 < found["excess_wavefronts"][0] and "registers" not in found
