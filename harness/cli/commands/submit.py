"""`harness submit`, which is also `python submit.py`."""

import json
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from harness.cli.arguments import duration
from harness.cli.context import project_of
from harness.cli.diagnostics import diagnostic_documents, show_diagnostics
from harness.cli.output import Output, text
from harness.cli.progress import Progress
from harness.cli.prompt import confirm
from harness.cli.verdict import show_untested, show_verdict, verdict_document
from harness.errors import UserError
from harness.files import check_output, write_output
from harness.kernelbot.client import SUBMIT_MODES
from harness.kernelbot.faults import JudgeError
from harness.kernelbot.rules import SUFFIXES, Diagnostic
from harness.kernelbot.submitter import Submitter
from harness.project import Project
from harness.records import digest
from harness.submit.sending import (
    dry_run_checks,
    is_ours,
    live_checks,
    open_submitter,
    resume,
    submit,
    with_slow_checks,
)
from harness.submit.submission import Submission, SubmitRequest, implied_problem, pack
from harness.workspace import Workspace

Document = dict[str, Any]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("wanted", nargs="?", metavar="FILE|VARIANT", help="default: the best of each shape, assembled")
    add("--mode", type=str.lower, choices=SUBMIT_MODES, default="test", help="default: test")
    add("--gpu", metavar="G", help="default: the file's directive, else the problem's only GPU")
    add("--leaderboard", metavar="L", help="default: the file's directive, else the problem's")
    add("-o", "--output", type=Path, metavar="F", help="save the verdict as JSON; in a dry run, the upload")
    add("--dry-run", action="store_true", help="only check; needs no login and no network")
    add("--yes", "-y", action="store_true", help="make a ranked submission without asking")
    add("--force", action="store_true", help="send it even if a local check objects")
    add(
        "--logs",
        action="store_true",
        help="stay connected, to get each run's output and ranked per-shape times",
    )
    add(
        "--wait",
        type=duration,
        default=math.inf,
        metavar="30m",
        help="then leave it in the queue, and exit 1",
    )
    add("--resume", action="store_true", help="finish what earlier commands left in the queue")
    add("--no-tui", action="store_true", help="print progress as plain lines, even on a terminal")


def run(args: Namespace, output: Output) -> int:
    _check_arguments(args)
    order = SubmitRequest(args.wanted, args.mode, args.gpu, args.leaderboard)
    args.problem = args.problem or implied_problem(
        Workspace.find(args.workspace, args.default_workspace), order
    )
    project = project_of(args)
    if args.resume:
        document = _resume(args, output, project)
    else:
        document = (_dry_run_checks if args.dry_run else _submit)(args, output, project, pack(project, order))
    if args.output and not args.dry_run:
        write_output(args.output, f"{json.dumps(document, indent=2, default=str)}\n")
    if output.as_json:
        output.json(document)
    return 0 if document["passed"] else 1


def _check_arguments(args: Namespace) -> None:
    if args.resume and (args.wanted or args.dry_run):
        raise UserError("--resume sends what is already queued, so it takes no file and no --dry-run")
    if not (path := args.output):
        return
    check_output(path, [Path(args.wanted)] if args.wanted else [])
    if not args.dry_run and path.suffix in SUFFIXES:
        raise UserError("would get the verdict, which is JSON; --dry-run saves the upload instead", path)


def _dry_run_checks(args: Namespace, output: Output, project: Project, submission: Submission) -> Document:
    diagnostics = with_slow_checks(
        project, submission, dry_run_checks(project, submission), Progress(output), args.force
    )
    document = _announce(output, submission, diagnostics)
    if args.output:
        submission.save(args.output)
    if not output.as_json:
        passed = document["passed"]
        show_untested(output, submission.untested)
        output.line(f"Dry run: the checks {'pass' if passed else 'fail'}. Nothing was sent.", "bold")
    return {**document, "dry_run": True}


def _submit(args: Namespace, output: Output, project: Project, submission: Submission) -> Document:
    upload, progress = submission.upload, _Progress(output, plain=args.no_tui)
    with open_submitter(project, progress.tell) as submitter:
        quick, board = live_checks(project, submitter, submission)
        diagnostics = with_slow_checks(project, submission, quick, Progress(output), args.force)
        document = _announce(output, submission, diagnostics)
        if not document["passed"]:
            output.note(
                "Nothing was sent. If a check is mistaken, --force sends it all the same.", "bold red"
            )
            return {**document, "verdict": "not_sent"}
        question = f"Make a ranked submission, under your name, to {upload.board} on {upload.gpu}?"
        if upload.mode == "leaderboard" and not (args.yes or confirm(output, question)):
            output.note("Nothing was sent.", "bold red")
            return {**document, "verdict": "not_sent", "passed": False}
        with progress.waiting(project, submitter):
            submitted = submit(project, submitter, submission, board, args.logs, args.wait)
    if not output.as_json:
        show_verdict(output, project.problem, submitted)
    return {**document, **verdict_document(project.problem, submitted)}


def _resume(args: Namespace, output: Output, project: Project) -> Document:
    documents, progress = [], _Progress(output, plain=True)
    with open_submitter(project, progress.tell) as submitter, progress.waiting(project, submitter):
        for submitted in resume(project, submitter, args.wait):
            documents.append(verdict_document(project.problem, submitted))
            if not output.as_json:
                show_verdict(output, project.problem, submitted)
    if not documents:
        output.note("Nothing was left in the queue.", "")
    return {"submissions": documents, "passed": all(one["passed"] for one in documents)}


def _announce(output: Output, submission: Submission, diagnostics: list[Diagnostic]) -> Document:
    upload, size = submission.upload, len(submission.upload.source.encode())
    heading = f"{upload.file_name} ({size:,} bytes) for {upload.board}, {upload.gpu}, {upload.mode} mode"
    if not output.as_json:
        output.line(heading, "bold")
        for origin in submission.origins:
            output.line(f"  {origin}")
    for warning in submission.warnings:
        output.note(f"warning: {warning}")
    show_diagnostics(output, diagnostics)
    return {
        "leaderboard": upload.board,
        "gpu": upload.gpu,
        "mode": upload.mode,
        "variant": submission.name,
        "source": digest(upload.source),
        "bytes": size,
        "origins": submission.origins,
        "warnings": submission.warnings,
        "untested": submission.untested,
        "objections": diagnostic_documents(diagnostics),
        "dry_run": False,
        "passed": not any(one.blocks for one in diagnostics),
    }


class _Progress:
    """A spinner on a terminal, and otherwise a line for each change."""

    def __init__(self, output: Output, plain: bool) -> None:
        self._output = output
        self._spinner = output.err.status("uploading") if output.err.is_terminal and not plain else None

    def tell(self, news: str) -> None:
        if self._spinner:
            self._spinner.update(text(news))
        else:
            self._output.note(news, "")

    @contextmanager
    def waiting(self, project: Project, submitter: Submitter) -> Iterator[None]:
        try:
            with self._spinner or nullcontext():
                yield
        except (JudgeError, KeyboardInterrupt):
            if any(is_ours(project, entry) for entry in submitter.queue.entries()):
                self._output.note("It stays in the queue: `harness submit --resume` goes on from here.")
            raise
