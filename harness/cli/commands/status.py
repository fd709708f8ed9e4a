"""`harness status`."""

import time
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from harness.cli.arguments import at_least
from harness.cli.context import project_of
from harness.cli.output import Output, latency, text
from harness.kernelbot.board import Place
from harness.kernelbot.queue import QueueEntry
from harness.results.rows import UNLINKED
from harness.submit.status import BoardStatus, Sent, cancel, status


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--gpu", metavar="G", help="show only this GPU's ranking")
    add("--leaderboard", metavar="L", type=str.lower, help="default: the problem's")
    add(
        "--limit",
        type=at_least(1),
        default=10,
        metavar="N",
        help="submissions and places to show; default: 10",
    )
    add("--cancel", metavar="KEY", help="first take this entry out of the queue")


def run(args: Namespace, output: Output) -> int:
    project = project_of(args)
    if args.cancel is not None:
        cancel(project, args.cancel)
    results = status(project, args.leaderboard, args.gpu, output.note)
    if output.as_json:
        output.json(_document(results, args.limit))
    else:
        _show(output, results, args.limit)
    if results.error:
        output.note(f"error: {results.error}", "red")
    return 1 if results.error else 0


def _document(results: BoardStatus, limit: int) -> dict[str, Any]:
    queue = [
        {
            "key": entry.key,
            "state": entry.state,
            "leaderboard": entry.upload.board,
            "gpu": entry.upload.gpu,
            "mode": entry.upload.mode,
            "file_name": entry.upload.file_name,
            "submission_id": entry.submission_id,
            "not_before": _held_until(entry),
        }
        for entry in results.queue
    ]
    return {
        "leaderboard": results.board.name,
        "deadline": results.board.deadline,
        "submissions": [asdict(one) for one in results.submissions[:limit]],
        "queue": queue,
        "rankings": {
            gpu: [{**asdict(place), "mine": mine} for place, mine in _shown(results, gpu, limit)]
            for gpu in results.rankings
        },
        "error": results.error,
    }


def _show(output: Output, results: BoardStatus, limit: int) -> None:
    board = results.board
    deadline = f", deadline {board.deadline:%Y-%m-%d %H:%M} UTC" if board.deadline else ""
    output.line(f"{board.name}{deadline}", "bold")
    output.line("\nMy submissions" if results.submissions else "\nNo submissions.", "bold")
    rows = [
        (
            str(one.submission_id),
            f"{one.time:%Y-%m-%d %H:%M}" if one.time else "",
            one.gpu,
            one.mode,
            text(one.verdict, {"passed": "green", "running": "", "done": ""}.get(one.verdict, "red")),
            latency(one.score_us),
            one.source,
            _what_was_sent(one),
        )
        for one in results.submissions[:limit]
    ]
    if rows:
        output.table((">id", "time (UTC)", "gpu", "mode", "verdict", ">score", "source", "file"), rows)
    if results.queue:
        output.line("\nQueue", "bold")
        output.table(("key", "gpu", "mode", "file", "state"), map(_queue_row, results.queue))
    for gpu, ranking in results.rankings.items():
        output.line(f"\n{gpu}: {len(ranking) or 'nobody'} ranked", "bold")
        places = [
            (
                str(place.rank or "-"),
                latency(place.score_us),
                text(place.user + " (you)" * mine, "bold" * mine),
            )
            for place, mine in _shown(results, gpu, limit)
        ]
        if places:
            output.table((">rank", ">score", "user"), places)


def _what_was_sent(one: Sent) -> str:
    if one.variant.startswith(UNLINKED) and not one.source:  # imported, and so named after its log
        return one.file_name
    return one.variant.removeprefix(UNLINKED) or one.file_name


def _queue_row(entry: QueueEntry) -> tuple[str, ...]:
    state = f"{entry.state} as {entry.submission_id}" if entry.state == "accepted" else entry.state
    if until := _held_until(entry):
        state += f" for the rate limit, until {until:%H:%M} UTC"
    return entry.key, entry.upload.gpu, entry.upload.mode, entry.upload.file_name, state


def _held_until(entry: QueueEntry) -> datetime | None:
    return datetime.fromtimestamp(entry.not_before, UTC) if entry.not_before > time.time() else None


def _shown(results: BoardStatus, gpu: str, limit: int) -> list[tuple[Place, bool]]:
    """The top, and mine wherever it is."""
    marked = [(place, place.submission_id in results.mine) for place in results.rankings[gpu]]
    return [(place, mine) for index, (place, mine) in enumerate(marked) if index < limit or mine]
