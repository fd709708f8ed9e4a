"""Does every problem in a checkout of gpu-mode/reference-kernels load, and do we time it its own way?

Prints a table with a row for each folder, which needs no GPU. With --tune, it runs the starters of the
pmpp_v2 problems and of trimul through `tune` on a GPU, and then under eval.py in a process of its own.
"""

import argparse
import contextlib
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

from common import harness, scratch_workspace
from upstream import evaluate, means_us

from harness.errors import UserError
from harness.problems.folder import load_problem
from harness.project import Project
from harness.records import STARTER, Problem, Shape
from harness.worker.timing.detection import detect_timing
from harness.worker.verify.reference import Reference

TUNED = ("pmpp_v2/*/task.yml", "bioml/trimul/task.yml")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, metavar="CHECKOUT")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--only", default="", metavar="TEXT", help="folders whose path holds this")
    parser.add_argument("--shape", type=int, default=-1, metavar="INDEX", help="from 0; default: the last")
    parser.add_argument("--target", default="cuda")
    args = parser.parse_args()
    root = args.checkout.resolve() / "problems"
    tasks = [
        task for pattern in (TUNED if args.tune else ["**/task.yml"]) for task in sorted(root.glob(pattern))
    ]
    folders = {
        name: task.parent for task in tasks if args.only in (name := str(task.parent.relative_to(root)))
    }
    if args.tune:
        _heading("folder", "shape", "screened", "confirmed", "eval.py alone", "screened is off by", "took")
        for name, folder in folders.items():
            started = time.monotonic()
            _row(
                f"`{name}`", *_figures(folder, args.shape, args.target), f"{time.monotonic() - started:.0f} s"
            )
        return
    _heading("folder", "board", "ranking", "a sample of its last shape, or why it is refused")
    for name, folder in folders.items():
        with multiprocessing.get_context("fork").Pool(1) as pool:  # each has its own `reference` to import
            _row(f"`{name}`", *pool.apply(_describe, (folder,)))


def _describe(folder: Path) -> tuple[str, str, str]:
    try:
        problem = load_problem(folder)
    except UserError as error:
        return "", "", f"refused: {error.cause}"
    try:
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(None):
            tempfile.tempdir = scratch
            Reference(problem, Path(scratch, "problem"), on_cpu=True)
            timing = detect_timing(problem, problem.shapes[-1], Path(scratch)).timing
    except UserError as error:
        return problem.leaderboard, problem.ranking_by, f"loads; to run it: {error.cause.rpartition(': ')[2]}"
    flush = f"{timing.flush_mib} MiB {timing.flush}" if timing.flush_mib else "no flush"
    calls = f", {timing.batch} calls" if timing.batch > 1 else ""
    return problem.leaderboard, problem.ranking_by, f"{timing.clock}, {flush}{calls}"


def _figures(folder: Path, index: int, target: str) -> list[str]:
    with scratch_workspace() as workspace:
        project = Project.open(workspace, str(folder))
        shape = project.problem.shapes[index]
        words = "--problem", folder, "--variant", STARTER, "--shape", shape.name, "--target", target
        try:
            # So little time that the third round of confirming is skipped.
            harness(workspace, "tune", *words, "--trials", 1, "--time", "1s")
        except SystemExit as failure:
            print(failure)
        rows = Project.open(workspace, str(folder)).index.rows
        source = project.registry.find(STARTER).source
    for row in rows:
        if row.status != "ok":
            print(f"{folder.name} is {row.status} in its {row.stage}: {row.message}")
    screened, confirmed = (
        statistics.fmean([row.latency_us for row in rows if row.stage == stage and row.latency_us] or [0])
        for stage in ("screen", "confirm")
    )
    alone = _alone_us(project.problem, source, shape)
    figures = [f"{figure:.1f} µs" if figure else "failed" for figure in (screened, confirmed, alone)]
    return [shape.name, *figures, f"{screened / alone - 1:+.1%}" if screened and alone else ""]


def _alone_us(problem: Problem, source: str, shape: Shape) -> float:
    try:
        return means_us(evaluate(None, problem, source, "leaderboard", [shape]))[0]
    except SystemExit as failure:
        print(failure)
        return 0.0


def _heading(*cells: str) -> None:
    _row(*cells)
    print("|---" * len(cells) + "|")


def _row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
