"""A new user's first commands, run from an installed copy, whose `harness` program is the argument.

`.ci/wheel` runs this. The environment is not activated, and the judge is the fake one.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml
from fake_kernelbot import CLI_ID, Board, FakeKernelBot

REPOSITORY = Path(__file__).resolve().parents[2]
PROBLEM = "amd-mxfp4-mm"


def files_under(folder: Path) -> set[Path]:
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths if not path.name.startswith(".")}


def first_day(program: str, home: Path, judge: FakeKernelBot) -> None:
    workspace = home / "my kernels"
    workspace.mkdir()
    (home / ".popcorn.yaml").write_text(f"cli_id: {CLI_ID}\n")
    folders = os.environ["PATH"].split(os.pathsep)
    environment = {
        "PATH": os.pathsep.join(one for one in folders if not Path(one).with_name("pyvenv.cfg").exists()),
        "HOME": str(home),
        "POPCORN_API_URL": judge.url,
        "OMP_WAIT_POLICY": "passive",  # or torch's threads spin while CI's type check has one of the cores
        **{name: os.environ[name] for name in ("CXX", "LD_LIBRARY_PATH") if name in os.environ},
    }

    def harness(*words: str) -> Any:
        print("harness", *words, flush=True)
        done = subprocess.run(
            [program, *words, "--json"], cwd=workspace, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
        return json.loads(done.stdout)

    manual = Path(harness("init", ".")["manual"])
    package = manual.parents[1]
    assert not package.is_relative_to(REPOSITORY), "the checkout was used, not the installed copy"
    copies = {"harness": package, "docs": manual}
    copies |= {name: workspace / name for name in ("configs", "submissions", "results")}
    for name, copy in copies.items():
        missing = files_under(REPOSITORY / name) - files_under(copy)
        assert not missing, f"the installed copy lacks these of {name}/: {sorted(map(str, missing))}"

    assert harness("compare", "v001", "v017")["shapes"]["S2"]["change"] < 0
    harness("report")
    settings = workspace / "configs" / PROBLEM / "harness.yml"
    shortened = yaml.safe_load(settings.read_text())
    shortened["timing"]["samples"] = 3  # on a CPU, confirming with the judge's 100 takes a minute
    settings.write_text(yaml.safe_dump(shortened))
    harness("tune", "--shape", "S2", "--trials", "2")
    assert harness("submit", "--dry-run")["passed"] and not judge.requests

    task = yaml.safe_load((workspace / "configs" / PROBLEM / "task.yml").read_text())
    judge.boards[PROBLEM] = Board(task["tests"], task["benchmarks"])
    assert harness("submit")["passed"]
    assert [(one.board, one.gpu) for one in judge.submissions] == [(PROBLEM, "MI355X")]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(FakeKernelBot()) as fake:
        first_day(sys.argv[1], Path(folder), fake)
