"""`harness tune`, which is also `python tune.py`."""

import math
from argparse import Namespace
from collections.abc import Iterator

from harness.cli.accuracy import show_accuracy
from harness.cli.arguments import Parser, add_shapes_argument, add_target_arguments, at_least, duration
from harness.cli.context import call
from harness.cli.output import Output, busy_machine, change, counted, knobs, latency, text, versioned
from harness.floors.headroom import summary
from harness.search.budget import DEFAULT_SUBMISSIONS
from harness.search.sampler.study import SAMPLERS
from harness.search.tuning import Measured, TunedShape, TuneResult
from harness.targets.table import JUDGE, TIMING_TARGETS


def add_arguments(parser: Parser) -> None:
    add = parser.add
    add_shapes_argument(parser, "those that count towards the score")
    variants = "a name or the path of any file; may repeat; default: all that can run here"
    add("--variant V", variants, action="append")
    add("--discover", "find the variant's knobs, and tune a marked copy of it")
    add("--trials N", "new trials for each shape; 0 only confirms", type=at_least(0))
    add("--time 5m", "time for each shape; default: 2m, unless --trials is given", type=duration)
    add("--sampler", "how configurations are chosen", choices=SAMPLERS)
    add("--seed N", "of the sampler", type=at_least(0))
    add_target_arguments(parser, (*TIMING_TARGETS, JUDGE))
    add = parser.section("with --target kernelbot")
    uploads = f"accepted uploads; default: --trials, or else {DEFAULT_SUBMISSIONS}"
    add("--max-submissions N", uploads, type=at_least(0))
    add("--force", "send trials even if a local check objects")


def run(args: Namespace, output: Output) -> int:
    result: TuneResult = call(args, output)
    output.result(result, _show)
    if result.error:
        output.note(f"error: {result.error}", "red")
    if result.interrupted:
        output.note("interrupted; every finished trial is saved, and the same command resumes")
        return 130
    return 0 if result.is_complete and not result.error else 1


def _show(output: Output, result: TuneResult) -> None:
    for tuned in result.shapes.values():
        _show_shape(output, result, tuned)
    show_accuracy(output, [tuned.accuracy for tuned in result.shapes.values() if tuned.accuracy])
    if lines := summary(result.floors):
        output.line("\n".join(["", *lines]))


def _figure(measured: Measured) -> str:
    return latency(measured.latency_us, measured.error_us)


def _gain(best: Measured, tuned: TunedShape) -> str:
    name, gain, file = best.variant, tuned.gain, tuned.as_written
    if file is None:
        return f"{name} as written has no confirmed figure on this shape, so no gain can be stated."
    if best == file:
        return f"No gain: no other setting was shown to be faster than {name} as written."
    written = f"today's {name} as written" if best.version else f"{name} as written"
    if gain is None:
        return f"No gain was shown over {written}, at {_figure(file)}."
    # Each figure in the table is from its own quiet rounds, which need not be those that the two share.
    shown_us = zip(gain.figures_us, (file.latency_us, best.latency_us), strict=True)
    if all(math.isclose(shared or 0, own or 0, rel_tol=0.005) for shared, own in shown_us):
        written += f", at {_figure(file)}"
    else:
        written += f", with {' against '.join(map(latency, gain.figures_us[::-1]))} side by side"
    size = f"{change(gain.change)} in time; 95% interval {' to '.join(map(change, gain.interval))}"
    if gain.verdict == "faster":
        return f"{'An earlier version is faster' if best.version else 'Faster'} than {written}: {size}."
    return f"No gain was shown over {written}: {size}."


def _show_shape(output: Output, result: TuneResult, tuned: TunedShape) -> None:
    best, floor = tuned.best, tuned.floor
    output.line()
    output.line(f"{tuned.shape} on {result.device}", "bold")
    if best and tuned.confirmed and (best.knobs or best.version):
        output.line(_gain(best, tuned), "bold")
    output.line(_tally(tuned) if tuned.is_served else "No variant serves it.")
    if shown := tuned.confirmed or tuned.screened:
        rows = ([text(cell, "green" * (entry == best)) for cell in _cells(entry, tuned)] for entry in shown)
        output.table((">latency", ">speed-up", "evidence", "variant", "knobs"), rows)
    if best:
        baseline = tuned.baseline.variant if tuned.baseline else ""
        against = f", {best.speedup:.2f}× the speed of {baseline}" if best.speedup else ""
        output.line(
            f"Best: {versioned(best.variant, best.version)} at {_figure(best)}{against}", "bold green"
        )
        for remark in _remarks(best, tuned):
            output.line(remark, "yellow")
    elif (result.interrupted or result.error) and tuned.screened:
        leader = tuned.screened[0]
        output.line(f"Best so far, not confirmed: {leader.variant} at {latency(leader.latency_us)}", "yellow")
    elif tuned.is_served and not result.interrupted:
        output.line("Nothing was verified.", "bold red")
        if failure := tuned.failure:
            output.line(f"{failure.variant}: {failure.status}: {failure.message}")
    if floor:
        distance = f"; the shape's best takes {floor.ratio:.2f}× that" if floor.ratio else ""
        output.line(f"Floor: {latency(floor.floor_us)}, bound by {floor.bound}{distance}")
        if floor.far_below:
            output.line(floor.warning, "bold red")
    for label, figure_us in tuned.published_us.items():
        output.line(f"Published: {label}, {latency(figure_us)}", "dim")


def _cells(entry: Measured, tuned: TunedShape) -> list[str]:
    return [
        _figure(entry)
        + " (below the floor)" * bool(tuned.floor and tuned.floor.is_far_above(entry.latency_us)),
        f"{entry.speedup:.2f}×" if entry.speedup else "",
        f"{entry.evidence}, {counted(entry.rounds, 'round')}" if tuned.confirmed else entry.evidence,
        entry.label + " (as written)" * (entry.is_as_written and bool(entry.knobs) and not entry.version),
        knobs(entry.knobs),
    ]


def _remarks(best: Measured, tuned: TunedShape) -> Iterator[str]:
    overall = tuned.shapes_best
    if overall and overall.variant != best.variant and tuned.confirmed:
        yield (
            f"That is among the chosen variants. The best of {tuned.shape.name} is {overall.label} "
            f"at {_figure(overall)}, since none of them was shown to be faster."
        )
    elif tuned.confirmed and tuned.confirmed[0] != best:
        yield "A lower figure above was not shown to be really faster."
    if tuned.cut_short:
        yield "Time ran out with the order still open. `--trials 0` confirms again, without searching."
    if remark := busy_machine(tuned.noise):
        yield remark


def _tally(tuned: TunedShape) -> str:
    tally = counted(tuned.trials, "new trial")
    if tuned.trials:
        outcomes = ", ".join(f"{count} {status}" for status, count in tuned.statuses.items())
        tally += f" ({outcomes}) in {tuned.screening_s:.0f} s"
    if tuned.resumed:
        tally += f", and {tuned.resumed:,} from earlier runs"
    return f"{tally}.{' The space is exhausted.' if tuned.exhausted else ''}"
