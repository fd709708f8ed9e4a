"""Does a confirmed figure agree with the judge's own evaluator?

Confirms a shape's best and the baseline afresh, then runs the same two files under eval.py in
leaderboard mode. The best must also pass in test mode. EVALUATOR is problems/amd_202602 in a
checkout of gpu-mode/reference-kernels.
"""

import argparse
import statistics
from pathlib import Path

from common import PROBLEM, ROOT
from upstream import evaluate, means_us

from harness.history.best import Standing, best
from harness.problems.folder import select_shapes
from harness.search.confirming import ROUNDS, confirmation
from harness.workflows.project import Project
from harness.workflows.running import Where, open_target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("evaluator", type=Path, metavar="EVALUATOR")
    parser.add_argument("--shape", default="S2")
    parser.add_argument("--workspace", type=Path, default=ROOT)
    parser.add_argument(
        "--all-cases", action="store_true", help="the best must also pass every other benchmark"
    )
    args = parser.parse_args()
    project = Project.open(args.workspace, PROBLEM)
    problem, (shape,) = project.problem, select_shapes(project.problem, args.shape)
    with open_target(project, Where("cuda")) as target:
        device = target.device.name
        winner = best(project.ledger, device, shape)
        if winner is None:
            parser.error(f"tune {shape} on this GPU first")
        baseline = Standing(project.registry.find(problem.baseline or ""), {})
        jobs = [confirmation(project.ledger, device, shape, one) for one in (winner, baseline) * ROUNDS]
        measurements = list(target.evaluate(jobs))
    for job in jobs[:2]:
        own = [one for one in measurements if one.job.candidate == job.candidate]
        ours = statistics.fmean(sample for one in own for sample in one.samples_us)
        is_best = job is jobs[0]
        cases = list(problem.shapes) if is_best and args.all_cases else [shape]
        if is_best:
            evaluate(args.evaluator, problem, job.candidate.source, "test", problem.tests)
        result = evaluate(args.evaluator, problem, job.candidate.source, "leaderboard", cases)
        theirs = means_us(result)[cases.index(shape)]
        print(
            f"{job.candidate.variant} on {shape.name}, {device}, {own[0].protocol}: "
            f"passed {len(cases)} ranked cases; "
            f"confirmed {ours:.2f} µs, eval.py {theirs:.2f} µs, {ours / theirs - 1:+.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
