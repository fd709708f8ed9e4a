"""What `import` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.api.record import Record
from harness.importer.importing import ImportSummary, import_paths
from harness.project import Project
from harness.targets.recorder import Observer


@dataclass(frozen=True)
class ImportedVariant:
    path: Path
    name: str
    outcome: str
    notes: list[str]


@dataclass(frozen=True)
class ImportedReport:
    path: Path
    line: int
    outcome: str
    run: str
    device: str
    variant: str | None
    linked_by: str | None
    rows: int
    notes: list[str]


@dataclass(frozen=True)
class SkippedInput:
    path: Path | None
    line: int | None
    reason: str


@dataclass(frozen=True)
class ImportResult(Record):
    variants: list[ImportedVariant]
    reports: list[ImportedReport]
    rows_added: int
    skipped: list[SkippedInput]
    ignored: list[Path]
    detail: ImportSummary = field(repr=False, compare=False, kw_only=True)


def import_result(found: ImportSummary) -> ImportResult:
    reports = [
        ImportedReport(
            *(one.path, one.line, one.outcome, one.rows[0].run, one.rows[0].device),
            *(one.variant, one.linked_by, len(one.rows), one.notes),
        )
        for one in found.reports
    ]
    return ImportResult(
        variants=[ImportedVariant(one.path, one.name, one.outcome, one.notes) for one in found.variants],
        reports=reports,
        rows_added=found.rows_added,
        skipped=[SkippedInput(error.path, error.line, error.cause) for error in found.skipped],
        ignored=found.ignored,
        detail=found,
    )


def take_in(
    project: Project,
    paths: list[Path],
    variant: str | None,
    gpu: str | None,
    from_kernelbot: bool,
    observer: Observer,
) -> ImportResult:
    return import_result(import_paths(project, paths, variant, gpu))
