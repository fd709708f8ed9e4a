"""Is the assembled file as good as its parts, under the judge's own evaluator?

Runs KernelGuard on it, builds it from cold, and runs eval.py in test mode. Then, in leaderboard mode,
it takes turns with each shape's winner alone, --repeats times: where a process's tensors lie moves a
figure by a percent or two, so further turns go only to shapes that are still more than 2% behind.
One turn takes over two minutes, since every sample waits for the judge's flush of 62.5 GiB.
With --repeats 0, only the assembled file runs in leaderboard mode.
EVALUATOR is problems/amd_202602 in a checkout of gpu-mode/reference-kernels.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import PROBLEM, ROOT
from upstream import evaluate, means_us

from harness.assemble.assembly import assemble
from harness.project import Project
from harness.records import Problem, Shape, digest

MOST_BEHIND = 0.02
LONGEST_BUILD_S = 60.0


def passes_kernelguard(source: str, folder: Path) -> bool:
    command = [sys.executable, "-m", "kernelguard", "--api-mode"]
    said = subprocess.run(command, input=source, cwd=folder, capture_output=True, text=True, check=True)
    return not json.loads(said.stdout.splitlines()[-1])["should_filter"]


def builds_of(source: str, scratch: Path) -> dict[str, str]:
    """A build folder for each file, or two configurations of one variant would rebuild each other."""
    return {"TORCH_EXTENSIONS_DIR": str(scratch / digest(source) / "builds")}


def build(problem: Problem, source: str, scratch: Path) -> float:
    """Seconds for `python submission.py`, which is the judge's first step."""
    (folder := scratch / digest(source)).mkdir()
    for name, text in {**problem.files, "submission.py": source}.items():
        (folder / name).write_text(text, encoding="utf-8")
    started, settings = time.monotonic(), os.environ | builds_of(source, scratch)
    subprocess.run([sys.executable, "submission.py"], cwd=folder, env=settings, check=True)
    return time.monotonic() - started


def main(args: argparse.Namespace, scratch: Path) -> bool:
    # ninja is installed beside python, which is not on PATH unless the environment was activated.
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    project = Project.open(args.workspace, PROBLEM)
    problem, assembly = project.problem, assemble(project, args.gpu)
    winners: dict[str, list[Shape]] = defaultdict(list)  # by source
    for origin in assembly.origins:
        print(origin)
        winners[origin.result.variant.render(origin.shape, origin.result.config).source].append(origin.shape)

    guarded = passes_kernelguard(assembly.source, scratch)
    print(f"KernelGuard: {'passed' if guarded else 'REFUSED'}", flush=True)
    cold_s = build(problem, assembly.source, scratch)
    print(f"cold build, with torch's import: {cold_s:.1f} s", flush=True)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda source: build(problem, source, scratch), winners.keys() - {assembly.source}))

    def run(source: str, mode: str, cases: list[Shape]) -> dict[str, str]:
        os.environ.update(builds_of(source, scratch))
        return evaluate(args.evaluator, problem, source, mode, cases)

    run(assembly.source, "test", list(problem.tests))
    print(f"eval.py: passed {len(problem.tests)} tests, which are served thus:")
    print(assembly.source.partition("def custom_kernel")[2].partition("\n\n")[0])
    print(f"shapes whose kernels no test reaches: {', '.join(assembly.untested) or 'none'}", flush=True)
    whole: dict[str, list[float]] = defaultdict(list)
    alone: dict[str, list[float]] = defaultdict(list)

    def gap(shape: Shape) -> float:
        return statistics.fmean(whole[shape.name]) / statistics.fmean(alone[shape.name]) - 1

    unsettled = list(problem.shapes)
    if not args.repeats:
        figures_us = means_us(run(assembly.source, "leaderboard", unsettled))
        print("eval.py passed in leaderboard mode, with µs:", *(f"{one:.2f}" for one in figures_us))
        return guarded and cold_s < LONGEST_BUILD_S
    for turn in range(1, args.repeats + 1):
        for source, shapes, figures in (
            (assembly.source, unsettled, whole),
            *((source, shapes, alone) for source, shapes in winners.items()),
        ):
            if cases := [shape for shape in shapes if shape in unsettled]:
                for shape, mean_us in zip(cases, means_us(run(source, "leaderboard", cases)), strict=True):
                    figures[shape.name].append(mean_us)
                    which = "assembled" if figures is whole else "alone"
                    print(
                        f"eval.py, leaderboard mode: {shape.name} {which} passed, {mean_us:.2f} µs",
                        flush=True,
                    )
        for shape in unsettled:
            means = (statistics.fmean(figures[shape.name]) for figures in (whole, alone))
            print(
                f"{shape.name}, over {turn} turns:",
                "assembled {:.2f} µs, alone {:.2f} µs:".format(*means),
                f"{gap(shape):+.1%}",
                flush=True,
            )
        if not (unsettled := [shape for shape in unsettled if gap(shape) > MOST_BEHIND]):
            break
    print(f"more than {MOST_BEHIND:.0%} behind: {', '.join(shape.name for shape in unsettled) or 'none'}")
    return guarded and cold_s < LONGEST_BUILD_S and not unsettled


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("evaluator", type=Path, metavar="EVALUATOR")
    parser.add_argument("--gpu", default="H100")
    parser.add_argument("--workspace", type=Path, default=ROOT)
    parser.add_argument("--repeats", type=int, default=3, choices=range(10))
    with tempfile.TemporaryDirectory() as name:
        sys.exit(0 if main(parser.parse_args(), Path(name)) else 1)
