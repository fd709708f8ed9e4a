"""What `assemble` does: it saves the assembled file, and verifies it if it can."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.assemble.assembly import Choice, ShapeChoice, assemble, save_code, was_assembled
from harness.assemble.validation import FailedCase, Validation, validate
from harness.errors import UserError
from harness.problems.solution import packed
from harness.project import Project
from harness.public import Record
from harness.targets.recorder import Observer
from harness.targets.table import TargetOptions


@dataclass(frozen=True)
class AssembleResult(Record):
    output: Path
    device: str
    shapes: dict[str, ShapeChoice]
    fallbacks: list[Choice]
    build_s: float
    warnings: list[str]
    untested: list[str]
    verified: bool | None
    not_verified_because: str | None
    failures: list[FailedCase]
    source: str = field(repr=False)


def assemble_file(
    project: Project, gpu: str | None, output: Path, options: TargetOptions | None, observer: Observer
) -> AssembleResult:
    """Without `options`, the file is not run."""
    if output.name == "assembled.py" and output.is_file() and not was_assembled(output):  # the default name
        raise UserError("was not written by `harness assemble`; move it, or pass --output", output)
    assembly = assemble(project, gpu)
    problem, text = project.problem, assembly.source
    if output.suffix == ".json":
        text = packed(problem, text, {name for part in assembly.parts for name in part.requirements.modules})
    save_code(project, output, text, assembly.parts)
    for warning in assembly.warnings:
        observer.note(f"warning: {warning}")
    unasked = Validation(skipped="--no-verify was given")
    validation = validate(project, assembly, options, observer) if options else unasked
    failures = validation.failures + [
        FailedCase(test, "not_served", f"no variant serves {test}, so the judge will fail the file")
        for test in assembly.unserved_tests
    ]
    return AssembleResult(
        output=output.absolute(),
        device=assembly.destination.device.name,
        shapes={
            choice.shape.name: replace(choice, assembled_us=validation.latencies_us.get(choice.shape.name))
            for choice in assembly.origins
        },
        fallbacks=assembly.fallbacks,
        build_s=assembly.build_s,
        warnings=assembly.warnings,
        untested=assembly.untested,
        verified=None if validation.skipped else not failures,
        not_verified_because=validation.skipped or None,
        failures=failures,
        source=assembly.source,
    )
