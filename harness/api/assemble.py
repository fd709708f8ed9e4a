"""Assembling the best of each shape into a file, and what that returns."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.assemble.assembly import Assembly, ShapeChoice, assemble
from harness.assemble.validation import Validation, validate
from harness.project import Project
from harness.public import Record
from harness.records import Config
from harness.targets.recorder import Observer
from harness.targets.table import TargetOptions


@dataclass(frozen=True)
class PassedOver:
    """A better candidate that is not in the file."""

    variant: str
    config: Config
    latency_us: float | None
    reason: str


@dataclass(frozen=True)
class AssembledShape:
    variant: str
    version: str | None
    config: Config
    evidence: str
    device: str | None
    latency_us: float | None  # alone
    assembled_us: float | None  # within the file
    passed_over: PassedOver | None


@dataclass(frozen=True)
class Fallback:
    variant: str
    version: str | None
    config: Config


@dataclass(frozen=True)
class AssemblyFailure:
    case: str
    status: str
    message: str


@dataclass(frozen=True)
class AssembleResult(Record):
    output: Path
    device: str
    shapes: dict[str, AssembledShape]
    fallbacks: list[Fallback]
    build_s: float
    warnings: list[str]
    untested: list[str]
    verified: bool | None
    not_verified_because: str | None
    failures: list[AssemblyFailure]
    detail: Assembly = field(repr=False, compare=False, kw_only=True)


def assemble_file(
    project: Project, gpu: str | None, output: Path, options: TargetOptions | None, observer: Observer
) -> AssembleResult:
    """Without `options`, the file is not run."""
    assembly = assemble(project, gpu)
    assembly.save(output)
    for warning in assembly.warnings:
        observer.note(f"warning: {warning}")
    unasked = Validation(skipped="--no-verify was given")
    validation = validate(project, assembly, options, observer) if options else unasked
    failures = [AssemblyFailure(one.case.name, one.status, one.message) for one in validation.failures]
    failures += [
        AssemblyFailure(test.name, "not_served", f"no variant serves {test}, so the judge will fail the file")
        for test in assembly.unserved_tests
    ]
    return AssembleResult(
        output=output.absolute(),
        device=assembly.destination.device.name,
        shapes={one.shape.name: _shape(one, validation) for one in assembly.origins},
        fallbacks=[
            Fallback(one.variant.name, one.variant.version or None, one.config) for one in assembly.fallbacks
        ],
        build_s=assembly.build_s,
        warnings=assembly.warnings,
        untested=assembly.untested,
        verified=None if validation.skipped else not failures,
        not_verified_because=validation.skipped or None,
        failures=failures,
        detail=assembly,
    )


def _shape(choice: ShapeChoice, validation: Validation) -> AssembledShape:
    chosen, better = choice.result, choice.passed_over
    return AssembledShape(
        variant=chosen.variant.name,
        version=chosen.variant.version or None,
        config=chosen.config,
        evidence=choice.evidence,
        device=choice.device,
        latency_us=chosen.latency_us,
        assembled_us=validation.latencies_us.get(choice.shape.name),
        passed_over=(
            PassedOver(better.variant.label, better.config, better.latency_us, choice.reason)
            if better
            else None
        ),
    )
