"""The process that `harness try` leaves behind, so that the next need not import torch."""

import os
import subprocess
import sys
import time
from unittest import mock

import psutil
import pytest
from toy import finish, python_kernel

from harness.targets import standby

pytestmark = pytest.mark.slow


def standbys(toy):
    commands = ((one, " ".join(one.info["cmdline"] or ())) for one in psutil.process_iter(["cmdline"]))
    return {
        one.pid for one, text in commands if "process.standby" in text and toy.env["HARNESS_CACHE"] in text
    }


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_it_is_reused_until_the_environment_changes_and_passes_nothing_on(toy):
    toy.env |= {"HARNESS_STANDBY_S": "300", "WORD": "first"}
    top = "import torch\ntorch.seen = getattr(torch, 'seen', 0) + 1"
    toy.add("kernel", python_kernel("raise KeyError(f\"{os.environ['WORD']} {torch.seen}\")", top))

    def said():
        result = finish(toy.start("try", "kernel", "--target", "cpu", "--jobs", "1", "--json"))
        wait_until(lambda: len(standbys(toy)) == 1)
        return result.json["failure"]["message"].partition("\n")[0], standbys(toy)

    try:
        message, first = said()
        assert (message, first) == said() == ("KeyError: 'first 1'", first)
        toy.env["WORD"] = "second"
        message, second = said()
        assert (message, second & first) == ("KeyError: 'second 1'", set())
    finally:
        os.unlink(f"{toy.env['HARNESS_CACHE']}/standby")
    wait_until(lambda: not standbys(toy))


def test_each_state_that_a_worker_inherits_gets_its_own_standby():
    changes = [
        "pass",
        "resource.setrlimit(resource.RLIMIT_NOFILE, (200, 300))",
        "resource.setrlimit(resource.RLIMIT_STACK, (2**22, 2**22))",
        "os.umask(0o127)",
        "os.nice(1)",
        "os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))",
        "psutil.Process().ionice(psutil.IOPRIO_CLASS_IDLE)",
        "signal.signal(signal.SIGUSR1, signal.SIG_IGN)",
        "Path('/proc/self/oom_score_adj').write_text('999')",
    ]
    script = "import os, psutil, resource, signal\nfrom harness.targets.standby import Path, _key\n"
    script += "".join(f"{change}\nprint(_key(Path(), {{}}), _key(Path(), {{}}))\n" for change in changes)
    keys = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert keys[::2] == keys[1::2] and len(set(keys)) == len(changes)


def test_it_ends_when_it_is_idle(toy):
    toy.env["HARNESS_STANDBY_S"] = "0.1"
    toy.add("kernel", python_kernel("return x"))
    assert toy.run("try", "kernel", "--target", "cpu", "--json").json["failure"]["status"] == "wrong"
    assert os.path.exists(f"{toy.env['HARNESS_CACHE']}/standby.log")
    wait_until(lambda: not standbys(toy))


def test_another_users_socket_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_STANDBY_S", "1")
    with mock.patch.object(standby, "_start"):
        standby.connect(tmp_path, {}).close()
        with mock.patch("os.getuid", return_value=os.getuid() + 1):
            assert standby.connect(tmp_path, {}) is None


@pytest.mark.parametrize("written", ["ten", "-1", "inf"])
def test_a_bad_idle_time_is_named(toy, written):
    toy.env["HARNESS_STANDBY_S"] = written
    toy.add("kernel", python_kernel())
    result = toy.run("try", "kernel", "--target", "cpu")
    assert (result.status, "HARNESS_STANDBY_S must be" in result.err) == (2, True)
