"""Real clusters on loopback. No process of theirs is allowed any other address."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from unittest import mock

import psutil
import pytest
from test_interruption import is_alive, wait_until
from toy import REFERENCE, REPOSITORY, THREE_ROUNDS, Toy, finish, python_kernel

from harness.records import Limits
from harness.targets.cluster.endpoint import Endpoint
from harness.targets.remote_host import Opening
from harness.targets.target import TargetLost

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("three_rounds")]

pytest.importorskip("distributed")

# The nth job to import it says which process it is, and then waits.
STICKY = """
    import os, time
    A = 1  # tune: 1..4
    imports = os.path.join({folder!r}, "imports")
    with open(imports, "a") as log:
        print(A, file=log)
    if len(open(imports).readlines()) == {nth}:
        with open(imports + ".tmp", "w") as marker:
            print(os.getpid(), file=marker)
        os.rename(marker.name, os.path.join({folder!r}, "stuck"))
        time.sleep(600)
"""
CONFIGS = [f'{{"A": {value}}}' for value in (1, 2, 3, 4)]


@pytest.fixture(scope="module", autouse=True)
def _only_loopback(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "only_on_workers.py").touch()
    search_path = os.pathsep.join([str(REPOSITORY / "tests/support/loopback"), str(folder)])
    with mock.patch.dict(os.environ, PYTHONPATH=search_path, STRAYS=str(folder / "strays")):
        yield
    assert not (folder / "strays").exists(), (folder / "strays").read_text()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Machines a and b, of which a has the scheduler."""
    toy = Toy(tmp_path_factory.mktemp("machines"))
    with toy.machine("a") as a, toy.machine("b", "--join", a.scheduler) as b:
        yield a, b


def tuning(machine, *words):
    return (
        "tune",
        "--shape",
        "S1",
        "--sampler",
        "grid",
        "--target",
        "cluster",
        "--scheduler",
        machine.scheduler,
        *words,
    )


@pytest.fixture
def stuck(toy):
    """Starts a driver, and returns it with the kernel's process once its nth job is stuck."""
    with ExitStack() as drivers:

        def start(nth, *words):
            toy.add("sticky", python_kernel(top=STICKY.format(folder=str(toy.folder), nth=nth)))
            driver = drivers.enter_context(toy.start(*words, "--jobs", "1"))
            drivers.callback(driver.kill)
            wait_until(lambda: (toy.folder / "stuck").exists() or driver.poll() is not None)
            assert driver.poll() is None, finish(driver).err
            return driver, psutil.Process(int((toy.folder / "stuck").read_text()))

        yield start


def dask_worker_of(kernel):
    _supervisor, _fork_server, worker, *_ = kernel.parents()
    return worker


def cards(rows):
    return [json.loads(extra)["card"] for extra in rows.extra]


def assert_each_trial_once(toy):
    assert toy.rows().id.is_unique
    assert (list(toy.rows(stage="screen").config), set(toy.rows().status)) == (CONFIGS, {"ok"})


def test_a_laptop_drives_a_search_whose_finalists_meet_on_one_card(toy, cluster):
    toy.add("tiled", python_kernel(top="import only_on_workers\nA = 1  # tune: 1..4"))
    toy.add("compiled", python_kernel(top="if False:\n    load_inline()"))
    toy.add("lacking", python_kernel(top="import only_on_the_laptop"))
    (toy.root / "only_on_the_laptop.py").touch()
    laptop = f"""if True:
        import sys
        sys.modules["torch"] = None
        import distributed, scipy.linalg  # they must know the real platform
        from harness.cli import main

        sys.platform = "darwin"
        for module in ("fcntl", "resource", "only_on_workers"):
            sys.modules[module] = None
        {THREE_ROUNDS}
        sys.exit(main({tuning(cluster[0], "--json")!r}))
    """
    environment = {
        **os.environ,
        "PATH": "",
        "PYTHONPATH": f"{REPOSITORY}:{REPOSITORY}/tests/support/loopback",
    }
    done = subprocess.run(
        [sys.executable, "-c", laptop], cwd=toy.root, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "needs the Python module only_on_the_laptop" in done.stderr
    assert json.loads(done.stdout)["shapes"]["S1"]["statuses"] == {"ok": 5}
    assert (set(toy.rows().target), set(toy.rows().variant)) == ({"cluster"}, {"tiled", "compiled"})
    assert set(cards(toy.rows(stage="screen"))) == {"a/0/cpu", "b/0/cpu"}
    assert set(cards(toy.rows(stage="confirm"))) == {"a/0/cpu"}


def test_each_process_listens_at_one_port_of_loopback(cluster):
    node = psutil.Process(cluster[0].process.pid)
    for process in (node, *node.children()):
        assert [one.laddr.ip for one in process.net_connections() if one.status == "LISTEN"] == ["127.0.0.1"]


def test_devices_that_name_no_card_are_refused(toy, cluster):
    toy.add("plain", python_kernel())
    result = toy.run(*tuning(cluster[0], "--devices", "b200"))
    assert (result.status, "--devices b200 names none of: a/0/cpu" in result.err) == (2, True), result.err


def test_a_crashing_kernel_is_one_row_and_is_not_retried(toy, cluster):
    calls = toy.folder / "calls"
    toy.add("crashes", python_kernel(f"print(file=open({str(calls)!r}, 'a'), flush=True)\nos.abort()"))
    workers = [psutil.Process(machine.process.pid).children() for machine in cluster]
    assert [toy.run(*tuning(cluster[0])).status for _ in range(2)] == [1, 1]
    assert (list(toy.rows().status), calls.read_text()) == (["crash"], "\n")
    assert "SIGABRT" in toy.rows().message.item()
    assert all(is_alive(worker) for (worker,) in workers)


def test_a_fault_of_the_problem_is_shown_at_the_drivers_file(toy, cluster):
    toy.add("plain", python_kernel())
    (toy.problem / "reference.py").write_text(f"1 / 0\n{REFERENCE}")
    result = toy.run("check", "plain", "--target", "cluster", "--scheduler", cluster[0].scheduler, "--json")
    assert (result.status, result.json["file"], result.json["line"]) == (
        2,
        str(toy.problem / "reference.py"),
        1,
    )


def test_killing_the_driver_stops_its_trial_and_loses_no_other(toy, cluster, stuck):
    driver, kernel = stuck(3, *tuning(cluster[0]))
    driver.kill()
    wait_until(lambda: not is_alive(kernel))
    assert list(toy.rows().config) == CONFIGS[:2]
    assert toy.run(*tuning(cluster[0], "--jobs", "1")).status == 0
    assert_each_trial_once(toy)


def test_a_killed_workers_trial_runs_again(toy, cluster, stuck):
    driver, kernel = stuck(3, *tuning(cluster[0]))
    dask_worker_of(kernel).kill()
    result = finish(driver)
    assert (result.status, result.err.count("lost the worker")) == (0, 1), result.err
    assert_each_trial_once(toy)
    assert len(set(cards(toy.rows(stage="confirm")))) == 1
    wait_until(lambda: not is_alive(kernel))


def test_finalists_start_again_as_a_new_run_if_their_card_is_lost(toy, cluster, stuck):
    with toy.machine("A", "--join", cluster[0].scheduler) as first_by_name:
        # With --trials, nothing is started ahead, and so the sixth job is the second finalist's.
        driver, _ = stuck(6, *tuning(cluster[0], "--devices", "A,b", "--trials", "4"))
        first_by_name.process.kill()
        result = finish(driver)
    assert (result.status, "they start again on another" in result.err) == (0, True), result.err
    assert_each_trial_once(toy)
    runs = toy.rows(stage="confirm").groupby("run", sort=False)
    assert [set(cards(rows)) for _, rows in runs] == [{"A/0/cpu"}, {"b/0/cpu"}]


def test_killing_the_scheduler_loses_no_finished_trial(toy, cluster, stuck):
    key = toy.folder / "cluster.pem"
    make_key(key)
    with toy.machine("doomed", "--tls", str(key)) as doomed:
        assert doomed.scheduler.startswith("tls://127.0.0.1:")
        driver, kernel = stuck(3, *tuning(doomed, "--tls", str(key)))
        left = psutil.Process(doomed.process.pid).children(recursive=True)
        doomed.process.kill()
        result = finish(driver)
    assert (result.status, "Traceback" in result.err) == (1, False), result.err
    assert "lost the scheduler" in result.err
    assert "Best so far, not confirmed" in result.out
    wait_until(lambda: not any(map(is_alive, [kernel, *left])))
    assert list(toy.rows().config) == CONFIGS[:2]
    assert toy.run(*tuning(cluster[0], "--jobs", "1")).status == 0
    assert_each_trial_once(toy)


def test_a_trial_ends_with_its_link_even_if_dask_is_too_slow_to_close(toy):
    from harness.targets.cluster.link import SchedulerLink

    started, opening = toy.folder / "started", Opening(toy.project().problem, Limits(), (), None, ())
    task = partial(exec, f"open({str(started)!r}, 'w'); import time; time.sleep(600)")
    with (
        ThreadPoolExecutor(1) as thread,
        toy.machine("slow") as machine,
        closing(SchedulerLink(Endpoint.to_reach(machine.scheduler, None), opening, print)) as link,
    ):
        link.await_workers()
        trial = thread.submit(link.run, *link._greetings, task)
        wait_until(started.exists)
        with mock.patch("distributed.Client.close", side_effect=TimeoutError):
            link.close()
            assert isinstance(trial.exception(timeout=30), TargetLost)


def make_key(path):
    """As docs/machines.md does."""
    words = "openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=harness"
    subprocess.run([*words.split(), "-keyout", path, "-out", path], check=True, capture_output=True)


def test_tls_admits_only_bests_of_the_key(toy, monkeypatch):
    monkeypatch.setattr("harness.targets.cluster.connection.CONNECT_S", 1.0)
    make_key(key := toy.folder / "cluster.pem")
    make_key(other := toy.folder / "other.pem")
    with toy.machine("locked", "--no-workers", "--tls", str(key)) as locked:
        for words in (("--tls", str(other)), ()):
            result = toy.run(
                "tune", "--target", "cluster", "--scheduler", locked.scheduler.removeprefix("tls://"), *words
            )
            assert (result.status, "cannot reach a scheduler" in result.err) == (2, True), result.err


def test_a_port_in_use_is_refused(toy):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = finish(toy.start("cluster", "--no-workers", "--port", str(taken.getsockname()[1])))
    assert (result.status, "choose another --port" in result.err) == (2, True), result.err
