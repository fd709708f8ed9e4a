"""`harness knobs`."""

import shlex
from pathlib import Path

from harness.cli.arguments import Parser
from harness.cli.output import Output
from harness.discovery.knobs import BY_HAND, IF_SAFE, FoundKnob, KnobsResult


def add_arguments(parser: Parser) -> None:
    parser.add("variant V", "a variant, or the path of any file")
    parser.add("--write", "save a marked copy, to edit before tuning")
    parser.add("--gpu G", "run it without the card, and leave out the knobs that this GPU never reaches")


def show(output: Output, result: KnobsResult) -> None:
    wanted = output.args.variant
    if not result.knobs:
        output.line(f"Found no knob in {wanted}. {BY_HAND}")
    else:
        headings = ">line", "knob", "shapes", "written", "values", "why"
        output.table(headings, (_cells(knob, result) for knob in result.knobs))
        for constraint in result.constraints:
            output.line(f"Constraint: {constraint}")
        _next_step(output, wanted, result)
    if result.unmarked:
        rows = (
            [_place(left.file, left.line, result), left.name, repr(left.default), left.reason]
            for left in result.unmarked
        )
        output.line()
        output.table((">line", "left alone", "written", "why"), rows)
        output.line(IF_SAFE)


def _place(file: Path, line: int, result: KnobsResult) -> str:
    return str(line) if file == result.path else f"{file.name}:{line}"


def _cells(knob: FoundKnob, result: KnobsResult) -> list[str]:
    line = _place(knob.file, knob.line, result)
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
