"""`harness list`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from harness.api.variants import ListedVariant, catalogue
from harness.cli.context import project_of
from harness.cli.output import Output, text
from harness.records import Value
from harness.targets.table import LOCAL_TARGETS

_MOST_LISTED_VALUES = 1_000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target", choices=LOCAL_TARGETS, default="auto", help="the device that `here` means"
    )


def run(args: Namespace, output: Output) -> int:
    project = project_of(args)
    device, entries, skipped = catalogue(project, args.target)
    if output.as_json:
        unread = [
            {"name": name, "path": error.path, "line": error.line, "reason": str(error)}
            for name, error in skipped.items()
        ]
        variants = list(map(_document, entries))
        output.json(
            {"problem": project.problem.name, "device": device.name, "variants": variants, "skipped": unread}
        )
        return 0
    shapes = [shape.name for shape in project.problem.shapes]
    output.line(f"{project.problem.name} on {device.name}; under each shape, its configurations", "bold")
    output.table(("variant", *(f">{name}" for name in shapes), "here", "knobs"), map(_cells, entries))
    for error in skipped.values():
        output.line(f"skipped {error}", "yellow")
    return 0


def _cells(entry: ListedVariant) -> list[Any]:
    sizes = [f"{'' if exact else '≤'}{size:,}" if size else "-" for size, exact in entry.sizes.values()]
    knobs = "  ".join(
        f"{knob.name}{f'[{knob.shape}]' if knob.shape else ''}={_spelled(knob.values)}"
        for knob in entry.variant.knobs
    )
    here = text(entry.skip_reason, "yellow") if entry.skip_reason else text("runs", "green")
    return [entry.variant.name, *sizes, here, knobs]


def _spelled(values: Sequence[Value]) -> str:
    return f"{values[0]}..{values[-1]}" if isinstance(values, range) else ",".join(map(str, values))


def _document(entry: ListedVariant) -> dict[str, Any]:
    variant = entry.variant
    knobs = [
        {
            "name": knob.name,
            "shape": knob.shape,
            "default": knob.default,
            "values": list(knob.values) if len(knob.values) <= _MOST_LISTED_VALUES else _spelled(knob.values),
        }
        for knob in variant.knobs
    ]
    return {
        "name": variant.name,
        "path": variant.path,
        "technique": variant.header.get("technique"),
        "hypothesis": variant.header.get("hypothesis"),
        "base": variant.base,
        "header": variant.header.other,
        "requires": [*variant.requirements.devices, *variant.requirements.modules],
        "constraints": [constraint.text for constraint in variant.constraints],
        "knobs": knobs,
        "spaces": {shape: {"size": size, "exact": exact} for shape, (size, exact) in entry.sizes.items()},
        "runnable": entry.skip_reason is None,
        "reason": entry.skip_reason,
    }
