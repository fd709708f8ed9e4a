"""The lineage as data, which lineage.js draws as a table that folds."""

import base64
import gzip
import json
from typing import Any

from harness.history.figures import microseconds, strongest
from harness.history.notes import text_of
from harness.history.overview import History
from harness.history.report.chart import settings
from harness.history.steps import unified_diff
from harness.history.summary import VariantSummary

MOST_DETAIL_BYTES = 5_000_000  # once packed
_LONGEST_TEXT, _SHORTEST_TEXT = 64_000, 100
_LINE = 120
_MOST_FAILURES = 5


def lines(history: History, columns: list[str]) -> list[dict[str, Any]]:
    """One for each variant, in the lineage's order. Keys without a value are left out."""
    groups = {group.original: group for group in history.copies}
    found = []
    for entry in history.entries:
        place, group = entry.place, groups.get(entry.name)
        line = {
            "name": entry.name,
            "title": history.titles[entry.name],
            "parent": place.parent,
            "indent": place.indent,
            "forks": place.forks,
            "outcome": entry.outcome,
            "fate": entry.fate,
            "recent": entry.name in history.recent,
            "inferred": entry.likeness and f"{entry.likeness:.0%}",
            "technique": _cut(entry.notes.technique, _LINE),
            "edit": entry.edit and _cut(entry.edit.describe(3), _LINE),
            "copies": group and len(group.copies),
            "cells": any(entry.figures.values()) and [_cell(history, entry, column) for column in columns],
        }
        found.append({key: value for key, value in line.items() if value})
    return found


def _cell(history: History, entry: VariantSummary, column: str) -> list[object]:
    """Its figure, the words after that, its change, and whether it is the best."""
    if not (figure := strongest(entry.figures[column])):
        return []
    change, words = strongest(entry.changes(column)), history.caveats(figure, column)
    against = f"{change.fraction:+.1%} {history.caveats(change)}" if change else ""
    return [
        microseconds(figure.latency_us),
        words,
        against.removesuffix(words).strip(),
        column in entry.holds,
    ]


def packed_details(history: History) -> str:
    """What opens under each line, as gzip in base64. Long texts are cut until the whole fits."""
    archive, groups = history.scope.archive, {group.original: group for group in history.copies}
    details = []
    for entry in history.entries:
        archive.registry.make_room()
        before = text_of(archive, entry.base) if entry.base else ""
        after = before and text_of(archive, entry.name)
        kinds = entry.tally.failures[:_MOST_FAILURES]
        failures = (f"{kind.count} × {kind.status}: {kind.message}" for kind in kinds)
        bests = ((shape.name, strongest(entry.figures[shape.name])) for shape in history.scope.shapes)
        constants = entry.edit.constants if entry.edit else None
        texts = {
            "notes": entry.notes.header.get("hypothesis") or entry.notes.docstring,
            "constants": "\n".join(
                f"{constant.name}: {constant.old} → {constant.new}" for constant in constants or ()
            ),
            "copies": groups[entry.name].describe(40).replace("; ", "\n") if entry.name in groups else "",
            "knobs": "\n".join(
                f"{name}: {settings(best.config)}" for name, best in bests if best and best.config
            ),
            "failures": "\n".join(_cut(text, 1_000) for text in failures),
            "diff": unified_diff(before, after) if after else "",
        }
        details.append({key: _cut(text, _LONGEST_TEXT) for key, text in texts.items() if text})
    longest = _LONGEST_TEXT
    while len(packed := gzip.compress(json.dumps(details).encode(), 6, mtime=0)) > MOST_DETAIL_BYTES:
        if (longest := longest // 2) < _SHORTEST_TEXT:
            break
        details = [{key: _cut(text, longest) for key, text in detail.items()} for detail in details]
    return base64.b64encode(packed).decode()


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"
