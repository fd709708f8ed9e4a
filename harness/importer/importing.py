"""An import from start to end: the variants first, so that the logs can be linked to them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.errors import UserError
from harness.files import read_text
from harness.grouping import grouped
from harness.importer.files import Found, find_files
from harness.importer.from_kernelbot import import_submissions
from harness.importer.linking import Linker
from harness.importer.reports import NothingToKeepError, ReportImporter, TakenReport
from harness.importer.saved_output import MAX_REPORTS, may_hold_results, read_saved_output
from harness.importer.sheets import CSV_SUFFIXES
from harness.importer.submission_rows import TakenSubmission
from harness.importer.table_rows import TableImporter
from harness.importer.tables import NoResultsError
from harness.importer.variants import TakenVariant, VariantImporter
from harness.project import Project
from harness.public import Record, computed
from harness.variants.variant import NotAVariantError, Variant

_MOST_LISTED = 20
_QUOTED = re.compile(r"""(?<!\w)([`'"]).*?\1(?!\w)""")
_LOG_SUFFIXES = (".txt", ".log", ".out", ".md", ".json", ".jsonl", *CSV_SUFFIXES)


@dataclass(frozen=True)
class SkippedInput:
    path: Path | None
    line: int | None
    reason: str


@dataclass(frozen=True)
class ImportResult(Record):
    variants: list[TakenVariant] = field(default_factory=list)
    reports: list[TakenReport] = field(default_factory=list)
    submissions: list[TakenSubmission] = field(default_factory=list)  # those that this call fetched
    ignored: list[Path] = field(default_factory=list)  # found in a folder, and neither code nor results
    errors: list[UserError] = field(default_factory=list, repr=False)
    fetched_before: int | None = field(default=None, repr=False)  # submissions, if KernelBot was asked

    @computed
    def rows_added(self) -> int:
        return sum(report.added for report in self.reports) + sum(taken.rows for taken in self.submissions)

    @computed
    def skipped(self) -> list[SkippedInput]:
        return [SkippedInput(error.path, error.line, error.cause) for error in self.errors]

    @property
    def read_anything(self) -> bool:
        is_sound = any(isinstance(error, NothingToKeepError) for error in self.errors)
        return is_sound or bool(self.variants or self.reports) or self.fetched_before is not None


def take_in(
    project: Project,
    paths: Sequence[Path],
    variant: str | None,
    gpu: str | None,
    from_kernelbot: bool,
    note: Callable[[str], None],
) -> ImportResult:
    if not paths and not from_kernelbot:
        raise UserError("name the files or folders to import, or pass --from-kernelbot")
    if variant and not paths:
        raise UserError("--variant is for logs and tables; a submission on KernelBot is linked by its code")
    summary = _import_paths(project, paths, variant, gpu) if paths else ImportResult()
    if not from_kernelbot:
        return summary
    project = Project(project.workspace, project.problem)  # so that they are linked to the new files
    taken, present = import_submissions(project, gpu, note, summary.errors)
    return replace(summary, submissions=taken, fetched_before=present)


def _import_paths(
    project: Project, paths: Sequence[Path], variant: str | None, gpu: str | None
) -> ImportResult:
    summary = ImportResult()
    files = find_files(project, paths, summary.errors)
    scripts = [found for found in files if found.path.suffix == ".py"]
    _take_variants(project, scripts, summary)
    project = Project(project.workspace, project.problem)  # its registry sees the new files
    for taken in summary.variants:
        added = project.registry.get(taken.name) if taken.outcome == "added" else None
        if added and added.base and not project.registry.base_of(added):
            taken.notes.append(f"its base {added.base} is not in the workspace")
    linker = Linker(project.registry, summary.variants, _named(project, variant, summary))
    importer = ReportImporter(project, linker, gpu)
    tables = TableImporter(importer)
    code = {path for taken in summary.variants for path in (taken.path, *taken.companions, *taken.reads)}
    named = {found.path for found in files}
    # Rows may be pasted into the kernel file of a variant that was named by itself.
    kernels = dict.fromkeys(path for taken in summary.variants for path in taken.reads if path not in named)
    for found in (*files, *(Found(path, path.parent, False) for path in kernels)):
        if found.path in code or found.path.suffix != ".py":
            _take_results(importer, tables, found, found.path in code, summary)
    return replace(summary, reports=importer.save(summary.reports))


def _named(project: Project, name: str | None, summary: ImportResult) -> Variant | None:
    """Looked up late, since it may be among those that this import brings."""
    try:
        return project.variant(name) if name else None
    except UserError as error:
        added = [taken.name for taken in summary.variants if taken.outcome == "added"]
        done = f"\nNo log was read, but these variants were added: {', '.join(added)}" if added else ""
        raise UserError(error.cause + done, error.path, error.line) from None


def _take_variants(project: Project, scripts: list[Found], summary: ImportResult) -> None:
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
            summary.errors.append(refusal)


def _take_results(
    importer: ReportImporter, tables: TableImporter, found: Found, is_code: bool, summary: ImportResult
) -> None:
    path = found.path
    try:
        text = read_text(path)
    except UserError as error:
        if found.named or path.suffix.lower() in _LOG_SUFFIXES:
            summary.errors.append(error)
        elif not is_code:
            summary.ignored.append(path)
        return
    taken, of_tables = tables.take(found, text)
    reports, of_output = read_saved_output(text) if may_hold_results(text) else ([], [])
    if len(reports) > MAX_REPORTS:
        reports = []
        of_output = [UserError(f"holds more than the limit of {MAX_REPORTS:,} reports; split it")]
    flaws = [flaw for flaw in of_tables if not isinstance(flaw, NoResultsError)] + of_output
    for report in reports:
        try:
            taken.append(importer.take(found, report, alone=len(reports) == 1))
        except UserError as error:
            if not (report.is_empty and (is_code or len(reports) > 1)):  # a stray heading
                flaws.append(type(error)(error.cause, line=report.line))
    if not (taken or reports or flaws or is_code):
        if "//!POPCORN" in text and path.suffix in (".cu", ".cuh", ".cpp"):
            flaws = [UserError("is a C++ submission; a variant is a Python file")]
        elif found.named:
            cause = "holds no popcorn output: no shape row, report or receipt, and no table of times"
            flaws = of_tables or [UserError(cause)]
        else:
            summary.ignored.append(path)
    summary.reports.extend(taken)
    summary.errors.extend(_each_cause_once(flaws, path))


def _each_cause_once(flaws: list[UserError], path: Path) -> Iterator[UserError]:
    """With the other lines that have it."""
    kinds = list(grouped(flaws, lambda flaw: _QUOTED.sub("", flaw.cause)).values())
    for kind in kinds[:_MOST_LISTED]:
        line, *rest = dict.fromkeys(flaw.line for flaw in kind)
        more = f" and {len(rest) - _MOST_LISTED:,} more" if rest[_MOST_LISTED:] else ""
        likewise = f". Likewise line{'s' * (len(rest) > 1)} {', '.join(map(str, rest[:_MOST_LISTED]))}{more}"
        yield type(kind[0])(kind[0].cause + likewise * bool(rest), path, line)
    if len(kinds) > _MOST_LISTED:
        yield UserError(f"has {len(kinds) - _MOST_LISTED:,} more kinds of fault", path)
