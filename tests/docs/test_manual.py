"""The manual's links lead somewhere, its reference is current, and the tutorial runs as it is printed."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from fake_kernelbot import Board
from toy import REPOSITORY

from harness.problems.folder import load_problem

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def anchors(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))  # a comment is no heading
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[\w+\]\(docs/(.*?)\)", PAGES[0].read_text(encoding="utf-8"), re.MULTILINE))
    assert listed == {page.name for page in (REPOSITORY / "docs").glob("*.md")}


def test_the_reference_is_current():
    generator = runpy.run_path(str(REPOSITORY / "docs/generate.py"))
    page = generator["PAGE"].read_text(encoding="utf-8")
    emptied = re.sub(r"(?s)(<!-- generated:\w+ -->\n).*?(<!-- end -->)", r"\1\2", page)
    assert generator["generated"](emptied) == page, "run `python docs/generate.py`, and commit the page"


def test_the_example_of_a_problem_folder_loads(tmp_path):
    page = (REPOSITORY / "docs/problems.md").read_text(encoding="utf-8")
    for name, start in (("task.yml", "tests:"), ("harness.yml", "leaderboard:")):
        (tmp_path / name).write_text(re.search(rf"(?s)```yaml\n({start}.*?)```", page)[1], encoding="utf-8")
    (tmp_path / "reference.py").touch()
    problem = load_problem(tmp_path)
    assert (problem.ranking_by, problem.baseline, len(problem.shapes)) == ("geom", "v001_torch", 1)


@pytest.mark.slow
def test_the_tutorial(tmp_path, kernelbot):
    """Its `sh` blocks, in order. The `console` ones install and log in, which the fixtures have done."""
    task = yaml.safe_load((REPOSITORY / "configs/matmul_v2/task.yml").read_text())
    kernelbot.boards["matmul_v2"] = Board(task["tests"], task["benchmarks"], ranking_by="last")
    kernelbot.measure = lambda source, case: 250.0 if re.search("# S8.*USE_BUFFER=True", source) else 280.0
    script = "".join(re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text(), re.DOTALL))
    # On a CPU, the judge's flush and number of samples would use up each command's --time.
    shorten = "sed -i 's/flush_mib: .*/flush_mib: 1/; s/samples: .*/samples: 9/' configs/*/harness.yml"
    script = script.replace("cd kernels\n", f"cd kernels\n{shorten}\n")
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "HARNESS_LOCKS": str(tmp_path),
        "CUDA_VISIBLE_DEVICES": "",
    }
    done = subprocess.run(
        ["bash", "-exc", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    ranked = kernelbot.submissions[-1]
    assert (ranked.mode, float(ranked.score)) == ("leaderboard", 250e-6) and "rank 1" in done.stdout
