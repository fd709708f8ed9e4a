"""`harness import`."""

import os
from argparse import Namespace
from pathlib import Path

from harness.cli.arguments import Parser
from harness.cli.context import session_of
from harness.cli.output import Output, counted, latency
from harness.cli.progress import Progress
from harness.grouping import grouped
from harness.importer.importing import ImportResult
from harness.importer.reports import TakenReport

_MOST_NAMED = 5
_LINKED_BY = {
    "option": "--variant",
    "source": "lying in its source",
    "file_name": "the file that it names",
    "log_name": "the log's name",
    "table": "its table",
}


def add_arguments(parser: Parser) -> None:
    paths = "variants, saved popcorn output, CSV or Markdown tables, or folders of them"
    parser.add("paths PATH", paths, nargs="*", type=Path)
    parser.add("--from-kernelbot", "also fetch my earlier submissions to this board")
    parser.add("--variant V", "the variant that the logs measured")
    parser.add("--gpu G", "KernelBot's name for the GPU, for logs that do not give it")


def run(args: Namespace, output: Output) -> int:
    session = session_of(args, Progress(output))
    result = session.import_(
        *args.paths, variant=args.variant, gpu=args.gpu, from_kernelbot=args.from_kernelbot
    )
    output.result(result, _show)
    if result.read_anything:
        return 0
    output.note("error: nothing could be imported", "red")
    return 2


def _show(output: Output, summary: ImportResult) -> None:
    added = sum(taken.outcome == "added" for taken in summary.variants)
    for taken in summary.variants:
        if taken.outcome == "added":
            output.line(f"added {taken.name}")
        elif taken.outcome == "duplicate":
            output.line(f"duplicate {os.path.relpath(taken.path)}: the same as {taken.name}")
        for note in taken.notes:
            output.line(f"  {note}", "yellow")
    said: set[tuple[Path, str]] = set()
    for report in summary.reports:
        if report.outcome != "present" or added:  # a new copy's rows may have stayed with its base
            output.line(_describe(report))
            for note in report.notes:
                if (report.path, note) not in said:  # each row of a table has the same
                    said.add((report.path, note))
                    output.line(f"  {note}", "yellow")
    _show_submissions(output, summary)
    fetched = sum(taken.is_new_variant for taken in summary.submissions)
    for first, *repeats in grouped(summary.errors, lambda error: error.cause).values():
        output.line(f"skipped {first}", "yellow")
        if names := [error.path.name for error in repeats if error.path]:
            more = (
                f" and {len(names) - _MOST_NAMED:,} more, which --json lists" if names[_MOST_NAMED:] else ""
            )
            output.line(f"  likewise {', '.join(names[:_MOST_NAMED])}{more}", "yellow")
    present = len(summary.variants) - added + sum(report.outcome == "present" for report in summary.reports)
    new = f"Added {counted(added + fetched, 'variant')} and {counted(summary.rows_added, 'saved result')}"
    output.line(f"{new}.", "bold")
    others = counted(len(summary.ignored), "other file")
    rest = {
        f"Variants and reports that were here already: {present:,}.": present,
        f"Skipped {counted(len(summary.skipped), 'item')}, for the reasons above.": summary.skipped,
        f"{others} held no code and no results; --json lists them.": summary.ignored,
    }
    for sentence in filter(rest.get, rest):
        output.line(sentence)
    if unlinked := sum(report.variant is None for report in summary.reports):
        remedy = "to link one, import its log again with --variant and the name of the variant"
        output.line(f"No variant is known for {counted(unlinked, 'report')}; {remedy}", "yellow")


def _show_submissions(output: Output, summary: ImportResult) -> None:
    for taken in summary.submissions:
        link = "added as" if taken.is_new_variant else "for"
        owner = f"{link} {taken.variant}" if taken.variant else "no variant"
        score = f", scored {latency(taken.score_us)}" if taken.score_us else ""
        output.line(f"submission {taken.id} ({taken.file_name}): {taken.verdict}{score}; {owner}")
        for note in taken.notes:
            output.line(f"  {note}", "yellow")
    if summary.fetched_before is not None:
        fetched = counted(len(summary.submissions), "submission")
        output.line(f"Fetched {fetched}; {summary.fetched_before:,} were here already.")


def _describe(report: TakenReport) -> str:
    place = f"{os.path.relpath(report.path)}:{report.line}"
    failed = sum(row.status != "ok" for row in report.stored)
    how = f", by {_LINKED_BY[report.linked_by]}" if report.linked_by else ""
    owner = f"for {report.variant}{how}" if report.variant else "linked to no variant"
    count = counted(report.rows, "row") + (f" ({failed} failed)" if failed else "")
    return f"{report.outcome} {place}: {count} on {report.device}, {owner}"
