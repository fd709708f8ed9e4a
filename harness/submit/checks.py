"""Every check that is made before an upload, so that none of the judge's few runs is wasted.

A check that only reads the file belongs in `quick_checks`, and one that runs it in `with_slow_checks`.
The quick ones also apply to `harness check`, and to each candidate that is tuned through the judge.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.assemble.sections import recorded_build_s
from harness.assemble.validation import validate
from harness.kernelbot.board import Board, listed_board, remembered_board
from harness.kernelbot.client import Client, Upload
from harness.kernelbot.faults import JudgeError, UnreachableError
from harness.kernelbot.gpus import judge_device
from harness.kernelbot.guard import guard_diagnostics
from harness.kernelbot.rules import Diagnostic, board_diagnostics, file_diagnostics, unknown_board
from harness.kernelbot.runner_checks import earlier_failure, runner_diagnostics
from harness.kernelbot.runners import import_limit_s, kernelguard_version, runner_for
from harness.project import Project
from harness.records import Problem
from harness.results.score import ranked_shapes
from harness.shipped import manual_page
from harness.submit.submission import Submission
from harness.submit.without_card import applies, check_upload
from harness.targets.emulated import CardlessResult
from harness.targets.recorder import Observer
from harness.targets.table import TargetOptions
from harness.variants.source_map import SourceMap
from harness.variants.variant import Variant


def quick_checks(
    project: Project, upload: Upload, parts: Sequence[Variant], board: Board | None = None
) -> list[Diagnostic]:
    """Uses no network. The upload may go ahead unless one of the diagnostics `blocks`.

    `parts` are the variants that it was made from, in whose files the lines are named. `board` is
    the server's word, which a dry run lacks. An upload without a GPU is spared the checks that need one.
    """
    if not upload.board:
        return []
    known = board or remembered_board(project.problem, upload.board)
    return [
        *_of_text(project.problem, upload, parts),
        *(found for part in parts for found in _of_needs(project, part, upload.gpu)),
        *board_diagnostics(known, upload.gpu, dry_run=board is None),
    ]


def _of_text(problem: Problem, upload: Upload, parts: Sequence[Variant]) -> list[Diagnostic]:
    """The server's rules on a file, and then KernelGuard's."""
    python = runner.python if (runner := runner_for(upload.gpu, problem)) else None
    found = list(file_diagnostics(upload.source, upload.file_name, upload.board, python))
    if not any(diagnostic.rule in ("size", "syntax") for diagnostic in found):
        found += guard_diagnostics(upload.source, upload.mode != "test", kernelguard_version(problem))
    source_map = SourceMap.of(upload.source, parts)
    return [_traced(diagnostic, upload, source_map) for diagnostic in found]


def _of_needs(project: Project, variant: Variant, gpu: str) -> Iterator[Diagnostic]:
    """Whether the judge's machine has what the variant needs."""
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
            "build", f'{cause}; see "Fast builds" in {manual_page("variants.md")}', file=variant.path
        )
    if device and not needs.fits(device.kind, device.arch):
        cause = f"needs {' or '.join(needs.devices)}, and {gpu} is {device.kind} {device.arch}"
        # What is only inferred from the text may be mistaken.
        yield Diagnostic("gpu", cause, file=variant.path, blocks=bool(variant.header.get("requires")))


def _traced(diagnostic: Diagnostic, upload: Upload, source_map: SourceMap) -> Diagnostic:
    """The upload has other files inlined, so its lines are not those that the user can edit."""
    if diagnostic.line and (place := source_map.place(diagnostic.line)):
        return replace(diagnostic, file=place.path, line=place.line)
    if diagnostic.line and source_map.files:
        message = f"{diagnostic.message} (a line of the file as it is uploaded)"
        diagnostic = replace(diagnostic, message=message)
    return replace(diagnostic, file=Path(upload.file_name))


def upload_checks(project: Project, submission: Submission, board: Board | None = None) -> list[Diagnostic]:
    """Without the server's `board` it is a dry run, which needs no login and no network."""
    # Sending a failed file again is how one gets its logs, or finds out that the judge was at fault.
    failures = _of_history(project, submission, blocks=board is None)
    return [*quick_checks(project, submission.upload, submission.parts, board), *failures]


def live_checks(project: Project, client: Client, submission: Submission) -> tuple[list[Diagnostic], Board]:
    """The checks, against the board as the server has it now: a deadline may have been moved."""
    name = submission.upload.board
    try:
        listings = client.boards()
    except UnreachableError:
        raise
    except JudgeError:  # it will refuse a wrong board, GPU or date all the same, and at no cost
        listings = {name: {"name": name}}
    board = listed_board(listings[name]) if name in listings else Board(name)
    unknown = [] if name in listings else [unknown_board(name, list(listings))]
    return [*unknown, *upload_checks(project, submission, board)], board


def _of_history(project: Project, submission: Submission, blocks: bool) -> Iterator[Diagnostic]:
    upload, index = submission.upload, project.index
    for test in submission.assembly.unserved_tests if submission.assembly else ():
        yield Diagnostic(
            "tests", f"no variant serves the test {test}", blocks=upload.mode in ("test", "leaderboard")
        )
    bars = [
        (shape, row)
        for shape in project.problem.shapes
        if (result := submission.serving.get(shape.key))
        and (row := index.blocking_failure(result.variant, shape, result.config, upload.gpu))
    ]
    ranked = ranked_shapes(project.problem)
    on_judge = (row for shape, row in bars if row.target == "kernelbot" and shape in ranked)
    # Of any shape, since the judge's tests may run the code of one that it does not rank.
    wrong_here = (row for _, row in bars if row.target != "kernelbot" and row.status == "wrong")
    if row := earlier_failure(index, upload) or next(on_judge, None):
        which = f" in submission {row.submission_id}" if row.submission_id else ""
        reason = row.message.partition("\n")[0] or row.status
        cause = f"the judge has already failed this code{which}: {reason}"
        yield Diagnostic("failed", cause, file=Path(upload.file_name), blocks=blocks)
    elif row := next(wrong_here, None):
        reason = row.message.partition("\n")[0]
        cause = f"this code has given a wrong answer on {row.device}, with {row.shape}: {reason}"
        yield Diagnostic("wrong", cause, file=Path(upload.file_name))


def with_slow_checks(
    project: Project,
    submission: Submission,
    diagnostics: list[Diagnostic],
    observer: Observer,
    force: bool = False,
) -> tuple[list[Diagnostic], list[CardlessResult]]:
    """Adds the checks that run the file, unless a quick one has stopped the upload already.

    With `force`, they are skipped, and nothing stops it.
    """
    if force:
        return [replace(found, blocks=False) for found in diagnostics], []
    if any(found.blocks for found in diagnostics):
        return diagnostics, []
    upload, assembly, found = submission.upload, submission.assembly, list(diagnostics)
    for case in validate(project, assembly, TargetOptions(), observer).failures if assembly else []:
        cause = f"the whole file fails on {case.shape}: {case.status}: {case.message}"
        found.append(Diagnostic("assembled", cause))
    if upload.board != project.problem.leaderboard or not applies(upload.gpu, upload.source):
        return found, []
    observer.note(f"compiling for the {upload.gpu}, and checking what can be checked without the card")
    cardless, results = check_upload(project, upload, submission.parts)
    return found + cardless, results
