"""Does a confirmed figure agree with the judge's own evaluator?

Confirms a shape's best and the baseline afresh, then runs the same file under eval.py in leaderboard
mode, --repeats times in turn: where a process's tensors lie moves either figure by a percent or two.
EVALUATOR is problems/amd_202602 in a checkout of gpu-mode/reference-kernels.
"""

import argparse
import statistics
from pathlib import Path

from common import PROBLEM, ROOT
from upstream import evaluate, means_us

from harness.problems.folder import select_shapes
from harness.project import Project
from harness.results.ranking import best
from harness.results.result import Result
from harness.results.verdict import FEWEST_PAIRS
from harness.search.confirming import confirmation
from harness.targets.table import TargetOptions, open_target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("evaluator", type=Path, metavar="EVALUATOR")
    parser.add_argument("--shape", default="S2")
    parser.add_argument("--workspace", type=Path, default=ROOT)
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument(
        "--all-cases", action="store_true", help="the best must pass every test and benchmark"
    )
    args = parser.parse_args()
    project = Project.open(args.workspace, PROBLEM)
    problem, (shape,) = project.problem, select_shapes(project.problem, args.shape)
    with open_target(project, TargetOptions("cuda")) as target:
        device = target.device.name
        winner = best(project.index, device, shape)
        if winner is None:
            parser.error(f"tune {shape} on this GPU first")
        if args.all_cases:
            source = winner.variant.render(shape, winner.config).source
            for mode, cases in (("test", problem.tests), ("leaderboard", problem.shapes)):
                evaluate(args.evaluator, problem, source, mode, cases)
                print(f"{winner.variant.name} passed {len(cases)} cases in {mode} mode")
        for one in (winner, Result(project.registry.find(problem.baseline or ""), {})):
            ours, theirs = [], []
            for _ in range(args.repeats):
                jobs = [
                    confirmation(project.index, device, shape, one, round) for round in range(FEWEST_PAIRS)
                ]
                ours.append(statistics.fmean(done.latency_us or 0 for done in target.evaluate(jobs)))
                log = evaluate(args.evaluator, problem, jobs[0].candidate.source, "leaderboard", [shape])
                theirs += means_us(log)
                print(f"  confirmed {ours[-1]:.2f} µs, eval.py {theirs[-1]:.2f} µs", flush=True)
            print(
                f"{one.variant.name} on {shape.name}, {device}: {sum(ours) / sum(theirs) - 1:+.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
