"""`harness tune`, which is also `python tune.py`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext

from harness.cli.arguments import add_target_arguments, at_least, duration
from harness.cli.context import session_of
from harness.cli.output import Output, busy_machine, change, counted, knobs, latency, text, versioned
from harness.cli.progress import Progress
from harness.errors import Interrupted
from harness.floors.headroom import summary
from harness.results.result import Result
from harness.search.budget import DEFAULT_SUBMISSIONS
from harness.search.study import SAMPLERS
from harness.search.tuning import ShapeResult, Tuning
from harness.targets.table import JUDGE, TIMING_TARGETS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--shape", action="append", metavar="S2,S5|all", help="default: those that count towards the score")
    add(
        "--variant",
        action="append",
        default=[],
        metavar="V",
        help="a name or the path of any file; may repeat; default: all that can run here",
    )
    add("--discover", action="store_true", help="find the variant's knobs, and tune a marked copy of it")
    add("--trials", type=at_least(0), metavar="N", help="new trials for each shape; 0 only confirms")
    add(
        "--time",
        type=duration,
        metavar="5m",
        help="time for each shape; default: 2m, unless --trials is given",
    )
    add("--sampler", choices=SAMPLERS, default="auto", help="how configurations are chosen")
    add("--seed", type=at_least(0), default=0, metavar="N", help="of the sampler")
    add_target_arguments(parser, (*TIMING_TARGETS, JUDGE))
    add = parser.add_argument_group("with --target kernelbot").add_argument
    add(
        "--max-submissions",
        type=at_least(0),
        metavar="N",
        help=f"accepted uploads; default: --trials, or else {DEFAULT_SUBMISSIONS}",
    )
    add("--force", action="store_true", help="send trials even if a local check objects")


def run(args: Namespace, output: Output) -> int:
    flags = {
        name: getattr(args, name)
        for name in ("discover", "sampler", "seed", "gpu", "max_submissions", "force", "yes")
    }
    progress = Progress(output)
    try:
        # The judge's news comes minutes apart, and all of it is worth keeping on the screen.
        with nullcontext() if args.target == JUDGE else progress, session_of(args, progress) as session:
            result = session.tune(args.variant, args.shape, args.trials, args.time, **flags)
    except Interrupted as interruption:
        result = interruption.result
    tuning = result.detail
    if output.as_json:
        output.json(result.to_json())
    else:
        for shape in tuning.shapes:
            _show(output, tuning, shape)
        if lines := summary(tuning.floors):
            output.line("\n".join(["", *lines]))
    if tuning.error:
        output.note(f"error: {tuning.error}", "red")
    if tuning.interrupted:
        output.note("interrupted; every finished trial is saved, and the same command resumes")
        return 130
    return 0 if tuning.succeeded else 1


def _figure(result: Result) -> str:
    return latency(result.latency_us, result.error_us)


def _gain(best: Result, result: ShapeResult) -> str:
    name, gain = best.variant.name, result.gain
    if result.as_written is None:
        return f"{name} as written has no confirmed figure on this shape, so no gain can be stated."
    if best is result.as_written:
        return f"No gain: no other setting was shown to be faster than {name} as written."
    written = f"{name} as written, at {_figure(result.as_written)}"
    if best.variant.version:
        written = f"today's {written}"
    if gain is None:
        return f"No gain was shown over {written}."
    size = f"{change(gain.change)} in time; 95% interval {' to '.join(map(change, gain.interval))}"
    if gain.verdict == "faster":
        return (
            f"{'An earlier version is faster' if best.variant.version else 'Faster'} than {written}: {size}."
        )
    return f"No gain was shown over {written}: {size}."


def _show(output: Output, tuning: Tuning, result: ShapeResult) -> None:
    output.line()
    output.line(f"{result.shape} on {tuning.device.name}", "bold")
    if result.best and result.confirmed and (result.best.config or result.best.variant.version):
        output.line(_gain(result.best, result), "bold")
    output.line(_tally(result) if result.served else "No variant serves it.")
    floor = tuning.floors.get(result.shape.name)
    if shown := result.confirmed or result.screened:
        rows = []
        for one in shown:
            speedup = result.speedup(one)
            cells = (
                _figure(one) + " (below the floor)" * bool(floor and floor.is_far_above(one.latency_us)),
                f"{speedup:.2f}×" if speedup else "",
                f"{one.evidence}, {counted(len(one.rows), 'round')}" if result.confirmed else one.evidence,
                one.variant.label
                + " (as written)" * (one.is_as_written and bool(one.config) and not one.variant.version),
            )
            rows.append(
                [text(cell, "green" if one is result.best else "") for cell in (*cells, knobs(one.config))]
            )
        output.table((">latency", ">speed-up", "evidence", "variant", "knobs"), rows)
    if result.best:
        speedup = result.speedup(result.best)
        baseline = result.baseline.variant.name if result.baseline else ""
        against = f", {speedup:.2f}× the speed of {baseline}" if speedup else ""
        output.line(
            f"Best: {versioned(result.best.variant.name, result.best.variant.version)} "
            f"at {_figure(result.best)}{against}",
            "bold green",
        )
        for remark in _remarks(result.best, result):
            output.line(remark, "yellow")
    elif (tuning.interrupted or tuning.error) and result.screened:
        leader = result.screened[0]
        output.line(
            f"Best so far, not confirmed: {leader.variant.name} at {latency(leader.latency_us)}", "yellow"
        )
    elif result.served and not tuning.interrupted:
        output.line("Nothing was verified.", "bold red")
        if result.failure:
            output.line(f"{result.failure.variant}: {result.failure.status}: {result.failure.message}")
    if floor:
        distance = f"; the shape's best takes {floor.ratio:.2f}× that" if floor.ratio else ""
        output.line(f"Floor: {latency(floor.floor_us)}, bound by {floor.bound}{distance}")
        if floor.far_below:
            output.line(floor.warning, "bold red")
    for label, figures in tuning.problem.published_us.items():
        if result.shape.name in figures:
            output.line(f"Published: {label}, {latency(figures[result.shape.name])}", "dim")


def _remarks(best: Result, result: ShapeResult) -> Iterator[str]:
    overall = result.shapes_best
    if overall and overall.variant.name != best.variant.name:
        yield (
            f"That is among the chosen variants. The best of {result.shape.name} is {overall.variant.label} "
            f"at {_figure(overall)}, since none of them was shown to be faster."
        )
    elif result.confirmed and result.confirmed[0] is not best:
        yield "A lower figure above was not shown to be really faster."
    if result.cut_short:
        yield "Time ran out with the order still open. `--trials 0` confirms again, without searching."
    if remark := busy_machine(result.noise):
        yield remark


def _tally(result: ShapeResult) -> str:
    statuses = Counter(row.status for row in result.trials)
    tally = counted(len(result.trials), "new trial")
    if result.trials:
        outcomes = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        tally += f" ({outcomes}) in {result.screening_s:.0f} s"
    if result.resumed:
        tally += f", and {result.resumed:,} from earlier runs"
    return f"{tally}.{' The space is exhausted.' if result.exhausted else ''}"
