"""`harness knobs` and `tune --discover`, on a user's file that has no marks."""

import json
import re
import shlex
import shutil

import pytest
from fake_kernelbot import Board
from toy import cpp_kernel, python_kernel

import harness
from harness.results.ranking import best
from harness.submit.submission import pack

PLAIN = python_kernel("return 2 * x + y if BLOCK_SIZE else x", "#!POPCORN leaderboard toy\nBLOCK_SIZE = 256")
AUTOTUNED = python_kernel(
    "return add[1](x, y)",
    "# Requires: cpu\n@autotune([Config({'B': 64}), Config({'B': 128})], key=[])\ndef add(x, y): pass",
)


@pytest.fixture
def mine(toy, fake, monkeypatch):
    """A file outside the workspace, which is faster the larger its block is."""
    fake.outcome = lambda job: 10 + 10_000 / job.candidate.config.get("BLOCK_SIZE", 256)
    monkeypatch.chdir(toy.folder)
    (path := toy.folder / "my file.py").write_bytes(PLAIN.replace("\n", "\r\n").encode("utf-8-sig"))
    return path


def test_knobs_lists_them_and_writes_nothing(toy, mine):
    document = toy.run("knobs", mine.name, "--json").json
    [knob] = document["knobs"]
    assert (knob["name"], knob["line"], knob["default"], knob["marked"]) == ("BLOCK_SIZE", 2, 256, False)
    assert knob["values"] == [64, 128, 256, 512, 1024] and "block size" in knob["reason"]
    assert document["copy"] is None and not list(toy.variants.iterdir())
    assert "64, 128, 256, 512, 1024" in toy.run("knobs", mine.name).out


def test_a_switch_is_listed_with_its_line_and_left_as_written(toy, fake, mine):
    mine.write_text(PLAIN.replace("= 256", "= 256\nUSE_GUARD = True").replace("if ", "if USE_GUARD and "))
    [left] = toy.run("knobs", mine.name, "--json").json["unmarked"]
    assert (left["name"], left["line"], left["default"]) == ("USE_GUARD", 3, True)
    assert re.search(r"3 +USE_GUARD +True", toy.run("knobs", mine.name).out)
    assert "USE_GUARD (my file.py:3)" in toy.tune("--variant", mine.name, "--discover").err
    assert all("USE_GUARD = True\n" in job.candidate.source for job in fake.jobs)


def test_none_and_tuples_are_themselves_in_json(toy, fake):
    toy.add("forms", python_kernel(top="T = (1, 2)  # tune: None"))
    fake.outcome = lambda job: 5.0 if "T = None" in job.candidate.source else 10.0
    listed = toy.run("list", "--json").json["variants"][0]["knobs"]
    assert (
        listed[0]["values"]
        == toy.run("knobs", "forms", "--json").json["knobs"][0]["values"]
        == [None, [1, 2]]
    )
    assert toy.tune("--json").json["shapes"]["S1"]["best"]["config"] == {"T": None}


def test_discover_tunes_a_copy_whose_base_is_the_file(toy, mine):
    before = mine.read_bytes()
    found = toy.tune("--variant", mine.name, "--discover", "--json").json["shapes"]["S1"]["best"]
    assert (found["variant"], found["config"]) == ("marked_my_file", {"BLOCK_SIZE": 1024})
    assert mine.read_bytes() == before
    copy = toy.project().variant("marked_my_file")
    assert copy.header.get("base") == str(mine) and copy.source.startswith("#!POPCORN leaderboard toy\n")
    assert copy.source.count("\n") == PLAIN.count("\n") + 2


def test_it_resumes_on_the_copy_and_keeps_the_users_edits(toy, fake, mine):
    copy = toy.variants / "marked_my_file.py"
    assert toy.run("knobs", mine.name, "--write", "--json").json["copy"]["written"]
    toy.tune("--variant", mine.name, "--discover")
    copy.write_text(edited := copy.read_text().replace("512, 1024", "512, 1024, 2048"))
    mine.write_text(f"{PLAIN}# a new remark\n")
    assert not toy.run("knobs", mine.name, "--write", "--json").json["copy"]["written"]
    toy.tune("--variant", mine.name, "--discover")
    assert fake.values("BLOCK_SIZE") == [2048]
    copy.write_text(edited := re.sub("  # tune.*", "", edited))
    assert toy.tune("--variant", "marked_my_file", "--discover").status == 0
    assert list(toy.variants.iterdir()) == [copy] and copy.read_text() == edited


def test_new_code_gets_a_new_copy(toy, mine):
    toy.tune("--variant", mine.name, "--discover")
    first = (toy.variants / "marked_my_file.py").read_text()
    mine.write_text(PLAIN.replace("2 * x + y", "y + 2 * x"))
    result = toy.tune("--variant", mine.name, "--discover")
    assert "marked_my_file.py was made from other code" in result.err
    assert (toy.variants / "marked_my_file.py").read_text() == first
    assert "y + 2 * x" in (toy.variants / "marked_my_file_2.py").read_text()


def winner(toy):
    project = toy.project()
    found = best(project.index, "Fake CPU", project.problem.shapes[0])
    return found and (found.variant.name, found.config.get("BLOCK_SIZE"))


@pytest.mark.parametrize("own_mark", ["", "OWN = 1  # tune: 1"])
def test_what_runs_and_is_sent_is_the_users_text_with_other_values(toy, fake, mine, own_mark):
    source = 'SRC = """\n#define TILE 64 \nint f() { return TILE; }\n"""'
    mine.write_text(text := f"# Base: none\n{PLAIN}{source}\n{own_mark}\n")
    toy.tune("--variant", mine.name, "--discover")
    for candidate in (job.candidate for job in fake.jobs):
        expected = text.replace("= 256", f"= {candidate.config['BLOCK_SIZE']}")
        assert candidate.source == expected.replace("TILE 64", f"TILE {candidate.config['TILE']}")
    project = toy.project()
    assert {project.index.store.source_of(row) for row in project.index.rows} == {
        job.candidate.source for job in fake.jobs
    }
    assert project.variant("marked_my_file").with_values({}) == text.replace("tune:", "tuned from:")
    assert pack(project, "marked_my_file", "test", "H100", None).upload.source == text
    name = toy.run("new", "next", "--base", "marked_my_file", "--json").json["name"]
    assert toy.project().variant(name).text.endswith(text[text.index("BLOCK_SIZE") :])


@pytest.mark.parametrize("mark", ["", "  # tune: 1"])
def test_a_retired_version_is_out_under_every_name(toy, mine, mark):
    text = f"{PLAIN}OWN = 1{mark}\nprint('.cg', cache_modifier='.cg')\n"
    toy.add("mine", text), toy.add("backup", f"# a remark\n{text}")
    toy.tune()
    old = f"mine@{toy.project().variant('mine').source_hash}"
    toy.tune("--variant", "mine", "--discover")
    copy = toy.variants / "marked_mine.py"
    copy.write_text(copy.read_text().replace("= 256", "= 512"))
    toy.add("mine", text.replace("2 * x + y", "y + 2 * x"))
    assert toy.run("retire", old, "--json").json["copies"] == ["backup", "marked_mine"]
    assert winner(toy) is None
    assert f"harness retire {old} --undo" in toy.run("retire", "marked_mine", "--undo").err
    assert toy.run("retire", old, "--undo").status == 0 and winner(toy) == ("marked_mine", 1024)


def test_a_retired_value_does_not_come_back_through_a_new_copy(toy, mine):
    toy.add("mine", PLAIN.replace("256", "1024"))
    toy.run("retire", f"mine@{toy.project().variant('mine').source_hash}")
    toy.add("mine", PLAIN)
    toy.tune("--variant", "mine", "--discover")
    assert winner(toy) == ("marked_mine", 512)


def test_retiring_goes_from_a_file_to_its_marked_copies_and_not_back(toy, mine):
    toy.add("mine", PLAIN)
    toy.tune(), toy.tune("--variant", "mine", "--discover")
    assert toy.run("retire", "marked_mine").status == 0 and winner(toy) == ("mine", None)
    toy.run("retire", "marked_mine", "--undo")
    toy.add("mine", PLAIN.replace("2 * x + y", "y + 2 * x"))
    assert "marked_mine" in toy.run("retire", "mine").out and winner(toy) is None


def test_a_retirement_that_names_no_source_still_holds(toy, mine):
    toy.add("mine", PLAIN)
    toy.tune(), toy.tune("--variant", "mine", "--discover")
    saved = {"problem": "toy", "variant": "mine", "code": toy.project().variant("mine").family}
    (folder := toy.root / "results" / "retired").mkdir()
    (folder / "0.json").write_text(json.dumps(saved))
    assert winner(toy) is None


def test_the_copy_of_a_text_that_has_changed_is_an_earlier_version(toy, fake, mine):
    toy.add("mine", PLAIN)
    toy.tune("--variant", "mine", "--discover", "--trials", "2")
    tried = set(toy.rows(variant="marked_mine").config)
    toy.add("mine", PLAIN.replace("2 * x + y", "y + 2 * x"))
    toy.tune()
    assert set(toy.rows(variant="marked_mine").config) == tried
    toy.tune("--variant", "marked_mine")
    sent = toy.run("assemble", "--gpu", "Fake CPU", "--no-verify", "--output", str(toy.folder / "out.py"))
    assert "an earlier version" in sent.err and winner(toy) == ("marked_mine", 1024)
    toy.add("mine", PLAIN.replace("= 256", "= 256  # tune: 256, 512"))
    assert winner(toy) == ("marked_mine", 512)


@pytest.mark.parametrize("is_outside", [False, True])
def test_a_file_with_kernel_files_and_modules(toy, fake, is_outside):
    folder = toy.folder if is_outside else toy.variants
    (folder / "_helper.py").write_text("def build(source):\n    return source\n")
    (folder / "v1.cpp").write_text(source := "#define TILE 64\nint f() { return TILE; }\n")
    top = "from pathlib import Path\nfrom _helper import build\n"
    top += 'build(Path(__file__).with_name("v1.cpp").read_text())'
    (folder / "v1.py").write_text(python_kernel(top=top))
    assert toy.tune("--variant", str(folder / "v1.py"), "--discover").status == 0
    assert len(set(fake.values("TILE"))) == 5 and (folder / "v1.cpp").read_text() == source
    assert (toy.variants / "marked_v1.cpp").exists() != is_outside


def test_the_hint_works_as_printed(toy, fake, mine):
    [command] = re.findall("`harness (.*?)`", toy.tune("--variant", mine.name).err)
    assert toy.run(*shlex.split(command)).status == 0
    assert set(fake.variants()) == {"marked_my_file"} and {job.shape.name for job in fake.jobs} == {"S1"}
    assert "--discover" not in toy.tune("--variant", "marked_my_file").err


def test_a_file_with_nothing_to_find_is_timed_as_it_is(toy, fake):
    path = toy.add("plain", python_kernel())
    result = toy.tune("--variant", "plain", "--discover")
    assert result.status == 0 and "Found no knob in plain" in result.err and fake.variants() == ["plain"]
    assert "Found no knob" in toy.run("knobs", "plain", "--write").out
    assert list(toy.variants.iterdir()) == [path]


@pytest.mark.slow
def test_the_file_that_is_sent_has_one_of_the_autotuners_configurations(toy, fake):
    toy.add("auto", AUTOTUNED)
    fake.outcome = lambda job: 5.0 if "[1:2]" in job.candidate.source else 10.0
    assert toy.tune("--variant", "auto", "--discover").status == 0
    assert sorted(fake.values("config")) == [0, 1]
    output = toy.folder / "sent.py"
    assert toy.run("assemble", "--gpu", "Fake CPU", "--no-verify", "--output", str(output)).status == 0
    assert "Config({'B': 128})][1:2], key" in output.read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("tune", "--discover"), "add --variant FILE"),
        (("tune", "--discover", "--variant", "my file.py", "--shape", "S9"), "S9"),
        (("knobs", "missing.py"), "missing.py: no such file"),
        (("knobs", "kernel.cu"), "kernel.cu: is no variant; give the Python file"),
        (("knobs", "broken.py", "--write"), "broken.py:1: is not valid Python"),
    ],
)
def test_bad_input_writes_nothing(toy, mine, words, cause):
    (toy.folder / "broken.py").write_text("def custom_kernel(:\n")
    (toy.folder / "kernel.cu").touch()
    result = toy.run(*words)
    assert result.status == 2 and cause in result.err and not list(toy.variants.iterdir())


def test_the_problem_is_the_one_that_the_file_names(toy, mine):
    shutil.copytree(toy.problem, toy.problem.with_name("other"))
    (toy.root / "configs" / "harness.yml").write_text("problem: other\n")
    assert toy.tune("--variant", mine.name, "--discover", "--json").json["problem"] == "toy"
    assert "is for the board toy" in toy.tune("--variant", mine.name, "--discover", "--problem", "other").err


@pytest.mark.slow
def test_on_the_judge(toy, kernelbot):
    cases = [{"n": 1024, "seed": 3}, {"n": 4096, "seed": 4}]
    kernelbot.boards["toy"] = Board(cases, cases)
    kernelbot.measure = lambda source, case: 10.0
    toy.add("mine", PLAIN)
    words = "--gpu", "H100", "--max-submissions", "2", "--yes", "--json"
    result = toy.tune("--variant", "mine", "--discover", *words, target="kernelbot")
    assert result.status == 0, result.err
    assert len(set(toy.rows(variant="marked_mine", shape="S1").config)) == 2


@pytest.mark.slow
@pytest.mark.usefixtures("three_rounds")
def test_a_c_kernel_is_built_and_verified_at_discovered_values(toy, monkeypatch):
    for name, value in toy.env.items():
        monkeypatch.setenv(name, value)
    with harness.Session(toy.root, target="cpu", jobs=1) as session:
        statement = "for (int j = 0; j < UNROLL; j++) out[i] = 2 * x[i] + y[i];"
        variant = session.add("mine", cpp_kernel(statement, "#define UNROLL 16"))
        assert [knob.name for knob in session.knobs(variant).knobs] == ["UNROLL"]
        shape = session.tune(variant, "S1", trials=2, discover=True).shapes["S1"]
    assert shape.statuses == {"ok": 2} and shape.best.variant == "marked_mine"
