"""`harness check`."""

from argparse import ArgumentParser, Namespace

from harness.api.check import CheckedCase, CheckResult
from harness.cli.arguments import add_target_arguments
from harness.cli.context import session_of
from harness.cli.output import Cell, Output, knobs, text
from harness.cli.progress import Progress
from harness.errors import UserError
from harness.records import Shape
from harness.targets.table import TARGETS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("variant", metavar="V", help="a name, a unique prefix or a path")
    parser.add_argument("--shape", metavar="S2,T1", help="default: every test and benchmark")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KNOB=VALUE",
        help="check this configuration, with the other knobs as written; may be repeated",
    )
    add_target_arguments(parser, list(TARGETS))


def run(args: Namespace, output: Output) -> int:
    with Progress(output) as progress, session_of(args, progress) as session:
        progress.begin(f"checking {args.variant}")
        result = session.check(args.variant, args.shape, dict(map(_setting, args.set)))
    if output.as_json:
        output.json(result.to_json())
    else:
        _show(output, result)
    return 0 if result.passed else 1


def _setting(written: str) -> tuple[str, str]:
    name, equals, value = written.partition("=")
    if not equals:
        raise UserError(f"--set takes KNOB=VALUE, not {written!r}")
    return name.strip(), value.strip()


def _show(output: Output, result: CheckResult) -> None:
    output.line(f"{result.variant} on {result.device}", "bold")
    styles = {"ok": "green", "not_emulated": "yellow"}
    rows = [
        (str(Shape(one.case, one.args)), text(one.status, styles.get(one.status, "red")), knobs(one.config))
        for one in result.cases
    ]
    rows += [(case, text("not served"), "") for case in result.not_served]
    output.table(("case", "result", "knobs"), rows)
    _show_resources(output, result.cases)
    failures = {one.message: one.case for one in reversed(result.cases) if one.status != "ok"}
    for message, case in reversed(failures.items()):
        output.line(f"\n{case}: {message}")
    output.objections(result.objections)
    if result.passed or result.failed:
        output.line(*(("Passed.", "bold green") if result.passed else ("Failed.", "bold red")))
    else:
        output.line("Not verified: nothing failed, but the emulator cannot run all of it.", "bold yellow")


def _show_resources(output: Output, cases: list[CheckedCase]) -> None:
    """What each kernel takes of a gfx950: once for each build, however many cases share it."""
    builds: dict[str, dict[str, dict[str, int]]] = {}
    users: dict[str, dict[str, None]] = {}
    for case in cases:
        for kernel in case.kernels:
            builds.setdefault(kernel["isa"], {})[kernel["symbol"]] = kernel
            users.setdefault(kernel["isa"], {})[case.case] = None
    for isa, build in builds.items():
        output.line(f"\nCompiled for gfx950 ({', '.join(users[isa])}); the ISA is in {isa}")
        rows: list[tuple[Cell, ...]] = [
            (
                str(kernel["kernel"]),
                *(f"{kernel[name]:,}" for name in ("vgprs", "agprs", "sgprs", "lds_bytes")),
                *(
                    text(f"{kernel[name]:,}", "yellow" if kernel[name] else "")
                    for name in ("vgpr_spills", "scratch_bytes")
                ),
                str(kernel["occupancy"]),
            )
            for kernel in build.values()
        ]
        headings = (">VGPRs", ">AGPRs", ">SGPRs", ">LDS bytes", ">spills", ">scratch bytes", ">waves/SIMD")
        output.table(("kernel", *headings), rows)
