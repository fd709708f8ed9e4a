"""`try --target kernelbot`, against a judge that runs the very file that it is sent."""

from functools import cache
from types import SimpleNamespace

import pytest
from importing import kernel_of
from toy import SETTINGS, TASK

import harness

imported = cache(kernel_of)


def judge(source, case):
    try:
        return imported(source)([SimpleNamespace(shape=(case["n"],))])
    except Exception:
        return "crash"


def edit(toy, result, top="", name="kernel"):
    """It returns what the judge is to report."""
    toy.add(name, f"{top}\ndef custom_kernel(data):\n    n = data[0].shape[0]\n    return {result}\n")


def attempt(toy, *words, name="kernel"):
    return toy.run("try", name, "--target", "kernelbot", "--gpu", "MI355X", "--yes", "--json", *words)


def verdicts(result):
    return [(shape["verdict"], shape["kept"]) for shape in result.json["shapes"].values()]


def bests(toy):
    holders = harness.Session(toy.root).history(device="MI355X").holders
    return [pytest.approx(best.latency_us) for best in holders.values()]


@pytest.fixture(autouse=True)
def _a_board(toy, kernelbot, monkeypatch):
    (toy.problem / "task.yml").write_text(TASK + "ranking_by: geom\n")
    (toy.problem / "harness.yml").write_text(f"{SETTINGS}dispatch: {{n: 'data[0].shape[0]'}}\n")
    monkeypatch.setattr("harness.submit.checks.guard_diagnostics", lambda *_: [])
    kernelbot.measure = judge


@pytest.fixture
def tried(toy):
    edit(toy, 10.0)
    return attempt(toy, "--note", "a start")


def test_the_first_try_takes_one_upload_and_the_same_code_none(toy, kernelbot, tried):
    assert (tried.status, verdicts(tried), kernelbot.posts) == (0, [("first", True)] * 2, 1)
    assert (tried.json["device"], tried.json["score"]["after_us"]) == ("MI355X", pytest.approx(10))
    again = attempt(toy)
    assert (verdicts(again), kernelbot.posts) == ([("same", False)] * 2, 1)
    assert again.json["tried_before"]["note"] == "a start"


def test_the_edit_and_the_best_take_turns_and_a_gain_is_kept_by_shape(toy, kernelbot, tried):
    edit(toy, "8.0 if n == 1024 else 13.0")
    result = attempt(toy, "--note", "wider")
    assert (verdicts(result), bests(toy)) == ([("faster", True), ("slower", False)], [8, 10])
    assert ["8.0" in sent.source for sent in kernelbot.submissions[1:]] == [False, True, True, False]
    assert result.json["shapes"]["S1"]["against"]["version"] == tried.json["version"]
    versions = toy.run("history", "kernel", "--json").json["versions"]
    assert [version["hypothesis"] for version in versions] == ["a start", "wider"]


def test_bests_of_two_variants_share_one_upload(toy, kernelbot, tried):
    edit(toy, "8.0 if n == 1024 else 13.0", name="small")
    attempt(toy, name="small")
    edit(toy, 6.0, name="third")
    shapes = attempt(toy, name="third").json["shapes"].values()
    assert [(shape["against"]["variant"], shape["kept"]) for shape in shapes] == [
        ("small", True),
        ("kernel", True),
    ]


def test_a_shape_with_no_best_rides_along(toy):
    edit(toy, 10.0, "# Constraint: n == 1024")
    edit(toy, 20.0, name="filler")
    assert verdicts(attempt(toy)) == [("first", True), ("unserved", False)]
    toy.run("retire", "filler")
    edit(toy, 8.0, name="both")
    assert verdicts(attempt(toy, name="both")) == [("faster", True), ("first", True)]


def test_a_lower_figure_is_no_best_until_it_has_won_and_the_same_command_goes_on(toy, kernelbot, tried):
    edit(toy, 8.0)
    assert (verdicts(attempt(toy, "--max-submissions", "3")), bests(toy)) == (
        [("undecided", False)] * 2,
        [10, 10],
    )
    assert (verdicts(attempt(toy)), bests(toy), kernelbot.posts) == ([("faster", True)] * 2, [8, 8], 5)


def test_a_shape_that_was_not_tried_keeps_its_best(toy, tried):
    edit(toy, 8.0)
    assert (verdicts(attempt(toy, "--shape", "S1")), bests(toy)) == ([("faster", True)], [8, 10])


def test_an_edit_that_has_not_won_is_next_in_line(toy, tried):
    edit(toy, 8.0)
    attempt(toy, "--max-submissions", "2")
    toy.run("retire", f"kernel@{tried.json['version']}")
    assert bests(toy) == [8, 8]


def test_no_more_quota_goes_on_an_edit_without_a_lead(toy, kernelbot, tried):
    edit(toy, "5.0 * 2")
    assert (verdicts(attempt(toy, "--max-submissions", "20")), kernelbot.posts) == (
        [("undecided", False)] * 2,
        5,
    )


@pytest.mark.parametrize(("result", "status"), [("'wrong'", "wrong"), ("1 / 0", "runtime_error")])
def test_a_failure_of_the_edit_is_its_verdict(toy, kernelbot, tried, result, status):
    edit(toy, result)
    ended = attempt(toy)
    assert (ended.status, ended.json["failure"]["status"], kernelbot.posts) == (1, status, 3)
    assert (verdicts(ended)[0], bests(toy)) == (("failed", False), [10, 10])
    assert (attempt(toy).status, kernelbot.posts) == (1, 3 if status == "wrong" else 4)


def test_a_failure_of_the_best_is_not_the_edits(toy, kernelbot, tried):
    edit(toy, 12.0)
    kernelbot.measure = lambda source, case: "crash" if "10.0" in source else judge(source, case)
    ended = attempt(toy)
    assert ended.status == 1 and f"the upload of kernel@{tried.json['version']} failed" in ended.json["error"]
    assert verdicts(attempt(toy)) == [("first", True)] * 2


def test_nothing_is_sent_unless_the_judge_would_take_it_and_the_user_agrees(toy, kernelbot):
    edit(toy, 10.0, "stream = None")
    assert verdicts(attempt(toy)) == [("refused", False)] * 2
    edit(toy, 10.0)
    session = harness.Session(toy.root, target="kernelbot")
    with pytest.raises(harness.UserError, match="Spend up to 2 submissions"):
        session.try_("kernel", gpu="MI355X", max_submissions=2)
    for words in (("--target", "cpu", "--max-submissions", "2"), ("--target", "kernelbot", "--trials", "2")):
        assert toy.run("try", "kernel", *words).status == 2
    assert kernelbot.posts == 0
    assert session.try_("kernel", "S2", gpu="MI355X", yes=True).shapes["S2"].kept
