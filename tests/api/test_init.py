"""`harness init`, from the checkout. `.ci/wheel` tries it from an installed copy."""

import re
from pathlib import Path

import pytest
from toy import REPOSITORY, Toy

from harness.project import Project
from harness.shipped import manual_page

VARIANT = "submissions/amd-mxfp4-mm/v001_torch.py"


def test_a_new_workspace_has_a_history_to_compare(toy: Toy) -> None:
    toy.root = toy.folder / "new folder" / "my kernels"
    made = toy.run("init", str(toy.root), "--json").json
    assert VARIANT in made["created"] and Path(made["manual"], "variants.md").is_file()
    assert not any("__pycache__" in place for place in made["created"])
    assert toy.run("compare", "v001", "v017", "--json").json["shapes"]["S2"]["change"] < 0


def test_a_second_run_adds_what_is_missing_and_overwrites_nothing(toy: Toy) -> None:
    root = toy.folder / "again"
    toy.run("init", str(root))
    link, deleted = root / "configs/harness.yml", root / "configs/amd-mxfp4-mm/task.py"
    (root / VARIANT).write_text("mine")
    link.unlink()
    link.symlink_to("nowhere")
    deleted.unlink()
    again = toy.run("init", str(root), "--json").json
    assert again["created"] == ["configs/amd-mxfp4-mm/task.py"]
    assert again["kept"] == ["configs/harness.yml", VARIANT]
    assert (root / VARIANT).read_text() == "mine" and link.is_symlink()


@pytest.mark.parametrize("shared", ["amd-mxfp4-mm/cuda/launch.cuh", "_shared/_launcher.py"])
def test_a_new_variant_is_not_built_on_an_older_text_of_a_shared_file(toy: Toy, shared: str) -> None:
    root, problem = toy.folder / "older", "amd-mxfp4-mm"
    toy.run("init", str(root))
    shipped = Project.open(root, problem).registry.find("v016")
    for path in (shipped.path, *shipped.reads):
        path.unlink()
    older = (root / "submissions" / shared).read_text() + "\nolder;\n"
    (root / "submissions" / shared).write_text(older)

    assert toy.run("init", str(root), "--json").json["created"] == [f"submissions/{problem}/v016_spans.py"]
    added = Project.open(root, problem).registry.find("v016")
    assert added.source == shipped.source and added.fingerprint == shipped.fingerprint
    again = toy.run("init", str(root), "--json").json
    assert again["created"] == [] and again["kept"] == [f"submissions/{shared}"]
    assert (root / "submissions" / shared).read_text() == older


def test_commands_are_not_turned_away_from_a_problem_of_the_users(toy: Toy) -> None:
    assert toy.run("init", str(toy.root)).status == 0
    assert "several problems" in toy.run("list").err


@pytest.mark.parametrize("blocker", ["new", "new/results"])
def test_a_file_in_the_way_is_named_before_anything_is_written(toy: Toy, blocker: str) -> None:
    (toy.folder / blocker).parent.mkdir(exist_ok=True)
    (toy.folder / blocker).touch()
    result = toy.run("init", str(toy.folder / "new"))
    assert result.status == 2 and f"{blocker}: is not a folder" in result.err
    assert not (toy.folder / "new" / "configs").exists()


def test_messages_name_manual_pages_that_an_installed_copy_has() -> None:
    for path in (REPOSITORY / "harness").rglob("*.py"):
        text = path.read_text()
        assert not re.search(r"docs/[\w-]+\.md", text), f"{path} should use manual_page"
        assert all(manual_page(name).is_file() for name in re.findall(r"manual_page\(.([\w.-]+).\)", text))
