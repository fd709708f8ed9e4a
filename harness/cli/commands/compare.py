"""`harness compare`."""

from argparse import ArgumentParser, Namespace

from harness.api.record import Interrupted
from harness.cli.arguments import add_target_arguments, duration
from harness.cli.context import session_of
from harness.cli.output import Cell, Output, change, latency, text
from harness.cli.progress import Progress
from harness.results.comparison import Comparison
from harness.search.compare import ShapeComparison, VariantComparison
from harness.targets.table import TIMING_TARGETS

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
    add("--time", type=duration, default=60.0, metavar="1m", help="limit of --run for each shape")
    add_target_arguments(parser, TIMING_TARGETS)


def run(args: Namespace, output: Output) -> int:
    try:
        with Progress(output) as progress, session_of(args, progress) as session:
            flags = {"run": args.run, "time": args.time, "device": args.device, "diff": args.diff}
            result = session.compare(args.a, args.b, args.shape, **flags)
    except Interrupted as interruption:
        result = interruption.result
    if result.detail.note:
        output.note(result.detail.note)
    if output.as_json:
        output.json(result.to_json())
    else:
        _show(output, result.detail, args.run)
        for line in (result.diff or "").splitlines():
            output.line(line, _DIFF_STYLES.get(line[:1], ""))
    if result.interrupted:
        output.note("interrupted; every finished round is saved")
        return 130
    return 1 if args.run and any(pair.failure for pair in result.detail.shapes) else 0


def _cells(name: str, evidence: Comparison) -> list[Cell]:
    size = "" if evidence.change is None else change(evidence.change)
    interval = " to ".join(map(change, evidence.estimate.interval)) if evidence.estimate else ""
    basis = ", ".join(filter(None, (evidence.basis, evidence.protocol)))
    verdict = text(evidence.verdict, _STYLES[evidence.verdict])
    return [name, latency(evidence.a_us), latency(evidence.b_us), size, interval, verdict, basis]


def _show(output: Output, result: VariantComparison, measured: bool) -> None:
    output.line(f"B = {result.b.label} against A = {result.a.label}, on {result.device}", "bold")
    findings = {pair.shape.name: pair.evidence for pair in result.shapes}
    if len(findings) > 1:
        findings["overall"] = result.overall
    headings = ("shape", ">A", ">B", ">change", ">95% interval", "B is", "from")
    output.table(headings, [_cells(name, evidence) for name, evidence in findings.items()])
    _list_by_shape(
        output, "knobs", {pair.shape.name: _knob_changes(pair) for pair in result.shapes if pair.served}
    )
    _list_by_shape(output, "needs", {name: evidence.missing for name, evidence in findings.items()})
    if any(
        pair.served and not pair.failure and pair.evidence.verdict == "undecided" for pair in result.shapes
    ):
        remedy = "A longer --time may decide it." if measured else "--run measures both on this machine."
        output.line(remedy, "dim")


def _knob_changes(pair: ShapeComparison) -> str:
    changes = (
        f"{name} {'-' if a is None else a} → {'-' if b is None else b}"
        for name, (a, b) in pair.differing_knobs.items()
    )
    return ", ".join(changes)


def _list_by_shape(output: Output, label: str, remarks: dict[str, str]) -> None:
    for remark in filter(None, dict.fromkeys(remarks.values())):
        output.line(f"{', '.join(name for name in remarks if remarks[name] == remark)} {label}: {remark}")
