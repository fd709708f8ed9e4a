"""`harness compare`."""

from argparse import ArgumentParser, Namespace

from harness.cli.arguments import add_target_arguments, at_least, duration
from harness.cli.context import flags_for, session_of
from harness.cli.output import Cell, Output, change, latency, text
from harness.cli.progress import Progress
from harness.errors import Interrupted
from harness.search.budget import DEFAULT_SUBMISSIONS
from harness.search.compare import ComparedShape, CompareResult, Difference
from harness.targets.table import JUDGE, TIMING_TARGETS

_STYLES = {"faster": "bold green", "slower": "bold red", "same": "bold", "undecided": "yellow"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="the variant to compare against")
    add("b", metavar="B", help="the variant that the verdict is about")
    add("--shape", action="append", metavar="S2,S5|all", help="default: all")
    add(
        "--device",
        metavar="NAME",
        help="whose stored results to read; default: this machine's, if it has any",
    )
    add("--diff", action="store_true", help="show how the sources differ")
    add("--run", action="store_true", help="measure both, in turns, until there is a verdict")
    add("--time", type=duration, metavar="1m", help="limit of --run for each shape; on the judge, for all")
    add_target_arguments(parser, (*TIMING_TARGETS, JUDGE))
    add = parser.add_argument_group("with --run --target kernelbot").add_argument
    add("--max-submissions", type=at_least(0), metavar="N", help=f"uploads; default: {DEFAULT_SUBMISSIONS}")
    add("--force", action="store_true", help="send both even if a local check objects")


def run(args: Namespace, output: Output) -> int:
    try:
        with Progress(output, args.target) as progress, session_of(args, progress) as session:
            result = session.compare(**flags_for(session.compare, args), shapes=args.shape)
    except Interrupted as interruption:
        result = interruption.result
    if result.note:
        output.note(result.note)
    output.result(result, _show, _remedy(args))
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
    verdict, basis = (
        text(found.verdict, _STYLES[found.verdict]),
        ", ".join(filter(None, (found.basis, protocol))),
    )
    return [name, latency(a_us), latency(b_us), size, interval, verdict, basis]


def _show(output: Output, result: CompareResult, remedy: str) -> None:
    output.line(f"B = {result.b} against A = {result.a}, on {result.device}", "bold")
    findings = {**result.shapes, **({"overall": result.overall} if len(result.shapes) > 1 else {})}
    headings = ("shape", ">A", ">B", ">change", ">95% interval", "B is", "from")
    output.table(headings, [_cells(name, found) for name, found in findings.items()])
    served = {name: shape for name, shape in result.shapes.items() if shape.is_served}
    _list_by_shape(output, "knobs", {name: _knob_changes(shape) for name, shape in served.items()})
    _list_by_shape(output, "needs", {name: found.missing or "" for name, found in findings.items()})
    if not result.error and any(not it.has_failed and it.verdict == "undecided" for it in served.values()):
        output.line(remedy, "dim")
    for line in (result.diff or "").splitlines():
        output.line(line, _DIFF_STYLES.get(line[:1], ""))


def _knob_changes(shape: ComparedShape) -> str:
    return ", ".join(
        f"{name} {'-' if a is None else a} → {'-' if b is None else b}"
        for name, (a, b) in shape.knobs.items()
    )


def _list_by_shape(output: Output, label: str, remarks: dict[str, str]) -> None:
    for remark in filter(None, dict.fromkeys(remarks.values())):
        output.line(f"{', '.join(name for name in remarks if remarks[name] == remark)} {label}: {remark}")
