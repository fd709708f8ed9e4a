"""`harness register`, `reregister` and `join`, outside any workspace. The fake judge plays the browser."""

import base64
import json
import re
import stat
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from fake_kernelbot import CLI_ID, Reply
from toy import Result

import harness
from harness.cli import main
from harness.kernelbot.account import load_account


@pytest.fixture
def run(kernelbot, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("harness.kernelbot.login.time", kernelbot.clock)
    monkeypatch.setattr("webbrowser.open", lambda _: pytest.fail("a script must get no browser"))
    return lambda *words: Result(main(words), *capsys.readouterr())


@pytest.fixture
def login(kernelbot):
    return Path.home() / ".popcorn.yaml"


def log_in_after(kernelbot, polls):
    def on_request(*_):
        paths = [path for _, path in kernelbot.requests]
        if kernelbot.issued and not any("auth" in path for path in paths[-polls:]):
            kernelbot.cli_id = kernelbot.issued[-1]

    kernelbot.on_request = on_request


def link_of(result):
    link = urlsplit(re.search(r"https://\S+", result.err)[0])
    query = dict(parse_qsl(link.query))
    return link.hostname, query["redirect_uri"], json.loads(base64.urlsafe_b64decode(query["state"] + "=="))


@pytest.mark.parametrize(("command", "provider"), [("register", "discord"), ("reregister", "github")])
def test_the_id_is_saved_for_the_user_alone_and_shown_only_in_the_link(
    run, kernelbot, login, command, provider
):
    if command == "register":
        login.unlink()
    log_in_after(kernelbot, 2)
    result = run(command, provider, "--json")
    (issued,) = kernelbot.issued
    assert (result.status, result.json) == (0, {"server": kernelbot.url, "file": str(login), "changed": True})
    state = {"cli_id": issued, "is_reset": command == "reregister"}
    assert link_of(result) == (f"{provider}.com", f"{kernelbot.url}/auth/cli/{provider}", state)
    assert (load_account().cli_id, stat.S_IMODE(login.stat().st_mode)) == (issued, 0o600)
    assert list(Path.home().iterdir()) == [login] and issued not in result.out + result.err


def test_register_keeps_a_login_that_works(run, kernelbot, login):
    login.chmod(0o644)
    result = run("register", "github")
    assert (result.status, kernelbot.issued, load_account().cli_id) == (0, [], CLI_ID)
    assert "harness reregister github" in result.out and stat.S_IMODE(login.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "fault", [Reply(500, {"detail": "no database"}), Reply(200, {"state": "a\nb"}), "html"]
)
def test_a_server_that_issues_no_id_costs_no_login(run, kernelbot, login, fault):
    kernelbot.fail("GET /auth/init", fault, times=3)
    result = run("reregister", "discord")
    assert (result.status, load_account().cli_id, list(Path.home().iterdir())) == (1, CLI_ID, [login])
    assert kernelbot.url in result.err and "https://" not in result.err


def test_an_unfinished_login_keeps_the_old_one_and_can_be_finished_later(run, kernelbot, login):
    result = run("reregister", "discord", "--wait", "5s", "--json")
    assert (result.status, load_account().cli_id) == (1, CLI_ID)
    assert "is unchanged" in result.json["error"] and kernelbot.issued[0] not in result.out + result.err
    assert stat.S_IMODE(login.with_suffix(".yaml.pending").stat().st_mode) == 0o600
    kernelbot.cli_id = kernelbot.issued[0]
    assert run("reregister", "discord").status == 0
    assert [load_account().cli_id] == kernelbot.issued


def test_the_wait_outlasts_an_outage_and_no_error_echoes_the_new_id(run, kernelbot):
    kernelbot.fail("GET /user", "502_before", times=3)
    kernelbot.fail("GET /user", Reply(403, {"detail": "blocked: 00000000-fake-4000-9000-000000000000"}))
    result = run("reregister", "github", "--json")
    assert "blocked: [id]" in result.json["error"] and kernelbot.issued[0] not in result.out + result.err


def test_a_broken_file_behind_a_link_is_replaced_in_its_place(run, kernelbot, login, tmp_path):
    (real := tmp_path / "dotfile").write_text("cli_id: [")
    login.unlink()
    login.symlink_to(real)
    log_in_after(kernelbot, 1)
    assert run("register", "github").status == 0
    assert login.is_symlink() and real.read_text() == f"cli_id: {kernelbot.issued[0]}\n"


def test_no_link_is_shown_if_the_login_could_not_be_saved(run, monkeypatch, tmp_path):
    (tmp_path / "no folder").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "no folder"))
    result = run("reregister", "github")
    assert result.status == 2 and "cannot be written" in result.err and "https://" not in result.err


def test_joining(run, kernelbot, login, toy):
    kernelbot.invites["-abc"] = ["closed", "\x1b[2Jother"]
    assert "joined closed, \\x1b[2Jother" in run("join", "--", "-abc").out
    assert harness.Session(toy.root).join(" -abc\n").leaderboards == kernelbot.invites["-abc"]
    wrong = run("join", "abd", "--json")
    assert (wrong.status, wrong.json["error"]) == (1, "KernelBot refused: Invalid invite code")
    assert run("join", " ").status == 2
    login.unlink()
    assert "harness register" in run("join", "abd").err and kernelbot.posts == 3
