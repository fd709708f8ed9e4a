"""A workspace with a tiny problem, `2 * x + y`, and a user's ways of working in it."""

import io
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent, indent
from typing import Any
from unittest import mock

import pandas as pd

from harness.cli import main
from harness.project import Project

REPOSITORY = Path(__file__).parents[2]

TASK = """\
files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}
tests:
  - {n: 512, seed: 1}
  - {n: 1001, seed: 2}
benchmarks:
  - {n: 1024, seed: 3}
  - {n: 4096, seed: 4}
"""
SETTINGS = "timing: {flush_mib: 1, samples: 9}\n"
THREE_ROUNDS = (
    f"import runpy; runpy.run_path({str(Path(__file__).with_name('three_rounds.py'))!r})"
    "['three_rounds_a_search']().start()"
)
REFERENCE = """\
import torch


def generate_input(n, seed):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y = torch.randn(2, n, generator=torch.Generator().manual_seed(seed))
    return x.clone().to(device), y.clone().to(device)


def ref_kernel(data):
    return 2 * data[0] + data[1]


def check_implementation(data, output):
    return torch.allclose(output, ref_kernel(data), atol=1e-5), "mismatch"
"""


def python_kernel(body: str = "return 2 * x + y", top: str = "") -> str:
    """A variant whose `custom_kernel` has this body, with `top` (headers, knobs, state) above it."""
    return (
        f"{dedent(top).strip()}\nimport os, threading, time\nimport torch\n\n\n"
        f"def custom_kernel(data):\n    x, y = data[:2]\n{indent(dedent(body).strip(), '    ')}\n"
    )


def cpp_kernel(statement: str = "out[i] = 2 * x[i] + y[i];", top: str = "") -> str:
    """A variant built by `load_inline`, without headers. `top` is C++, and may hold knobs."""
    return f'''\
import ctypes
import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
{dedent(top).strip()}
extern "C" void launch(const float* x, const float* y, float* out, int n) {{
  for (int i = 0; i < n; i++) {{ {statement} }}
}}
"""
LIBRARY = ctypes.CDLL(load_inline("toy", SOURCE, no_implicit_headers=True, is_python_module=False))


def custom_kernel(data):
    out = torch.empty_like(data[0])
    LIBRARY.launch(*(ctypes.c_void_p(one.data_ptr()) for one in (*data, out)), out.numel())
    return out
'''


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        """Fails unless stdout is exactly one document."""
        return json.loads(self.out)


@dataclass(frozen=True)
class Machine:
    process: subprocess.Popen[str]
    scheduler: str


class Toy:
    tuner = ("-m", "harness")  # how `start` runs `tune`

    def __init__(self, folder: Path) -> None:
        self.folder, self.root = folder, folder / "my workspace"
        self.problem, self.variants = self.root / "configs" / "toy", self.root / "submissions" / "toy"
        for path in (self.problem, self.variants, folder / "locks"):
            path.mkdir(parents=True)
        for name, text in {"task.yml": TASK, "harness.yml": SETTINGS, "reference.py": REFERENCE}.items():
            (self.problem / name).write_text(text)
        self.env = {"HARNESS_LOCKS": str(folder / "locks"), "HARNESS_CACHE": str(folder / "build cache")}

    def add(self, name: str, text: str) -> Path:
        path = self.variants / f"{name}.py"
        path.write_text(text)
        return path

    def wrap_compiler(self, before: str = "") -> None:
        """Points CXX at a script that logs each compile, and runs this shell command ahead of it."""
        log, script = self.folder / "compiles", self.folder / "g++"
        log.touch()
        note = f"""echo "$*" >> '{log}'"""
        script.write_text(f'#!/bin/sh\ncase " $* " in *" -c "*) {note}\n{before}\nesac\nexec c++ "$@"\n')
        script.chmod(0o755)
        self.env["CXX"] = str(script)

    def compiles(self) -> list[str]:
        """The command lines that `wrap_compiler` has seen."""
        return (self.folder / "compiles").read_text().splitlines()

    def run(self, *words: str) -> Result:
        """`harness WORDS...`, in this process."""
        out, err = io.StringIO(), io.StringIO()
        with mock.patch.dict(os.environ, self.env), redirect_stdout(out), redirect_stderr(err):
            status = main([*words, "--workspace", str(self.root)])
        return Result(status, out.getvalue(), err.getvalue())

    def tune(self, *words: str, shape: str = "S1", target: str = "cpu") -> Result:
        return self.run("tune", "--shape", shape, "--target", target, "--jobs", "1", *words)

    def start(self, *words: str, **options: Any) -> subprocess.Popen[str]:
        """`harness WORDS...`, in a process and a session of its own."""
        search_path = filter(None, (str(REPOSITORY), os.environ.get("PYTHONPATH")))
        return subprocess.Popen(
            [sys.executable, *(self.tuner if words[0] == "tune" else ("-m", "harness")), *words],
            cwd=self.root,
            env={**os.environ, **self.env, "PYTHONPATH": os.pathsep.join(search_path)},
            text=True,
            start_new_session=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    @contextmanager
    def machine(self, name: str, *words: str) -> Iterator["Machine"]:
        """`harness cluster WORDS...`, ready for a driver. Its own lock makes it like another machine."""
        (locks := self.folder / "locks" / name).mkdir(exist_ok=True)
        usual = ("--target", "cpu", "--port", "0", "--jobs", "1", "--name", name, "--json")
        with mock.patch.dict(self.env, HARNESS_LOCKS=str(locks)):
            process = self.start("cluster", *usual, *words, stderr=None)
        with process:
            try:
                assert process.stdout
                yield Machine(process, json.loads(process.stdout.readline())["scheduler"])
            finally:
                process.terminate()

    def rows(self, **equal_to: object) -> pd.DataFrame:
        """Oldest first: `rows(variant="plain", stage="screen")`."""
        rows = pd.read_parquet(self.root / "results" / "trials").sort_values("time")
        for column, value in equal_to.items():
            rows = rows[rows[column] == value]
        return rows

    def project(self) -> Project:
        """As a new command would find it."""
        return Project.open(self.root, None)


def finish(process: subprocess.Popen[str]) -> Result:
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    return Result(process.returncode, out, err)
