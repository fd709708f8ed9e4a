"""`harness tune --target kernelbot`: showing the plan, and asking before quota is spent."""

from argparse import Namespace
from functools import partial

from harness.cli.output import Output, counted
from harness.cli.progress import Progress
from harness.cli.prompt import confirm
from harness.project import Project
from harness.remote.batching import ShapeSearch
from harness.remote.plan import Plan, Remote
from harness.remote.tuner import tune_remotely
from harness.search.tuning import Search, Tuning


def tune_on_judge(args: Namespace, output: Output, project: Project, search: Search) -> Tuning:
    progress = Progress(output)  # never live: news comes minutes apart, and all of it is worth keeping
    remote = Remote(args.gpu, args.max_submissions, args.force)
    return tune_remotely(project, search, remote, progress, partial(_approve, args, output))


def _approve(args: Namespace, output: Output, plan: Plan) -> bool:
    uploads = f"{counted(plan.most_submissions, 'submission')} in benchmark mode"
    where = f"to {plan.leaderboard} on {plan.destination.gpu}"
    what = f"up to {uploads} {where}, one at a time" if plan.most_submissions else f"no submission {where}"
    output.note(f"Plan: {what}.", "bold")
    for shape_search in plan.searches:
        role = "tuning" if shape_search.shape.key in plan.chosen else "riding along"
        names = ", ".join(one.name for one in shape_search.variants)
        output.note(f"  {shape_search.shape}, {role}: {names}{_progress(shape_search)}", "")
    return args.yes or not plan.most_submissions or confirm(output, f"Spend up to {uploads}?")


def _progress(shape_search: ShapeSearch) -> str:
    if not (measured := shape_search.screening().resumed):
        return ""
    rest = ", and the space is exhausted" if shape_search.has_tried_everything() else ""
    return f"; {counted(measured, 'trial')} from earlier runs{rest}"
