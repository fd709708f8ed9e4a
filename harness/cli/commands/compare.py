"""`harness compare`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from harness.cli.arguments import add_target_arguments, duration, shapes_of
from harness.cli.context import project_of, where_of
from harness.cli.output import Cell, Output, change, latency, text
from harness.cli.progress import Progress
from harness.errors import UserError
from harness.records import CLUSTER
from harness.results.comparison import Comparison
from harness.search.compare import ShapeComparison, VariantComparison, compare, compare_by_running
from harness.targets.table import LOCAL_TARGETS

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
    add_target_arguments(parser, (*LOCAL_TARGETS, CLUSTER))


def run(args: Namespace, output: Output) -> int:
    project, names = project_of(args), (args.a, args.b)
    shapes = shapes_of(args)
    if args.run and args.device:
        raise UserError("--device picks stored results, and --run measures here; use --target with --run")
    if args.run:
        with Progress(output) as progress:
            result = compare_by_running(project, names, shapes, args.time, where_of(args), progress)
    else:
        result = compare(project, names, shapes, args.device)
    if result.note:
        output.note(result.note)
    diff = result.source_diff() if args.diff else None
    if output.as_json:
        output.json(_document(result, diff))
    else:
        _show(output, result, args.run)
        for line in (diff or "").splitlines():
            output.line(line, _DIFF_STYLES.get(line[:1], ""))
    if result.interrupted:
        output.note("interrupted; every finished round is saved")
        return 130
    return 1 if args.run and any(pair.failure for pair in result.shapes) else 0


def _finding(evidence: Comparison) -> dict[str, Any]:
    estimate = evidence.estimate
    return {
        "verdict": evidence.verdict,
        "change": evidence.change,
        "interval": estimate and estimate.interval,
        "basis": evidence.basis or None,
        "missing": evidence.missing or None,
    }


def _document(result: VariantComparison, diff: str | None) -> dict[str, Any]:
    shapes = {
        pair.shape.name: {
            **_finding(pair.evidence),
            "protocol": pair.evidence.protocol or None,
            "a": {"config": pair.a.config, "latency_us": pair.evidence.a_us},
            "b": {"config": pair.b.config, "latency_us": pair.evidence.b_us},
            "knobs": pair.differing_knobs,
        }
        for pair in result.shapes
    }
    names = {
        "problem": result.problem.name,
        "device": result.device,
        "a": result.a.label,
        "b": result.b.label,
    }
    overall = _finding(result.overall)
    return {**names, "shapes": shapes, "overall": overall, "diff": diff, "interrupted": result.interrupted}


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
