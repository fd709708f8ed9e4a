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
    assert "US_S1 = 7" in path.read_text() and f"harness retire {edited}" in result.err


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
