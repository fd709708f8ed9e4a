"""`harness submit`, which is also `python submit.py`."""

from argparse import Namespace
from pathlib import Path

from harness.api.session import Session
from harness.cli.arguments import Parser, at_least, duration
from harness.cli.context import flags_for, session_of
from harness.cli.coverage import coverage
from harness.cli.output import Output
from harness.cli.progress import Progress
from harness.cli.verdict import show_untested, show_verdict
from harness.errors import UserError
from harness.kernelbot.client import KERNEL_NAME_BASES, SUBMIT_MODES
from harness.submit.result import ResumeResult, SubmitResult


def add_arguments(parser: Parser) -> None:
    add = parser.add
    add("variant FILE|VARIANT", "default: the best of each shape, assembled", nargs="?")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--mode", type=str.lower, choices=SUBMIT_MODES, help="default: test")
    mode("--profile", dest="mode", action="store_const", const="profile", help="short for --mode profile")
    add("--gpu G", "default: the file's directive, else the problem's only GPU")
    add("--leaderboard L", "default: the file's directive, else the problem's")
    add("-o --output F", "save the verdict as JSON; in a dry run, the upload", type=Path)
    add("--dry-run", "only check; needs no login and no network")
    add("--yes -y", "make a ranked submission without asking")
    add("--force", "send it even if a local check objects")
    add("--logs", "stay connected, to get each run's output and ranked per-shape times")
    add("--wait 30m", "then leave it in the queue, and exit 1", type=duration)
    add("--resume", "finish what earlier commands left in the queue")
    add("--no-tui", "for popcorn-cli's scripts; progress is always plain lines")
    add = parser.section("with --profile")
    add("--shape S2", "the one shape to profile; default: all")
    add("--benchmark-index N", "likewise, by its place on the board, from 0", type=at_least(0))
    add("--ncu-kernel-name NAME", "capture only this kernel, or those that match regex:PATTERN")
    add("--ncu-kernel-name-base", "which form of a kernel's name is matched", choices=KERNEL_NAME_BASES)
    add("--ncu-launch-count N", "launches to capture on a shape; default: 10", type=at_least(1))


def run(args: Namespace, output: Output) -> int:
    if args.resume and (args.variant or args.dry_run):
        raise UserError("--resume sends what is already queued, so it takes no file and no --dry-run")
    session = session_of(args, Progress(output))
    result = _resume(args, output, session) if args.resume else _submit(args, output, session)
    output.result(result, _show)
    return 0 if result.passed else 1


def _show(output: Output, result: SubmitResult | ResumeResult) -> None:
    """What was resumed has been shown as it came."""
    if isinstance(result, SubmitResult):
        (_show_dry_run if result.dry_run else show_verdict)(output, result)


def _show_dry_run(output: Output, result: SubmitResult) -> None:
    show_untested(output, result.untested)
    if result.passed:
        output.line(f"Checked: the judge's rules on a file, and what its {result.gpu} machine has.")
        for line in coverage(result.checked) or ["Not checked: its answers, which `harness check` verifies."]:
            output.line(line)
    if result.passed and any(case.status != "ok" for case in result.checked):
        outcome = "nothing failed, but not every answer could be checked"
    elif result.passed and any(case.unseen for case in result.checked):
        outcome = "nothing failed, but not every kernel was compiled"
    else:
        outcome = f"the checks {'pass' if result.passed else 'fail'}"
    output.line(f"Dry run: {outcome}. Nothing was sent.", "bold")


def _submit(args: Namespace, output: Output, session: Session) -> SubmitResult:
    def announce(checked: SubmitResult) -> None:
        if not output.as_json:
            where = f"{checked.leaderboard}, {checked.gpu}, {checked.mode} mode"
            output.line(f"{checked.file_name} ({checked.bytes:,} bytes) for {where}", "bold")
            for origin in checked.origins:
                output.line(f"  {origin}")
        for warning in checked.warnings:
            output.note(f"warning: {warning}")
        output.objections(checked.objections)

    result = session.submit(**flags_for(session.submit, args), on_checked=announce)
    if result.verdict == "not_sent":
        is_blocked = any(objection.blocks for objection in result.objections)
        remedy = " If a check is mistaken, --force sends it all the same." if is_blocked else ""
        output.note(f"Nothing was sent.{remedy}", "bold red")
    return result


def _resume(args: Namespace, output: Output, session: Session) -> ResumeResult:
    def show(verdict: SubmitResult) -> None:
        if not output.as_json:
            show_verdict(output, verdict)

    result = session.resume(**flags_for(session.resume, args), on_verdict=show)
    if not result.submissions:
        output.note("Nothing was left in the queue.", "")
    return result
