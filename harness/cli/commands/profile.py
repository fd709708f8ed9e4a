"""`harness profile`."""

from argparse import ArgumentParser, Namespace

from harness.cli.arguments import add_target_arguments, knob_setting
from harness.cli.context import session_of
from harness.cli.output import Output, knobs
from harness.cli.profile_text import show_changes, show_profile
from harness.cli.progress import Progress
from harness.profiler.variants import ProfileResult
from harness.records import Shape
from harness.targets.table import TIMING_TARGETS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="V", help="a name, a unique prefix, a path or V@HASH")
    add("b", nargs="?", metavar="B", help="a second variant, to see what changed")
    add("--shape", action="append", metavar="S2,S5|all", help="default: those that the score counts")
    add(
        "--set",
        "--config",
        action="append",
        default=[],
        metavar="KNOB=VALUE",
        help="change a knob from its tuned best; may be repeated",
    )
    add_target_arguments(parser, TIMING_TARGETS)


def run(args: Namespace, output: Output) -> int:
    config = dict(map(knob_setting, args.set))
    with Progress(output) as progress, session_of(args, progress) as session:
        result = session.profile(args.a, args.b, args.shape, config)
    output.result(result, show)
    return 0 if result.passed else 1


def show(output: Output, result: ProfileResult) -> None:
    if result.not_served:
        output.note(f"Not served, and so left out: {', '.join(result.not_served)}")
    for name, shape in result.shapes.items():
        for profiled in shape.variants:
            title = " ".join(filter(None, (profiled.variant, knobs(profiled.config))))
            output.line(f"{title} on {Shape(name, shape.args)}, {result.device}", "bold")
            if profiled.profile:
                show_profile(output, profiled.profile)
                output.line(f"Kept in {profiled.folder}\n", "dim")
            else:
                output.line(f"{profiled.status}: {profiled.message}\n", "red")
        if shape.changes:
            a, b = (profiled.variant for profiled in shape.variants[:2])
            show_changes(output, (a, b), shape.changes)
            output.line(
                f"Each was timed once. `harness compare {a} {b} --run` says if a gain is real.\n", "dim"
            )
