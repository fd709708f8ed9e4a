import pytest
from variant_files import KERNEL, PROBLEM, S1, refusal, write

from harness.files import MAX_TEXT_BYTES, write_atomically
from harness.variants.registry import Registry
from harness.variants.scaffold import create_variant
from harness.variants.variant import NotAVariantError
from harness.workspace import Workspace


@pytest.fixture
def tmp_path(tmp_path):
    """The folder of the problem's variants."""
    (folder := tmp_path / "submissions" / PROBLEM.name).mkdir(parents=True)
    return folder


def read(folder):
    return Registry(Workspace(folder.parents[1]), PROBLEM)


def registry_of(folder, *names, **texts):
    write(folder, {f"{name}.py": text + KERNEL for name, text in (dict.fromkeys(names, "") | texts).items()})
    return read(folder)


def test_names_are_paths_in_natural_order(tmp_path):
    hidden = ("_helper", "_lib/a", ".trash/a", "folder.py/_a")
    registry = registry_of(tmp_path, "v10", "v9", "old/x copy", "7.b-c", *hidden)
    assert registry.names == ["7.b-c", "old/x copy", "v9", "v10"]
    assert Registry(Workspace(tmp_path / "absent"), PROBLEM).variants() == []


def test_bad_files_are_listed_and_the_rest_load(tmp_path):
    (tmp_path / "latin.py").write_bytes(b"\n# caf\xe9\n")
    (tmp_path / "nul.py").write_bytes(b"\n\n\0")
    (tmp_path / "huge.py").write_bytes(b"#" * (MAX_TEXT_BYTES + 1))
    (tmp_path / "link.py").symlink_to("gone")
    registry = registry_of(tmp_path, "good", broken="x = 1\n\ndef f()\n", deep="x = " + "-" * 9999 + "1")
    assert [variant.name for variant in registry.variants()] == ["good"]
    lines = {name: error.line for name, error in registry.unreadable().items()}
    assert lines == {"broken": 3, "deep": None, "huge": None, "latin": 2, "link": None, "nul": 3}
    assert "save it as UTF-8" in refusal(lambda: registry.find("latin")).cause


@pytest.mark.parametrize(
    ("text", "is_variant"),
    [
        ("raise SystemExit\ncustom_kernel = compile(f)", True),
        ("custom_kernel: Callable = f", True),
        ("if fast:\n    def custom_kernel(data): ...", True),
        ("from library import (\n    gemm as custom_kernel,\n)", True),
        ("TEMPLATE = '''\ndef custom_kernel(data): ...\n'''", False),
        (
            "def main():\n    from submission import custom_kernel\n    run(custom_kernel=custom_kernel)",
            False,
        ),
        ("def custom_kernel_2(data): ...", False),
        ("", False),
    ],
)
def test_what_is_a_variant(tmp_path, text, is_variant):
    write(tmp_path, {"a.py": text})
    errors = read(tmp_path).unreadable()
    assert [type(error) for error in errors.values()] == ([] if is_variant else [NotAVariantError])


def test_a_prefix_or_a_path_will_do(tmp_path, monkeypatch):
    tmp_path.rename(tmp_path.with_name("real"))
    tmp_path.symlink_to("real")
    registry = registry_of(tmp_path, "v1_fused", "v10_split", "v10_splitk", "old/v2")
    monkeypatch.chdir(tmp_path.parent)
    wanted = ["v1", "v10_split", "old", "v1_fused.py", "toy/old/v2.py"]
    assert [registry.resolve(one) for one in wanted] == [
        "v1_fused",
        "v10_split",
        "old/v2",
        "v1_fused",
        "old/v2",
    ]
    assert "v10_split, v10_splitk; type more" in refusal(lambda: registry.find("v10")).cause
    assert "did you mean v1_fused" in refusal(lambda: registry.find("v1_fussed")).cause
    assert registry.get("v1") is None


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("v1_fused", "v1_fused"),
        ("v1", "v1_fused"),
        ("`submissions/toy/v1_fused.py` (the best so far)", "v1_fused"),
        ("v1_fused, with wider tiles", "v1_fused"),
        ("old\\submission.py", "old/submission"),
        ("v3", "new/v3_near"),
        ("x (1)", "x (1)"),
        ("v2", None),
        ("gone/submission.py", None),
        ("none", None),
        ("", None),
    ],
)
def test_base(tmp_path, written, expected):
    others = ("v1_fused", "v10_x", "v2_a", "v2_b", "old/submission", "new/v3_near", "x (1)", "x")
    registry = registry_of(tmp_path, *others, **{"new/submission": f"# Base: {written}\n"})
    assert registry.base_of(registry.find("new/submission")) == expected


BASE = """\
#!POPCORN gpu MI355X
# Technique: old
# Hypothesis: old, and
#   wrapped
# Base: v001
# Constraint: m <= 16
from pathlib import Path
from _shared import N
SRC = Path(__file__).with_name("split.hip").read_text()
"""


def test_a_new_variant_is_its_base_with_a_new_header(tmp_path):
    write(
        tmp_path, {"split.hip": '#include "a.h"\n', "a.h": "#define A 1 // tune: 2\n", "_shared.py": "N = 1"}
    )
    registry = registry_of(tmp_path, "old/v011b", "2026-03-01/try", v009_split=BASE)
    base = registry.find("v009")
    files = create_variant(registry, "wide_tiles", base, "", "more\nwaves")
    assert files == [tmp_path / "v012_wide_tiles.py", tmp_path / "v012_wide_tiles.hip"]

    registry = read(tmp_path)
    new = registry.find("v012")
    assert new.header.directives == {"gpu": "MI355X", "leaderboard": "toy-board"}
    assert [(field.key, field.value) for field in new.header.fields] == [
        ("Technique", "wide tiles"),
        ("Hypothesis", "more waves"),
        ("Base", "v009_split"),
        ("Constraint", "m <= 16"),
    ]
    assert registry.base_of(new) == "v009_split"
    assert new.code(S1, {}) == base.code(S1, {})

    files[1].write_text("int changed;\n")
    registry = read(tmp_path)
    assert registry.find("v009").code(S1, {}) == base.code(S1, {}) != registry.find("v012").code(S1, {})


def test_several_kernel_files_are_each_copied(tmp_path):
    write(tmp_path, {"a.cu": "int a;", "k/b.cpp": "int b;"})
    reads = (
        'A = Path(__file__).with_suffix(".cu").read_text()\n'
        'B = (Path(__file__).parent / "k/b.cpp").read_text()'
    )
    registry = registry_of(tmp_path, a=reads)
    files = create_variant(registry, "v7_b.py", registry.find("a"), "t", "")
    assert files == [tmp_path / name for name in ("v001_b.py", "v001_b.cu", "k/v001_b_b.cpp")]
    assert set(read(tmp_path).find("v001").reads) == set(files[1:])


def test_a_new_variant_overwrites_nothing(tmp_path):
    registry = registry_of(tmp_path, "v1")
    base = registry.find("v1")
    assert "use letters" in refusal(lambda: create_variant(registry, "../x", base, "", "")).cause
    write(tmp_path, {"v002_x.py": "mine"})
    assert "already exists" in refusal(lambda: create_variant(registry, "x", base, "", "")).cause
    assert (tmp_path / "v002_x.py").read_text() == "mine"


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "taken").mkdir()
    assert "cannot be written" in refusal(lambda: write_atomically(tmp_path / "taken", b"x")).cause
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]
