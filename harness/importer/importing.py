"""An import from start to end: the variants first, so that the logs can be linked to them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UserError
from harness.files import read_text
from harness.importer.files import Found, find_files
from harness.importer.from_kernelbot import Fetched
from harness.importer.linking import Linker
from harness.importer.reports import NothingToKeepError, ReportImporter, TakenReport
from harness.importer.saved_output import MAX_REPORTS, may_hold_results, read_saved_output
from harness.importer.sheets import CSV_SUFFIXES
from harness.importer.table_rows import TableImporter
from harness.importer.tables import NoResultsError, read_tables
from harness.importer.variants import TakenVariant, VariantImporter
from harness.project import Project
from harness.variants.variant import NotAVariantError, Variant

_MOST_FLAWS_LISTED = 20
_LOG_SUFFIXES = (".txt", ".log", ".out", ".md", ".json", ".jsonl", *CSV_SUFFIXES)


@dataclass
class ImportSummary:
    variants: list[TakenVariant] = field(default_factory=list)
    reports: list[TakenReport] = field(default_factory=list)
    skipped: list[UserError] = field(default_factory=list)
    ignored: list[Path] = field(default_factory=list)  # found in a folder, and neither code nor results
    fetched: Fetched | None = None  # from KernelBot

    @property
    def rows_added(self) -> int:
        fetched = self.fetched.taken if self.fetched else []
        return sum(report.added for report in self.reports) + sum(one.rows for one in fetched)

    @property
    def read_anything(self) -> bool:
        return bool(self.variants or self.reports or self.fetched) or any(
            isinstance(one, NothingToKeepError) for one in self.skipped
        )


def import_paths(
    project: Project, paths: Sequence[Path], variant: str | None, gpu: str | None
) -> ImportSummary:
    summary = ImportSummary()
    files = find_files(project, paths, summary.skipped)
    scripts = [found for found in files if found.path.suffix == ".py"]
    _take_variants(project, scripts, summary)
    project = Project(project.workspace, project.problem)  # its registry sees the new files
    for taken in summary.variants:
        added = project.registry.get(taken.name) if taken.outcome == "added" else None
        if added and added.base and not project.registry.base_of(added):
            taken.notes.append(f"its base {added.base} is not in the workspace")
    linker = Linker(project.registry, summary.variants, _named(project, variant, summary))
    importer = ReportImporter(project, linker, gpu)
    tables = TableImporter(importer, linker)
    code = {path for taken in summary.variants for path in (taken.path, *taken.companions, *taken.reads)}
    named = {found.path for found in files}
    # Rows may be pasted into the kernel file of a variant that was named by itself.
    kernels = dict.fromkeys(path for taken in summary.variants for path in taken.reads if path not in named)
    for found in (*files, *(Found(path, path.parent, False) for path in kernels)):
        if found.path in code or found.path.suffix != ".py":
            _take_reports(importer, tables, found, found.path in code, summary)
    importer.save()
    summary.reports = list(map(importer.as_it_stands, summary.reports))
    return summary


def _named(project: Project, name: str | None, summary: ImportSummary) -> Variant | None:
    """Looked up late, since it may be among those that this import brings."""
    try:
        return project.variant(name) if name else None
    except UserError as error:
        added = [taken.name for taken in summary.variants if taken.outcome == "added"]
        done = f"\nNo log was read, but these variants were added: {', '.join(added)}" if added else ""
        raise UserError(error.cause + done, error.path, error.line) from None


def _take_variants(project: Project, scripts: list[Found], summary: ImportSummary) -> None:
    importer, refused = VariantImporter(project), []
    for found in scripts:
        try:
            summary.variants.append(importer.take(found))
        except UserError as error:
            refused.append(error)
    helpers = {path for taken in summary.variants for path in taken.companions}
    for refusal in refused:
        path = refusal.path or Path()
        is_helper = path in helpers or (path.name.startswith("_") and path.is_relative_to(importer.folder))
        if not (is_helper and isinstance(refusal, NotAVariantError)):
            summary.skipped.append(refusal)


def _take_tables(importer: TableImporter, found: Found, text: str, summary: ImportSummary) -> bool:
    """Whether there was anything to take or to say."""
    flaws: list[UserError] = []
    others: list[UserError] = []
    taken = len(summary.reports)
    for table in read_tables(text, found.path, importer.problem, not (importer.has_choice and found.named)):
        reports = list(importer.take(found, table, table.flaws.append))
        summary.reports += reports
        # Notes in a folder are full of tables, and one is a table of results only if it names a variant.
        is_meant = found.named or found.path.suffix.lower() in CSV_SUFFIXES or reports
        for flaw in sorted(table.flaws, key=lambda flaw: flaw.line or 0):
            (flaws if is_meant and not isinstance(flaw, NoResultsError) else others).append(flaw)
    if found.named and not flaws and len(summary.reports) == taken and not may_hold_results(text):
        flaws = others
    _list_flaws(flaws, found.path, summary)
    return bool(flaws) or len(summary.reports) > taken


def _list_flaws(flaws: list[UserError], path: Path, summary: ImportSummary) -> None:
    flaws = list({str(flaw): flaw for flaw in flaws}.values())  # each cell of a row may have the same
    summary.skipped += flaws[:_MOST_FLAWS_LISTED]
    if len(flaws) > _MOST_FLAWS_LISTED:
        summary.skipped.append(UserError(f"has {len(flaws) - _MOST_FLAWS_LISTED:,} more such lines", path))


def _take_reports(
    importer: ReportImporter, tables: TableImporter, found: Found, is_code: bool, summary: ImportSummary
) -> None:
    path = found.path
    try:
        text = read_text(path)
    except UserError as error:
        if found.named or path.suffix.lower() in _LOG_SUFFIXES:
            summary.skipped.append(error)
        elif not is_code:
            summary.ignored.append(path)
        return
    has_tables = _take_tables(tables, found, text, summary)
    reports, flaws = read_saved_output(text) if may_hold_results(text) else ([], [])
    if len(reports) > MAX_REPORTS:
        summary.skipped.append(
            UserError(f"holds more than the limit of {MAX_REPORTS:,} reports; split it", path)
        )
        return
    _list_flaws([UserError(flaw.cause, path, flaw.line) for flaw in flaws], path, summary)
    for report in reports:
        try:
            summary.reports.append(importer.take(found, report, alone=len(reports) == 1))
        except UserError as error:
            if not (report.is_empty and (is_code or len(reports) > 1)):  # a stray heading
                summary.skipped.append(error)
    if reports or flaws or is_code or has_tables:
        return
    if "//!POPCORN" in text and path.suffix in (".cu", ".cuh", ".cpp"):
        summary.skipped.append(UserError("is a C++ submission; a variant is a Python file", path))
    elif found.named:
        summary.skipped.append(
            UserError("holds no popcorn output: no shape row, report or receipt, and no table of times", path)
        )
    else:
        summary.ignored.append(path)
