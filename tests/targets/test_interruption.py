"""Killing or interrupting a real tuner loses no finished trial, and leaves nothing running."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable

import psutil
import pytest
from fake_target import with_knobs
from toy import REPOSITORY, cpp_kernel, finish, python_kernel

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("three_rounds")]

TUNE = ("tune", "--shape", "S1", "--target", "cpu", "--jobs", "1", "--sampler", "grid")
CONFIGS = [f'{{"A": {value}}}' for value in (1, 2, 3, 4)]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def stuck(toy):
    """Starts a tuner, and returns it with its descendants once something has touched $STUCK."""
    marker, scratch, started = toy.folder / "stuck", toy.folder / "scratch", []
    scratch.mkdir()
    toy.env |= {"STUCK": str(marker), "TMPDIR": str(scratch)}

    def start(*words):
        tuner = toy.start(*TUNE, *words)
        started.append(psutil.Process(tuner.pid))
        wait_until(lambda: marker.exists() or tuner.poll() is not None)
        assert marker.exists(), finish(tuner).err
        started.extend(started[0].children(recursive=True))
        return tuner, started[1:]

    yield start
    for process in filter(is_alive, started):
        process.kill()


def add_variant_that_sticks_once(toy) -> None:
    """Its third configuration starts a process of its own, and waits for it."""
    body = """
        if A == 3 and not os.path.exists(os.environ["STUCK"]):
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            open(os.environ["STUCK"], "w").close()
            child.wait()
        return 2 * x + y
    """
    toy.add("sticks", python_kernel(body, "import subprocess\nA = 1  # tune: 1..4"))


def assert_nothing_is_left(toy, descendants) -> None:
    assert len(descendants) >= 4  # the fork server, a keeper, its worker, and what that started
    wait_until(lambda: not any(map(is_alive, descendants)))
    assert list((toy.folder / "scratch").glob("kernel-harness-*")) == []


def test_kill_9_in_mid_search(toy, stuck):
    add_variant_that_sticks_once(toy)
    tuner, descendants = stuck()
    tuner.kill()
    assert finish(tuner).err.count("S1 screen") == 2
    assert_nothing_is_left(toy, descendants)
    assert list(toy.rows().config) == CONFIGS[:2]
    assert finish(toy.start(*TUNE)).status == 0
    assert list(toy.rows(stage="screen").config) == CONFIGS


def test_ctrl_c_in_mid_trial(toy, stuck):
    add_variant_that_sticks_once(toy)
    tuner, descendants = stuck()
    os.killpg(tuner.pid, signal.SIGINT)  # as a terminal does
    result = finish(tuner)
    assert result.status == 130
    assert "Best so far, not confirmed: sticks" in result.out
    assert "the same command resumes" in result.err
    assert "Traceback" not in result.err
    assert_nothing_is_left(toy, descendants)
    assert (list(toy.rows().config), set(toy.rows().status)) == (CONFIGS[:2], {"ok"})


@pytest.mark.parametrize("stage", ["screen", "confirm"])
def test_an_interrupted_run_gives_its_json_and_no_best(toy, fake, stage):
    def outcome(job):
        if len(fake.staged(stage)) == 2:
            raise KeyboardInterrupt
        return 10.0

    toy.add("tiled", with_knobs(A="1..4"))
    fake.outcome = outcome
    result = toy.tune("--json", shape="all")
    assert (result.status, result.json["interrupted"], list(result.json["shapes"])) == (130, True, ["S1"])
    shape = result.json["shapes"]["S1"]
    assert (shape["best"], shape["screened"][0]["latency_us"]) == (None, 10)
    assert len(toy.rows(stage=stage)) == 1


def test_a_kill_in_mid_build_leaves_no_lock_and_no_half_made_object(toy, stuck):
    toy.add("built", cpp_kernel())
    toy.wrap_compiler('[ -e "$STUCK" ] || { echo half > main.o; : > "$STUCK"; sleep 600; }')
    tuner, descendants = stuck()
    tuner.kill()
    finish(tuner)
    assert_nothing_is_left(toy, descendants)
    assert finish(toy.start(*TUNE)).status == 0
    assert (len(toy.compiles()), set(toy.rows().status)) == (2, {"ok"})


def test_a_worker_killed_in_mid_build_is_tried_again_by_the_next_run(toy, stuck):
    toy.add("built", cpp_kernel())
    toy.wrap_compiler('[ -e "$STUCK" ] || { : > "$STUCK"; sleep 600; }')
    tuner, _ = stuck()
    (server,) = psutil.Process(tuner.pid).children()
    (worker,) = server.children()[0].children()
    worker.kill()
    assert finish(tuner).status == 1
    assert "SIGKILL" in toy.rows(status="crash").message.item()
    assert finish(toy.start(*TUNE)).status == 0


def test_a_kill_during_a_write_leaves_a_store_that_opens(toy, fake):
    toy.add("tiled", with_knobs(A="1..4"))
    script = f"""if True:
        import os, signal
        from contextlib import nullcontext
        from fake_target import FakeTarget
        from harness.cli import main
        from harness.targets import held

        target = FakeTarget()
        held.open_target = lambda *_: nullcontext(target)

        def fsync(descriptor):
            if len(target.jobs) == 3:
                os.ftruncate(descriptor, 100)
                os.kill(os.getpid(), signal.SIGKILL)

        os.fsync = fsync
        main({TUNE!r})
    """
    environment = {**os.environ, "PYTHONPATH": f"{REPOSITORY}:{REPOSITORY / 'tests/support'}"}
    done = subprocess.run([sys.executable, "-c", script], cwd=toy.root, env=environment, capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert list(toy.rows().config) == CONFIGS[:2]
    assert toy.run(*TUNE).status == 0
    assert fake.values("A") == [3, 4]
