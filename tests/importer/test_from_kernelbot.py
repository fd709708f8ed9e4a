"""`harness import --from-kernelbot`."""

import re

import fake_kernelbot
import httpx
import pytest
from fake_kernelbot import CLI_ID, Reply
from fake_target import with_knobs
from toy import finish, python_kernel

from harness.importer.from_kernelbot import PAUSE_S


@pytest.fixture
def send(kernelbot, monkeypatch):
    """Submits as popcorn would have. A file's `COST` is its time on S1, and 100 less that on S2."""
    monkeypatch.setattr("harness.importer.from_kernelbot.time", kernelbot.clock)

    def measure(source, case):
        cost = float(found[1]) if (found := re.search(r"COST = (\d+)", source)) else 50.0
        return "wrong" if "BUG" in source else cost if case["n"] == 1024 else 100 - cost

    kernelbot.measure = measure
    with httpx.Client(base_url=kernelbot.url, headers={"X-Popcorn-Cli-Id": CLI_ID}) as client:
        yield lambda source, mode="benchmark", name="submission.py": client.post(
            f"/submission/toy/MI355X/{mode}", files={"file": (name, source.encode())}
        ).raise_for_status()


def costing(cost, more=""):
    return python_kernel(top=f"COST = {cost}\n{more}")


def fetch(toy):
    return toy.run("import", "--from-kernelbot", "--json")


def test_submissions_are_linked_by_their_code_or_become_variants(toy, send):
    toy.add("mine", costing(20))
    send(costing(20).replace("\n", "\r\n"), "leaderboard")
    send(costing(20, "# only a comment"))
    send(costing(70), name="../my fast.py")
    send(costing(5, "BUG = 1"), "test")
    send("def (", name="broken.py")
    found = fetch(toy).json["submissions"]
    assert [(one["variant"], one["verdict"]) for one in found] == [
        ("mine", "passed"),
        ("mine", "passed"),
        ("kernelbot/3_.._my_fast", "passed"),
        ("kernelbot/4_submission", "failed"),
        (None, "passed"),
    ]
    history = toy.run("history", "--json").json
    assert [one["variant"] for one in history["holders"].values()] == ["mine", "kernelbot/3_.._my_fast"]
    lines = {one["name"]: one for one in history["variants"]}
    assert found[0]["score_us"] == pytest.approx(40) and lines["mine"]["score"]["current"]
    assert lines["kernelbot/4_submission"]["outcome"] == "failed"
    assert "def (" in [path.read_text() for path in (toy.root / "results" / "sources").iterdir()]


def test_a_job_without_a_result_gives_its_variant_no_time(toy, send, kernelbot, monkeypatch):
    def cut_short(submission, whole=fake_kernelbot._receipt):
        return {**whole(submission), "job": {"status": "timed_out", "error": None}}

    monkeypatch.setattr(fake_kernelbot, "_receipt", cut_short)
    toy.add("sent", costing(40))
    toy.add("fetched", costing(20))
    assert toy.run("submit", "sent", "--gpu", "MI355X", "--mode", "benchmark").status == 1
    send(costing(20))
    assert [one["verdict"] for one in fetch(toy).json["submissions"]] == ["no_result"]
    rows = toy.rows(shape="S1")
    assert dict(zip(rows.variant, rows.code, strict=True)) == {"sent": "", "fetched": ""}
    assert toy.run("history", "--json").json["holders"] == {}


def test_a_tuned_setting_goes_to_its_variant(toy, send, fake):
    toy.add("tuned", with_knobs(COST="10, 30"))
    toy.tune("--trials", "2")
    project = toy.project()
    send(project.variant("tuned").render(project.problem.shapes[0], {"COST": 30}).source)
    assert fetch(toy).json["submissions"][0]["variant"] == "tuned"
    assert set(toy.rows(stage="judge", shape="S1").config) == {'{"COST": 30}'}


def test_it_pages_pauses_and_asks_for_nothing_twice(toy, send, kernelbot, monkeypatch):
    monkeypatch.setattr("harness.importer.from_kernelbot.MOST_LISTED", 2)
    toy.add("sent", costing(40))
    assert toy.run("submit", "sent", "--gpu", "MI355X", "--mode", "benchmark").status == 0
    for cost in range(4):
        send(costing(cost + 1))
    kernelbot.requests.clear()
    kernelbot.clock.slept = 0
    kernelbot.fail("GET /user/submissions/3", Reply(429, {"detail": "slow down"}))
    assert [one["id"] for one in fetch(toy).json["submissions"]] == [2, 3, 4, 5]
    assert kernelbot.clock.slept == pytest.approx(60 + PAUSE_S * len(kernelbot.requests))
    kernelbot.requests.clear()
    again = fetch(toy)
    assert (again.status, again.json["rows_added"], len(kernelbot.requests)) == (0, 0, 3)


def test_an_unfinished_one_and_an_outage_are_left_for_the_next_time(toy, send, kernelbot):
    kernelbot.polls_to_finish = 1
    send(costing(1))
    kernelbot.polls_to_finish = 0
    send(costing(2))
    send(costing(3))
    kernelbot.fail("GET /user/submissions/3", "502_before", times=3)
    stopped = fetch(toy)
    assert stopped.status == 1 and "the same command resumes" in stopped.err
    assert [one["id"] for one in fetch(toy).json["submissions"]] == [1, 3]


@pytest.mark.slow
def test_a_kill_loses_nothing_and_adds_nothing_twice(toy, send, kernelbot):
    for cost in range(1, 6):
        send(costing(cost))
    process = toy.start("import", "--from-kernelbot")
    kernelbot.on_request = lambda _, path: process.kill() if path.endswith("/3") else None
    assert finish(process).status < 0
    kernelbot.on_request = lambda *_: None
    assert [one["id"] for one in fetch(toy).json["submissions"]] == [3, 4, 5]
    assert list(toy.rows(shape="S1").latency_us) == [1, 2, 3, 4, 5]


def test_it_needs_something_to_import(toy):
    result = toy.run("import")
    assert result.status == 2 and "--from-kernelbot" in result.err
