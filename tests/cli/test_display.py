"""What a person sees: a live status on a terminal, and plain lines in a pipe."""

import contextlib
import os
import pty
import re
import termios

import pytest
from fake_target import with_knobs
from toy import SETTINGS, finish, python_kernel

from harness.records import Measurement
from harness.shipped import manual_page

pytestmark = pytest.mark.slow

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


@pytest.fixture(autouse=True)
def no_forced_terminal(monkeypatch):
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)


def on_a_terminal(toy, *words, streams=("stdout", "stderr")):
    """All that the terminal received, and the result."""
    toy.env["TERM"] = "xterm-256color"
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    process = toy.start(*words, "--target", "cpu", **dict.fromkeys(("stdin", *streams), theirs))
    os.close(theirs)
    received = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # EIO is its end
        while chunk := terminal.read(65536):
            received += chunk
    return received.decode(), finish(process)


def test_a_terminal_shows_a_live_status_then_the_table(toy):
    toy.add("tiled", python_kernel("return A * x + y", "A = 2  # tune: 2, 3"))
    received, result = on_a_terminal(toy, "tune", "--shape", "S1", "--jobs", "1")
    shown = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", received)
    assert result.status == 0, shown
    assert 0 <= received.rfind(HIDE_CURSOR) < received.rfind(SHOW_CURSOR)
    assert re.search(r"best so far .* tiled +A=2", shown)
    assert re.findall(r"S1 screen +(\S+)", shown) == ["wrong"]  # only failures stay on the screen
    assert re.search(
        r"─\s+[\d.]+ ± [\d.]+ µs +confirmed, 3 rounds +tiled \(as written\) +A=2 *\r\nBest: tiled", shown
    ), shown


def test_json_stays_clean_while_the_status_is_live(toy):
    toy.add("plain", python_kernel())
    received, result = on_a_terminal(toy, "tune", "--shape", "S1", "--json", streams=["stderr"])
    assert HIDE_CURSOR in received
    assert result.json["shapes"]["S1"]["best"]["variant"] == "plain"


def test_a_pipe_gets_a_plain_line_for_each_trial_then_the_table(toy, fake):
    toy.add("base", with_knobs())
    toy.add("tiled", with_knobs(A="1..3"))
    (toy.problem / "harness.yml").write_text(SETTINGS + "baseline: base\n")
    fake.outcome = lambda job: {None: 12_000.0, 1: 300.0, 2: "crash", 3: 30.0}[job.candidate.config.get("A")]
    result = toy.tune("--sampler", "grid")
    assert [" ".join(line.split()) for line in result.err.splitlines()[:6]] == [
        "screening S1 (n=1024)",
        "S1 screen 12.0 ms base (best so far)",
        "S1 screen 300.0 µs tiled A=1 (best so far)",
        "S1 screen crash tiled A=2 a planted crash",
        "S1 screen 30.00 µs tiled A=3 (best so far)",
        "confirming S1 (n=1024)",
    ]
    assert re.sub(r"in \d+ s", "in 0 s", result.out).splitlines() == [
        "",
        "S1 (n=1024) on Fake CPU",
        "Faster than tiled as written, at 300.0 ± 0.0 µs: -90.0% in time; 95% interval -90.4% to -89.6%.",
        "4 new trials (3 ok, 1 crash) in 0 s. The space is exhausted.",
        "        latency  speed-up  evidence             variant             knobs",
        "30.00 ± 0.00 µs   400.00×  confirmed, 3 rounds  tiled               A=3",
        " 300.0 ± 0.0 µs    40.00×  confirmed, 3 rounds  tiled (as written)  A=1",
        "  12.0 ± 0.0 ms     1.00×  confirmed, 3 rounds  base",
        "Best: tiled at 30.00 ± 0.00 µs, 400.00× the speed of base",
    ]


def test_a_long_row_is_one_line_and_its_text_is_not_markup(toy, fake):
    value = "[bold]" + "x" * 200
    toy.add("wide", with_knobs(MODE=f"'{value}', 'b'"))
    result = toy.tune("--trials", "1")
    assert f"MODE={value}" in result.err
    assert f"wide (as written)  MODE={value}\n" in result.out


@pytest.mark.parametrize(("build_s", "times"), [(50, 1), (200, 0)])
def test_when_torchs_headers_dominate_a_build_it_says_so_once(toy, fake, build_s, times):
    toy.add("heavy", with_knobs(A="1, 2"))
    fake.outcome = lambda job: Measurement(job, "ok", "fake", (1.0,), build_s, extra={"torch_header_s": 40})
    assert toy.tune().err.count(f'"Fast builds" in {manual_page("variants.md")}') == times


def test_an_ascii_locale_loses_no_result(toy):
    toy.add("größe", python_kernel())
    toy.env["PYTHONIOENCODING"] = "ascii"
    result = finish(toy.start("list", "--target", "cpu"))
    assert (result.status, result.err) == (0, "")
    assert r"gr\xf6\xdfe" in result.out
