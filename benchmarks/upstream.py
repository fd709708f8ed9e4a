"""Running a file under the judge's own evaluator, in a process of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from harness.kernelbot.log import case_results, cases_text, parse_log
from harness.records import Problem, Shape


def evaluate(
    evaluator: Path | None, problem: Problem, source: str, mode: str, cases: Sequence[Shape]
) -> dict[str, str]:
    """Its log. `evaluator` holds eval.py and utils.py, if the problem lacks them. Exits on failure."""
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile("w+") as log:
        folder = Path(name)
        for file, text in {**problem.files, "submission.py": source, "cases.txt": cases_text(cases)}.items():
            (folder / file).write_text(text, encoding="utf-8")
        if evaluator:
            for file in ("eval.py", "utils.py"):
                shutil.copy(evaluator / file, folder)
        # The judge's card has room for two of its flushes. On 80 GB, the one must never be split.
        settings = {"POPCORN_FD": str(log.fileno()), "PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:1024"}
        command = [sys.executable, "eval.py", mode, "cases.txt"]
        subprocess.run(command, cwd=folder, env=os.environ | settings, pass_fds=[log.fileno()], check=False)
        log.seek(0)
        result = parse_log(log.read())
    if result.get("check") != "pass":
        sys.exit(f"eval.py failed in {mode} mode: {result}")
    return result


def means_us(result: dict[str, str]) -> list[float]:
    """Of a run that passed, so that every case has one."""
    return [cast(float, case.mean_us) for case in case_results(result, "benchmark")]
