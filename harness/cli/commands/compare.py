"""`harness compare`."""

from argparse import Namespace

from harness.cli.arguments import Parser, add_shapes_argument, add_target_arguments, at_least, duration
from harness.cli.context import call
from harness.cli.output import Cell, Output, change, latency, names_by, text
from harness.search.budget import DEFAULT_SUBMISSIONS
from harness.search.compare import ComparedShape, CompareResult, Difference
from harness.targets.table import JUDGE, TIMING_TARGETS

_STYLES = {"faster": "bold green", "slower": "bold red", "same": "bold", "undecided": "yellow"}


def add_arguments(parser: Parser) -> None:
    add = parser.add
    add("a A", "the variant to compare against")
    add("b B", "the variant that the verdict is about")
    add_shapes_argument(parser, "all")
    add("--device NAME", "whose stored results to read; default: this machine's, if it has any")
    add("--diff", "show how the sources differ")
    add("--run", "measure both, in turns, until there is a verdict")
    add("--time 1m", "limit of --run for each shape; on the judge, for all", type=duration)
    add_target_arguments(parser, (*TIMING_TARGETS, JUDGE))
    add = parser.section("with --run --target kernelbot")
    add("--max-submissions N", f"uploads; default: {DEFAULT_SUBMISSIONS}", type=at_least(0))
    add("--force", "send both even if a local check objects")


def run(args: Namespace, output: Output) -> int:
    result: CompareResult = call(args, output)
    if result.note:
        output.note(result.note)
    output.result(result, _show)
    if result.error:
        output.note(f"error: {result.error}", "red")
    if result.interrupted:
        output.note("interrupted; every finished round is saved")
        return 130
    has_failed = args.run and any(shape.has_failed for shape in result.shapes.values())
    return 1 if result.error or has_failed else 0


def _remedy(args: Namespace) -> str:
    if not args.run:
        return f"--run measures both on {'the judge' if args.target == JUDGE else 'this machine'}."
    if args.target == JUDGE:
        return "The same command adds more runs to these, which may decide it."
    return "A longer --time may decide it."


def _cells(name: str, found: Difference) -> list[Cell]:
    a_us, b_us, protocol = None, None, None
    if isinstance(found, ComparedShape):
        a_us, b_us, protocol = found.a.latency_us, found.b.latency_us, found.protocol
    size = "" if found.change is None else change(found.change)
    interval = " to ".join(map(change, found.interval or ()))
    basis = ", ".join(filter(None, (found.basis, protocol)))
    verdict = text(found.verdict, _STYLES[found.verdict])
    return [name, latency(a_us), latency(b_us), size, interval, verdict, basis]


def _show(output: Output, result: CompareResult) -> None:
    output.line(f"B = {result.b} against A = {result.a}, on {result.device}", "bold")
    findings = {**result.shapes, **({"overall": result.overall} if len(result.shapes) > 1 else {})}
    headings = ("shape", ">A", ">B", ">change", ">95% interval", "B is", "from")
    output.table(headings, [_cells(name, found) for name, found in findings.items()])
    served = {name: shape for name, shape in result.shapes.items() if shape.is_served}
    _list_by_shape(output, "knobs", {name: _knob_changes(shape) for name, shape in served.items()})
    _list_by_shape(output, "would need", {name: found.missing or "" for name, found in findings.items()})
    if not result.error and any(not it.has_failed and it.verdict == "undecided" for it in served.values()):
        output.line(_remedy(output.args), "dim")
    output.diff((result.diff or "").splitlines())


def _knob_changes(shape: ComparedShape) -> str:
    return ", ".join(
        f"{name} {'-' if a is None else a} → {'-' if b is None else b}"
        for name, (a, b) in shape.knobs.items()
    )


def _list_by_shape(output: Output, label: str, remarks: dict[str, str]) -> None:
    for remark, names in names_by((remark, name) for name, remark in remarks.items() if remark).items():
        output.line(f"{names} {label}: {remark}")
