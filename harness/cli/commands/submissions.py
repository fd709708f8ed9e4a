"""`harness submissions list`, `show` and `delete`."""

from argparse import ArgumentParser, Namespace
from datetime import datetime
from pathlib import Path

from harness.api import submissions
from harness.api.submissions import ListedSubmission, ShownSubmission
from harness.cli.arguments import add_common_arguments, at_least
from harness.cli.output import Cell, Output, counted, latency, text
from harness.cli.progress import Progress
from harness.cli.verdict import show_cases

_PREVIEW_LINES = 20
_RESULTS = {True: ("passed", "green"), False: ("failed", "red"), None: ("", "")}


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="list my submissions, newest first")
    listing.add_argument("--leaderboard", metavar="L", type=str.lower, help="default: all")
    listing.add_argument("--limit", type=at_least(1), default=50, metavar="N", help="default: 50")
    show = actions.add_parser("show", help="show one with its runs and its code")
    show.add_argument("--no-code", action="store_true", help="leave the code out")
    show.add_argument("-o", "--output", type=Path, metavar="F", help="save the code, exactly as it was sent")
    delete = actions.add_parser("delete", help="delete one from KernelBot, after a confirmation")
    delete.add_argument("--force", "--yes", "-y", action="store_true", help="do not ask")
    for action in (show, delete):
        action.add_argument(
            "id", type=at_least(1), metavar="ID", help="as `harness submissions list` shows it"
        )
    for action in (listing, show, delete):
        add_common_arguments(action, inherited=True)


def run(args: Namespace, output: Output) -> int:
    return {"list": _list, "show": _show, "delete": _delete}[args.action](args, output)


def _list(args: Namespace, output: Output) -> int:
    result = submissions.list_submissions(args.leaderboard, args.limit)
    if output.as_json:
        output.json(result.to_json())
    elif result.submissions:
        headings = (">id", "time (UTC)", "leaderboard", "gpu", "state", ">score", "file")
        output.table(headings, map(_row, result.submissions))
    else:
        output.line("No submissions.")
    return 0


def _show(args: Namespace, output: Output) -> int:
    shown = submissions.show(args.id, not args.no_code, args.output)
    if output.as_json:
        output.json(shown.to_json())
        return 0
    _describe(output, shown)
    for one in shown.runs:
        if one.cases:
            output.line(f"\n{one.mode.capitalize()} on {one.gpu}", "bold")
            show_cases(output, one.cases, is_timed=one.mode != "test")
            for case in (case for case in one.cases if case.message):
                output.line(f"{case.spec}: {case.message}")
    if args.output:
        output.line(f"\nThe code is in {args.output}.")
    elif shown.code is not None:
        _show_code(output, shown.code.splitlines())
    return 0


def _delete(args: Namespace, output: Output) -> int:
    def confirm(shown: ShownSubmission, question: str) -> bool:
        if not (args.force or output.as_json):
            _describe(output, shown)
            _show_code(output, (lines := (shown.code or "").splitlines())[:_PREVIEW_LINES])
            if len(lines) > _PREVIEW_LINES:
                output.line(f"… and {counted(len(lines) - _PREVIEW_LINES, 'more line')}", "dim")
        return args.force or Progress(output).confirm(question)

    result = submissions.delete(args.id, confirm)
    if output.as_json:
        output.json(result.to_json())
    else:
        output.line(f"Deleted submission {args.id}." if result.deleted else "Nothing was deleted.", "bold")
    return 0 if result.deleted else 1


def _row(one: ListedSubmission) -> tuple[str, ...]:
    state = "ranked" if one.score_us else "done" if one.done else "running"
    where = one.leaderboard, one.gpu
    return str(one.submission_id), _time(one.time), *where, state, latency(one.score_us), one.file_name


def _describe(output: Output, shown: ShownSubmission) -> None:
    output.line(f"Submission {shown.submission_id}: {shown.file_name} on {shown.leaderboard}", "bold")
    score = f" It is ranked, at {latency(shown.score_us)}." if shown.score_us else ""
    state = "has ended" if shown.done else f"is {shown.job or 'running'}"
    output.line(f"Sent at {_time(shown.time)} UTC, with source {shown.source}. Its job {state}.{score}")
    if shown.message:
        output.line(shown.message, "red")
    rows: list[tuple[Cell, ...]] = [
        (
            one.mode + " (secret)" * one.secret,
            one.gpu,
            text(*_RESULTS[one.passed]),
            latency(one.score_us),
            f"{(one.end - one.start).total_seconds():.0f} s" if one.start and one.end else "",
        )
        for one in shown.runs
    ]
    if rows:
        output.table(("run", "gpu", "result", ">score", ">took"), rows)
    elif shown.done:
        output.line("The judge made no run.")


def _show_code(output: Output, lines: list[str]) -> None:
    output.line("\nCode", "bold")
    output.out.print(text("\n".join(lines)), soft_wrap=True)  # `line` would add flags to a quoted command


def _time(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M}" if time else "?"
