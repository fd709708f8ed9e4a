"""`harness submissions list`, `show` and `delete`."""

import io

import pytest
from toy import SETTINGS, python_kernel

import harness

CODE = python_kernel(top="# see `harness status` [bold]\t\x1b[2J")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def _one_variant(toy, kernelbot):
    (toy.problem / "harness.yml").write_text(SETTINGS + "gpus: [MI355X]\n")
    toy.add("plain", CODE)


def rank(toy):
    toy.run("submit", "plain", "--mode", "leaderboard", "--yes")


def test_one_is_shown_with_its_runs_and_its_code(toy, kernelbot, tmp_path):
    rank(toy)
    shown = toy.run("submissions", "show", "1", "--json", "-o", str(tmp_path / "got.py")).json
    assert shown["code"] == (tmp_path / "got.py").read_text() == kernelbot.submissions[0].source
    assert (shown["score_us"], shown["source"]) == (pytest.approx(10), toy.rows(shape="").candidate.item())
    runs = [(one["mode"], one["secret"], len(one["cases"])) for one in shown["runs"]]
    assert runs[:4] == [
        ("test", False, 2),
        ("benchmark", False, 2),
        ("leaderboard", False, 0),
        ("test", True, 0),
    ]
    text = toy.run("submissions", "show", "1").out
    assert "`harness status` [bold]" in text and "\\x1b[2J" in text and "leaderboard (secret)" in text
    assert "custom_kernel" not in toy.run("submissions", "show", "1", "--no-code").out


def test_a_score_whose_secret_run_failed_is_not_shown_as_ranked(toy, kernelbot):
    kernelbot.ending = "secret_fails"
    rank(toy)
    shown = harness.Session(toy.root).show_submission(1)
    assert shown.score_us is None and "secret validation failed" in shown.message


def test_a_long_list_comes_in_pages(toy, monkeypatch):
    monkeypatch.setattr("harness.kernelbot.submissions.MOST_LISTED", 2)
    for _ in range(4):
        toy.run("submit", "plain")
    listed = toy.run("submissions", "list", "--limit", "3", "--json").json["submissions"]
    assert [one["submission_id"] for one in listed] == [4, 3, 2]
    assert toy.run("submissions", "list").out.count("plain.py") == 4
    assert "No submissions" in toy.run("submissions", "list", "--leaderboard", "other").out


@pytest.mark.parametrize(
    ("stdin", "status"), [(Terminal("y\n"), 0), (Terminal("\n"), 1), (io.StringIO("y\n"), 2)]
)
def test_deleting_takes_a_yes_from_a_terminal(toy, kernelbot, monkeypatch, stdin, status):
    rank(toy)
    monkeypatch.setattr("sys.stdin", stdin)
    result = toy.run("submissions", "delete", "1")
    assert (result.status, kernelbot.submissions[0].deleted) == (status, status == 0)
    assert "Its score leaves the board" in result.err and "custom_kernel" in result.out


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "status"), [("reset_after", 0), ("502_before", 1)])
def test_after_a_lost_reply_it_looks_whether_the_submission_is_gone(toy, kernelbot, fault, status):
    toy.run("submit", "plain")
    kernelbot.fail("DELETE", fault)
    assert toy.run("submissions", "delete", "1", "--force").status == status
    assert toy.run("submissions", "show", "1").status == 1 - status


def test_a_script_must_say_yes_and_keeps_its_results(toy):
    rank(toy)
    session, rows = harness.Session(toy.root), len(toy.rows())
    with pytest.raises(harness.UserError, match="yes=True"):
        session.delete_submission(1)
    assert session.delete_submission(1, yes=True).deleted
    assert (session.list_submissions().submissions, len(toy.rows())) == ([], rows)
    with pytest.raises(harness.UserError, match="Submission not found"):
        session.delete_submission(1, yes=True)
