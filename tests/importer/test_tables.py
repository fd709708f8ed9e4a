"""Importing the user's own tables, however a spreadsheet or a person saved them."""

import shutil
from dataclasses import replace
from decimal import Decimal

import pytest
from fake_target import with_knobs
from hypothesis import given, settings
from hypothesis import strategies as st
from past import Past
from toy import Toy

from harness.importer.durations import read_duration
from harness.importer.tables import read_tables
from harness.records import Shape
from harness.results.ranking import best

CLEAN = "variant,shape,time (µs)\nv1_plain,S1,12.5\nv1_plain,S2,1204.25\nv2_tiled,S1,9.75\n"
EXPECTED = {("v1_plain", "S1", 12.5), ("v1_plain", "S2", 1204.25), ("v2_tiled", "S1", 9.75)}
FORMS = {
    "clean.csv": CLEAN,
    "semicolons.csv": CLEAN.replace(",", ";"),
    "decimal commas.csv": CLEAN.replace(",", ";").replace(".", ","),
    "thousands.csv": CLEAN.replace(",", ";").replace(".", ",").replace("1204", "1.204"),
    "quoted.csv": CLEAN.replace("12.5", '"12,5"').replace("1204.25", '"1 204,25"').replace("9.75", '"9,75"'),
    "bom.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title.csv": f"My times, March\n\n{CLEAN}",
    "empty rows.csv": CLEAN.replace("\n", "\n,,\n\n"),
    "capitals.CSV": CLEAN.upper(),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "wide.csv": "File,S1 (us),n=4096 (ms),notes\nv1_plain.py,12.5,1.20425,ok\nv2,9.75,-,\n",
    "arguments.csv": "kernel,N,mean_ns\nv1,1024,12500\nv1,4096,1204250\nv2,1024,9750\n",
    "notes.md": "# Times\n\n| Variant | Shape | Time |\n|---|---|--:|\n| `v1_plain` | S1 | 12.5 µs |\n"
    "| v1_plain | n: 4096 | 1.20425ms |\n| [v2](v2_tiled.py) | S1 | ~~11 us~~ **9.75 us** |\n",
}


@pytest.fixture
def take(toy):
    for name in ("v1_plain", "v2_tiled"):
        toy.add(name, with_knobs(f"NAME = {name!r}", A="1..9"))

    def take(text, name="times.csv", *words):
        (toy.folder / name).write_bytes(text.encode())
        return toy.run("import", str(toy.folder / name), "--gpu", "MI355X", "--json", *words).json

    return take


def stored(toy):
    return {(row.variant, row.shape, row.latency_us) for row in toy.project().index.rows}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows_once(toy, take, name):
    assert take(FORMS[name], name)["skipped"] == []
    assert stored(toy) == EXPECTED
    assert take(CLEAN)["rows_added"] == 0


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("variant,shape,time\nv1,S1,12.5\n", 1, "the column `time` has no unit"),
        ("variant,shape,old (us),new (us)\nv1,S1,1,2\n", 1, "`old (us)` and `new (us)` could each be"),
        ("variant,shape,time (us)\n", 1, "no time under its headings"),
        ("variant,time (us)\nv1,12.5\n", 1, "which shape `time (us)` is of"),
        ("shape,time (us)\nS1,12.5\n", 1, "has no column `variant`"),
        ("variant;shape;time (us)\nv1;S1;1,204\n", 2, "could be 1204 or a fraction"),
        ("variant;shape;time (us)\n\nv1;S1;1.204\n", 3, "could be 1204 or a fraction"),
        ("variant,shape,time (us)\nv1,S1,12,5\n", 2, "more cells than the 3 headings"),
        ("variant,shape,time (us)\nv1,S9,1\n", 2, "'S9' is no shape"),
        ("variant,S1 (us),S2 (us)\nv,1,2\n", 2, "'v' is no variant"),
        ("variant,shape,time (us)\ntoy,S1,1\n", 2, "'toy' is no variant"),
        ("variant,shape,time (us)\nmoe/v1_plain.py,S1,1\n", 2, "'moe/v1_plain.py' is no variant"),
        ("variant,shape,time (us)\nv1,S1,~12\n", 2, "'~12' is not a time"),
        ("variant,shape,time (us)\nv1,S1,0\n", 2, "cannot be a kernel's time"),
        ('variant,shape,time (us),config\nv1,S1,1,"{""A"": 77}"\n', 2, "no knob A that can be 77"),
    ],
)
def test_a_doubt_is_named_and_nothing_is_guessed(toy, take, text, line, cause):
    (skipped,) = take(text)["skipped"]
    assert cause in skipped["reason"] and skipped["line"] == line and not stored(toy)


def with_a_faster_row(take, heading, sound, cell, layout):
    """v2 is the faster on both shapes. In the long form, only its row for S2 has the cell."""
    lines = [f"variant|S1 (us)|S2 (us)|{heading}", f"v1|9|9|{sound}", f"v2|5|5|{cell}"]
    if layout != "wide.csv":
        lines = [f"variant|shape|time (us)|{heading}", f"v1|S1|9|{sound}", f"v1|S2|9|{sound}"]
        lines += [f"v2|S1|5|{sound}", f"v2|S2|5|{cell}"]
    if layout.endswith(".md"):
        lines = [f"|{line}|" for line in (lines[0], "-|-|-|-", *lines[1:])]
    return take("\n".join(lines).replace("|", "\t" if layout == "long.tsv" else "|"), layout)["skipped"]


def holders(toy):
    index = toy.project().index
    return [
        (found := best(index, "MI355X", shape)) and found.variant.name[:2] for shape in index.problem.shapes
    ]


@pytest.mark.parametrize("layout", ["wide.csv", "long.tsv", "long.md"])
@pytest.mark.parametrize(
    ("heading", "sound", "cell"),
    [
        ("correctness", "PASS", "FAIL"),
        ("isCorrect", "True", "FALSE"),
        ("Passed?", "yes", "no"),
        ("ok", "1", "0.0"),
        ("Pass/Fail", "pass", "F"),
        ("benchmark passed", "y", "n"),
        ("tests", "23/23", "16/23"),
        ("Result", "✅", "❌"),
        ("failed", "false", "true"),
        ("mismatches", "0", "829"),
        ("status", "discard", "Test FAIL 16/23"),
        ("status", "Not promoted (slower)", "LB failed"),
        ("notes", "no errors", "wrong results on S2"),
        ("notes", "", "faster, but: did not pass"),
    ],
)
def test_code_that_a_table_fails_is_a_best_nowhere(toy, take, heading, sound, cell, layout):
    assert with_a_faster_row(take, heading, sound, cell, layout) == []
    assert holders(toy) == ["v1", "v1"]


@pytest.mark.parametrize(
    ("heading", "sound", "cell", "on_s2"),
    [
        ("status", "keep", "discard", "v2"),
        ("status", "✅ kept", "❌ reverted", "v2"),
        ("correctness", "PASS", "PASS (err 1e-3)", "v2"),
        ("passes", "1", "2", "v2"),
        ("use_tma", "true", "false", "v2"),
        ("max error", "0.001", "0.002", "v2"),
        ("notes", "", "two passes over 512/1024 rows", "v2"),
        ("status", "keep", "crash", "v1"),
        ("status", "ok", "compile_error", "v1"),
        ("outcome", "", "timed out", "v1"),
    ],
)
def test_other_words_cost_no_more_than_they_say(toy, take, heading, sound, cell, on_s2):
    assert with_a_faster_row(take, heading, sound, cell, "long.tsv") == []
    assert holders(toy) == ["v2", on_s2]


@pytest.mark.parametrize(
    ("heading", "sound", "cell"),
    [
        ("status", "ok", "rejected"),
        ("status", "ok", "1"),
        ("result", "ok", "NG"),
        ("status", "ok", "~~ok~~"),
        ("correct", "✓", ""),
        ("correct", "yes", "x"),
        ("error", "", "CUDA said 700"),
        ("notes", "", "mends the crash of v1"),
        ("promoted", "✓", "✗"),
        ("notes", "within tolerance", "exceeds tolerance"),
        ("notes", "", "rejected by the judge"),
        ("notes", "", "don't submit"),
        ("result", "", "DNF"),
    ],
)
def test_a_cell_that_may_mean_failure_is_named_and_gives_no_best(toy, take, heading, sound, cell):
    (skipped,) = with_a_faster_row(take, heading, sound, cell, "long.md")
    assert f"{cell!r} under `{heading}`" in skipped["reason"] and skipped["line"] == 6
    assert holders(toy) == ["v2", "v1"]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("v2|5|5 µs (wrong)|", ["v1", "v1"]),
        ("v2|5|5.5 ❌|", ["v1", "v1"]),
        ("v2|5|5|FAIL", ["v1", "v1"]),
        ("v2|5|crash|", ["v2", "v1"]),
        ("v2|5|<del>5</del>|", ["v2", "v1"]),
        ("v2|5|5||❌", ["v1", "v1"]),
        ("~~v2~~|5|5|", ["v1", "v1"]),
        ("\n## Failed attempts\n\nvariant|S1 (us)\n-|-\nv2|5", ["v1", "v1"]),
    ],
)
def test_a_failure_may_stand_in_place_of_a_time(toy, take, row, expected):
    take(f"variant|S1 (us)|S2 (us)|score (us)\n-|-|-|-\nv1|9|9|9\n{row}\n", "t.md")
    assert holders(toy) == expected


def test_a_pass_settles_the_notes_and_a_failure_needs_no_shape(toy, take):
    lines = "variant,shape,time (us),correct,notes\nv1,S1,9,yes,mends a crash\nv2,S1,5,yes,\nv2,,,no,\n"
    assert take(lines)["skipped"] == [] and holders(toy) == ["v1", None]


def test_a_heading_needs_only_enough_sizes_to_tell(toy):
    sizes = [(20, 32, 1), (640, 512, 1), (640, 512, 2)]
    shapes = [Shape(f"S{n}", dict(zip("abc", args, strict=True))) for n, args in enumerate(sizes, 1)]
    problem = replace(toy.project().problem, shapes=shapes)

    def read(heading):
        return read_tables(f"variant;{heading} us\nv1;5", ".csv", problem, True)[0]

    figures = [read(heading).figures[0] for heading in ("(20,32)", "640x512x2")]
    assert [figure.finding.shape.name for figure in figures] == ["S1", "S3"]
    assert "could be S2" in read("(640,512)").flaws[0].cause


def test_sizes_alone_mean_the_plain_case(toy):
    shapes = [
        Shape("S1", {"b": 640, "n": 512, "cond": 2, "case": "mixed"}),
        Shape("S2", {"b": 640, "n": 512, "cond": 2}),
    ]
    problem = replace(toy.project().problem, shapes=shapes)
    (table,) = read_tables("variant;(640,512) us\nv1;5", ".csv", problem, True)
    assert [figure.finding.shape.name for figure in table.figures] == ["S2"]


@pytest.mark.parametrize("file", ["submission", "kernel"])
@pytest.mark.parametrize("written", ["V9", "v9-blocked", "v9_blocked_wy", "v9 (second try)"])
def test_a_first_word_names_a_variant_by_its_folder(toy, take, file, written):
    for folder in ("v9_blocked_wy", "v90_other"):
        (toy.variants / "old" / folder).mkdir(parents=True)
        toy.add(f"old/{folder}/{file}", with_knobs(f"NAME = {folder!r}"))
    assert take(f"variant,S1 (us)\n{written},5\n")["skipped"] == []
    assert stored(toy) == {(f"old/v9_blocked_wy/{file}", "S1", 5)}
    assert toy.project().variant("v9").name == f"old/v9_blocked_wy/{file}"


@pytest.mark.parametrize("names", [["v1 (old)", "v1 (new)"], ["v1 (A=4)"], ["v1 (estimated)"]])
def test_a_remark_that_may_mean_other_code_is_not_dropped(toy, take, names):
    (skipped,) = take("variant,S1 (us)\n" + "".join(f"{name},5\n" for name in names))["skipped"]
    assert "is no variant" in skipped["reason"] and not stored(toy)


def test_an_experiment_log_goes_in_as_it_is_kept(toy, take):
    rows = ["V1|plain|9000|70000|all timings in µs", "V1|again|9100|71000|", "V2|tiles|8000|60000|"]
    rows += ["V2|in ms now|7.1|52.5|", "V2|still|7.0|52.0|", "V2|said so|6.9 ms|51 ms|"]
    (skipped,) = take("\n".join(["ID|Experiment|S1|S2|notes", "-|-|-|-|-", *rows]), "log.md")["skipped"]
    assert (
        "another unit" in skipped["reason"]
        and "Likewise line 7" in skipped["reason"]
        and skipped["line"] == 6
    )
    assert sorted(us for _, shape, us in stored(toy) if shape == "S1") == [6900, 8000, 9000, 9100]


@pytest.mark.parametrize(
    "layout", ["## Results (ms)\n\n{}", "Times are in ms.\n\n{}", "{}\nAll times in ms."]
)
def test_the_unit_may_be_given_beside_the_table(toy, take, layout):
    take("# Other\n\nLatencies in ns.\n\n# Ours\n\n" + layout.format("variant|S1\n-|-\nv1|2\n"), "t.md")
    assert stored(toy) == {("v1_plain", "S1", 2000)}


@pytest.mark.parametrize(
    "text",
    [
        "variant|S1 (us)\n-|-\nv2 (incorrect)|5\n",
        "variant|S1\n-|-\nv2|1.5\n",  # the next table's caption says nothing of it
        "## Speed-up\n\nSee below for the timings in µs.\n\nvariant|S1\n-|-\nv2|1.5\n",
        "Times in µs\n\nvariant|shape|avg TFLOPS\n-|-|-\nv2|S1|1.5\n",
        "variant|shape|saved (us)\n-|-|-\nv2|S1|1.5\n",
    ],
)
def test_a_figure_that_is_no_sound_time_makes_no_best(toy, take, text):
    take(f"{text}\nTimes in µs:\n\nvariant|S1|S2\n-|-|-\nv1|50|60\n", "t.md")
    assert holders(toy) == ["v1", "v1"]


def test_a_column_of_run_numbers_names_no_variant(toy, take):
    assert take("id,S1 (us)\n596238,5\n", "t.csv", "--variant", "v1")["skipped"] == []
    assert stored(toy) == {("v1_plain", "S1", 5)}


def test_each_cell_of_a_row_in_another_unit_must_say_so(toy, take):
    (skipped,) = take("variant,S1 (us),S2 (us)\nv1,9000,70000\nv1,9100,71000\nv2,7 ms,52\n")["skipped"]
    assert "another unit" in skipped["reason"] and holders(toy) == ["v1", "v1"]


def test_a_cause_is_given_once(take):
    (skipped,) = take("variant,S1 (us),S2 (us)\n" + "".join(f"w{n},1,2\n" for n in range(30)))["skipped"]
    assert "Likewise lines 3, 4, " in skipped["reason"] and skipped["reason"].endswith("22 and 9 more")


def test_a_broken_markdown_table_is_named(take):
    (skipped,) = take("| variant | shape | time (us) |\n|---|---|\n| v1 | S1 | 5 |\n", "t.md")["skipped"]
    assert "one `---` for each heading" in skipped["reason"] and skipped["line"] == 2


def test_a_table_that_grows_adds_only_its_new_lines(toy, take):
    take(CLEAN)
    assert take(CLEAN + "v2_tiled,S1,9.75\nv2_tiled,S2,30\n")["rows_added"] == 2
    assert toy.run("history", "--json").json["holders"]["S2"]["variant"] == "v2_tiled"


def test_scores_and_a_table_of_one_variant(toy, take):
    take("submission,score (s)\nv1,0.0000125\n")
    take("| shape | ranked (µs) |\n|-|-|\n| S1 | 7 |\n", "one.md", "--variant", "v2")
    found = {one["name"]: one for one in toy.run("history", "--json").json["variants"]}
    assert found["v1_plain"]["score"]["latency_us"] == 12.5
    assert found["v2_tiled"]["shapes"]["S1"]["protocol"] == "judge/leaderboard"


def test_other_tables_in_a_folder_are_passed_over(toy, take):
    (folder := toy.folder / "notes").mkdir()
    (folder / "rivals.md").write_text("| name | score |\n|-|-|\n| alice | 7.6µs |\n")
    (folder / "chat.csv").write_text("author,content\nbob,hello\n")
    result = toy.run("import", str(folder), "--json").json
    assert (result["skipped"], len(result["ignored"])) == ([], 2)


@pytest.mark.parametrize("words", [(), ("=odd",)])
def test_our_own_export_reads_back(toy, tmp_path, words):
    past, path = Past(toy), tmp_path / "out.csv"
    past.write("=odd")
    past.add("=odd", 10.125, A=3)
    past.add("=odd", 20.5, shape=1, A=2, stage="screen")
    toy.run("history", *words, "--csv", str(path))
    again = toy.run("import", str(path), "--json")
    assert (again.status, again.json["rows_added"], again.json["skipped"]) == (0, 0, [])
    other = Toy(tmp_path / "other")
    shutil.copytree(toy.variants, other.variants, dirs_exist_ok=True)
    assert other.run("import", str(path), "--json").json["rows_added"] == 2
    bests = other.run("history", "--json").json["holders"].values()
    assert [(one["latency_us"], one["config"], one["evidence"]) for one in bests] == [
        (10.125, {"A": 3}, "imported"),
        (20.5, {"A": 2}, "screened"),
    ]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.decimals(Decimal("0.01"), 10**7, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_number_reads_the_same_in_any_locale(value, marks):
    written = f"{value:,f}".translate(str.maketrans(",.", marks))
    assert read_duration(written, 0, set(), dot_is_decimal=False) == (float(value), 0.005)


def test_any_cells_give_sound_figures_or_a_flaw_with_a_line(toy):
    problem, cells = (
        toy.project().problem,
        st.sampled_from(["v1", "S1", "", '"', "1,2,3", "1e99", "5 ms", ".", "\n"]),
    )

    @settings(max_examples=200, derandomize=True, deadline=None)
    @given(st.lists(cells | st.text("19.,e-;| ", max_size=6), max_size=8))
    def check(texts):
        (table,) = read_tables(f"variant;shape;time (us)\nv1;S1;{';'.join(texts)}", ".csv", problem, True)
        assert all(0 < figure.finding.latency_us < 1e12 for figure in table.figures)
        assert all(flaw.line for flaw in table.flaws)

    check()
