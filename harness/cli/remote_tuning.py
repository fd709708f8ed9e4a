"""`harness tune --target kernelbot`: showing the plan, and asking before quota is spent."""

from argparse import Namespace
from functools import partial

from harness.cli.output import Output, counted
from harness.cli.progress import Progress
from harness.cli.prompt import confirm
from harness.workflows.project import Project
from harness.workflows.remote_plan import Plan, Remote
from harness.workflows.remote_tune import tune_remotely
from harness.workflows.tune import Search, Tuning


def tune_on_judge(args: Namespace, output: Output, project: Project, search: Search) -> Tuning:
    progress = Progress(output)  # never live: news comes minutes apart, and all of it is worth keeping
    remote = Remote(args.gpu, args.max_submissions)
    return tune_remotely(project, search, remote, progress, partial(_approve, args, output))


def _approve(args: Namespace, output: Output, plan: Plan) -> bool:
    uploads = f"{counted(plan.most_submissions, 'submission')} in benchmark mode"
    output.note(
        f"Plan: up to {uploads} to {plan.leaderboard} on {plan.destination.gpu}, one at a time.", "bold"
    )
    for lane in plan.lanes:
        role = "tuning" if lane.shape.key in plan.chosen else "riding along"
        output.note(f"  {lane.shape}, {role}: {', '.join(one.name for one in lane.variants)}", "")
    return args.yes or confirm(output, f"Spend up to {uploads}?")
