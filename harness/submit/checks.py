"""Every check that is made before an upload, so that none of the judge's few runs is wasted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.assemble.sections import recorded_build_s
from harness.files import read_text
from harness.kernelbot.board import Board, remembered_board
from harness.kernelbot.client import Upload
from harness.kernelbot.gpus import judge_device
from harness.kernelbot.guard import guard_objections
from harness.kernelbot.rules import Objection, board_objections, file_objections
from harness.kernelbot.runner_checks import runner_objections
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
) -> list[Objection]:
    """Uses no network. The upload may go ahead unless one of the objections `blocks`.

    `parts` are the variants that it was made from, in whose files the lines are named. `board` is
    the server's word, if it was asked. An upload without a GPU is spared the checks that need one.
    """
    runner = runner_for(upload.gpu, project.problem)
    in_file = list(
        file_objections(upload.source, upload.file_name, upload.board, runner.python if runner else None)
    )
    if not any(one.rule in ("size", "syntax") for one in in_file):
        in_file += guard_objections(
            upload.source, upload.mode != "test", kernelguard_version(project.problem)
        )
    texts = _lines_of(parts) if any(one.line for one in in_file) else {}
    return [
        *(_traced(one, upload, texts) for one in in_file),
        *(objection for part in parts for objection in _of_needs(project, part, upload.gpu)),
        *board_objections(board or remembered_board(project.problem, upload.board), upload.gpu, dry_run),
    ]


def _of_needs(project: Project, variant: Variant, gpu: str) -> Iterator[Objection]:
    needs, device = variant.requirements, judge_device(gpu) if gpu else None
    rows = [
        row
        for row in project.ledger.of_variant(variant.name)
        if row.status == "ok" and variant.source_hash in row.extra
    ]
    yield from runner_objections(
        project.ledger, variant, gpu, list(filter(project.ledger.applies, rows))[-1:]
    )
    if gpu and (seconds := recorded_build_s(project.ledger, variant)) > import_limit_s():
        limit = f"the judge ends an import after {import_limit_s():.0f} s"
        cause = f"took {seconds:.0f} s to import here, and {limit}"
        yield Objection(
            "build", f'{cause}; see "Fast builds" in {manual_page("variants.md")}', path=variant.path
        )
    if device and not needs.fits(device.kind, device.arch):
        cause = f"needs {' or '.join(needs.devices)}, and {gpu} is {device.kind} {device.arch}"
        # What is only inferred from the text may be mistaken.
        yield Objection("gpu", cause, path=variant.path, blocks=bool(variant.header.get("requires")))


def _lines_of(parts: Sequence[Variant]) -> dict[Path, list[str]]:
    """The stripped lines of every file that went into them."""
    return {path: [line.strip() for line in read_text(path).split("\n")] for path in source_files(parts)}


def _traced(objection: Objection, upload: Upload, texts: dict[Path, list[str]]) -> Objection:
    """The upload has other files inlined, so its lines are not those that the user can edit."""
    if objection.line:
        lines = [line.strip() for line in upload.source.split("\n")[: objection.line]]
        wanted = lines[-1]
        places = [
            (path, n) for path, text in texts.items() for n, line in enumerate(text, 1) if line == wanted
        ]
        if places and wanted:
            path, line = places[min(lines.count(wanted), len(places)) - 1]
            return replace(objection, path=path, line=line)
        if texts:
            objection = replace(objection, cause=f"{objection.cause} (a line of the file as it is uploaded)")
    return replace(objection, path=Path(upload.file_name))
