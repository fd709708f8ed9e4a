"""Every check that is made before an upload, so that none of the judge's few runs is wasted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.files import read_text
from harness.kernelbot.board import Board, remembered_board
from harness.kernelbot.client import Upload
from harness.kernelbot.guard import guard_objections
from harness.kernelbot.hardware import judge_device
from harness.kernelbot.rules import Objection, board_objections, file_objections
from harness.variants.variant import Variant, source_files
from harness.workflows.project import Project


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
    in_file = list(file_objections(upload.source, upload.file_name, upload.board))
    if not any(one.rule in ("size", "syntax") for one in in_file):
        in_file += guard_objections(upload.source, blocks=upload.mode != "test")
    texts = _lines_of(parts) if any(one.line for one in in_file) else {}
    return [
        *(_traced(one, upload, texts) for one in in_file),
        *(objection for part in parts for objection in _of_needs(part, upload.gpu)),
        *board_objections(board or remembered_board(project.problem, upload.board), upload.gpu, dry_run),
    ]


def _of_needs(variant: Variant, gpu: str) -> Iterator[Objection]:
    needs, device = variant.requirements, judge_device(gpu) if gpu else None
    if needs.siblings:
        cause = f"imports {', '.join(needs.siblings)} from its folder, and the judge takes one file"
        yield Objection("imports", f"{cause}; start the module's name with `_`", path=variant.path)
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
