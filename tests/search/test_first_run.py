"""What the first trials show: the knobs that the shape reaches, and failures that no knob can mend."""

import itertools
import random
import sys
from dataclasses import replace
from textwrap import dedent, indent

import pytest
from fake_target import measurement, with_knobs
from toy import python_kernel
from variant_files import S1, load

from harness.records import Measurement
from harness.search.reached import unreached_knobs
from harness.worker.modes.line_trace import LineTrace

TOP = "A = 1  # tune: 1, 2\nB = 1  # tune: 1, 2\n"


def trace_of(source):
    trace, module = LineTrace(source, True), {"__name__": "submission"}
    trace.around(lambda code: exec(code, module))(compile(source, "submission.py", "exec"))
    for _ in range(2):
        trace.around(module["custom_kernel"])(7)
    assert sys.gettrace() is None
    return trace.extra["ran"]


def unreached(folder, body, top=""):
    variant = load(folder, f"{TOP}{dedent(top)}\ndef custom_kernel(n):\n{indent(dedent(body), '    ')}\n")
    return "".join(sorted(unreached_knobs(variant, S1, trace_of(variant.text))))


@pytest.mark.parametrize(
    ("body", "top", "expected"),
    [
        ("return A", "def unused():\n    return B", "B"),
        ("if n > 9:\n    return B\nreturn A", "", "B"),
        ("if n < 9:\n    return A\nreturn B", "", "B"),
        ("return A", "C = {'x': 2 * B}\ndef unused(c=C):\n    return c", "B"),
        ("return f(n)", "def f(n):\n    if n < 9:\n        return A\n    return B", "B"),
        (
            "return f()",
            "if len('x') > 1:\n    def f():\n        return B\nelse:\n    def f():\n        return A",
            "B",
        ),
        ("return f(A)", "def f(B):\n    return B\nC = B", "B"),
        ("if A > 1:\n    pass\nif n > 9:\n    return B", "", "B"),
        ("try:\n    x = n\nexcept ValueError:\n    x = B\nreturn A + x", "", "B"),
        ("if n > 9:\n    return globals(), B\nreturn A", "", "B"),
        ("import os\nif os.sep == 'x':\n    return B\nreturn A", "", "B"),
        ("return A", "if __name__ == '__main__':\n    print(B)", "B"),
    ],
)
def test_a_knob_that_only_dead_code_reads_is_unreached(tmp_path, body, top, expected):
    assert unreached(tmp_path, body, top) == expected


@pytest.mark.parametrize(
    ("body", "top"),
    [
        ("return A", ""),
        ("if A > 1:\n    return B", ""),
        ("if A == 1:\n    return 0\nreturn B", ""),
        ("mode = 0\nif A > 1:\n    mode = 1\nif mode:\n    return B", ""),
        ("return f(A)", "def f(a):\n    if a > 1:\n        return B"),
        ("return f()", "def f(A=A):\n    if A > 1:\n        return B"),
        ("if f():\n    return B", "def f():\n    if A > 1:\n        return True"),
        ("for _ in range(A - 1):\n    print(B)", ""),
        ("for i in range(3):\n    if A == 1:\n        break\n    print(B)", ""),
        ("for i in range(3):\n    if A > 1:\n        break\nif i == 0:\n    return B", ""),
        ("try:\n    1 / (A - 2)\nexcept ZeroDivisionError:\n    return B", ""),
        ("try:\n    f()\nexcept ZeroDivisionError:\n    pass", "def f():\n    1 / (A - 1)\n    return B"),
        ("c = {}\nf(c)\nif c['wide']:\n    return B", "def f(c):\n    c['wide'] = A > 1"),
        ("c = [0, 1, 2]\nc.pop(A)\nif c[1] == 1:\n    return B", ""),
        ("c = [B for B in range(n)]\nreturn A, B", "C = B"),
        ("[(wide := A > 1) for _ in range(n)]\nif wide:\n    return B", ""),
        ("c = []\nc.append(A)\nif c[0] > 1:\n    return B", ""),
        (
            "return C().f()",
            "class C:\n    a = A\n    def f(self):\n        if self.a > 1:\n            return B",
        ),
        ("match A:\n    case 2:\n        return B", ""),
        ("global calls\ncalls += A\nif calls > 5:\n    return B", "calls = 0"),
        ("global calls\ncalls += 1\nif calls > 5:\n    return B\nreturn A", "calls = 0"),
        ("return A, globals()['B']", "C = B"),
        ("return A", "import sys\nif A > 1:\n    print(sys.modules[__name__].B)\nC = B"),
        (
            "return A, kernel",
            "jit = id\n@jit\ndef kernel():\n    if False:\n        return B",
        ),  # as in Triton
        ("return A", "SOURCE = f'int b = {B};'\nlibrary = len(SOURCE)"),
        ("return A", "registered = id\n@registered\ndef f():\n    return B"),
        ("import torch\ntorch.compile(abs, backend='eager')\nreturn A", "C = B"),
    ],
)
def test_a_knob_that_may_run_stays_in(tmp_path, body, top):
    assert unreached(tmp_path, body, top) == ""


def test_knobs_in_c_and_those_that_others_follow_are_reached(tmp_path):
    top = 'SOURCE = """\n#define C 4  // tune: 4, 8\n"""\nUNUSED = """\n#define D 4  // tune: 4, 8\n"""\n'
    assert unreached(tmp_path, "return SOURCE, E", f"{top}E = 2  # tune: = 2 * B\nF = A, B, UNUSED") == "AD"


C_FILE = '''
SOURCE = f"""
constexpr int C = 4;  // tune: 4, 8
constexpr int D = 4;  // tune: 4, 8
int f_wide() {{ return C; }}
int unused() {{ return D; }}
%s
"""
'''


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("int run() {{ return f_wide(); }}", "D"),
        ("int run() {{ return f_{KIND}(); }}", "D"),
        ('#include "calls_any.cuh"\nint run() {{ return from_the_header(); }}', ""),
        ('int run() {{ return 0; }}\nPYBIND11_MODULE(x, m) {{ m.def("a", unused).def("run", f_wide); }}', ""),
    ],
)
def test_a_c_knob_stays_in_if_the_text_may_hide_its_use(tmp_path, rest, expected):
    top = f'KIND = "wide"{C_FILE % rest}'
    assert unreached(tmp_path, "return SOURCE, lambda built: built.run()", top) == expected


def random_block(rng, depth, calls):
    def term():
        return rng.choice(["A", "B", "C", "D", "n", "n", "x", "y", "1", "2", *calls])

    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.randrange(7 if depth else 3)
        if kind < 3:
            lines.append([f"x = {term()}", f"y += {term()}", f"return {term()}"][kind])
            continue
        opening = f"for _ in range({term()} - 1):" if kind == 3 else f"if {term()} > {rng.choice('1189')}:"
        lines += [opening, indent(random_block(rng, depth - 1, calls), "    ")]
        lines += ["else:", indent(random_block(rng, depth - 1, calls), "    ")] * (kind == 6)
    return "\n".join(lines)


def test_no_configuration_is_changed_by_an_unreached_knob(tmp_path):
    rng, count = random.Random(0), 0
    for _ in range(150):
        functions = (
            f"def {name}(n):\n    x = y = 1\n{indent(random_block(rng, 2, calls), '    ')}\n    return y\n"
            for name, calls in (("f", []), ("custom_kernel", ["f(n)", "f(x)", "f(A)"]))
        )
        variant = load(tmp_path, TOP + TOP.replace("A", "C").replace("B", "D") + "".join(functions))
        held = dict.fromkeys(unreached_knobs(variant, S1, trace_of(variant.text)), 1)
        count += len(held)
        for values in itertools.product((1, 2), repeat=4):
            config, modules = dict(zip("ABCD", values, strict=True)), ({}, {})
            exec(variant.render(S1, config).source, modules[0])
            exec(variant.render(S1, config | held).source, modules[1])
            assert modules[0]["custom_kernel"](7) == modules[1]["custom_kernel"](7), variant.source
    assert count > 150


TWO_CARDS = python_kernel(
    """
    import sys
    print("traced" if sys.gettrace() else "plain", file=open(os.environ["CALLS"], "a"))
    if len(x) > 10**9:
        return OTHER
    return 2 * x + y + 0 * OWN
    """,
    top="OWN = 1  # tune: 1..3\nOTHER = 1  # tune: 1..9",
)


def test_a_search_varies_what_runs_and_a_rerun_knows_it(toy, monkeypatch, tmp_path):
    monkeypatch.setenv("CALLS", str(calls := tmp_path / "calls"))
    path = toy.add("cards", TWO_CARDS)
    first = toy.tune("--jobs", "1", "--trials", "2")
    assert "Plan for cards on S1: vary OWN. It has not reached OTHER." in first.err
    assert calls.read_text().split()[:3] == ["traced", "traced", "plain"]
    assert calls.read_text().count("traced") == 2
    path.write_text(f'"""Every line has moved."""\n\n{TWO_CARDS}')
    shape = toy.tune("--jobs", "1", "--trials", "9", "--json").json["shapes"]["S1"]
    assert (shape["trials"], shape["exhausted"], calls.read_text().count("traced")) == (1, True, 2)


def test_a_trial_that_started_before_the_plan_ships_no_unreached_value(toy, fake, monkeypatch):
    def three_at_once(jobs):
        while started := list(itertools.islice(jobs := iter(jobs), 3)):
            fake.jobs += started
            for job in started:
                done = measurement(job, 20.0 - job.candidate.config["A"] - job.candidate.config["B"])
                yield replace(done, extra={"ran": "111111"} if job.is_traced else {})

    monkeypatch.setattr(fake, "evaluate", three_at_once)
    toy.add(
        "k",
        "A = 1  # tune: 1..3\nB = 1  # tune: 1..9\nC = 0\nD = B\ndef custom_kernel(data):\n    return A\n",
    )
    toy.add("other", with_knobs(A="0", B="0"))  # a lone variant's trials would wait for its plan
    best = toy.tune("--json").json["shapes"]["S1"]["best"]
    assert max(fake.values("B")[:3]) > 1
    assert [job.is_traced for job in fake.staged("screen")].count(True) == 2
    assert (best["config"], set(fake.values("B", "confirm"))) == ({"A": 3, "B": 1}, {1})


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("return torch.renamed(x, A, B)", "k.py:9, in custom_kernel: return torch.renamed"),
        ("return (2 * x + y)[: 5 + 0 * A * B]", "has the shape (5,), but ref_kernel's has (1024,)"),
    ],
)
def test_a_mistake_ends_the_search_and_is_named(toy, body, said):
    toy.add("k", python_kernel(body, top="A = 1  # tune: 1..30\nB = 1  # tune: 1..30"))
    done = toy.tune("--jobs", "1", "--trials", "40")
    assert (done.status, len(toy.rows())) == (1, 6)
    assert said in done.err.partition("since no knob changes this")[2]
    assert (toy.tune("--jobs", "1", "--trials", "40").status, len(toy.rows())) == (1, 6)


@pytest.mark.parametrize("mends", [{"A": 30}, {"A": 1, "B": 2}, {"A": 30, "B": 1}, {"C": 2}, {"C": 3}])
def test_a_mistake_that_a_knob_avoids_is_tuned(toy, fake, mends):
    toy.add("k", with_knobs(A="1..30", B="1, 2", C="1..4"))
    mistake = Measurement(None, "runtime_error", message="AttributeError: renamed")
    fake.outcome = lambda job: 10.0 if mends.items() <= job.candidate.config.items() else mistake
    assert toy.tune("--trials", "20").status == 0
    assert len(fake.configs()) == 20


def test_any_other_failure_ends_a_run_only_after_many_and_a_rerun_goes_on(toy, fake):
    toy.add("k", with_knobs(A="1..30", B="1..30"))
    fake.outcome = lambda job: "runtime_error"
    for _ in range(2):
        assert not toy.tune("--trials", "90", "--json").json["shapes"]["S1"]["exhausted"]
        assert 24 <= len(fake.configs()) <= 30


@pytest.mark.parametrize(("threshold", "trials"), [(2, 9), (9, 3)])
def test_a_knob_waits_until_another_leads_to_it(toy, fake, threshold, trials):
    def outcome(job):
        extra = {"ran": trace_of(job.candidate.source)} if job.is_traced else {}
        return replace(measurement(job, 10.0), extra=extra)

    body = f"def custom_kernel(n):\n    if A > {threshold}:\n        return B\n    return A\n"
    toy.add("k", f"A = 1  # tune: 1..3\nB = 1  # tune: 1..3\n{body}")
    fake.outcome = outcome
    shape = toy.tune("--sampler", "grid", "--json").json["shapes"]["S1"]
    assert (shape["trials"], shape["exhausted"]) == (trials, True)
    assert fake.values("B")[:3] == [1, 1, 1]
