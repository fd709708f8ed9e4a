"""No command is silent for long."""

import io
import json
import re
import threading
from types import SimpleNamespace

import pytest
from fake_target import with_knobs

from harness.cli.heartbeat import Heartbeat
from harness.cli.output import Output


@pytest.fixture
def beaten(monkeypatch):
    """Waits for the next beat, so that nothing here depends on how long anything takes."""
    beats, write = threading.Semaphore(0), Heartbeat._write

    def counted(self, content):
        write(self, content)
        beats.release()

    def wait():
        while beats.acquire(blocking=False):
            pass
        assert all(beats.acquire(timeout=60) for _ in range(2))  # the first may have been under way

    monkeypatch.setattr("harness.cli.heartbeat.QUIET_S", 0.01)
    monkeypatch.setattr(Heartbeat, "_write", counted)
    return wait


def test_a_slow_trial_is_not_silent_and_the_json_stays_clean(toy, fake, beaten):
    toy.add("plain", with_knobs())
    fake.outcome = lambda job: beaten() or 10.0
    result = toy.tune("--json")
    assert result.json["shapes"]["S1"]["best"]["variant"] == "plain"
    assert " s] screening S1 (n=1024)\n" in result.err
    assert " s] confirming S1 (n=1024)\n" in result.err


def test_a_command_that_reports_no_progress_is_not_silent(toy, monkeypatch, beaten):
    from harness.authoring import listing

    catalogue = listing.catalogue
    monkeypatch.setattr(listing, "catalogue", lambda *given: beaten() or catalogue(*given))
    toy.add("plain", with_knobs())
    result = toy.run("list", "--target", "cpu", "--json")
    assert (result.status, "plain" in json.dumps(result.json)) == (0, True)
    assert " s] working\n" in result.err


def test_a_result_ends_the_beats(capsys, beaten):
    before = set(threading.enumerate())
    output = Output(as_json=False)
    (thread,) = set(threading.enumerate()) - before
    beaten()
    output.line("Done.")
    thread.join(60)
    assert not thread.is_alive()
    assert capsys.readouterr().out == "Done.\n"


def test_on_a_terminal_a_beat_fits_one_line_and_is_erased(beaten):
    heartbeat = Heartbeat(terminal := io.StringIO(), width=20)
    heartbeat.start("making the inputs of every case")
    beaten()
    heartbeat.stop()
    _, *beats, last = terminal.getvalue().split("\r\x1b[2K")
    assert ({len(beat) for beat in beats}, last) == ({19}, "")


def test_in_a_log_a_beat_is_repeated_ever_more_rarely(monkeypatch):
    now = [0.0]

    class Stopped:
        def wait(self, seconds):
            now[0] += seconds
            return now[0] > 800

        def is_set(self):
            return False

    monkeypatch.setattr("harness.cli.heartbeat.time", SimpleNamespace(monotonic=lambda: now[0]))
    Heartbeat(log := io.StringIO(), width=None)._run(Stopped())
    assert re.findall(r"\d+", log.getvalue())[:7] == ["4", "8", "16", "32", "64", "128", "256"]
    assert log.getvalue().count("\n") == 9
