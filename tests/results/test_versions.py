"""A variant's measured texts all compete, until the user takes one out."""

import pytest
from toy import SETTINGS, python_kernel

from harness.results.ranking import best


def text(us, top=""):
    return python_kernel(top=f"{top}\nUS = {us}")


@pytest.fixture
def edited(toy, fake):
    """One file, edited in place and tuned each time. Gives the label of its 7 µs text."""
    (toy.problem / "harness.yml").write_text(SETTINGS + "gpus: H100\ndispatch: {n: 'len(data[0])'}\n")
    fake.outcome = lambda job: float(job.candidate.source.partition("US = ")[2].split()[0])
    for us, top in ((12, ""), (7, "# Hypothesis: fewer barriers"), (15, "")):
        toy.add("submission", text(us, top))
        last = toy.tune("--json")
    return f"submission@{last.json['shapes']['S1']['best']['version']}"


def winner(toy):
    project = toy.project()
    found = best(project.index, "Fake CPU", project.problem.shapes[0])
    return found and (found.variant.name, found.latency_us)


def test_the_best_version_is_shipped_and_said_to_be_an_earlier_one(toy, edited):
    path = toy.folder / "out.py"
    result = toy.run("assemble", "--gpu", "Fake CPU", "--no-verify", "--output", str(path))
    assert "US = 7" in path.read_text() and f"harness retire {edited}" in result.err


def test_retiring_takes_a_version_or_a_variant_out_and_can_be_undone(toy, edited):
    assert toy.run("retire", edited).status == 0 and winner(toy) == ("submission", 12)
    assert toy.run("retire", edited, "--undo").status == 0 and winner(toy) == ("submission", 7)
    assert toy.run("retire", "submission").status == 0 and winner(toy) is None


def test_a_renamed_file_keeps_its_results_and_a_deleted_one_is_out(toy, edited):
    path = (toy.variants / "submission.py").rename(toy.variants / "v2_final.py")
    assert winner(toy) == ("v2_final", 7)
    path.unlink()
    assert winner(toy) is None


def test_every_command_takes_a_version(toy, edited, kernelbot):
    assert toy.run("check", edited, "--target", "cpu").status == 0
    compared = toy.run("compare", "submission", edited, "--run", "--target", "cpu", "--shape", "S1")
    assert "faster" in compared.out
    assert toy.run("submit", edited).status == 0 and "US = 7" in kernelbot.submissions[0].source
    assert toy.run("new", "again", "--base", edited).status == 0
    assert "US = 7" in (toy.variants / "v001_again.py").read_text()
    assert "fewer barriers" in toy.run("history", edited).out
    assert "submission" in toy.run("history", "--search", "fewer barriers").out
    assert toy.run("check", "submission@ffff").status == 2


def test_a_file_outside_submissions_is_tuned_and_competes(toy, edited):
    (path := toy.root / "idea.py").write_text(text(3))
    assert toy.tune("--variant", str(path)).status == 0
    assert winner(toy) == ("idea.py", 3)


def test_the_best_of_another_device_serves_if_todays_text_is_wrong(toy, fake, edited):
    fake.outcome = lambda job: "wrong" if "US = 3" in job.candidate.source else 7.0
    toy.add("submission", text(3))
    toy.tune()
    result = toy.run("assemble", "--gpu", "H100", "--output", str(toy.folder / "out.py"), "--json").json
    chosen = [*result["shapes"].values(), *result["fallbacks"]]
    assert {f"{one['variant']}@{one['version']}" for one in chosen} == {edited}
    assert {one["evidence"] for one in result["shapes"].values()} == {"unmeasured"}


@pytest.fixture
def outside(toy, fake):
    """The only file, at 7 µs, and then edited to 15."""
    (toy.problem / "harness.yml").write_text(SETTINGS + "gpus: H100\ndispatch: {n: 'len(data[0])'}\n")
    fake.outcome = lambda job: float(job.candidate.source.partition("US = ")[2].split()[0])
    path = toy.folder / "mine.py"
    for us in (7, 15):
        path.write_text(text(us))
        toy.run("try", str(path), "--shape", "S1", "--target", "cpu")
    return path


def test_a_best_outside_the_folder_serves_another_device_and_shape(toy, outside):
    path = toy.folder / "out.py"
    assert toy.run("submit", "--dry-run", "--output", str(path)).status == 0
    assert "US = 7" in path.read_text()


def test_a_renamed_file_outside_the_folder_is_tried_against_its_own_best(toy, outside):
    moved = outside.rename(toy.folder / "moved.py")
    shape = toy.run("try", str(moved), "--shape", "S1", "--target", "cpu", "--json").json["shapes"]["S1"]
    assert (shape["verdict"], shape["against"]["latency_us"], winner(toy)[1]) == (
        "slower",
        pytest.approx(7),
        7,
    )


def test_a_renamed_file_outside_the_folder_is_tuned_with_its_own_best(toy, outside):
    moved = outside.rename(toy.folder / "moved.py")
    assert toy.tune("--variant", str(moved), "--json").json["shapes"]["S1"]["best"]["latency_us"] == 7
