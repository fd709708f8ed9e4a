"""What `import` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UserError
from harness.importer.from_kernelbot import import_submissions
from harness.importer.importing import ImportSummary, import_paths
from harness.project import Project
from harness.public import Record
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
class ImportedSubmission:
    id: int
    file_name: str
    variant: str | None
    is_new_variant: bool  # no file had its code
    verdict: str
    score_us: float | None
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
    submissions: list[ImportedSubmission]  # those that this call fetched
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
        submissions=[ImportedSubmission(**vars(one)) for one in found.fetched.taken] if found.fetched else [],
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
    if not paths and not from_kernelbot:
        raise UserError("name the files or folders to import, or pass --from-kernelbot")
    if variant and not paths:
        raise UserError("--variant is for logs and tables; a submission on KernelBot is linked by its code")
    summary = import_paths(project, paths, variant, gpu) if paths else ImportSummary()
    if from_kernelbot:  # after the files, so that the submissions are linked to them
        summary.fetched = import_submissions(Project(project.workspace, project.problem), gpu, observer.note)
        summary.skipped += summary.fetched.skipped
    return import_result(summary)
