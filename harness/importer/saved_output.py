"""Finding the reports in a saved text, which may mix printed rows, JSON and anything else."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from harness.errors import UserError
from harness.importer.printed import TITLE, PrintedReader
from harness.kernelbot import replies
from harness.kernelbot.report import Mode, Report

MAX_BROKEN_DOCUMENTS = 100  # each costs a pass over the text
MAX_DEPTH = 16
MAX_REPORTS = 5_000  # reading stops soon after
_JSON_START = re.compile(r'[^\S\n]*+(?:data: ?)?(?=\{\s*+"|\[\s*+(?:\{\s*+)?")')
_CUT_ESCAPE = re.compile(r"\\[ \t]*+\n")  # what popcorn makes of `\\n`
_NEXT_ITEM = re.compile(r"\s*+,\s*+(?=\{)")
_HOLDS_RESULTS = re.compile(
    r'⏱|\\u23f1|\\u2705|failed testing:|Geomean score|Running failed|"runs"|\.0\.spec"|[✅❌]'
)
_FILE_KEYS = ("file_name", "filename", "file", "variant")
_DECODER = json.JSONDecoder(strict=False)  # popcorn turns `\n` into a line break, even inside strings


class SavedOutput(NamedTuple):
    reports: list[Report]
    flaws: list[UserError]


def may_hold_results(text: str) -> bool:
    return bool(_HOLDS_RESULTS.search(text))


def read_saved_output(text: str, depth: int = 0) -> SavedOutput:
    """Takes time in proportion to the text, and never raises: what it cannot read becomes a flaw."""
    text = _CUT_ESCAPE.sub(" \n", text.replace("\u00a0", " "))
    reader = PrintedReader()
    found = SavedOutput(reader.reports, reader.flaws)
    position, line, broken, broken_until = 0, 1, 0, 0
    while position < len(text) and len(found.reports) <= MAX_REPORTS + 1:  # a receipt may absorb the last
        may_be_json = position >= broken_until and reader.output is None
        if may_be_json and (start := _JSON_START.match(text, position)):
            try:
                document, end = _decode(text, start.end())
            except (ValueError, RecursionError) as error:
                broken, broken_until = broken + 1, getattr(error, "pos", position)
                if broken > MAX_BROKEN_DOCUMENTS:
                    cause = f"has over {MAX_BROKEN_DOCUMENTS} pieces of broken JSON; the rest was not read"
                    found.flaws.append(UserError(cause, line=line))
                    break
                if may_hold_results(text[position : broken_until + 200]):
                    cause = f"is not valid JSON: {getattr(error, 'msg', 'it is too deep or too large')}"
                    found.flaws.append(UserError(cause, line=getattr(error, "lineno", line)))
            else:
                rows = reader.end_report(isinstance(document, dict) and replies.is_receipt(document))
                for item in _within(document, depth, rows):
                    item.line = item.line if item is rows else line  # a capture's own would mean nothing here
                    if isinstance(item, UserError):
                        found.flaws.append(item)
                    elif len(found.reports) <= MAX_REPORTS:
                        found.reports.append(item)
                    else:
                        break
                position, line = end, line + text.count("\n", position, end)
                continue
        end = text.find("\n", position)
        end = len(text) if end < 0 else end
        written = text[position:end]
        for part in written.split("\\n") if "\\n" in written and written.startswith('"**') else (written,):
            reader.feed(line, part)
        position, line = end + 1, line + 1
    if any("⏱" in printed for printed in reader.output or ()):
        cause = "a program's output has no closing ```, so rows after it were not read"
        found.flaws.append(UserError(cause, line=line - 1))
    return found


def _decode(text: str, start: int) -> tuple[Any, int]:
    """popcorn cuts the brackets off an array, so documents joined by commas are one list."""
    document, end = _DECODER.raw_decode(text, start)
    items = [document]
    while comma := _NEXT_ITEM.match(text, end):
        document, end = _DECODER.raw_decode(text, comma.end())
        items.append(document)
    return items if len(items) > 1 else document, end


def _within(value: Any, depth: int, rows: Report | None = None) -> Iterator[Report | UserError]:
    if depth > MAX_DEPTH or not value:
        return
    try:
        if isinstance(value, dict):
            for item in _of_mapping(value, depth, rows):
                yield _filled_from_wrapper(item, value) if isinstance(item, Report) else item
        elif isinstance(value, str) and may_hold_results(value):  # a terminal's capture
            yield from chain(*read_saved_output(re.sub(r"\r\n?", "\n", value), depth + 4))
        elif not isinstance(value, list):
            return
        elif all(map(replies.is_raw_result, value)):
            yield from replies.read_raw_results(value, line=1)
        elif all(isinstance(item, str) for item in value):  # a public report and its secret one, or lines
            yield from _within("\n".join(value), depth)
        else:
            yield from chain.from_iterable(_within(item, depth + 1) for item in value)
    except UserError as error:
        yield error


def _of_mapping(value: dict[str, Any], depth: int, rows: Report | None) -> Iterator[Report | UserError]:
    if replies.is_receipt(value):
        yield replies.read_receipt(value, rows or Report())
    elif replies.is_raw_result(value):
        yield from replies.read_raw_results([value], line=1)
    elif replies.is_log(value):
        mode: Mode = "test" if "test.0.spec" in value else "benchmark"
        replies.read_log(value, mode, report := Report(guessed_modes={mode} - {"test"}))
        yield report
    elif isinstance(results := value.get("results"), list) and any(map(replies.is_raw_result, results)):
        # The server's `reports` repeat these results, rounded. Only they name the GPU as KernelBot does.
        title = TITLE.search(str(value.get("reports")))
        for item in _within(results, depth + 1):
            yield replace(item, gpu=title[1]) if title and isinstance(item, Report) else item
    else:
        yield from chain.from_iterable(_within(item, depth + 1) for item in value.values())


def _filled_from_wrapper(report: Report, wrapper: replies.Json) -> Report:
    """A home-made receipt often says what the output inside it does not."""
    report.gpu = report.gpu or replies.text_of(wrapper, "gpu")
    report.leaderboard = report.leaderboard or replies.text_of(wrapper, "leaderboard")
    report.file_name = report.file_name or replies.text_of(wrapper, *_FILE_KEYS)
    report.submission_id = report.submission_id or replies.identifier(wrapper.get("submission_id"))
    replies.read_time(replies.text_of(wrapper, "timestamp", "time"), report)
    if replies.text_of(wrapper, "mode").lower() == "benchmark":
        report.guessed_modes.discard("benchmark")
    return report
