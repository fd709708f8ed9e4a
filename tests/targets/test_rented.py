"""`--target ssh` and `--target modal`. The other machine is this one, with a home of its own."""

import base64
import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest
from fake_kernelbot import CLI_ID
from fake_modal import FakeModal
from toy import finish, python_kernel

import harness
from harness.records import Device
from harness.targets import remote_host
from harness.targets.rented import bootstrap, modal_image, modal_rental, protocol
from harness.targets.rented.ssh import SshPipe

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("three_rounds")]
SSHD = "/usr/sbin/sshd"
KNOBS = python_kernel(top="TILE = 1  # tune: 1..3")
ON_THE_HOST = ("--host", "box", "--python", sys.executable)


def stalling(toy):
    """A variant whose second trial waits for as long as the file that it makes is there."""
    mark = toy.folder / "stalled"
    top = f"""
        import os, time
        TILE = 1  # tune: 1..3
        if TILE == 2 and os.system("mkdir {mark}.once") == 0:
            os.system("touch {mark}; sleep 100")
    """
    toy.add("v1", python_kernel(top=top))
    return mark


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def processes_there(toy):
    def is_there(process):
        try:
            return process.environ().get("XDG_CACHE_HOME") == str(toy.folder / "there")
        except psutil.Error:
            return False

    return list(filter(is_there, psutil.process_iter()))


def put_ssh_on_path(toy, body):
    (toy.folder / "bin").mkdir(exist_ok=True)
    (script := toy.folder / "bin" / "ssh").write_text(f"#!/bin/bash\n{body}\n")
    script.chmod(0o755)
    toy.env["PATH"] = f"{script.parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture
def box(toy):
    """An `ssh` that runs the command here, after a greeting, and keeps all that it was sent."""
    run = f'XDG_CACHE_HOME={toy.folder}/there sh -c "$command" < <(tee -a {toy.folder}/sent)'
    put_ssh_on_path(toy, f"for command; do :; done\nprintf 'Welcome!'\n{run}")


def test_a_search_installs_the_harness_once_and_sends_no_login(toy, box, kernelbot):
    toy.add("v1", KNOBS)
    first = toy.tune(*ON_THE_HOST, "--trials", "2", target="ssh")
    assert first.status == 0 and "installing kernel-harness on box" in first.err
    second = toy.tune(*ON_THE_HOST, "--json", target="ssh")
    assert "installing" not in second.err and second.json["shapes"]["S1"]["resumed"] == 2
    assert set(toy.rows().target) == {"ssh"} and set(toy.rows().status) == {"ok"}
    sent = b"".join(map(base64.b64decode, (toy.folder / "sent").read_text().split()))
    assert b"TILE" in sent and CLI_ID.encode() not in sent
    wait_for(lambda: not processes_there(toy))


def test_a_killed_driver_loses_no_trial_and_leaves_no_process(toy, box):
    mark = stalling(toy)
    driver = toy.start(
        "tune", "--shape", "S1", "--target", "ssh", *ON_THE_HOST, "--jobs", "1", "--sampler", "grid"
    )
    wait_for(mark.exists)
    assert processes_there(toy)
    driver.kill()
    wait_for(lambda: not processes_there(toy))
    finish(driver)
    assert list(toy.rows().status) == ["ok"]


def test_a_fault_of_the_problem_names_the_users_own_file(toy, box):
    toy.add("v1", KNOBS)
    (toy.problem / "reference.py").write_text("import torch\nraise ValueError('planted')")
    result = toy.tune(*ON_THE_HOST, target="ssh")
    assert result.status == 2 and "configs/toy/reference.py:2" in result.err and "planted" in result.err


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("--target", "ssh"), "--target ssh and --host H go together"),
        (("--host", "box"), "--target ssh and --host H go together"),
        (
            ("--target", "ssh", "--host", "box", "--python", "/bin/false"),
            "is not Python 3.11 or later with torch",
        ),
        (("--target", "modal"), "needs --gpu G"),
        (("--target", "modal", "--gpu", "MI355X"), "choose from: T4"),
        (("--target", "modal", "--gpu", "H100", "--max-time", "5s"), "from 1m to 24h"),
    ],
)
def test_bad_options_get_one_message(toy, box, words, complaint):
    toy.add("v1", KNOBS)
    result = toy.run("tune", *words)
    assert result.status == 2 and complaint in result.err


def test_a_proxy_that_refuses_commands_is_quoted(toy):
    refusal = "Error: Your SSH client doesn't support PTY"
    put_ssh_on_path(toy, f'echo "Warning: Permanently added box" >&2; echo "{refusal}"')
    toy.add("v1", KNOBS)
    result = toy.tune(*ON_THE_HOST, target="ssh")
    assert result.status == 2 and refusal in result.err and "own ssh port" in result.err


@pytest.mark.parametrize("has_uv", [True, False])
def test_an_environment_without_pip_is_served_by_uv(tmp_path, monkeypatch, has_uv):
    (uv := tmp_path / ".local" / "bin" / "uv").parent.mkdir(parents=True)
    uv.write_text('#!/bin/sh\n/bin/mkdir "$6" && echo "$1 $2 $3 $4 $5 $7" > "$6/asked"\n')
    uv.chmod(0o755 if has_uv else 0o644)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with mock.patch("importlib.util.find_spec", lambda name: name not in ("pip", "ninja")):
        if has_uv:
            (folder,) = bootstrap._libraries(tmp_path)
            assert (folder / "asked").read_text() == f"pip install --python {sys.executable} --target ninja\n"
        else:
            with pytest.raises(OSError, match="neither pip nor uv"):
                bootstrap._libraries(tmp_path)


def test_modals_image_pins_the_toolkit_as_it_installs_what_needs_one():
    modal_image.judges_image(modal := mock.MagicMock())
    steps = [call.args for call in modal.mock_calls if call[0].endswith("uv_pip_install")]
    (step,) = (packages for packages in steps if "cuda-python[all]==13.0" in packages)
    assert "cuda-toolkit[cccl,nvrtc]==13.0.2" in step


def test_an_ended_connection_holds_no_file_and_still_says_why(toy, monkeypatch):
    put_ssh_on_path(toy, "echo Welcome; echo 'Connection refused' >&2; exit 255")
    monkeypatch.setenv("PATH", toy.env["PATH"])
    before = set(os.listdir("/dev/fd"))
    pipe = SshPipe("box", None)
    assert list(pipe.lines()) == ["Welcome\n"]
    pipe.close()
    assert set(os.listdir("/dev/fd")) <= before
    assert pipe.why_closed() == "ssh cannot reach box: Connection refused"


@pytest.fixture
def sshd(toy):
    """A real one, which the name `box` reaches. `stranger` has no known key, and `nowhere` is shut."""
    if not (os.path.exists(SSHD) and (ssh := shutil.which("ssh"))):
        pytest.skip("needs OpenSSH's server")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    folder = toy.folder
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))  # ours, and not listening
        with socket.create_server(("127.0.0.1", 0)) as free:
            ports = free.getsockname()[1], unused.getsockname()[1]
        (folder / "known").write_text(f"box {(folder / 'host.pub').read_text()}")
        (folder / "config").write_text(
            f"Host nowhere\nPort {ports[1]}\nHost box\nHostKeyAlias box\nHost *\nHostName 127.0.0.1\n"
            f"Port {ports[0]}\nUser {getpass.getuser()}\nIdentityFile {folder}/user\nBatchMode yes\n"
            f"UserKnownHostsFile {folder}/known\nGlobalKnownHostsFile /dev/null\n"
        )
        (folder / "sshd").write_text(
            f"ListenAddress 127.0.0.1:{ports[0]}\nHostKey {folder}/host\nStrictModes no\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\n"
            f"SetEnv XDG_CACHE_HOME={folder}/there HARNESS_LOCKS={folder}/locks\n"
        )
        with subprocess.Popen([SSHD, "-D", "-e", "-f", folder / "sshd"], stderr=subprocess.PIPE) as server:
            try:
                server.stderr.readline()
                if subprocess.run([ssh, "-F", folder / "config", "box", "true"]).returncode:
                    pytest.skip("this account cannot log in to an sshd of its own")
                put_ssh_on_path(toy, f'exec {ssh} -F {shlex.quote(str(folder / "config"))} "$@"')
                yield
            finally:
                server.terminate()


def test_a_cut_connection_is_made_again_and_the_trial_runs_again(toy, sshd):
    mark = stalling(toy)
    driver = toy.start(
        "tune", "--shape", "S1", "--target", "ssh", *ON_THE_HOST, "--jobs", "1", "--sampler", "grid"
    )
    wait_for(mark.exists)
    before = processes_there(toy)
    (client,) = [one for one in psutil.Process(driver.pid).children() if one.name() == "ssh"]
    client.kill()
    result = finish(driver)
    assert result.status == 0 and "lost box" in result.err
    assert before and list(toy.rows(stage="screen").status) == ["ok"] * 3
    wait_for(lambda: not processes_there(toy))


@pytest.mark.parametrize(
    ("host", "complaint"),
    [("stranger", "the host key of stranger is not known"), ("nowhere", "ssh cannot reach nowhere")],
)
def test_a_host_that_cannot_be_reached_gets_one_message(toy, sshd, host, complaint):
    toy.add("v1", KNOBS)
    result = toy.tune("--host", host, target="ssh")
    assert result.status == 2 and complaint in result.err.splitlines()[-1]


@pytest.fixture
def modal(toy, monkeypatch):
    monkeypatch.setitem(sys.modules, "modal", fake := FakeModal(toy.folder / "there"))
    for name, value in toy.env.items():
        monkeypatch.setenv(name, value)
    yield fake
    fake.close()


class OnFirstTrial(harness.Observer):
    def __init__(self, act):
        self.acts, self.notes = [act], []

    def measured(self, row):
        while self.acts:
            self.acts.pop()()

    def note(self, text):
        self.notes.append(text)


def rented(toy, observer):
    return harness.Session(
        toy.root, target="modal", gpu="h100", jobs=1, max_time=600, yes=True, observer=observer
    )


@pytest.mark.parametrize("loss", [signal.SIGKILL, signal.SIGSTOP])
def test_a_container_that_dies_or_falls_silent_is_replaced(toy, modal, monkeypatch, loss):
    monkeypatch.setattr(protocol, "HEARTBEAT_S", 0.5)
    monkeypatch.setattr(protocol, "SILENCE_S", 10)
    toy.add("v1", KNOBS)
    with rented(
        toy, observer := OnFirstTrial(lambda: modal.sandboxes[0].process.send_signal(loss))
    ) as session:
        shape = session.tune(shapes="S1").shapes["S1"]
    assert shape.statuses == {"ok": 3} and shape.best.evidence == "confirmed"
    first, second = modal.sandboxes
    assert first.terms["gpu"] == "H100!" and second.terms["timeout"] < first.terms["timeout"] == 600
    assert first.is_terminated and second.is_terminated and not modal.is_running
    assert "at most 10 minutes" in observer.notes[0]


def test_a_container_that_comes_back_with_another_gpu_ends_the_run(toy, modal, monkeypatch):
    def replace_it():
        monkeypatch.setattr(remote_host, "Device", lambda **fields: Device(**fields | {"name": "another"}))
        modal.sandboxes[0].terminate()

    toy.add("v1", KNOBS)
    with rented(toy, observer := OnFirstTrial(replace_it)) as session:
        assert "came back with another GPU" in session.tune(shapes="S1").error
    assert "the device is another" in observer.notes[-1] and len(toy.rows()) == 1
    assert [sandbox.is_terminated for sandbox in modal.sandboxes] == [True, True]


def test_no_container_is_started_once_the_time_is_spent(toy, modal, monkeypatch):
    def spend_it():
        monkeypatch.setattr(modal_rental, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 600))
        modal.sandboxes[0].terminate()

    toy.add("v1", KNOBS)
    with rented(toy, OnFirstTrial(spend_it)) as session:
        assert "minutes of --max-time are over" in session.tune(shapes="S1").error
    assert len(modal.sandboxes) == len(toy.rows()) == 1


def test_nothing_is_rented_without_a_yes_or_a_login(toy, modal):
    toy.add("v1", KNOBS)
    unasked = toy.tune("--gpu", "H100", target="modal")
    assert unasked.status == 2 and "at most 30 minutes" in unasked.err and "--yes" in unasked.err
    modal.is_logged_in = False
    assert "modal setup" in toy.tune("--gpu", "H100", "--yes", target="modal").err
    assert not modal.sandboxes
