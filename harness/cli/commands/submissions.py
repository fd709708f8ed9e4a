"""`harness submissions list`, `show` and `delete`."""

from argparse import Namespace
from pathlib import Path

from harness.cli.arguments import Parser, add_common_arguments, at_least
from harness.cli.output import Cell, Output, counted, latency, minute, text
from harness.cli.progress import Progress
from harness.cli.verdict import show_cases
from harness.kernelbot import submissions
from harness.kernelbot.submissions import DeleteResult, ListedSubmission, ShownSubmission, SubmissionList

_PREVIEW_LINES = 20
_RESULTS = {True: ("passed", "green"), False: ("failed", "red"), None: ("", "")}


def add_arguments(parser: Parser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="list my submissions, newest first")
    listing.add("--leaderboard L", "default: all", type=str.lower)
    listing.add("--limit N", "default: 50", type=at_least(1), default=50)
    show = actions.add_parser("show", help="show one with its runs and its code")
    show.add("--no-code", "leave the code out")
    show.add("-o --output F", "save the code, exactly as it was sent", type=Path)
    delete = actions.add_parser("delete", help="delete one from KernelBot, after a confirmation")
    delete.add("--force --yes -y", "do not ask")
    for action in (show, delete):
        action.add("id ID", "as `harness submissions list` shows it", type=at_least(1))
    for action in (listing, show, delete):
        add_common_arguments(action, inherited=True)


def run(args: Namespace, output: Output) -> int:
    if args.action == "delete":
        return _delete(args, output)
    if args.action == "list":
        output.result(submissions.list_submissions(args.leaderboard, args.limit), _show_list)
    else:
        output.result(submissions.show(args.id, not args.no_code, args.output), _show)
    return 0


def _show_list(output: Output, result: SubmissionList) -> None:
    if result.submissions:
        headings = (">id", "time (UTC)", "leaderboard", "gpu", "state", ">score", "file")
        output.table(headings, map(_row, result.submissions))
    else:
        output.line("No submissions.")


def _show(output: Output, shown: ShownSubmission) -> None:
    _describe(output, shown)
    for judged in shown.runs:
        if judged.cases:
            output.line(f"\n{judged.mode.capitalize()} on {judged.gpu}", "bold")
            show_cases(output, judged.cases, is_timed=judged.mode != "test")
            for case in (case for case in judged.cases if case.message):
                output.line(f"{case.spec}: {case.message}")
    if saved := output.args.output:
        output.line(f"\nThe code is in {saved}.")
    elif shown.code is not None:
        _show_code(output, shown.code.splitlines())


def _delete(args: Namespace, output: Output) -> int:
    def confirm(shown: ShownSubmission, question: str) -> bool:
        if not (args.force or output.as_json):
            _describe(output, shown)
            _show_code(output, (lines := (shown.code or "").splitlines())[:_PREVIEW_LINES])
            if len(lines) > _PREVIEW_LINES:
                output.line(f"… and {counted(len(lines) - _PREVIEW_LINES, 'more line')}", "dim")
        return args.force or Progress(output).confirm(question)

    result = submissions.delete(args.id, confirm)
    output.result(result, _show_deletion)
    return 0 if result.deleted else 1


def _show_deletion(output: Output, result: DeleteResult) -> None:
    said = f"Deleted submission {result.submission_id}." if result.deleted else "Nothing was deleted."
    output.line(said, "bold")


def _row(sent: ListedSubmission) -> tuple[str, ...]:
    state = "ranked" if sent.score_us else "done" if sent.done else "running"
    when_and_where = minute(sent.time, "?"), sent.leaderboard, sent.gpu
    return str(sent.submission_id), *when_and_where, state, latency(sent.score_us), sent.file_name


def _describe(output: Output, shown: ShownSubmission) -> None:
    output.line(f"Submission {shown.submission_id}: {shown.file_name} on {shown.leaderboard}", "bold")
    score = f" It is ranked, at {latency(shown.score_us)}." if shown.score_us else ""
    state = "has ended" if shown.done else f"is {shown.job or 'running'}"
    output.line(f"Sent at {minute(shown.time, '?')} UTC, with source {shown.source}. Its job {state}.{score}")
    if shown.message:
        output.line(shown.message, "red")
    rows: list[tuple[Cell, ...]] = [
        (
            judged.mode + " (secret)" * judged.secret,
            judged.gpu,
            text(*_RESULTS[judged.passed]),
            latency(judged.score_us),
            f"{(judged.end - judged.start).total_seconds():.0f} s" if judged.start and judged.end else "",
        )
        for judged in shown.runs
    ]
    if rows:
        output.table(("run", "gpu", "result", ">score", ">took"), rows)
    elif shown.done:
        output.line("The judge made no run.")


def _show_code(output: Output, lines: list[str]) -> None:
    output.line("\nCode", "bold")
    output.out.print(text("\n".join(lines)), soft_wrap=True)  # `line` would add flags to a quoted command
