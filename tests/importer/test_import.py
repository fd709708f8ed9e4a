"""`harness import`, on folders of variants and on saved popcorn output."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest
import saved_logs as saved
from saved_logs import FORMS, rows
from toy import Toy, python_kernel

from harness.results.ranking import best
from harness.results.result import Result

READS = 'from pathlib import Path\nSOURCE = Path(__file__).with_name("k.hip").read_text()'


def kernel(number: int, top: str = "") -> str:
    return python_kernel(f"return 2 * x + y + {number} * 0", top)


def folder(toy: Toy, files: dict[str, str | bytes], name: str = "old work") -> Path:
    for file, content in files.items():
        path = toy.folder / name / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return toy.folder / name


def take(toy: Toy, *words: object) -> Any:
    result = toy.run("import", *map(str, words), "--json")
    assert result.status == 0, result
    return result.json


def snapshot(toy: Toy) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in toy.root.rglob("*") if path.is_file()}


def reasons(document: Any) -> dict[str, str]:
    return {Path(one["path"]).name: one["reason"] for one in document["skipped"]}


def best_of(toy: Toy) -> Result | None:
    project = toy.project()
    return best(project.index, "MI355X", project.problem.shapes[0])


def test_variants_keep_their_bytes_and_are_never_run(toy: Toy) -> None:
    trap = f"open({str(toy.folder / 'ran')!r}, 'w')"
    files: dict[str, str | bytes] = {
        "177 x copy.py": b"\xef\xbb\xbf" + kernel(1, f"# µ\n{trap}").replace("\n", "\r\n").encode(),
        "solutions/a/submission.py": kernel(2),
        "solutions/b/submission.py": kernel(3),
    }
    old = folder(toy, files)
    take(toy, old)
    assert all((toy.variants / name).read_bytes() == (old / name).read_bytes() for name in files)
    assert len(toy.project().registry.variants()) == 3 and not (toy.folder / "ran").exists()


def test_what_is_no_variant_is_listed_and_the_rest_goes_in(toy: Toy) -> None:
    files: dict[str, str | bytes] = {
        "good.py": kernel(1),
        "broken.py": "x = 1\ndef custom_kernel(:\n",
        "maker.py": 'TEXT = """\ndef custom_kernel(data): pass\n"""',
        "eval.py": "from submission import custom_kernel",
        "other.py": kernel(2) + "#!POPCORN leaderboard amd-moe\n",
        "latin.py": b"# \xb5s\n",
        "lost.py": kernel(3, READS),
        "_old/v0.py": kernel(4),
        "k.cu": "//!POPCORN leaderboard toy\n",
        "README.md": "Nothing to see.",
        ".git/x.py": kernel(5),
    }
    document = take(toy, folder(toy, files))
    assert toy.project().registry.names == ["good"]
    causes = ("not valid Python", "defines no", "judge's own", "amd-moe", "UTF-8", "k.hip", "helper", "C++")
    for name, cause in zip(list(files)[1:], causes, strict=False):
        assert cause in reasons(document)[Path(name).name]
    assert [Path(path).name for path in document["ignored"]] == ["README.md"]


def test_a_folder_for_each_version(toy: Toy) -> None:
    reference = toy.problem / "reference.py"
    reference.write_text(
        reference.read_text().replace("return 2 * data[0] + data[1]", "x, y = data\n    return 2 * x + y")
    )
    calls = "def main():\n    import submission\n    custom_kernel = submission.custom_kernel\n"
    files: dict[str, str | bytes] = {
        "v1_plain/submission.py": kernel(1),
        "v1_plain/out.txt": rows("11.0"),
        "v2_guarded/submission.py": "if True:\n    from fast import custom_kernel\n",
        "v2_guarded.log": rows("12.0"),
        "driver.py": calls,
        "bench.py": calls + "    print(custom_kernel)\n",
        "moe.py": "def custom_kernel(data):\n    a, b, c, d, e, f, g = data\n",
        "notes.md": "variant|S1\n-|-\nv1|5\n",
    }
    shown = toy.run("import", str(folder(toy, files)), "--gpu", "B200").out
    assert shown.count("defines no") == 1 and "likewise driver.py" in shown
    assert "unpacks 7 inputs" in shown and "has no unit" in shown
    assert toy.project().registry.names == ["v1_plain/submission", "v2_guarded/submission"]
    table = toy.rows(shape="S1")
    assert dict(zip(table.latency_us, table.variant, strict=True)) == {
        11: "v1_plain/submission",
        12: "v2_guarded/submission",
    }


def test_an_assembled_file_is_an_ordinary_variant(toy: Toy) -> None:
    toy.add("v1", kernel(1))
    (toy.problem / "harness.yml").write_text("dispatch: {n: 'data[0].shape[0]'}")
    path = toy.root / "assembled.py"
    assert toy.run("assemble", "--gpu", "MI355X", "--no-verify", "--output", str(path)).status == 0
    assert take(toy, toy.root)["skipped"] == []
    assert toy.project().registry.names == ["assembled", "v1"]


def test_sources_helpers_and_notes_come_along(toy: Toy) -> None:
    files: dict[str, str | bytes] = {
        "v/v1.py": kernel(1, f"{READS}\nfrom _build import build\nimport tables, task"),
        "v/v1.md": "why",
        "v/k.hip": '#include "../common/t.h"\n',
        "v/_build.py": "def build(): pass\n",
        "v/tables.py": "TILE = 4\n",
        "v/task.py": "",
        "common/t.h": "#define TILE 4\n",
    }
    document = take(toy, folder(toy, files) / "v")
    copied = {path.relative_to(toy.variants).as_posix() for path in toy.variants.rglob("*.*")}
    assert copied == files.keys() - {"v/task.py"} and list(reasons(document)) == ["task.py"]
    assert "#define TILE 4" in toy.project().registry.find("v/v1").source
    assert "tables.py is copied, but not inlined" in document["variants"][0]["notes"][0]


def test_a_variant_cannot_pull_in_a_distant_file(toy: Toy) -> None:
    top = 'from pathlib import Path\nX = (Path(__file__).parents[2] / "private.txt").read_text()'
    old = folder(toy, {"a/b/v1.py": kernel(1, top), "a/b/v2.py": kernel(2), "private.txt": "mine"})
    assert "outside the imported folder" in reasons(take(toy, old / "a" / "b"))["v1.py"]


def test_a_note_that_cannot_come_along_is_named_and_its_variant_goes_in(toy: Toy) -> None:
    files: dict[str, str | bytes] = {"a/b/v1.py": kernel(1), "a/b/v2.py": kernel(2), "private.txt": "mine"}
    old = folder(toy, {**files, "a/b/v2.md": b"x" * (8 * 2**20 + 1)})
    (old / "a" / "b" / "v1.md").symlink_to(old / "private.txt")
    first, second = (one["notes"] for one in take(toy, old / "a" / "b")["variants"])
    assert sorted(path.name for path in toy.variants.iterdir()) == ["v1.py", "v2.py"]
    assert "outside the imported folder" in first[0] and "8 MiB" in second[0]


def test_a_linked_folder_is_listed_unless_its_files_come_in_anyway(toy: Toy) -> None:
    old = folder(toy, {"a/runs/v1.py": kernel(1), "b/v2.py": kernel(2)})
    (old / "a" / "more").symlink_to(old / "b")
    (old / "a" / "latest").symlink_to(old / "a" / "runs")
    assert reasons(take(toy, old / "a")) == {"more": "is a link to a folder; import it by itself"}
    assert take(toy, old / "a" / "more")["variants"][0]["name"] == "v2"


def test_a_clash_overwrites_nothing_and_a_second_import_adds_nothing(toy: Toy) -> None:
    take(toy, folder(toy, {"v1.py": kernel(1, READS), "k.hip": "// one\n", "v2.py": kernel(2)}, "first"))
    second = folder(toy, {"v1.py": kernel(1, READS), "k.hip": "int two;\n", "v2.py": kernel(3)}, "second")
    assert [one["name"] for one in take(toy, second)["variants"]] == ["second/v1", "second/v2"]
    registry, before = toy.project().registry, snapshot(toy)
    assert "// one" in registry.find("v1").source and "two" in registry.find("second/v1").source
    for again in (second, toy.variants, toy.root):
        assert {one["outcome"] for one in take(toy, again)["variants"]} == {"present"}
    assert snapshot(toy) == before


def test_a_duplicate_is_named_and_its_log_goes_to_the_original(toy: Toy) -> None:
    old = folder(toy, {"v9.py": kernel(1), "v10.py": kernel(1), "v10.txt": FORMS["report.txt"]})
    outcomes = [(one["name"], one["outcome"]) for one in take(toy, old)["variants"]]
    assert outcomes == [("v9", "added"), ("v9", "duplicate")] and set(toy.rows().variant) == {"v9"}


def test_wild_headers(toy: Toy) -> None:
    header = """
        # Experiment: #177
        # Hypothesis: S2 waits on loads, so
        #   more waves win
        # autoKernel Variant: fused
        # Base: submissions/v125_x.py
    """
    files = {"v177.py": header, "v125_x.py": "# Base: v177.py", "v2.py": "# Base: gone.py"}
    document = take(toy, folder(toy, {name: kernel(len(name), top) for name, top in files.items()}))
    registry = toy.project().registry
    variant = registry.find("v177")
    assert variant.header.get("hypothesis") == "S2 waits on loads, so more waves win"
    assert variant.header.other == {"Experiment": "#177", "autoKernel Variant": "fused"}
    assert registry.base_of(variant) == "v125_x"
    assert document["variants"][0]["notes"] == ["its base gone is not in the workspace"]


def test_the_rows_of_a_linked_report(toy: Toy) -> None:
    toy.add("v1_a", kernel(1, "TILE = 8  # tune: 8, 16"))
    take(toy, folder(toy, {"out.txt": FORMS["report.txt"]}) / "out.txt", "--variant", "v1")
    table = toy.rows()
    assert sorted(zip(table.protocol, table["shape"], table.latency_us, strict=True)) == [
        ("judge/benchmark", "S1", 10.2),
        ("judge/benchmark", "S2", 41.0),
        ("judge/leaderboard", "S1", 15.6),
        ("judge/leaderboard", "S2", 50.1),
    ]
    constant = table[["stage", "target", "device", "variant", "config", "run"]].drop_duplicates()
    assert [one[:5] for one in constant.values.tolist()] == [
        ["imported", "kernelbot", "MI355X", "v1_a", '{"TILE": 8}']
    ]
    result, project = best_of(toy), toy.project()
    assert result and (result.evidence, result.latency_us) == ("imported", 10.2)
    assert result.rows[0].details["rounding_us"] == 0.05
    assert project.index.store.source_of(result.rows[0]) == project.registry.find("v1").source


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMS)
def test_a_log_goes_in_once_however_it_is_saved_or_linked(toy: Toy, name: str) -> None:
    text = FORMS[name]
    old = folder(toy, {name: text})
    count = take(toy, old, "--gpu", "mi355x")["rows_added"]
    assert count == len(toy.rows(code="", device="MI355X")) > 0 and best_of(toy) is None
    resaved: dict[str, str | bytes] = {
        "crlf.txt": text.replace("\n", "\r\n"),
        "bom.txt": "\ufeff" + text,
        "wide.txt": text.encode("utf-16"),
        "spaced.txt": text.replace("\n", "  \n"),
    }
    before = snapshot(toy)
    document = take(toy, old, folder(toy, resaved, "again"), "--gpu", "MI355X")
    assert not document["skipped"] and snapshot(toy) == before
    for variant in ("a", "b"):  # the second corrects the first
        toy.add(variant, kernel(ord(variant)))
        assert take(toy, old, "--gpu", "MI355X", "--variant", variant)["rows_added"] == 0
        take(toy, old, "--gpu", "MI355X")
        assert len(toy.rows()) == len(toy.rows(variant=variant)) == count


def test_rows_pasted_from_a_log_are_not_more_evidence(toy: Toy) -> None:
    take(toy, folder(toy, {"a.txt": FORMS["report.txt"], "notes.md": FORMS["diary.md"]}), "--gpu", "MI355X")
    assert len(toy.rows()) == 4


def test_each_way_of_linking(toy: Toy) -> None:
    pasted = "".join(f"// {line}\n" for line in rows("13.0").splitlines())
    files: dict[str, str | bytes] = {
        **{f"v{number}.py": kernel(number) for number in (1, 2, 5)},
        "logs/v1_ranked.txt": rows("11.0"),
        "logs/77.txt": rows("12.0") + saved.receipt(None, None, "benchmark", file_name="v2.py"),
        "v3.py": kernel(3, READS),
        "k.hip": pasted,
        "diary.md": f"## v5.py\n{rows('15.0')}\nBetter than v1.py and v2.py:\n{rows('16.0')}",
        "v1.md": f"v2.py gave\n{rows('17.0')}",
        "logs/78.txt": rows("18.0") + saved.receipt(None, None, "benchmark"),
        "submission.py": kernel(6),
    }
    take(toy, folder(toy, files), "--gpu", "MI355X")
    table = toy.rows(shape="S1")
    linked = table[table.code != ""]
    assert dict(zip(linked.latency_us, linked.variant, strict=True)) == {
        11: "v1",
        12: "v2",
        13: "v3",
        15: "v5",
    }
    assert len(table) == 7 and table.run.is_unique


def test_rows_copied_with_a_variant_stay_with_the_first(toy: Toy) -> None:
    top = "".join(f"# {line}\n" for line in rows().splitlines())
    old = folder(toy, {"v9.py": kernel(1, top), "v10.py": kernel(2, top)})
    assert "stay with v9" in toy.run("import", str(old), "--gpu", "MI355X").out
    assert list(toy.rows().variant) == ["v9", "v9"]


def test_two_variants_may_earn_the_same_figures(toy: Toy) -> None:
    old = folder(toy, {"a.py": kernel(1), "b.py": kernel(2), "a.txt": rows(), "b.txt": rows()})
    assert [take(toy, old, "--gpu", "H100")["rows_added"] for _ in range(2)] == [4, 0]
    assert toy.rows().groupby("variant").size().to_dict() == {"a": 2, "b": 2}


def test_a_corrected_link_survives_another_import(toy: Toy) -> None:
    old = folder(toy, {"a.py": kernel(1), "b.py": kernel(2), "a.txt": FORMS["report.txt"]})
    for words in ([old], [old / "a.txt", "--variant", "b"], [old]):
        take(toy, *words)
    assert list(toy.rows().variant) == ["b"] * 4


def test_a_misspelt_variant_does_not_hide_what_was_added(toy: Toy) -> None:
    old = folder(toy, {"a.py": kernel(1), "out.txt": FORMS["report.txt"]})
    result = toy.run("import", str(old), "--variant", "typo")
    assert result.status == 2 and "No log was read, but these variants were added: a" in result.err
    assert take(toy, old, "--variant", "a")["rows_added"] == 4


def test_a_score_is_one_row_without_a_latency(toy: Toy) -> None:
    take(toy, folder(toy, {"a.txt": FORMS["receipt.txt"], "submission.py": kernel(1)}))
    (row,) = toy.project().index.rows
    assert (row.shape, row.latency_us, row.submission_id, row.variant) == ("", None, 77, "submission")
    assert (row.details["score_us"], row.details["ranked"], row.time.month) == (25, True, 6)


@pytest.mark.parametrize(
    "failure",
    [
        saved.ranked_report(secret="❌ Testing failed"),
        rows() + saved.receipt(secret=False),
        f"{rows()}\nLater:\n❌ seed: 2; n: 1001\n> 3 differ",
    ],
)
def test_a_failed_submission_is_never_the_best(toy: Toy, failure: str) -> None:
    take(toy, folder(toy, {"a.py": kernel(1), "a.txt": failure}), "--gpu", "MI355X")
    assert 10.2 in set(toy.rows().latency_us) and best_of(toy) is None


def test_the_gpu_is_never_guessed_in_silence(toy: Toy) -> None:
    log = folder(toy, {"a.txt": rows()}) / "a.txt"
    result = toy.run("import", str(log))
    assert result.status == 2 and "a.txt:2: does not say which GPU" in result.out
    (toy.problem / "harness.yml").write_text("gpus: [B200]")
    assert "took B200 from harness.yml" in toy.run("import", str(log)).out


def test_logs_that_cannot_go_in_are_listed(toy: Toy) -> None:
    files: dict[str, str | bytes] = {
        "good.txt": FORMS["report.txt"],
        "board.txt": saved.receipt(leaderboard="moe"),
        "shapes.txt": rows().replace("n:", "size:"),
        "huge.log": b"x" * (8 * 2**20 + 1),
        "odd.jsonl": json.dumps({"gpu": "\ud800", "out": f"❌ {saved.SPECS[0]} failed testing:\n\ud800"}),
    }
    skipped = reasons(take(toy, folder(toy, files)))
    assert skipped.keys() == {"board.txt", "shapes.txt", "huge.log"}
    assert "moe" in skipped["board.txt"] and "size: 1024" in skipped["shapes.txt"]
    assert "8 MiB" in skipped["huge.log"]


def test_passed_tests_give_no_row_and_are_no_error(toy: Toy) -> None:
    log = folder(toy, {"a.txt": saved.report(saved.section("✅ Passed 2/2 tests", saved.TESTS))})
    assert "no time, score or failure" in reasons(take(toy, log))["a.txt"]


def test_bad_arguments(toy: Toy) -> None:
    log = folder(toy, {"a.txt": FORMS["report.txt"]})
    for words, cause in (([f"{log}/nope"], "does not exist"), ([str(log), "--variant", "x"], "no variant")):
        result = toy.run("import", *words)
        assert result.status == 2 and cause in result.err


@pytest.mark.parametrize("committed", [True, False])
def test_two_clones_that_import_one_log_merge_in_git(toy: Toy, committed: bool) -> None:
    def git(folder: Path, *words: object) -> None:
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        subprocess.run(["git", *identity, *map(str, words)], cwd=folder, check=True, capture_output=True)

    toy.add("v1", kernel(1))
    first, second, log = toy.root, toy.folder / "clone", rows(20.9, 41.0)
    if committed:
        (first / "v1.txt").write_text(log)
    git(first, "init", "-b", "main")
    git(first, "add", ".")
    git(first, "commit", "-m", "start")
    git(first, "clone", first, second)
    for saved_at, toy.root in enumerate((second, first)):
        (toy.root / "v1.txt").write_text(log)
        os.utime(toy.root / "v1.txt", (saved_at, saved_at))
        take(toy, toy.root / "v1.txt", "--gpu", "MI355X")
        git(toy.root, "add", ".")
        git(toy.root, "commit", "-m", "import")
    git(first, "pull", "--no-rebase", "--no-edit", second, "main")
    assert len(toy.project().index.rows) == 2
    assert len(toy.rows()) == (2 if committed else 4)


@pytest.mark.parametrize(
    ("name", "text", "run"),
    [
        ("v1.txt", FORMS["report.txt"], "imported-dac408f9ff340835"),
        ("v1.log", rows() + saved.receipt(secret=False), "imported-d63692570e3d9243"),
        (
            "t.csv",
            "variant,S1 (us),S2 (us),score (us)\nv1,12.5,30,20\n",
            "imported-table-ed1393b6fcac2b4a",
        ),
    ],
    ids=["report", "failed receipt", "table"],
)
def test_ids_are_those_of_earlier_imports(toy: Toy, name: str, text: str, run: str) -> None:
    """A run is named after its rows' ids. If they changed, importing again would store everything twice."""
    (report,) = take(toy, folder(toy, {"v1.py": kernel(1), name: text}), "--gpu", "MI355X")["reports"]
    assert report["run"] == run
