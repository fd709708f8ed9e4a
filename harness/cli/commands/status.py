"""`harness status`."""

from argparse import Namespace

from harness.cli.arguments import Parser, at_least
from harness.cli.context import call
from harness.cli.output import Cell, Output, latency, minute, text
from harness.history.overview import display_name
from harness.kernelbot.board import Place
from harness.results.rows import UNLINKED
from harness.submit.status import Queued, Sent, StatusResult


def add_arguments(parser: Parser) -> None:
    parser.add("--gpu G", "show only this GPU's ranking")
    parser.add("--leaderboard L", "default: the problem's", type=str.lower)
    parser.add("--limit N", "submissions and places to show; default: 10", type=at_least(1))
    parser.add("--cancel KEY", "first take this entry out of the queue")


def run(args: Namespace, output: Output) -> int:
    result: StatusResult = call(args, output)
    output.result(result, _show)
    if result.error:
        output.note(f"error: {result.error}", "red")
    return 1 if result.error else 0


def _show(output: Output, result: StatusResult) -> None:
    deadline = f", deadline {minute(result.deadline)} UTC" if result.deadline else ""
    output.line(f"{result.leaderboard}{deadline}", "bold")
    output.line("\nMy submissions" if result.submissions else "\nNo submissions.", "bold")
    rows = [
        (
            str(sent.submission_id),
            minute(sent.time),
            sent.gpu,
            sent.mode,
            text(sent.verdict, {"passed": "green", "running": "", "done": ""}.get(sent.verdict, "red")),
            latency(sent.score_us),
            sent.source,
            _what_was_sent(sent),
        )
        for sent in result.submissions
    ]
    if rows:
        output.table((">id", "time (UTC)", "gpu", "mode", "verdict", ">score", "source", "file"), rows)
    if result.queue:
        output.line("\nQueue", "bold")
        output.table(("key", "gpu", "mode", "file", "state"), map(_queue_row, result.queue))
    for gpu, places in result.rankings.items():
        output.line(f"\n{gpu}: {result.ranked[gpu] or 'nobody'} ranked", "bold")
        if places:
            output.table((">rank", ">score", "user"), map(_place_row, places))


def _what_was_sent(sent: Sent) -> str:
    if sent.variant.startswith(UNLINKED) and not sent.source:  # imported, and so named after its log
        return sent.file_name
    return display_name(sent.variant) or sent.file_name


def _queue_row(entry: Queued) -> tuple[str, ...]:
    state = f"{entry.state} as {entry.submission_id}" if entry.state == "accepted" else entry.state
    if entry.not_before:
        state += f" for the rate limit, until {entry.not_before:%H:%M} UTC"
    return entry.key, entry.gpu, entry.mode, entry.file_name, state


def _place_row(place: Place) -> tuple[Cell, ...]:
    user = text(place.user + " (you)" * place.mine, "bold" * place.mine)
    return str(place.rank or "-"), latency(place.score_us), user
