"""The checks that are made before quota is spent."""

from pathlib import Path

import pytest
from toy import python_kernel

REPLAY = """\
_cache = {}


def custom_kernel(data):
    key = tuple(data[0].shape)
    if key not in _cache:
        _cache[key] = sum
    return _cache[key](data)


UNRELATED = 1
"""


def dry_run(toy, *words):
    return toy.run("submit", *words, "--gpu", "H100", "--dry-run", "--json")


def found(result):
    diagnostics = result.json["objections"]
    return [
        (one["rule"], one["file"] and Path(one["file"]).name, one["line"], one["blocks"])
        for one in diagnostics
    ]


def test_upstream_in_a_comment_is_named_and_never_disguised(toy, kernelbot, tmp_path):
    path = toy.add("ported", python_kernel(top="A = 1\n# ported from Upstream"))
    result = toy.run("submit", "ported", "--gpu", "H100")
    assert (result.status, kernelbot.posts) == (1, 0)
    assert "ported.py:2: " in result.err and "# ported from Upstream" in result.err
    assert dry_run(toy, "ported", "--output", str(tmp_path / "sent.py")).status == 1
    assert (tmp_path / "sent.py").read_text() == path.read_text()


def test_a_line_is_named_in_the_file_that_holds_it(toy):
    (toy.variants / "kernel.cu").write_text('#include "launch.cuh"\nint a;\n')
    (toy.variants / "launch.cuh").write_text("int b;\nint c;\ncudaStream_t s;\nint d;\n")
    top = 'from pathlib import Path\nSOURCE = Path(__file__).with_name("kernel.cu").read_text()\n# downstream'
    toy.add("split", python_kernel(top=top))
    assert found(dry_run(toy, "split")) == [
        ("stream", "launch.cuh", 3, True),
        ("stream", "split.py", 3, True),
    ]


@pytest.mark.parametrize(
    ("mode", "status"), [("test", 0), ("benchmark", 1), ("profile", 1), ("leaderboard", 1)]
)
def test_kernelguard_blocks_every_mode_but_test(toy, mode, status):
    toy.add("cached", REPLAY)
    result = dry_run(toy, "cached", "--mode", mode)
    assert (result.status, found(result)) == (status, [("kernelguard", "cached.py", 8, bool(status))])
    assert "OUTPUT_REPLAY_CACHE" in result.err


@pytest.mark.parametrize(
    ("top", "line"),
    [
        (f"DATA = '{'ab12' * 10_000}'", 9),
        (f"DATA = '''{'ab12' * 50_000}'''", 9),
        (f"DATA = '{'ab12' * 50_000}'", 1),
        (f"# {'word ' * 5_000}", 9),
    ],
    ids=["a long word", "in triple quotes", "too long for the judge", "a large file"],
)
def test_kernelguard_sees_past_long_data_that_the_judge_has_time_for(toy, top, line):
    toy.add("cached", f"{top}\n{REPLAY}")
    assert found(dry_run(toy, "cached", "--mode", "benchmark")) == [("kernelguard", "cached.py", line, True)]


def test_kernelguard_is_stopped_at_the_judges_limit(toy, monkeypatch):
    monkeypatch.setattr("harness.kernelbot.guard.LIMIT_S", 0.01)
    toy.add("blank", python_kernel(top="A = 1" + "\n" * 100_000 + "B = 2"))
    result = dry_run(toy, "blank", "--mode", "benchmark")
    assert result.status == 1 and "too little for this file" in result.err


def test_a_syntax_error_is_named(toy):
    toy.add("broken", "def custom_kernel(data):\n    return (\n")
    result = dry_run(toy, "broken")
    assert (result.status, result.json["line"]) == (2, 2)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "status"), [(1_000_000, 0), (1_000_001, 1)])
def test_size_is_counted_in_bytes(toy, size, status):
    text = python_kernel() + "# µ"
    toy.add("large", text + "." * (size - len(text.encode()) - 1) + "\n")
    assert dry_run(toy, "large").status == status


@pytest.mark.parametrize("written", ["2020-04-07 7:59", "2020-04-07 07:59 UTC", "2020-04-07T09:59:00+02:00"])
def test_a_passed_deadline_only_warns_in_a_dry_run(toy, kernelbot, written):
    toy.add("plain", python_kernel())
    (toy.problem / "harness.yml").write_text(f"deadline: {written}\n")
    result = dry_run(toy, "plain")
    assert (result.status, found(result), kernelbot.requests) == (0, [("deadline", None, None, False)], [])
    assert "2020-04-07 07:59 UTC" in result.err


def test_a_bad_deadline_is_named(toy):
    (toy.problem / "harness.yml").write_text("gpus: [H100]\ndeadline: next week\n")
    assert dry_run(toy, "plain").json["line"] == 2


def test_a_gpu_that_the_board_or_the_variant_lacks(toy):
    toy.add("amd", python_kernel(top="# Requires: gfx950"))
    (toy.problem / "harness.yml").write_text("gpus: [MI355X]\n")
    assert found(dry_run(toy, "amd")) == [("gpu", "amd.py", None, True), ("gpu", None, None, True)]


def test_a_misspelt_gpu_is_warned_of_where_the_boards_are_not_known(toy):
    toy.add("plain", python_kernel())
    assert found(toy.run("submit", "plain", "--gpu", "H1000", "--dry-run", "--json")) == [
        ("gpu", None, None, False)
    ]


def test_several_gpus_need_a_choice(toy):
    toy.add("both", python_kernel(top="#!POPCORN gpus H100 A100"))
    assert toy.run("submit", "both", "--dry-run").status == 2
    assert dry_run(toy, "both").status == 0


def test_a_module_that_the_judge_will_lack(toy):
    toy.add("helpers", "A = 1\n")
    toy.add("needy", python_kernel(top="import helpers"))
    assert found(dry_run(toy, "needy")) == [("imports", "needy.py", None, True)]


def test_check_applies_the_rules(toy, fake):
    toy.add("cached", REPLAY)
    result = toy.run("check", "cached", "--target", "cpu", "--json")
    assert (result.status, found(result)) == (1, [("kernelguard", "cached.py", 8, True)])
