"""What a sweep finds, and whom that keeps from being a best."""

import random
import shlex

import pytest
from fake_target import with_knobs
from toy import python_kernel

from harness.problems.folder import select_cases, spell_case
from harness.records import DRAW, Measurement
from harness.results.ranking import best

TASK = """\
files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}
tests:
  - {n: 10, power: 0, seed: 1}
  - {n: 12, power: 5, seed: 2}
benchmarks:
  - {n: 1000, power: 0, seed: 3}
"""
REFERENCE = """\
import torch
def generate_input(n, power, seed):
    return torch.randn(n, generator=torch.Generator().manual_seed(seed)) * 10**power, torch.randn(n)
def ref_kernel(data):
    return 2 * data[0] + data[1]
def check_implementation(data, output):
    return torch.allclose(output, ref_kernel(data), rtol=0, atol=0.01), "mismatch"
"""
SLOW = "time.sleep(0.002)\nreturn 2 * x + y"
CLAMPED = "return 2 * (x.clamp(-100, 100) if len(x) > 100 else x) + y"
HERE = ("--target", "cpu", "--jobs", "1")


@pytest.fixture(autouse=True)
def _two_families(toy, monkeypatch):
    (toy.problem / "task.yml").write_text(TASK)
    (toy.problem / "reference.py").write_text(REFERENCE)
    monkeypatch.setattr("harness.submit.checks.guard_diagnostics", lambda *_: [])
    monkeypatch.setattr("harness.search.trying._SCREENING_ROUNDS", 2)


def check(toy, body, *words, top=""):
    toy.add("mine", python_kernel(body, top))
    return toy.run("check", "mine", *(words or ("--shape", "S1")), *HERE, "--json")


def holder(toy):
    index = toy.project().index
    return best(index, index.rows[0].device, index.problem.shapes[0]).variant.source


def test_any_arguments_are_read_as_they_are_spelt(toy):
    problem, generator = toy.project().problem, random.Random(0)
    values = [3, -1e-5, True, "band", "true", "7", 'a, "b"=[', [96, 128], ""]
    for _ in range(50):
        case = problem.tests[1].with_args({name: generator.choice(values) for name in ("n", "kind", "@tag")})
        assert select_cases(problem, spell_case(problem.tests[1], case.args)) == [case]
    assert select_cases(problem, "n=33, power = 1")[0].args == {"n": 33, "power": 1, "seed": 3}
    assert "write `name=value`" in check(toy, SLOW, "--shape", "n=").err
    assert "only `harness check" in toy.run("try", "mine", "--shape", "n=33", *HERE).err


@pytest.mark.slow
def test_check_gives_each_family_its_margin_and_its_seeds(toy):
    result = check(toy, "return 2 * x + y + 0.004 * (x.abs().max() < 100)", "--shape", "S1", "--seeds", "7")
    [case] = result.json["cases"]
    assert result.status == 0 and case["tolerance_used"] == pytest.approx(0.4, rel=0.05)
    own, crossed, *scaled = case["accuracy"]["families"]
    assert (own["seeds"], crossed["seeds"], crossed["tolerance_used"]) == (7, 7, 0)
    assert (crossed["args"]["n"], crossed["args"]["power"]) == (1000, 5)
    assert [family["args"]["@scale"] for family in scaled] == [1024, 1 / 1024, -1]


@pytest.mark.slow
def test_a_failure_on_a_rare_seed_prints_the_command_that_repeats_it(toy):
    result = check(toy, "return 2 * x + y + (y[0] > 2)", "--shape", "n=33", "--seeds", "900")
    [case] = result.json["cases"]
    assert (result.status, case["status"], case["args"]["n"]) == (1, "wrong", 33)
    assert toy.run(*shlex.split(case["repeat"])[1:], *HERE).status == 1
    assert not toy.project().index.rows  # the problem has no such size


@pytest.mark.slow
def test_a_crash_in_one_family_spares_the_others_and_the_baseline_is_the_control(toy):
    body = "if len(x) > 100 and x.max() > 1e4:\n    os._exit(3)\nreturn 2 * x + y"
    [case] = check(toy, body).json["cases"]
    assert case["status"] == "wrong" and "power=5" in case["repeat"] and "status 3" in case["message"]
    assert len(case["accuracy"]["families"]) == 5
    toy.add("base", python_kernel(CLAMPED))
    with (toy.problem / "harness.yml").open("a") as settings:
        settings.write("baseline: base\n")
    result = check(toy, body)
    assert result.status == 0 and result.json["cases"][0]["accuracy"]["families"][-1]["excused_by"] == "base"


@pytest.mark.slow
@pytest.mark.parametrize("overflows", [False, True])
def test_a_scaled_input_is_reported_for_an_overflow_but_not_for_rounding(toy, overflows):
    body = f"out = (2 * x + y) * 1.0001\nreturn out.where((x < 2000) | {not overflows}, torch.nan)"
    result = check(toy, body, "--shape", "S1", "--seeds", "1", top="# Constraint: power == 0")
    failed = [it["args"]["@scale"] for it in result.json["cases"][0]["accuracy"]["families"] if it["message"]]
    assert result.status == 0 and failed == [1024] * overflows


@pytest.mark.slow
def test_scaled_inputs_that_pass_are_not_listed(toy):
    toy.add("plain", python_kernel("return 2 * x + y"))
    shown = toy.run("check", "plain", "--shape", "S1", "--seeds", "1", *HERE).out
    assert "its own inputs" in shown and "@scale" not in shown


@pytest.mark.slow
def test_a_family_that_a_constraint_disowns_does_not_count(toy):
    assert check(toy, CLAMPED, top="# Constraint: power == 0").status == 0


@pytest.mark.slow
def test_an_edit_that_fails_where_the_best_passes_is_kept_only_by_force(toy):
    def attempt(body, *words):
        toy.add("mine", python_kernel(body))
        return toy.run("try", "mine", *HERE, *words)

    assert attempt(SLOW).status == 0
    refused = attempt(CLAMPED)
    assert refused.status == 1 and "power=5" in refused.out and "--force" in refused.out
    assert "sleep(" in holder(toy)
    forced = attempt(CLAMPED, "--force")
    assert (
        forced.status == 0 and "With power=5, S1 is wrong" in forced.out and "With @scale=1024" in forced.out
    )
    assert "clamp" in holder(toy)


@pytest.mark.slow
def test_zeros_are_no_first_best_though_the_checker_accepts_them(toy):
    (toy.problem / "reference.py").write_text(REFERENCE.replace("2 * data[0] + data[1]", "data[1] / 1e4"))
    toy.add("mine", python_kernel("return y * 0"))
    result = toy.run("try", "mine", *HERE)
    assert result.status == 1 and "the checker accepts zeros" in result.out


def sweeping(used, wrong_in=lambda config: None):
    """A worker whose margin, and the family that it fails, follow from the knobs. A higher A is faster."""

    def outcome(job):
        config, args = job.candidate.config, {**job.shape.args, DRAW: 1}
        families = [args] if job.stage == "check" else [args, {**args, "power": 5}]
        found = [
            {"args": it, "seeds": 9, "tolerance_used": used(config), "message": "mismatch" * is_wrong}
            for it in families
            for is_wrong in [it["power"] == wrong_in(config)]
        ]
        latency_us = 100.0 - 9 * config["A"] - config.get("B", 0) / 10
        return Measurement(
            job, "ok", f"{job.stage}/fake", (latency_us,), extra={"sweep": found} if job.sweep else {}
        )

    return outcome


@pytest.mark.parametrize(
    ("used", "wrong_in", "winner"),
    [
        ({1: 0.01, 2: 0.4, 3: 0.6}, {}, 2),
        ({1: 0.8, 2: 0.85, 3: 0.99}, {}, 2),
        ({1: None, 2: 0.7, 3: 0.9}, {}, 2),
        ({}, {3: 5}, 2),
        ({}, {1: 5, 2: 5, 3: 5}, 3),
    ],
)
def test_a_tuned_value_is_as_right_and_about_as_safe_as_the_file(toy, fake, used, wrong_in, winner):
    toy.add("mine", with_knobs(A="1..3", B="1..20"))
    fake.outcome = sweeping(lambda config: used.get(config["A"]), lambda config: wrong_in.get(config["A"]))
    tuned = toy.tune("--sampler", "grid", "--trials", "60", "--json").json["shapes"]["S1"]
    assert tuned["best"]["config"]["A"] == winner
    assert tuned["accuracy"]["tolerance_used"] == used.get(winner)


def test_the_search_leaves_a_value_that_is_wrong_on_one_seed_in_five(toy, fake):
    seeds, first_wrong = random.Random(0), []

    def outcome(job):
        config = job.candidate.config
        replays = [test for test in job.tests[: job.required_tests] if DRAW in test.args]
        if config["FAST"] and replays:
            return Measurement(job, "wrong", message="off", extra={"failed_case": dict(replays[0].args)})
        if config["FAST"] and job.stage == "screen" and seeds.random() < 0.2:
            first_wrong.append(len(fake.jobs))
            return Measurement(job, "wrong", message="off", extra={"input": {**job.shape.args, DRAW: 7}})
        latency_us = (50.0 - config["A"] - config["B"]) / (1 + config["FAST"])
        ran = {"tests": [test.args for test in job.tests]}
        return Measurement(job, "ok", f"{job.stage}/fake", (latency_us,), extra=ran)

    toy.add("mine", with_knobs(FAST="0, 1", A="1..20", B="1..20"))
    fake.outcome = outcome
    tuned = toy.tune("--trials", "70", "--json").json["shapes"]["S1"]
    later = fake.values("FAST")[first_wrong[0] :]
    assert tuned["best"]["config"]["FAST"] == 0 and len(later) > 30 and sum(later) < len(later) / 4


@pytest.mark.parametrize("shape", ["@draw=abc", "@draw=1.5", "@draw=-1", "@scale=x", "@scale=NaN"])
def test_a_bad_seed_or_factor_is_not_blamed_on_the_kernel(toy, shape):
    result = check(toy, SLOW, "--shape", shape)
    assert result.status == 2 and "--shape needs a" in result.err


@pytest.mark.slow
def test_listed_values_are_combined_at_a_size_that_is_not_listed(toy):
    (toy.problem / "task.yml").write_text(
        TASK.replace("power: 0, seed: 1", "power: 0, flip: true, seed: 1")
        .replace("power: 5", "power: 5, flip: false")
        .replace("seed: 3", "flip: false, seed: 3")
    )
    reference = REFERENCE.replace("power, seed", "power, flip, seed")
    (toy.problem / "reference.py").write_text(
        reference.replace("torch.randn(n)\n", "torch.rand(n) - 1 * flip\n")
    )
    [case] = check(toy, "return 2 * x + (y.abs() if x.max() > 99 else y)", "--shape", "n=33").json["cases"]
    assert case["status"] == "wrong" and "n=33,power=5,flip=True" in case["repeat"]


@pytest.mark.slow
def test_a_function_is_not_blamed_for_other_dtypes_nor_for_raising_with_its_reference(toy, tmp_path):
    problem, kernel = tmp_path / "factor.py", tmp_path / "single.py"
    problem.write_text(
        "import torch\nSHAPES = [dict(dtype=torch.float32), dict(dtype=torch.float64)]\n"
        "def inputs(dtype):\n    return torch.diag(1 + torch.rand(8, dtype=dtype))\n"
        "def factor(a):\n    return torch.linalg.cholesky(a)\n"
    )
    kernel.write_text("import torch\ndef factor(a):\n    return torch.linalg.cholesky(a.float()).to(a)\n")
    result = toy.run("check", str(kernel), "--problem", str(problem), "--seeds", "2", *HERE)
    assert "float32)  ok" in result.out and "float64)  wrong" in result.out
    [case] = toy.run("check", str(kernel), "--problem", str(problem), "--shape", "S1", "--json", *HERE).json[
        "cases"
    ]
    scales = {family["args"].get("@scale") for family in case["accuracy"]["families"]}
    assert 1024 in scales and -1 not in scales
    repeat = shlex.split(result.out.split("To repeat S2: `")[1].partition("`")[0])
    assert "beyond rtol" in toy.run(*repeat[1:], *HERE).out
