"""`harness profile`."""

from harness.cli.arguments import KnobSettings, Parser, add_shapes_argument, add_target_arguments
from harness.cli.output import Output, knobs
from harness.cli.profile_text import show_changes, show_profile
from harness.profiler.variants import ProfileResult
from harness.records import Shape
from harness.targets.table import TIMING_TARGETS


def add_arguments(parser: Parser) -> None:
    parser.add("a V", "a name, a unique prefix, a path or V@HASH")
    parser.add("b B", "a second variant, to see what changed", nargs="?")
    add_shapes_argument(parser, "those that the score counts")
    settings = "change a knob from its tuned best; may be repeated"
    parser.add("--set --config KNOB=VALUE", settings, dest="config", action=KnobSettings)
    add_target_arguments(parser, TIMING_TARGETS)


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
