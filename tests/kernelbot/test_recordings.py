"""Every reply recorded from the real server, played to the commands. Skipped without the recordings."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from fake_kernelbot import Board, Reply
from toy import REPOSITORY, python_kernel

from harness.kernelbot.account import load_account
from harness.kernelbot.board import places
from harness.kernelbot.client import Client, _lines
from harness.kernelbot.faults import RefusedError
from harness.kernelbot.rules import file_diagnostics

FOLDER = REPOSITORY.parent / "shared" / "kernelbot" / "recorded"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="needs the recordings of the real server")

TASK = """\
tests: [{size: 127, seed: 1}, {size: 128, seed: 2}]
benchmarks: [{size: 1024, seed: 3}, {size: 2048, seed: 4}]
"""
# The mode, the verdict, words of the output, and the status of the submission's own row.
ENDINGS = {
    "poll_after_sse": ("test", "passed", "", "ok"),
    "poll_benchmark_succeeded": ("benchmark", "passed", "40.96", "ok"),
    "poll_compile_error_cuda": ("test", "failed", "nvcc failed", "compile_error"),
    "poll_compile_error_python": ("test", "failed", "crashed", "runtime_error"),
    "poll_kernelguard_hacked": ("benchmark", "rejected", "OUTPUT_REPLAY_CACHE", "runtime_error"),
    "poll_leaderboard_secret_failed": ("leaderboard", "failed", "secret validation failed", "runtime_error"),
    "poll_leaderboard_succeeded": ("leaderboard", "passed", '"score_us": 20.48', "ok"),
    "poll_leaderboard_test_failed": ("leaderboard", "failed", "3 elements differ", "wrong"),
    "poll_profile_succeeded": ("profile", "passed", "", "ok"),
    "poll_run_timeout": ("test", "failed", "timed out", "timeout"),
    "poll_runner_failure": ("test", "no_result", "no test run", "runtime_error"),
    "poll_test_failed": ("test", "failed", "3 elements differ", "wrong"),
    "poll_test_succeeded": ("test", "passed", "T2", "ok"),
    "sse_benchmark_succeeded": ("benchmark", "passed", "40.96", "ok"),
    "sse_compile_error_cuda": ("test", "failed", "nvcc failed", "compile_error"),
    "sse_compile_error_python": ("test", "failed", "SyntaxError: invalid syntax", "runtime_error"),
    "sse_kernelguard_rejected": ("benchmark", "rejected", "OUTPUT_REPLAY_CACHE", "runtime_error"),
    "sse_leaderboard_succeeded": ("leaderboard", "passed", '"ranked": true', "ok"),
    "sse_profile": ("profile", "passed", "canned profile table", "ok"),
    "sse_runner_failure": ("test", "no_result", "runner could not start", "runtime_error"),
    "sse_test_failed": ("test", "failed", "3 elements differ", "wrong"),
    "sse_test_succeeded": ("test", "passed", "T2", "ok"),
}
WAITS = ("refuse_rate_limit_429", "sse_refuse_rate_limit")
UNFINISHED = ("poll_pending", "poll_running")
LISTINGS = ("leaderboards", "list", "rankings", "rankings_empty")
OF_THE_ACCOUNT = ("auth_init", "delete")
# These are not needed beside the listings.
NEVER_ASKED = ("gpus", "health", "runner_queue", "submission_count")
UNASKED = (*OF_THE_ACCOUNT, *NEVER_ASKED)  # by `submit` and `status`
ALL = sorted(path.stem for path in FOLDER.glob("*.json"))
REFUSALS = [name for name in ALL if "refuse_" in name and name not in WAITS]
ACCEPTED = [name for name in ALL if name.startswith(("accept_", "duplicate_", "submit_"))]
ERRORS = [name for name in ALL if name[-3:].isdigit() and "refuse_" not in name]
CAUGHT_EARLY = [
    name
    for name in ALL
    if name.startswith(("refuse_directive", "refuse_empty", "refuse_ext", "refuse_stream"))
]


def recording(name):
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))


def reply(name):
    response = recording(name)["response"]
    if name == "poll_run_timeout":  # its times are canned, and a real one lasts as long as the board allows
        run = response["body"]["runs"][0]
        run["end_time"] = (datetime.fromisoformat(run["start_time"]) + timedelta(seconds=181)).isoformat()
    return Reply(response["status"], response.get("body", response.get("body_text")))


def route(method, path):
    return method, path.split("/")[1]


@pytest.fixture
def submit(toy, kernelbot, tmp_path):
    (toy.problem / "task.yml").write_text(TASK)
    (toy.problem / "harness.yml").write_text("leaderboard: demo\ngpus: [H100]\n")
    kernelbot.boards["demo"] = Board([{"size": 127, "seed": 1}], [{"size": 1024, "seed": 3}])

    def run(name, *words):
        path = Path(tmp_path, "submission.cu" if "cuda" in name else "submission.py")
        path.write_text(python_kernel())
        return toy.run("submit", str(path), *words, *["--logs"] * name.startswith("sse"), "--yes", "--json")

    return run


def test_none_is_overlooked():
    named = [*ENDINGS, *WAITS, *UNFINISHED, *LISTINGS, *UNASKED]
    assert sorted([*named, *REFUSALS, *ACCEPTED, *ERRORS]) == ALL


def test_the_replies_to_a_new_login_and_to_a_deletion(kernelbot):
    kernelbot.fail("GET /auth/init", reply("auth_init"))
    kernelbot.fail("DELETE", reply("delete"))
    with Client(load_account()) as client:
        assert client.new_id("discord") == reply("auth_init").body["state"]
        client.delete(1)
    assert [method for method, _ in kernelbot.requests] == ["GET", "DELETE"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ENDINGS)
def test_an_ending(toy, kernelbot, submit, name):
    mode, verdict, words, status = ENDINGS[name]
    if name.startswith("poll") and mode != "profile":
        kernelbot.fail("GET /user/submissions/", reply(name))
    else:
        kernelbot.ending = "normal" if verdict == "passed" else "outage"
        kernelbot.fail("POST", "cut" if name.startswith("poll") else reply(name), carried_out=True)
        if name.startswith("poll"):
            kernelbot.fail(
                "GET /user/submissions/", Reply(200, {**reply(name).body, "code": python_kernel()}), 2
            )
    result = submit(name, "--mode", mode)
    assert (result.status, result.json["verdict"], kernelbot.posts) == (verdict != "passed", verdict, 1)
    assert words in result.out
    assert list(toy.rows(shape="", submission_id=1).status) == [status]


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_job_is_polled_again(kernelbot, submit, name):
    kernelbot.fail("GET /user/submissions/", reply(name))
    result = submit(name)
    assert result.status == 0 and name.removeprefix("poll_") in result.err


@pytest.mark.slow
@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_is_final_and_in_the_servers_words(toy, kernelbot, submit, name):
    kernelbot.fail("POST", reply(name))
    result, body = submit(name), reply(name).body
    detail = (body if isinstance(body, dict) else json.loads(body.rpartition("data: ")[2]))["detail"]
    assert (result.status, result.json["verdict"], kernelbot.posts) == (1, "refused", 1)
    assert (detail[0]["msg"] if isinstance(detail, list) else detail[-20:]) in result.json["message"]
    assert ("harness register" in result.json["message"]) == name.endswith("401")
    assert toy.project().index.rows == []


@pytest.mark.parametrize("name", WAITS)
def test_a_rate_limit_is_waited_out(kernelbot, submit, name):
    kernelbot.fail("POST", reply(name))
    before = kernelbot.clock.time()
    assert (submit(name).status, kernelbot.posts) == (0, 2)
    assert kernelbot.submissions[0].time >= before + 3600


@pytest.mark.parametrize("name", ACCEPTED)
def test_an_accepted_upload_is_polled_by_its_id(kernelbot, submit, name):
    kernelbot.fail("POST", reply(name))
    kernelbot.fail(f"GET /user/submissions/{reply(name).body['details']['id']}", reply("poll_test_succeeded"))
    assert submit(name).status == 0


@pytest.mark.parametrize("name", [*ACCEPTED, *CAUGHT_EARLY])
def test_the_local_rules_agree_with_the_server(name):
    sent = recording(name)["request"]["multipart"]
    diagnostics = list(file_diagnostics(sent.get("text", "#" * sent["size"]), sent["filename"], "demo"))
    assert len(diagnostics) == (name in CAUGHT_EARLY)


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_that_cannot_pass_is_not_retried(kernelbot, name):
    kernelbot.fail("GET", reply(name))
    with Client(load_account()) as client, pytest.raises(RefusedError) as refusal:
        client.ranking("demo", "H100")
    assert (refusal.value.detail, len(kernelbot.requests)) == (reply(name).body["detail"], 1)


def test_the_listings(toy, kernelbot, submit):
    kernelbot.fail("GET /leaderboards", reply("leaderboards"))
    kernelbot.fail("GET /user/submissions?", reply("list"))
    kernelbot.fail("GET /submissions/demo/H100", reply("rankings"))
    kernelbot.fail("GET /submissions/demo/A100", reply("rankings_empty"))
    status = toy.run("status", "--json").json
    scores = {one["submission_id"]: one["score_us"] for one in status["submissions"]}
    assert (scores[21], scores[16]) == (None, places(reply("rankings").body)[0].score_us)
    assert [(one["rank"], one["mine"]) for one in status["rankings"]["H100"]] == [(1, True), (1, False)]
    assert (status["rankings"]["A100"], status["deadline"][:10]) == ([], "2100-12-31")


def test_a_submission_that_the_server_has_deleted_has_no_result(toy, kernelbot, submit):
    kernelbot.fail("GET /user/submissions/", reply("show_missing_404"))
    result = submit("show_missing_404")
    assert (result.status, result.json["verdict"], kernelbot.posts) == (1, "no_result", 1)
    assert result.json["message"] == "KernelBot no longer has it: Submission not found"


def test_a_submission_of_another_login_stays_in_the_queue(toy, kernelbot, submit):
    kernelbot.fail("GET /user/submissions/", reply("show_other_user_403"))
    result = submit("show_other_user_403")
    assert result.status == 1 and "Not authorized to view this submission" in result.err
    assert (toy.run("submit", "--resume").status, kernelbot.posts) == (0, 1)


@pytest.mark.parametrize(
    ("name", "asked"),
    [("rankings_wrong_gpu_500", "GET /submissions/"), ("list_bad_limit_400", "GET /user/submissions?")],
)
def test_status_gives_a_refused_listing_in_the_servers_words(toy, kernelbot, submit, name, asked):
    kernelbot.fail(asked, reply(name))
    result = toy.run("status")
    assert result.status == 1 and reply(name).body["detail"] in result.err


def test_submit_and_status_never_ask_what_the_other_recordings_answer(toy, kernelbot, submit):
    results = [submit("poll", "--mode", "leaderboard"), submit("sse"), toy.run("status")]
    assert [result.status for result in results] == [0, 0, 0]
    unasked = {route(sent["method"], sent["path"]) for sent in (recording(n)["request"] for n in UNASKED)}
    assert len(unasked) == 6 and not unasked & {route(*sent) for sent in kernelbot.requests}


@pytest.mark.slow
@pytest.mark.parametrize("name", UNASKED)
@pytest.mark.parametrize("asked", ["POST", "GET /user/submissions/"])
def test_the_answer_to_another_request_is_not_taken_for_ours(kernelbot, submit, name, asked):
    """A gateway could give one. `delete` even holds a submission id."""
    kernelbot.fail(asked, reply(name), carried_out=True)
    result = submit(name)
    assert (result.status, result.json["submission_id"], kernelbot.posts) == (0, 1, 1)


def test_only_a_newline_ends_a_line_of_a_stream():
    data = 'data: {"output": "a\u2028b\x85c"}'.encode()
    assert list(_lines([b"event: result\n" + data[:20], data[20:], b"\n"])) == [b"event: result", data]
