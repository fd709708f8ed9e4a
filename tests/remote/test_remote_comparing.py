"""`compare A B --run --target kernelbot`, against a judge that runs the very file that it is sent."""

import math
import random
from collections import Counter
from functools import cache
from types import SimpleNamespace

import pytest
from fake_kernelbot import Board
from importing import kernel_of
from toy import SETTINGS

import harness
from harness.remote.turns import next_turn
from harness.results.comparison import weigh
from harness.results.rows import build_row

# It returns what the judge is to report.
VARIANT = """\
{top}
def custom_kernel(data):
    n = data[0].shape[0]
    return {result}
"""


imported = cache(kernel_of)


def judge(source, case):
    try:
        return imported(source)([SimpleNamespace(shape=(case["n"],))])
    except Exception:
        return "crash"


@pytest.fixture(autouse=True)
def _two_variants(toy, kernelbot):
    (toy.problem / "harness.yml").write_text(f"{SETTINGS}gpus: MI355X\ndispatch: {{n: 'data[0].shape[0]'}}\n")
    kernelbot.measure = judge
    add(toy, "a", "10.0")
    add(toy, "b", "8.0")


def add(toy, name, result, top=""):
    toy.add(name, VARIANT.format(top=top, result=result))


def compare(toy, *words):
    return toy.run("compare", "a", "b", "--run", "--target", "kernelbot", "--yes", "--json", *words)


def verdicts(result):
    return [shape["verdict"] for shape in result.json["shapes"].values()]


def turns(toy, kernelbot):
    names = {(toy.variants / f"{name}.py").read_text(): name for name in "ab"}
    return "".join(names[one.source] for one in kernelbot.submissions)


def on_drifting_machines(kernelbot, seed):
    def measure(source, case):
        machine = random.Random(f"{seed} {len(kernelbot.submissions)}")
        return judge(source, case) * machine.lognormvariate(0, 0.04)

    kernelbot.measure = measure


def test_the_very_files_take_turns_until_there_is_a_verdict(toy, kernelbot):
    result = compare(toy)
    assert (result.status, verdicts(result), turns(toy, kernelbot)) == (0, ["faster"] * 2, "abba")
    assert (result.json["submissions"], result.json["overall"]["change"]) == (
        [1, 2, 3, 4],
        pytest.approx(-0.2),
    )
    assert {(one.mode, one.gpu) for one in kernelbot.submissions} == {("benchmark", "MI355X")}
    stored = toy.run("compare", "a", "b", "--device", "MI355X", "--json")
    assert stored.json["shapes"] == result.json["shapes"]
    assert (verdicts(compare(toy)), kernelbot.posts) == (["faster"] * 2, 4)


def test_a_later_command_goes_on_from_the_runs_of_the_last_but_of_no_other(toy, kernelbot):
    for name in "ab":
        toy.run("submit", name, "--mode", "benchmark")
    first = compare(toy, "--max-submissions", "3")
    assert (first.status, verdicts(first)) == (0, ["undecided"] * 2) and "takes at least 4" in first.err
    assert compare(toy).json["shapes"]["S1"]["basis"] == "2 and 2 runs"
    assert turns(toy, kernelbot) == "ab" + "abba"


def test_machines_that_differ_hide_no_planted_gap_and_part_no_twins(toy, kernelbot):
    on_drifting_machines(kernelbot, seed=1)
    assert verdicts(compare(toy, "--max-submissions", "12")) == ["faster"] * 2
    add(toy, "b", "5.0 * 2")
    twins = compare(toy, "--max-submissions", "12")
    assert (verdicts(twins), len(twins.json["submissions"])) == (["undecided"] * 2, 12)


def simulated(rng, ratio, uploads, spread=0.04, trend=0.0):
    """The verdict that the turns and the rule come to, and the uploads that it took."""
    sides = [], []
    for number in range(1, uploads + 1):
        side = next_turn(*map(len, sides))
        figure = 10 * ratio**side * rng.lognormvariate(0, spread) * math.exp(trend * number)
        row = build_row(stage="judge", protocol="judge/benchmark", submission_id=number, latency_us=figure)
        sides[side].append(row)
        if (verdict := weigh(*sides, ("a", "b")).verdict) != "undecided":
            break
    return verdict, number


@pytest.mark.slow
@pytest.mark.parametrize("trend", [0.0, 0.01])
def test_twins_are_seldom_called_different_though_every_upload_is_a_look(trend):
    rng = random.Random(0)
    found = Counter(simulated(rng, 1.0, 12, trend=trend)[0] for _ in range(400))
    assert found["faster"] + found["slower"] <= 0.05 * 400


def test_a_planted_gap_is_found():
    rng = random.Random(0)
    found = Counter(simulated(rng, 0.85, 12)[0] for _ in range(200))
    assert found["faster"] >= 0.9 * 200 and not found["slower"]


def test_each_shape_runs_its_own_best_and_both_files_pay_for_the_dispatcher(toy, kernelbot):
    add(toy, "b", "5.0 if TILE == n // 1024 else 20.0", top="TILE = 1  # tune: 1, 4")
    toy.run("tune", "--target", "kernelbot", "--variant", "b", "--max-submissions", "2", "--yes")
    result = compare(toy)
    assert [(one["b"]["config"], one["b"]["latency_us"]) for one in result.json["shapes"].values()] == [
        ({"TILE": 1}, pytest.approx(5)),
        ({"TILE": 4}, pytest.approx(5)),
    ]
    assert ["if n == 4096" in one.source for one in kernelbot.submissions[2:]] == [True] * 4


def test_a_shape_that_one_does_not_serve_gets_other_code_and_no_verdict(toy):
    add(toy, "b", "8.0 if n == 4096 else 1 / 0", top="# Constraint: n == 4096")
    result = compare(toy)
    assert (result.status, verdicts(result)) == (0, ["undecided", "faster"])
    assert "serves S1" in result.json["shapes"]["S1"]["missing"]


def test_shapes_whose_inputs_look_alike_are_compared_one_at_a_time(toy, kernelbot):
    cases = [*Board.benchmarks, {"n": 4096, "seed": 5}]
    kernelbot.boards["toy"] = Board(benchmarks=cases)
    with (toy.problem / "task.yml").open("a") as task:
        task.write("  - {n: 4096, seed: 5}\n")
    add(toy, "b", "8.0", top="# Constraint: n == 4096")
    assert "--shape S3" in compare(toy).json["shapes"]["S3"]["missing"]
    assert verdicts(compare(toy, "--shape", "S3")) == ["faster"]


def test_only_the_shapes_that_the_board_runs_are_compared(toy, kernelbot):
    kernelbot.boards["toy"].ranking_by = "last"
    assert "runs only S2" in compare(toy, "--shape", "S1").json["error"]
    assert list(compare(toy).json["shapes"]) == ["S2"]


@pytest.mark.parametrize(("result", "status"), [("'wrong'", "wrong"), ("1 / 0", "runtime_error")])
def test_a_failure_ends_it_at_once_and_is_recorded(toy, kernelbot, result, status):
    add(toy, "b", result)
    ended = compare(toy)
    assert (ended.status, kernelbot.posts, set(toy.rows(variant="b").status)) == (1, 2, {status})
    assert "the upload of b failed" in ended.json["error"]


def test_nothing_is_sent_unless_both_pass_the_checks_and_the_user_agrees(toy, kernelbot):
    with pytest.raises(harness.UserError, match="Spend up to 6 submissions"):
        harness.Session(toy.root, target="kernelbot").compare("a", "b", run=True)
    add(toy, "b", "8.0  # from upstream")
    blocked = compare(toy)
    assert blocked.status == 1 and "b.py:4" in blocked.json["error"]
    add(toy, "b", "10.0  # the same code")
    assert (verdicts(compare(toy)), kernelbot.posts) == (["same"] * 2, 0)
    for words in (("--run", "--max-submissions", "2"), ("--target", "kernelbot", "--gpu", "H100")):
        assert toy.run("compare", "a", "b", *words).status == 2


def test_an_outage_is_made_up_for_and_the_rate_limit_is_waited_out(toy, kernelbot):
    kernelbot.boards["toy"].per_hour["test"] = 3
    kernelbot.on_request = lambda *_: setattr(
        kernelbot, "ending", "outage" if len(kernelbot.submissions) == 1 else "normal"
    )
    assert (verdicts(compare(toy)), turns(toy, kernelbot)) == (["faster"] * 2, "abbba")
    assert kernelbot.clock.slept > 3500


def test_an_upload_that_was_left_in_the_queue_is_not_sent_again(toy, kernelbot):
    kernelbot.polls_to_finish = 40
    assert "stays in the queue" in compare(toy, "--time", "30s").err
    kernelbot.polls_to_finish = 0
    assert verdicts(compare(toy, "--max-submissions", "3")) == ["faster"] * 2
    assert turns(toy, kernelbot) == "abba" and not list((toy.root / ".harness" / "queue").glob("2*"))
