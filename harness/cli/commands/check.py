"""`harness check`."""

from argparse import Namespace

from harness.checking.check import CheckedCase, CheckResult
from harness.cli.accuracy import share, show_families, show_remarks
from harness.cli.arguments import KnobSettings, Parser, add_target_arguments, at_least
from harness.cli.context import flags_for, session_of
from harness.cli.coverage import coverage
from harness.cli.output import Cell, Output, knobs, names_by, text
from harness.cli.progress import Progress
from harness.records import Shape
from harness.search.sweeping import Accuracy, Family
from harness.targets.emulated import UNCHECKED
from harness.targets.table import TARGETS

_OF_AMD = {
    "vgprs": "VGPRs",
    "agprs": "AGPRs",
    "sgprs": "SGPRs",
    "lds_bytes": "LDS bytes",
    "vgpr_spills": "spills",
    "scratch_bytes": "scratch bytes",
    "occupancy": "waves/SIMD",
}
_OF_NVIDIA = {
    "registers": "registers",
    "shared_bytes": "shared bytes",
    "spill_bytes": "spill bytes",
    "stack_bytes": "stack bytes",
    "occupancy": "warps/SM",
}
_COSTLY = ("vgpr_spills", "scratch_bytes", "spill_bytes", "stack_bytes")


def add_arguments(parser: Parser) -> None:
    parser.add("variant V", "a name, a unique prefix or a path")
    cases = "or any of the generator's arguments, such as batch=3,n=33; default: every test and benchmark"
    parser.add("--shape S2,T1", cases, dest="shapes")
    parser.add(
        "--seeds N", "inputs for each case and family; default: as many as are quick", type=at_least(1)
    )
    settings = "check this configuration, with the other knobs as written; may be repeated"
    parser.add("--set KNOB=VALUE", settings, dest="config", action=KnobSettings)
    add_target_arguments(parser, list(TARGETS))


def run(args: Namespace, output: Output) -> int:
    with Progress(output) as progress, session_of(args, progress) as session:
        progress.begin(f"checking {args.variant}")
        result = session.check(**flags_for(session.check, args))
    output.result(result, _show)
    return 0 if result.passed or (args.gpu and not result.failed) else 1


def _show(output: Output, result: CheckResult) -> None:
    output.line(f"{result.variant} on {result.device}", "bold")
    styles = {"ok": "green", **dict.fromkeys(UNCHECKED, "yellow")}
    rows = [
        (
            str(Shape(case.case, case.args)),
            text(case.status, styles.get(case.status, "red")),
            share(case.tolerance_used),
            knobs(case.config),
        )
        for case in result.cases
    ]
    rows += [(case, text("not served"), "", "") for case in result.not_served]
    output.table(("case", "result", ">tolerance used", "knobs"), rows)
    show_families(output, [case.accuracy for case in result.cases])
    _show_resources(output, result.cases)
    remarks = (
        (remark, case.case)
        for case in result.cases
        for remark in (case.message, *case.notes, case.printed and f"it printed:\n{case.printed}")
        if remark
    )
    for remark, names in names_by(remarks).items():
        output.line(f"\n{names}: {remark}")
    for case in (case for case in result.cases if case.repeat):
        output.line(f"To repeat {case.case}: `{case.repeat}`")
    show_remarks(output, [case.accuracy for case in result.cases], _is_news)
    output.objections(result.objections)
    if any(case.stood_in or case.unseen or case.status in UNCHECKED for case in result.cases):
        output.line("\n".join(["", *coverage(result.cases)]))
    if result.passed or result.failed:
        output.line(*(("Passed.", "bold green") if result.passed else ("Failed.", "bold red")))
    else:
        what = "answer" if any(case.status in UNCHECKED for case in result.cases) else "kernel"
        cause = f"nothing failed, but not every {what} can be checked without the card"
        output.line(f"Not verified: {cause}.", "bold yellow")


def _is_news(sweep: Accuracy, family: Family) -> bool:
    return not family.excused_by and family not in sweep.failures[:1]


def _show_resources(output: Output, cases: list[CheckedCase]) -> None:
    """What each kernel takes of the GPU: once for each build, however many cases share it."""
    builds = names_by((kernel["isa"], case.case) for case in cases for kernel in case.kernels)
    for isa, names in builds.items():
        output.line(f"\nCompiled for {names}; the assembly is in {isa}")
        kernels = {found["symbol"]: found for case in cases for found in case.kernels if found["isa"] == isa}
        columns = _OF_AMD if "vgprs" in next(iter(kernels.values())) else _OF_NVIDIA
        rows = ((kernel["kernel"], *(_usage(kernel, key) for key in columns)) for kernel in kernels.values())
        output.table(("kernel", *(f">{heading}" for heading in columns.values())), rows)


def _usage(kernel: dict[str, int], key: str) -> Cell:
    return text(f"{kernel[key]:,}", "yellow" if kernel[key] and key in _COSTLY else "")
