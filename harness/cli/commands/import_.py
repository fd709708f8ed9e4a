"""`harness import`."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from harness.cli.context import project_of
from harness.cli.output import Output, counted
from harness.importer.importing import ImportSummary, import_paths
from harness.importer.reports import TakenReport

_LINKED_BY = {
    "option": "--variant",
    "source": "lying in its source",
    "file_name": "the file that it names",
    "log_name": "the log's name",
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="variants, saved popcorn output, or folders of them",
    )
    add("--variant", metavar="V", help="the variant that the logs measured")
    add("--gpu", metavar="G", help="KernelBot's name for the GPU, for logs that do not give it")


def run(args: Namespace, output: Output) -> int:
    summary = import_paths(project_of(args), args.paths, args.variant, args.gpu)
    if output.as_json:
        output.json(_document(summary))
    else:
        _show(summary, output)
    if summary.read_anything:
        return 0
    output.note("error: nothing could be imported", "red")
    return 2


def _show(summary: ImportSummary, output: Output) -> None:
    added = sum(taken.outcome == "added" for taken in summary.variants)
    for taken in summary.variants:
        if taken.outcome == "added":
            output.line(f"added {taken.name}")
        elif taken.outcome == "duplicate":
            output.line(f"duplicate {os.path.relpath(taken.path)}: the same as {taken.name}")
        for note in taken.notes:
            output.line(f"  {note}", "yellow")
    for report in summary.reports:
        if report.outcome != "present" or added:  # a new copy's rows may have stayed with its base
            output.line(_describe(report))
            for note in report.notes:
                output.line(f"  {note}", "yellow")
    for error in summary.skipped:
        output.line(f"skipped {error}", "yellow")
    present = len(summary.variants) - added + sum(one.outcome == "present" for one in summary.reports)
    new = f"Added {counted(added, 'variant')} and {counted(summary.rows_added, 'row')}"
    rest = f"already here: {present:,}; skipped: {len(summary.skipped):,}; ignored: {len(summary.ignored):,}"
    output.line(f"{new} ({rest})", "bold")
    if unlinked := sum(report.variant is None for report in summary.reports):
        remedy = "link one with: harness import LOG --variant V"
        output.line(f"No variant is known for {counted(unlinked, 'report')}; {remedy}", "yellow")


def _describe(report: TakenReport) -> str:
    place, rows = f"{os.path.relpath(report.path)}:{report.line}", report.rows
    failed = sum(row.status != "ok" for row in rows)
    how = f", by {_LINKED_BY[report.linked_by]}" if report.linked_by else ""
    owner = f"for {report.variant}{how}" if report.variant else "unlinked"
    count = counted(len(rows), "row") + (f" ({failed} failed)" if failed else "")
    return f"{report.outcome} {place}: {count} on {rows[0].device}, {owner}"


def _document(summary: ImportSummary) -> dict[str, Any]:
    variants = [
        {"path": one.path, "name": one.name, "outcome": one.outcome, "notes": one.notes}
        for one in summary.variants
    ]
    reports = [
        {
            "path": one.path,
            "line": one.line,
            "outcome": one.outcome,
            "run": one.rows[0].run,
            "device": one.rows[0].device,
            "variant": one.variant,
            "linked_by": one.linked_by,
            "rows": len(one.rows),
            "notes": one.notes,
        }
        for one in summary.reports
    ]
    return {
        "variants": variants,
        "reports": reports,
        "rows_added": summary.rows_added,
        "skipped": [
            {"path": error.path, "line": error.line, "reason": error.cause} for error in summary.skipped
        ],
        "ignored": summary.ignored,
    }
