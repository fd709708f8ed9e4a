"""`harness list`."""

from harness.authoring.listing import ListedVariant, ListResult
from harness.cli.arguments import Parser
from harness.cli.output import Cell, Output, text
from harness.targets.table import LOCAL_TARGETS


def add_arguments(parser: Parser) -> None:
    parser.add("--target", "the device that `here` means", choices=LOCAL_TARGETS, default="auto")


def show(output: Output, result: ListResult) -> None:
    shapes = result.variants[0].spaces if result.variants else {}
    output.line(f"{result.problem} on {result.device}; under each shape, its configurations", "bold")
    output.table(("variant", *(f">{name}" for name in shapes), "here", "knobs"), map(_cells, result.variants))
    for file in result.skipped:
        output.line(f"skipped {file.reason}", "yellow")


def _cells(variant: ListedVariant) -> list[Cell]:
    sizes = [
        f"{'' if space.exact else '≤'}{space.size:,}" if space.size else "-"
        for space in variant.spaces.values()
    ]
    knobs = "  ".join(
        f"{knob.name}{f'[{knob.shape}]' if knob.shape else ''}={knob.spelled}" for knob in variant.knobs
    )
    here = text(variant.reason, "yellow") if variant.reason else text("runs", "green")
    return [variant.name, *sizes, here, knobs]
