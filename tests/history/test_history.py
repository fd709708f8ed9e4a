"""`harness history`: the lineage, its figures, and what outlives a variant's file."""

import csv
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from fake_target import DEVICE, with_knobs
from past import HOSTILE, Past
from saved_logs import receipt
from toy import python_kernel

from harness.history.lineage import lineage
from harness.machine import local_devices


@pytest.fixture
def past(toy):
    return Past(toy)


@pytest.fixture
def family(past):
    """`tiled` beats its base on S1 alone, and `unrolled` is slower on both shapes."""
    past.write("plain")
    past.write("tiled", "# Technique: tiles\n# Hypothesis: fewer misses\n# Base: plain")
    past.write("unrolled", "# Hypothesis: the loop is the cost\n# Base: submissions/toy/plain.py")
    for name, figures in {"plain": (10.0, 20.0), "tiled": (8.0, 22.0), "unrolled": (11.0, 30.0)}.items():
        for shape, figure in enumerate(figures):
            past.add(name, figure, shape=shape)
    return past


def variants(toy, *words):
    return {one["name"]: one for one in toy.run("history", "--json", *words).json["variants"]}


def test_it_shows_changes_scores_and_bests(toy, family):
    document, found = toy.run("history", "--json").json, variants(toy)
    assert {shape: one["variant"] for shape, one in document["holders"].items()} == {
        "S1": "tiled",
        "S2": "plain",
    }
    assert found["tiled"]["shapes"]["S1"]["change"] == pytest.approx(-0.2)
    assert found["tiled"]["score"]["latency_us"] == 22.0  # the toy is ranked by its last shape
    assert [found[name]["outcome"] for name in ("tiled", "unrolled")] == ["holder", "undecided"]
    shown = toy.run("history")
    assert "best 8.00" in shown.out and "-20.0%" in shown.out and "is: confirmed, confirm/fake" in shown.out
    assert f"showing {DEVICE.name}" in shown.err


def test_the_score_follows_the_problems_ranking(toy, family):
    with (toy.problem / "task.yml").open("a") as task:
        task.write("ranking_by: geom\n")
    assert toy.run("history", "--json").json["score"]["latency_us"] == pytest.approx(160**0.5)
    assert variants(toy, "--shape", "S1")["tiled"]["score"] is None


def test_unlike_figures_are_never_divided_or_pooled(toy, past):
    with (toy.problem / "task.yml").open("a") as task:
        task.write("ranking_by: mean\n")
    past.write("old")
    past.write("new", "# Base: old")
    past.add("old", 10.0, stage="judge", protocol="judge/benchmark")
    past.add("old", 99.0, device="Another CPU", stage="judge", protocol="judge/leaderboard")
    past.add("new", 15.0, stage="judge", protocol="judge/leaderboard")
    past.add("new", 30.0, shape=1)
    new = variants(toy, "--device", "fake")["new"]
    assert (new["shapes"]["S1"]["change"], new["score"]) == (None, None)
    past.add("new", 9.0, stage="judge", protocol="judge/benchmark")
    figure = variants(toy, "--device", "fake")["new"]["shapes"]["S1"]
    assert (figure["change"], figure["others"][0]["latency_us"]) == (pytest.approx(-0.1), 15.0)


def test_cycles_and_missing_bases_are_shown_once(toy, past):
    for name, base in {"a": "b", "b": "a", "c": "b", "d": "v125_gone.py", "e": "e"}.items():
        past.write(name, f"# Base: {base}")
    found = variants(toy)
    assert list(found) == ["a", "b", "c", "d", "e"]
    assert [name for name in found if found[name]["closes_cycle"]] == ["a"]
    assert "base v125_gone not found" in toy.run("history").out


def test_a_long_chain_is_not_indented():
    trunk = {f"v{number}": f"v{number - 1}" if number else None for number in range(5_000)}
    places = lineage({**trunk, **{f"{name}b": name for name in trunk}})
    assert len(places) == 10_000
    assert max(place.indent for place in places) == 1


def test_a_dead_end_is_shown_to_be_slower_wherever_it_was_timed(toy, past):
    runs = {
        "best": (100, 106, 96, 102),
        "close": (105, 97, 108, 101),
        "slow": (300, 306, 296, 302),
        "once": [300],
    }
    for name, figures in runs.items():
        past.write(name, "# Base: none")
        for figure in figures:
            (toy.folder / "t.csv").write_text(f"variant,S1 (us)\n{name},{figure}.00\n")
            toy.run("import", str(toy.folder / "t.csv"), "--gpu", "B200")
    outcomes = {name: found["outcome"] for name, found in variants(toy).items()}
    assert outcomes == {"best": "holder", "close": "undecided", "slow": "dead end", "once": "undecided"}
    (toy.folder / "t.csv").write_text("variant,S2 (us)\nbest,10.0\nslow,10.1\n")
    toy.run("import", str(toy.folder / "t.csv"), "--gpu", "B200")
    assert variants(toy)["slow"]["outcome"] == "undecided"
    assert variants(toy, "--shape", "S1")["slow"]["outcome"] == "dead end"


@pytest.mark.parametrize("written", ["mine", "mine.py", "mine.py@0123456789abcdef"])
def test_a_base_may_lie_outside_the_folder(toy, past, written):
    (toy.root / "mine.py").write_text(python_kernel())
    past.write("copy", f"# Base: {written}")
    assert variants(toy)["copy"]["base"] == "mine.py" and "not found" not in toy.run("history").out


def test_a_version_in_a_folder_of_its_own_names_its_base_by_that(toy, past):
    for folder, base in {"v1_plain": "none", "v2": "v1", "v3": "v2"}.items():
        (toy.variants / "old" / folder).mkdir(parents=True)
        past.write(f"old/{folder}/submission", f"# Base: {base}")
    bases = [found["base"] for found in variants(toy).values()]
    assert bases == [None, "old/v1_plain/submission", "old/v2/submission"]


def test_search_finds_variants_by_their_notes_and_failures(toy, family):
    family.add("tiled", "compile_error", A=2, message="too much shared memory")
    assert list(variants(toy, "--search", "LOOP cost")) == ["unrolled"]
    assert list(variants(toy, "--search", "undecided")) == ["unrolled"]
    assert list(variants(toy, "--search", "shared memory")) == ["tiled"]
    assert "No variant matches" in toy.run("history", "--search", "absent").out


@pytest.mark.parametrize("fate", ["deleted", "unreadable", "present"])
def test_a_variant_keeps_its_history_when_its_file_goes_or_changes(toy, family, fate):
    family.write("child", "# Base: tiled")
    path = toy.variants / "tiled.py"
    path.write_text(path.read_text() + ("def (" if fate == "unreadable" else "EDITED = 1\n"))
    if fate == "deleted":
        path.unlink()
    found = variants(toy)
    tiled = found["tiled"]
    assert (tiled["file"], tiled["technique"], tiled["base"]) == (fate, "tiles", "plain")
    assert tiled["holds"] == ([] if fate == "deleted" else ["S1"])
    assert (tiled["shapes"]["S1"]["latency_us"], tiled["shapes"]["S1"]["current"]) == (8.0, False)
    assert found["child"]["base"] == "tiled"
    assert "fewer misses" in toy.run("history", "til").out


def test_an_import_without_a_file_is_listed(toy, past):
    row = past.index.new_row(past.index.problem.shapes[0])
    where = {"device": "MI355X", "stage": "imported", "protocol": "judge/benchmark"}
    past.index.add([row._replace(variant="run 7.txt", status="ok", latency_us=9.0, **where)])
    assert variants(toy)["run 7.txt"]["file"] == "unlinked"
    assert "9.00 µs" in toy.run("history", "run 7").out


def test_a_score_alone_is_shown_and_set_against_its_base(toy, past, tmp_path):
    def take(name, score, **fields):
        (tmp_path / "log.txt").write_text(receipt(score, **fields))
        assert toy.run("import", str(tmp_path / "log.txt"), "--variant", name).status == 0

    for name, header in {"old": "", "new": "# Base: old", "unranked": ""}.items():
        past.write(name, header)
    take("old", 2.5e-05)
    take("new", 2e-05, submission_id=78)
    take("unranked", 1e-05, submission_id=79, secret=False)
    found = variants(toy)
    assert [found[name]["outcome"] for name in ("old", "new", "unranked")] == ["scored", "scored", "failed"]
    score = found["new"]["score"]
    assert (score["latency_us"], score["change"], score["current"]) == (20, pytest.approx(-0.2), True)
    assert found["unranked"]["score"] is None
    assert "20.00 µs" in toy.run("history", "new").out
    assert toy.run("report", "--output", str(tmp_path / "report.html")).status == 0
    past.write("new", "EDITED = 1")
    assert variants(toy)["new"]["score"]["current"] is False
    past.add("old", "wrong")
    assert variants(toy, "--device", "MI355X")["old"]["score"] is None


def test_an_upload_that_is_no_variant_is_listed_only_for_its_results(toy, past, kernelbot):
    (toy.problem / "harness.yml").write_text("gpus: [MI355X]\ndispatch: {n: 'len(data[0])'}\n")
    past.write("plain")
    assert toy.run("submit", "plain").status == 0
    assert variants(toy)["plain"]["outcome"] == "tested"
    assert toy.run("tune", "--target", "kernelbot", "--max-submissions", "1", "--yes").status == 0
    assert toy.run("submit").status == 0
    assert list(variants(toy)) == ["plain"]
    assert toy.run("submit", "--mode", "leaderboard", "--yes").status == 0
    assert variants(toy)["_unlinked/assembled"]["score"]["latency_us"] == pytest.approx(10)
    assert list(variants(toy, "--shape", "S1")) == ["plain"]


def test_code_that_was_wrong_elsewhere_has_failed(toy, past):
    past.write("plain")
    past.add("plain", 10.0)
    past.add("plain", "wrong", device="Another CPU")
    assert variants(toy, "--device", DEVICE.name)["plain"]["outcome"] == "failed"


def test_cpu_names_this_machines(toy, past):
    (cpu,) = local_devices("cpu", toy.project().workspace.cache())
    past.write("plain")
    for device in (cpu.name, "Another CPU"):
        past.add("plain", 10.0, device=device)
    assert toy.run("history", "--device", "CPU", "--json").json["device"] == cpu.name


def test_dates_select_rows_but_a_wrong_answer_always_counts(toy, past):
    past.write("tiled")
    for day, figure in {1: 12.0, 2: 10.0, 3: 11.0}.items():
        past.add("tiled", figure, A=day, time=datetime(2026, 3, day, 12, tzinfo=UTC))

    def lowest(*words):
        figure = variants(toy, *words)["tiled"]["shapes"]["S1"]
        return figure and figure["latency_us"]

    assert lowest("--until", "2026-03-01") == 12.0
    assert lowest("--since", "2026-03-03") == 11.0
    assert lowest("--until", "2026-03-02T13:00+02:00") == 12.0
    past.add("tiled", "wrong", A=1, time=datetime(2026, 4, 1, tzinfo=UTC))
    assert lowest("--until", "2026-03-01") is None


def test_one_variant_shows_its_edits_knobs_and_failures(toy, family, tmp_path):
    family.write("tiled", "# Hypothesis: more waves\n# Base: plain\nWAVES = 2")
    family.add("tiled", 7.0, A=3)
    for value in (4, 5):
        family.add("tiled", "crash", A=value, message="illegal address")
    detail = toy.run("history", "tiled", "--json").json
    assert [(one["today"], one["hypothesis"]) for one in detail["versions"]] == [
        (False, "fewer misses"),
        (True, "more waves"),
    ]
    assert detail["shapes"]["S1"]["config"] == {"A": 3}
    assert [(one["count"], one["message"]) for one in detail["failures"]] == [(2, "illegal address")]
    shown = toy.run("history", "tiled", "--diff", "--csv", str(tmp_path / "trials.csv")).out
    assert "+WAVES = 2" in shown and "illegal address" in shown and "A=3" in shown
    assert len((tmp_path / "trials.csv").read_text().splitlines()) == 1 + 5


@pytest.mark.parametrize("terminal", ["", "1"])
def test_users_text_stays_text(toy, past, tmp_path, terminal):
    toy.env |= {"FORCE_COLOR": terminal, "TTY_COMPATIBLE": terminal or "0", "COLUMNS": "300"}
    past.write("odd", f"# Technique: {HOSTILE}\n# Hypothesis: {HOSTILE}")
    past.add("odd", 10.0)
    past.add("odd", "crash", A=2, message=f"{HOSTILE}\x1b[2J")
    for words, column in (((), "hypothesis"), (("odd",), "message")):
        shown = toy.run("history", *words, "--csv", str(tmp_path / "out.csv")).out
        assert HOSTILE in shown and "\x1b[2J" not in shown
        with (tmp_path / "out.csv").open(encoding="utf-8") as file:
            assert list(csv.DictReader(file))[-1][column].startswith(f"'{HOSTILE}")


def test_a_docstring_stands_in_for_a_header(toy):
    toy.add("wild", python_kernel(top='"""#463: split K in two\n\nS2 regressed."""'))
    toy.add("probe", "print(1)\n")
    assert {name: one["technique"] for name, one in variants(toy).items()} == {"wild": "#463: split K in two"}
    assert list(variants(toy, "--search", "regressed")) == ["wild"]


def test_it_reads_what_tuning_wrote(toy, fake):
    toy.add("tiled", with_knobs(A="1..4"))
    fake.device, fake.outcome = replace(DEVICE, name="Fake GPU"), lambda job: 20.0 - job.candidate.config["A"]
    tuned = toy.tune("--trials", "4", "--json").json["shapes"]["S1"]["best"]
    current_best = toy.run("history", "--json").json["holders"]["S1"]
    assert all(current_best[key] == tuned[key] for key in ("variant", "config", "latency_us", "evidence"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nothing"], "no variant 'nothing'"),
        (["--since", "last week"], "is not a time"),
        (["--since", "99999999999d"], "is not a time"),
        (["--since", "1d", "--until", "2d"], "not before"),
        (["--device", "B200"], "no results for a device"),
        (["--shape", "S9"], "no shape"),
        (["--csv", "."], "is a folder"),
        (["--diff"], "name it"),
    ],
)
def test_bad_input_is_explained(toy, family, words, cause):
    result = toy.run("history", *words)
    assert result.status == 2 and cause in result.err
