"""`harness list`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from harness.api.variants import ListedVariant, spelled
from harness.cli.context import session_of
from harness.cli.output import Output, text
from harness.targets.table import LOCAL_TARGETS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target", choices=LOCAL_TARGETS, default="auto", help="the device that `here` means"
    )


def run(args: Namespace, output: Output) -> int:
    result = session_of(args).list()
    if output.as_json:
        output.json(result.to_json())
        return 0
    shapes = result.variants[0].spaces if result.variants else {}
    output.line(f"{result.problem} on {result.device}; under each shape, its configurations", "bold")
    output.table(("variant", *(f">{name}" for name in shapes), "here", "knobs"), map(_cells, result.variants))
    for file in result.skipped:
        output.line(f"skipped {file.reason}", "yellow")
    return 0


def _cells(variant: ListedVariant) -> list[Any]:
    sizes = [
        f"{'' if one.exact else '≤'}{one.size:,}" if one.size else "-" for one in variant.spaces.values()
    ]
    knobs = "  ".join(
        f"{knob.name}{f'[{knob.shape}]' if knob.shape else ''}={spelled(knob.values)}"
        for knob in variant.detail.knobs
    )
    here = text(variant.reason, "yellow") if variant.reason else text("runs", "green")
    return [variant.name, *sizes, here, knobs]
