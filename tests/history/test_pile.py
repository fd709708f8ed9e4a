"""A pile of hand-made copies: its lineage, and its place ahead of what we ship."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from past import Past

import harness
from harness.variants.constants import constants_of, pattern_of
from harness.variants.likeness import order_of_writing

TABLE = """\
{top}
CONFIGS = {{"K=512": {{"BLOCK_M": {small}, "cache_modifier": {hint}}}, "K=7168": {{"BLOCK_M": 64}}}}


def custom_kernel(data):
    x, y = data[:2]
    config = CONFIGS["K=512" if len(x) < 2000 else "K=7168"]
    return launch(x, y, **config){more}
"""
STRANGER = (
    "import numpy\n\n\ndef custom_kernel(pair):\n    return numpy.add(pair[0] * 2, pair[1], order='C')\n"
)


def table(small=16, hint="None", top="", more=""):
    return TABLE.format(small=small, hint=hint, top=top, more=more)


def variants(toy, *words):
    return {one["name"]: one for one in toy.run("history", "--json", *words).json["variants"]}


def test_a_base_is_inferred_and_the_step_names_its_constants(toy):
    toy.add("v1", table())
    toy.add("v2", table(32, '".cg"', top='"""Wider."""'))
    toy.add("v3", table(32, '".cg"', more=".contiguous()"))
    toy.add("v4", STRANGER)
    toy.add("v5", table(8, top="# Base: none"))
    found = variants(toy)
    assert [found[f"v{n}"]["base"] for n in range(1, 6)] == [None, "v1", "v2", None, None]
    assert found["v2"]["base_inferred"] and 0.2 < found["v2"]["likeness"] < 1
    assert found["v2"]["edit"]["constants"] == [
        {"name": "CONFIGS.K=512.BLOCK_M", "old": "16", "new": "32"},
        {"name": "CONFIGS.K=512.cache_modifier", "old": "None", "new": '".cg"'},
    ]
    assert found["v3"]["edit"] == {"lines_added": 2, "lines_removed": 2, "constants": None}
    assert "[inferred] CONFIGS.K=512.BLOCK_M 16 → 32" in toy.run("history").out
    assert "+    return launch(x, y, **config).contiguous()" in toy.run("history", "v3", "--diff").out


def test_a_written_base_outranks_a_guess(toy):
    toy.add("v1", table(top="# Base: v2"))
    toy.add("v2", table(32))
    found = variants(toy)
    assert (found["v1"]["base"], found["v1"]["base_inferred"], found["v2"]["base"]) == ("v2", False, None)


def test_fifty_copies_read_as_one_variant_with_knobs(toy):
    for number in range(51):
        toy.add(f"v{number}", table(small=number + 1))
    (group,) = toy.run("history", "--json").json["copies"]
    assert (group["original"], len(group["copies"])) == ("v0", 50)
    assert group["knobs"] == {"CONFIGS.K=512.BLOCK_M": [str(number) for number in range(1, 52)]}
    shown = toy.run("history").out
    assert "+ 50 copies" in shown and "v37" not in shown and "v37" in toy.run("history", "--all").out
    toy.add("v37", STRANGER)  # with this many files, the earlier answers were kept
    assert variants(toy)["v37"]["base"] is None


def test_knobs_offers_what_the_pile_tried_in_the_same_row(toy):
    for name, small in {"v1": 16, "v2": 48, "v3": 24}.items():
        toy.add(name, table(small))
    toy.add("v4", f"CONFIGS = {{'K=512': {{'BLOCK_M': 40}}}}\n{STRANGER}")
    knobs = {one["default"]: one for one in toy.run("knobs", "v1", "--write", "--json").json["knobs"]}
    assert (knobs[16]["tried"], knobs[64]["tried"]) == ([24, 48], [])
    assert {24, 48} <= set(toy.project().variant("marked_v1").knobs[0].values)


def test_the_order_is_by_time_then_size_and_a_series_keeps_its_numbers():
    times = {"late": 100.0, "long": 0.0, "short": 1.0, "gemm_v10": 0.5, "gemm_v9": 200.0}
    sizes = {"late": 1, "long": 9, "short": 2, "gemm_v10": 5, "gemm_v9": 5}
    assert order_of_writing(times, sizes) == ["short", "gemm_v9", "long", "late", "gemm_v10"]


def test_a_time_in_a_docstring_is_only_text(toy):
    toy.add("v1", table(top='"""Tiles.\n\nIt took 9.7 \u03bcs once."""'))
    toy.add("v2", STRANGER)
    assert variants(toy)["v1"]["outcome"] == "untried" and "9.7" not in toy.run("history").out
    assert list(variants(toy, "--search", "9.7 \u00b5s")) == ["v1"]


def test_the_device_and_variants_last_worked_on_come_first(toy):
    past = Past(toy)
    for name in ("a", "b"):
        past.write(name, "# Base: none")
        os.utime(toy.variants / f"{name}.py", (1e9, 1e9))
    past.add("b", 10.0, device="MI355X")
    document = toy.run("history", "--json").json
    assert (document["device"], document["recent"]) == ("MI355X", ["b", "a"])
    assert list(variants(toy)) == ["b", "a"]


@pytest.mark.slow
def test_an_imported_pile_leads_what_we_ship(tmp_path):
    (tmp_path / "pile").mkdir()
    (tmp_path / "pile" / "zz_mine.py").write_text(f"#!POPCORN gpu MI355X\n{table()}")
    session = harness.Session(harness.init(tmp_path / "work").root)
    assert "H100" in session.history().device
    session.import_(tmp_path / "pile")
    found = session.history()
    assert (found.device, found.variants[0].name, found.recent) == ("MI355X", "zz_mine", ["zz_mine"])
    assert session.history(device="h100").holders


def test_an_empty_workspace_has_our_problems_and_baselines_alone(tmp_path):
    root = harness.init(tmp_path / "work", empty=True).root
    found = harness.Session(root).history()
    assert (found.problem, found.holders) == ("amd-mxfp4-mm", {})
    assert [variant.name for variant in found.variants] == ["v001_torch"]
    assert not (root / "results").exists()


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("run[grid](x,num_warps=4,fast=True)\n", ["num_warps", "fast"]),
        ('SOURCE="#define TILE 64\nconstexpr int kWarps=8;"\n', ["TILE", "kWarps"]),
        ('os.environ["QUEUES"]="2"\n', ["QUEUES"]),
        ("T={(4,512):(8,16)}\n", ["T.(4,512)", "T.(4,512)"]),
    ],
)
def test_a_constant_is_named_by_its_place(code, names):
    assert [one.name for one in constants_of(code)] == names


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text('ab1 2.,="{}[]():\n#µus', max_size=40))
def test_any_text_can_be_scanned(text):
    assert all(text[one.start :].startswith(one.text) for one in constants_of(text))
    assert pattern_of(f"x=1\n{text}") == pattern_of(f"x=250\n{text}")


def test_a_shipped_variant_never_comes_from_one_of_the_users(tmp_path):
    harness.init(tmp_path, empty=True)
    folder = tmp_path / "submissions" / "sort_v2"
    (folder / "mine.py").write_text((folder / "v001_torch.py").read_text() + "SPARE = 1\n")
    os.utime(folder / "mine.py", (1e9, 1e9))
    with harness.Session(tmp_path, "sort_v2") as session:
        bases = {variant.name: variant.base for variant in session.history().variants}
    assert bases == {"v001_torch": None, "mine": "v001_torch"}
