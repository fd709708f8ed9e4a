"""`harness try`."""

import shlex
from argparse import Namespace

from harness.api.session import Session
from harness.cli.accuracy import show_accuracy
from harness.cli.arguments import Parser, add_shapes_argument, add_target_arguments, at_least, duration
from harness.cli.context import flags_for, session_of
from harness.cli.output import Cell, Output, busy_machine, change, knobs, latency, minute, text
from harness.cli.progress import Progress
from harness.cli.watch import saves
from harness.errors import UserError
from harness.search.budget import DEFAULT_SUBMISSIONS
from harness.search.try_result import TriedShape, TryResult
from harness.search.trying import DEFAULT_TRIALS
from harness.targets.table import JUDGE, TIMING_TARGETS

_STYLES = {"faster": "bold green", "first": "green", "slower": "red", "refused": "red", "failed": "bold red"}


def add_arguments(parser: Parser) -> None:
    add = parser.add
    add("variant FILE", "a path, a variant's name or V@HASH")
    add_shapes_argument(parser, "those that the board ranks")
    add("--note TEXT", "the hypothesis, which `harness history` then shows")
    add("--watch", "try it again on every save, until Ctrl-C")
    trials = f"nearby configurations to screen on each shape; default: {DEFAULT_TRIALS}"
    add("--trials N", trials, type=at_least(0))
    add("--time 1m", "limit on confirming each shape; on the judge, for all", type=duration)
    add("--force", "keep a gain even if the judge would refuse it, or it fails where the best does not")
    add_target_arguments(parser, (*TIMING_TARGETS, JUDGE))
    add = parser.section("with --target kernelbot")
    add("--max-submissions N", f"uploads; default: {DEFAULT_SUBMISSIONS}", type=at_least(0))
    parser.set_defaults(standby=True)


def run(args: Namespace, output: Output) -> int:
    progress = Progress(output, args.target, with_versions=True)
    with session_of(args, progress) as session:
        if not args.watch:
            return 1 if _try(session, args, progress, output).failure else 0
        for _ in saves(lambda: session.files(args.variant)):
            try:
                _try(session, args, progress, output)
            except UserError as error:  # the next save may mend it
                output.error(error)
            output.note(f"Watching {args.variant}; Ctrl-C stops.", "dim")
            output.heartbeat.stop()
    return 0


def _try(session: Session, args: Namespace, progress: Progress, output: Output) -> TryResult:
    with progress:
        result = session.try_(**flags_for(session.try_, args))
    output.result(result, _show)
    return result


def _show(output: Output, result: TryResult) -> None:
    output.line(f"{result.variant}@{result.version} for {result.problem} on {result.device}", "bold")
    if earlier := result.tried_before:
        why = f": {earlier.note}" if earlier.note else "."
        when = f"{minute(earlier.time)} UTC"
        output.line(
            f"This code was tried before, as {earlier.variant}@{earlier.version}, on {when}{why}", "yellow"
        )
    output.objections(result.objections)
    if failure := result.failure:
        where = " with ".join(filter(None, (failure.shape, knobs(failure.config))))
        cause = UserError(f"{failure.status} while trying {where}", failure.file, failure.line)
        output.line(str(cause), "bold red")
        output.line(failure.message)
        if failure.repeat:
            output.line(f"To repeat it: `{failure.repeat}`")
        if failure.gives_way_to_force:
            output.line("It is kept from being a best; --force keeps it all the same.")
        if not any(shape.kept for shape in result.shapes.values()):
            return
    headings = ("shape", ">best", ">this", ">floor", ">change", ">95% interval", "verdict", "from", "knobs")
    output.table(headings, [_cells(name, shape) for name, shape in result.shapes.items()])
    for name, shape in result.shapes.items():
        for warning in (shape.floor.warning if shape.floor else None, busy_machine(shape.noise)):
            if warning:
                output.line(f"{name}: {warning}", "yellow")
    show_accuracy(output, [shape.accuracy for shape in result.shapes.values() if shape.accuracy])
    kept, score = [name for name, shape in result.shapes.items() if shape.kept], result.score
    outcome = f"Kept as the best of {', '.join(kept)}." if kept else "Nothing was kept."
    if kept and score.before_us and score.after_us:
        gain = change(score.after_us / score.before_us - 1)
        outcome += f" The score goes from {latency(score.before_us)} to {latency(score.after_us)} ({gain})."
    elif score.after_us:
        outcome += f" The score is {latency(score.after_us)}."
    output.line(outcome, "bold green" if kept else "bold")
    if undecided := [
        name for name, shape in result.shapes.items() if shape.verdict == "undecided" and shape.against
    ]:
        more = "The same command adds more runs, unless the edit has no lead."
        output.line(more if output.args.target == JUDGE else _closer_look(result, undecided[0]), "dim")


def _cells(name: str, shape: TriedShape) -> list[Cell]:
    return [
        name,
        latency(shape.against.latency_us if shape.against else None),
        latency(shape.latency_us),
        latency(shape.floor.floor_us if shape.floor else None),
        "" if shape.change is None else change(shape.change),
        " to ".join(map(change, shape.interval or ())),
        text(shape.verdict, _STYLES.get(shape.verdict, "")),
        shape.basis or "",
        knobs(shape.config or {}),
    ]


def _closer_look(result: TryResult, shape: str) -> str:
    rival = result.shapes[shape].against
    assert rival
    names = "@".join(filter(None, (rival.variant, rival.version))), f"{result.variant}@{result.version}"
    return f"`harness compare {shlex.join(names)} --shape {shape} --run` looks for longer."
