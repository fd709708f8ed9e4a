"""Candidates that fail in every way: each is a row with a reason, and the rest finish."""

import os
import signal

import pytest
from toy import Toy, cpp_kernel, python_kernel

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("three_rounds")]

# name: (file, status, what its message must hold)
FAILING = {
    "no_compile": (cpp_kernel("out[i] = undeclared;"), "compile_error", ["no_compile.py:8:", "undeclared"]),
    "raises": (
        python_kernel("print('tile 7')\nraise ValueError('bad tile')"),
        "runtime_error",
        ["ValueError: bad tile", "in custom_kernel", "tile 7"],
    ),
    "raises_on_import": (python_kernel(top="1 / 0"), "runtime_error", ["ZeroDivisionError", "import.py:1,"]),
    "sys_exit": (python_kernel("raise SystemExit(0)"), "runtime_error", ["SystemExit"]),
    "aborts": (cpp_kernel("assert(n < 0);", "#include <assert.h>"), "crash", ["SIGABRT", "n < 0"]),
    "segfaults": (cpp_kernel("*(volatile int*)8 = 1;"), "crash", ["SIGSEGV", "custom_kernel"]),
    "exits": (python_kernel("os._exit(0)"), "crash", ["exited with status 0"]),
    "hangs": (cpp_kernel("for (volatile int j = 1; j;) {}"), "timeout", ["after 1 s", "--timeout"]),
    "floods": (python_kernel(top="while True: print('x' * 100_000)"), "crash", ["printed more than"]),
    "prints_garbage": (
        python_kernel(r"os.write(1, b'\xff\x1b[2J[bold]'); raise ValueError('\udcff\x1b[2J')"),
        "runtime_error",
        ["ValueError", "[bold]"],
    ),
    "returns_nothing": (python_kernel("2 * x + y"), "wrong", ["NoneType"]),
    "wrong_shape": (python_kernel("return (2 * x + y)[:-1]"), "wrong", ["(1023,)"]),
}
PASSING = {
    "z_chatty": python_kernel("print('{}')\nreturn 2 * x + y"),
    "z_inference_mode": python_kernel("with torch.inference_mode():\n    return 2 * x + y"),
    "z_with_gradient": python_kernel("return torch.tensor(2.0, requires_grad=True) * x + y"),
    "z_strided": python_kernel("return torch.stack([2 * x + y, y], dim=1)[:, 0]"),
}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    toy = Toy(tmp_path_factory.mktemp("failures"))
    for name, text in ({name: case[0] for name, case in FAILING.items()} | PASSING).items():
        toy.add(name, text)
    return toy, toy.tune("--trials", "50", "--timeout", "1s", "--json")


@pytest.mark.parametrize("variant", FAILING)
def test_a_failure_is_one_row_with_its_reason(tuned, variant):
    _, status, words = FAILING[variant]
    (row,) = tuned[0].rows(variant=variant).itertuples()
    assert row.status == status, row.message
    assert [word for word in words if word not in row.message] == [], row.message
    assert len(row.message) < 10_000


@pytest.mark.parametrize("variant", PASSING)
def test_the_rest_finish(tuned, variant):
    rows = tuned[0].rows(variant=variant)
    assert set(rows.status) == {"ok"}, list(rows.message)


def test_nothing_that_a_kernel_prints_spoils_the_output(tuned):
    _, result = tuned
    assert result.status == 0
    assert result.json["shapes"]["S1"]["trials"] == len(FAILING) + len(PASSING)
    assert "\x1b" not in result.err


def test_failures_are_not_run_again_and_their_reason_is_shown(tuned):
    toy, _ = tuned
    before = len(toy.rows())
    result = toy.tune(
        "--variant", "no_compile", "--variant", "hangs", "--variant", "raises", "--timeout", "1s"
    )
    assert (result.status, len(toy.rows())) == (1, before)
    assert "Nothing was verified" in result.out
    assert "ValueError: bad tile" in result.out


def test_a_timeout_is_tried_again_under_a_higher_limit(toy):
    toy.add(
        "slow_start", python_kernel("time.sleep(NAPS.pop() if NAPS else 0)\nreturn 2 * x + y", "NAPS = [0.3]")
    )
    toy.add("stuck_import", python_kernel(top="import time; time.sleep(1000)"))
    assert toy.tune("--timeout", "100ms", "--build-timeout", "2s").status == 1
    assert list(toy.rows().status) == ["timeout", "timeout"]
    assert "--build-timeout" in toy.rows(variant="stuck_import").message.item()
    assert toy.tune("--variant", "slow_start").status == 0


def test_a_crash_on_a_test_names_it_and_a_constraint_lifts_the_ban(toy):
    kernel = python_kernel("len(x) % 2 and os.abort()\nreturn 2 * x + y")
    toy.add("even", kernel)
    assert toy.tune().status == 1
    assert "on the test T2 (n=1001)" in toy.rows(status="crash").message.item()
    toy.add("even", "# Constraint: n % 2 == 0\n" + kernel)
    assert toy.tune().status == 0


def test_a_confirmed_best_must_pass_a_test_that_is_added_later(toy):
    toy.add("not_seven", python_kernel("return 2 * x + y + (len(x) == 7)"))
    assert toy.tune().status == 0
    task = toy.problem / "task.yml"
    task.write_text(task.read_text().replace("benchmarks:", "  - {n: 7, seed: 5}\nbenchmarks:"))
    result = toy.tune()
    assert result.status == 1
    assert "on the test T3 (n=7)" in result.out


def test_a_worker_over_its_memory_limit_is_stopped_and_tried_again_under_a_higher_one(toy):
    top = "import os, time\nHELD = b'x' * 2**30\ntime.sleep(float(os.environ['HOLD_S']))"
    toy.add("greedy", python_kernel(top=top))
    toy.env |= {"HARNESS_MEMORY_GIB": "0.9", "HOLD_S": "60"}
    assert toy.tune().status == 1
    assert "limit of 0.9 GiB" in toy.rows(status="crash").message.item()
    toy.env |= {"HARNESS_MEMORY_GIB": "", "HOLD_S": "0"}
    assert toy.tune().status == 0


def test_a_failed_candidate_gives_up_its_memory_before_it_gives_up_the_device(toy):
    said = toy.folder / "said"
    top = f"""
        import fcntl, os, pathlib

        class Memory:
            def __del__(self):
                (lock,) = pathlib.Path(os.environ["HARNESS_LOCKS"]).glob("*.lock")
                try:
                    with lock.open() as file:
                        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    pathlib.Path({str(said)!r}).write_text("freed under the lock")

        def allocate():
            held = Memory()
            raise MemoryError
    """
    body = "try:\n    allocate()\nexcept MemoryError as error:\n    raise ValueError('no room') from error"
    toy.add("hungry", python_kernel(body, top))
    toy.tune()
    assert "no room" in toy.rows().iloc[0].message
    assert said.read_text() == "freed under the lock"


def test_only_one_case_is_in_memory_at_a_time(toy):
    body = """
        assert all(size == len(x) or seen() is None for size, seen in SEEN), "another case is still held"
        SEEN.append((len(x), weakref.ref(x)))
        return 2 * x + y
    """
    toy.add("watchful", python_kernel(body, "import weakref\nSEEN = []"))
    toy.tune()
    assert list(toy.rows(stage="confirm").status) == ["ok"] * 3


def test_a_variant_may_clear_its_temporary_folder(toy):
    top = f"""
        import shutil, tempfile
        A = 1  # tune: 1, 2
        assert tempfile.mkdtemp().startswith({str(toy.folder)!r})
        shutil.rmtree(tempfile.gettempdir())
    """
    toy.add("tidy", python_kernel(top=top))
    toy.env["TMPDIR"] = str(toy.folder)
    result = toy.tune()
    assert (result.status, set(toy.rows().status)) == (0, {"ok"}), result.err


def test_a_process_that_cannot_be_ended_is_named(toy, monkeypatch):
    monkeypatch.setattr("harness.targets.processes._CLEAN_UP_S", 0.2)
    note = toy.folder / "keeper"
    body = f"""
        with open({str(note)!r}, "w") as file:
            file.write(str(os.getppid()))
        os.kill(os.getppid(), {signal.SIGSTOP:d})
        os._exit(1)
    """
    toy.add("stuck", python_kernel(body))
    result = toy.tune()
    os.kill(int(note.read_text()), signal.SIGCONT)
    assert result.status == 2 and "the process of stuck has not ended after 0.2 s" in result.err
