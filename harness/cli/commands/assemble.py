"""`harness assemble`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from harness.assemble.assembly import Assembly, ShapeChoice, assemble
from harness.assemble.validation import Validation, validate
from harness.cli.arguments import add_limit_arguments
from harness.cli.context import project_of, where_of
from harness.cli.output import Output, counted, knobs, latency
from harness.cli.progress import Progress


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--gpu", metavar="G", help="KernelBot's name for one, or cpu; default: this machine's device")
    add("--output", type=Path, default=Path("assembled.py"), metavar="F", help="default: assembled.py")
    add("--no-verify", action="store_true", help="only write the file")
    add_limit_arguments(parser)
    parser.set_defaults(target="auto")


def run(args: Namespace, output: Output) -> int:
    project = project_of(args)
    assembly = assemble(project, args.gpu)
    assembly.save(args.output)
    for warning in assembly.warnings:
        output.note(f"warning: {warning}")
    for test in assembly.unserved_tests:
        output.note(f"error: no variant serves the test {test}, so the judge will fail the file", "red")
    with Progress(output) as progress:
        unasked = Validation(skipped="--no-verify was given")
        validation = unasked if args.no_verify else validate(project, assembly, where_of(args), progress)
    if output.as_json:
        output.json(_document(assembly, validation, args.output))
    else:
        _show(output, assembly, validation, args.output)
    return 1 if validation.failures or assembly.unserved_tests else 0


def _document(assembly: Assembly, validation: Validation, path: Path) -> dict[str, Any]:
    whole = validation.latencies_us
    shapes = {
        origin.shape.name: {
            "variant": origin.result.variant.name,
            "version": origin.result.variant.version or None,
            "config": origin.result.config,
            "evidence": origin.evidence,
            "device": origin.device,
            "latency_us": origin.result.latency_us,
            "assembled_us": whole.get(origin.shape.name),
            "passed_over": _passed_over(origin),
        }
        for origin in assembly.origins
    }
    return {
        "output": path.absolute(),
        "device": assembly.destination.device.name,
        "shapes": shapes,
        "fallbacks": [{"variant": one.variant.name, "config": one.config} for one in assembly.fallbacks],
        "build_s": assembly.build_s,
        "warnings": assembly.warnings,
        "untested": assembly.untested,
        "verified": None if validation.skipped else not validation.failures,
        "not_verified_because": validation.skipped or None,
        "failures": [
            {"case": one.case.name, "status": one.status, "message": one.message}
            for one in validation.failures
        ],
    }


def _passed_over(origin: ShapeChoice) -> dict[str, Any] | None:
    if (better := origin.passed_over) is None:
        return None
    return {
        "variant": better.variant.label,
        "config": better.config,
        "latency_us": better.latency_us,
        "reason": origin.reason,
    }


def _show(output: Output, assembly: Assembly, validation: Validation, path: Path) -> None:
    whole = validation.latencies_us
    rows = [
        (
            origin.shape.name,
            latency(origin.result.latency_us),
            latency(whole.get(origin.shape.name)),
            origin.evidence,
            origin.result.variant.label,
            knobs(origin.result.config),
        )
        for origin in assembly.origins
    ]
    rows += [("other", "", "", "", one.variant.name, knobs(one.config)) for one in assembly.fallbacks]
    output.table(("shape", ">alone", ">assembled", "figure", "variant", "knobs"), rows)
    lines = counted(assembly.source.count("\n"), "line")
    output.line(f"Wrote {path} for {assembly.destination.device.name}: {lines}.")
    for failure in validation.failures:
        output.line(f"\n{failure.case}: {failure.status}: {failure.message}")
    if validation.skipped:
        output.line(f"Not verified or timed as a whole: {validation.skipped}.", "yellow")
    elif validation.failures:
        output.line("The file failed as a whole.", "bold red")
    else:
        output.line(f"Verified as a whole on {counted(len(whole), 'case')}.", "bold green")
