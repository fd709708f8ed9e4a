"""`harness knobs`."""

import shlex
from argparse import ArgumentParser, Namespace

from harness.api.knobs import BY_HAND, FoundKnob, KnobsResult
from harness.cli.context import session_of
from harness.cli.output import Output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("variant", metavar="V", help="a variant, or the path of any file")
    parser.add_argument("--write", action="store_true", help="save a marked copy, to edit before tuning")


def run(args: Namespace, output: Output) -> int:
    result = session_of(args).knobs(args.variant, write=args.write)
    if output.as_json:
        output.json(result.to_json())
    elif not result.knobs:
        output.line(f"Found no knob in {args.variant}. {BY_HAND}")
    else:
        headings = ">line", "knob", "shapes", "written", "values", "why"
        output.table(headings, (_cells(knob, result) for knob in result.knobs))
        for constraint in result.constraints:
            output.line(f"Constraint: {constraint}")
        _next_step(output, args.variant, result)
    return 0


def _cells(knob: FoundKnob, result: KnobsResult) -> list[str]:
    line = str(knob.line) if knob.file == result.path else f"{knob.file.name}:{knob.line}"
    values = knob.values if isinstance(knob.values, str) else ", ".join(map(repr, knob.values))
    tried = f"; your other files tried {', '.join(map(repr, knob.tried))}" if knob.tried else ""
    return [line, knob.name, ",".join(knob.shapes) or "all", repr(knob.default), values, knob.reason + tried]


def _next_step(output: Output, wanted: str, result: KnobsResult) -> None:
    tune = f"`harness tune --variant {shlex.quote(wanted)} --discover`"
    if result.copy and result.copy.written:
        output.line(f"Wrote {result.copy.path}. Edit its marks if you like, then run {tune}.")
    elif result.copy:
        output.line(f"Its marked copy is {result.copy.path}, which keeps your edits. {tune} tunes that.")
    elif not all(knob.marked for knob in result.knobs):
        output.line(f"{tune} tunes a marked copy. To edit the marks first, add --write to this command.")
