"""How far does `harness check --gpu` get with other people's files, unedited and without a card?

Takes a seeded sample of the submissions in FOLDERs that hold a HIP, CUDA or Triton kernel. Each is checked on
its board's first benchmark, and on the others if that one did not reach its kernels. At least 85% must be
compiled, and 60% of those with a HIP kernel must get `ok`, `wrong` or a fault. Read every block that it
prints: none may be false. Set HARNESS_AITER first. The files run with your privileges, so use a sandbox.
"""

import argparse
import random
import re
import shutil
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from common import ROOT
from real_files import folders_by_board, problem_in, submissions

import harness
from harness.checking.check import CheckedCase
from harness.errors import UserError
from harness.files import read_text

VERDICTS, BLOCKS = ("ok", "wrong", "runtime_error"), ("compile_error", "wrong", "runtime_error")


def folder_for(path: Path, board: str, boards: Mapping[str, Path]) -> Path:
    """By the file's directive, or else by a folder above it that is named after a board."""
    for name in (one for word in (board, *reversed(path.parent.parts)) for one in (word, f"amd-{word}")):
        if name in boards:
            return built_in if (built_in := ROOT / "configs" / name).is_dir() else boards[name]
    raise UserError("its board is not named, or is not one that the harness can load")


def has_hip(text: str) -> bool:
    return "__global__" in text and bool(re.search(r"\bhip|gfx9", text))


def check(workspace: Path, path: Path, folder: Path) -> tuple[list[CheckedCase], float]:
    """Its cases, and the seconds that the first took."""
    text, problem = read_text(path), problem_in(folder)
    named = re.findall(r"#!POPCORN gpus? +(\w+)", text)
    gpu = next(iter(named), "H100" if "H100" in problem.gpus else problem.gpus[0])
    with harness.Session(workspace, str(folder)) as session:
        started = time.monotonic()
        (first,) = session.check(path, "S1", gpu=gpu).cases
        seconds = time.monotonic() - started
        if first.status in (*VERDICTS, *BLOCKS) or (first.kernels and not has_hip(text)):
            return [first], seconds
        return [first, *session.check(path, [one.name for one in problem.shapes[1:]], gpu=gpu).cases], seconds


def main(args: argparse.Namespace, workspace: Path) -> bool:
    shutil.copytree(ROOT / "configs", workspace / "configs")
    (workspace / "submissions").mkdir()
    files = [one for folder in args.folders for one in submissions(folder)]
    with_kernels = [one for one in files if re.search(r"__global__|triton\.jit", read_text(one[0]))]
    sample = random.Random(args.seed).sample(with_kernels, min(args.count, len(with_kernels)))
    print(f"{len(sample)} of the {len(with_kernels)} files that have a kernel")
    boards, tally, times = folders_by_board(args.problems), Counter[str](), []
    for path, board in sample:
        tally["with HIP"] += (is_hip := has_hip(read_text(path)))
        try:
            cases, seconds = check(workspace, path, folder_for(path, board, boards))
        except UserError as error:
            tally["refused"] += 1
            print(f"refused {path}: {error}", flush=True)
            continue
        times.append(seconds)
        telling = min(cases, key=lambda one: (*BLOCKS, "ok", "compiled", "not_emulated").index(one.status))
        tally[telling.status] += 1
        tally["any compiled"] += any(one.kernels or one.status == "compile_error" for one in cases)
        tally["HIP with a verdict"] += is_hip and telling.status in VERDICTS
        said = telling.message if telling.status in BLOCKS else telling.message.partition("\n")[0][:200]
        print(
            f"{telling.status} on {telling.case}{', HIP' * is_hip}, {seconds:.0f} s, {path}: {said}",
            flush=True,
        )
    print(", ".join(f"{name}: {count}" for name, count in tally.most_common()))
    print(f"The first shape takes {statistics.median(times):.1f} s (median), and at most {max(times):.0f} s.")
    return (
        tally["any compiled"] >= 0.85 * len(sample) and tally["HIP with a verdict"] >= 0.6 * tally["with HIP"]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--problems", type=Path, required=True, help="gpu-mode/reference-kernels")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        raise SystemExit(0 if main(parser.parse_args(), Path(scratch)) else 1)
