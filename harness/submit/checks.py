"""Every check that is made before an upload, so that none of the judge's few runs is wasted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.assemble.sections import recorded_build_s
from harness.files import read_text
from harness.kernelbot.board import Board, remembered_board
from harness.kernelbot.client import Upload
from harness.kernelbot.gpus import judge_device
from harness.kernelbot.guard import guard_diagnostics
from harness.kernelbot.rules import Diagnostic, board_diagnostics, file_diagnostics
from harness.kernelbot.runner_checks import runner_diagnostics
from harness.kernelbot.runners import import_limit_s, kernelguard_version, runner_for
from harness.project import Project
from harness.shipped import manual_page
from harness.variants.variant import Variant, source_files


def preflight(
    project: Project,
    upload: Upload,
    parts: Sequence[Variant] = (),
    board: Board | None = None,
    dry_run: bool = False,
) -> list[Diagnostic]:
    """Uses no network. The upload may go ahead unless one of the diagnostics `blocks`.

    `parts` are the variants that it was made from, in whose files the lines are named. `board` is
    the server's word, if it was asked. An upload without a GPU is spared the checks that need one.
    """
    runner = runner_for(upload.gpu, project.problem)
    in_file = list(
        file_diagnostics(upload.source, upload.file_name, upload.board, runner.python if runner else None)
    )
    if not any(one.rule in ("size", "syntax") for one in in_file):
        in_file += guard_diagnostics(
            upload.source, upload.mode != "test", kernelguard_version(project.problem)
        )
    texts = _lines_of(parts) if any(one.line for one in in_file) else {}
    return [
        *(_traced(one, upload, texts) for one in in_file),
        *(diagnostic for part in parts for diagnostic in _of_needs(project, part, upload.gpu)),
        *board_diagnostics(board or remembered_board(project.problem, upload.board), upload.gpu, dry_run),
    ]


def _of_needs(project: Project, variant: Variant, gpu: str) -> Iterator[Diagnostic]:
    needs, device = variant.requirements, judge_device(gpu) if gpu else None
    rows = [
        row
        for row in project.index.of_variant(variant.name)
        if row.status == "ok" and variant.source_hash in row.extra
    ]
    yield from runner_diagnostics(project.index, variant, gpu, list(filter(project.index.applies, rows))[-1:])
    if gpu and (seconds := recorded_build_s(project.index, variant)) > import_limit_s():
        limit = f"the judge ends an import after {import_limit_s():.0f} s"
        cause = f"took {seconds:.0f} s to import here, and {limit}"
        yield Diagnostic(
            "build", f'{cause}; see "Fast builds" in {manual_page("variants.md")}', path=variant.path
        )
    if device and not needs.fits(device.kind, device.arch):
        cause = f"needs {' or '.join(needs.devices)}, and {gpu} is {device.kind} {device.arch}"
        # What is only inferred from the text may be mistaken.
        yield Diagnostic("gpu", cause, path=variant.path, blocks=bool(variant.header.get("requires")))


def _lines_of(parts: Sequence[Variant]) -> dict[Path, list[str]]:
    """The stripped lines of every file that went into them."""
    return {path: [line.strip() for line in read_text(path).split("\n")] for path in source_files(parts)}


def _traced(diagnostic: Diagnostic, upload: Upload, texts: dict[Path, list[str]]) -> Diagnostic:
    """The upload has other files inlined, so its lines are not those that the user can edit."""
    if diagnostic.line:
        lines = [line.strip() for line in upload.source.split("\n")[: diagnostic.line]]
        wanted = lines[-1]
        places = [
            (path, n) for path, text in texts.items() for n, line in enumerate(text, 1) if line == wanted
        ]
        if places and wanted:
            path, line = places[min(lines.count(wanted), len(places)) - 1]
            return replace(diagnostic, path=path, line=line)
        if texts:
            diagnostic = replace(
                diagnostic, cause=f"{diagnostic.cause} (a line of the file as it is uploaded)"
            )
    return replace(diagnostic, path=Path(upload.file_name))
