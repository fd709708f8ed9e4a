"""Finding the reports in a saved text, which may mix printed rows, JSON and anything else."""

import json
import re
from typing import Any, NamedTuple

from harness.errors import UserError
from harness.importer.printed import TITLE, PrintedReader
from harness.kernelbot import replies
from harness.kernelbot.report import Flaw, Mode, Report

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
    flaws: list[Flaw]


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
                    found.flaws.append(Flaw(line, cause))
                    break
                if may_hold_results(text[position : broken_until + 200]):
                    cause = f"is not valid JSON: {getattr(error, 'msg', 'it is too deep or too large')}"
                    found.flaws.append(Flaw(getattr(error, "lineno", line), cause))
            else:
                is_receipt = isinstance(document, dict) and replies.is_receipt(document)
                rows = reader.take_bare_rows()
                if rows and not is_receipt:
                    found.reports.append(rows)
                _walk(document, line, depth, found, rows if is_receipt else None)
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
        found.flaws.append(Flaw(line - 1, cause))
    return found


def _decode(text: str, start: int) -> tuple[Any, int]:
    """popcorn cuts the brackets off an array, so documents joined by commas are one list."""
    document, end = _DECODER.raw_decode(text, start)
    items = [document]
    while comma := _NEXT_ITEM.match(text, end):
        document, end = _DECODER.raw_decode(text, comma.end())
        items.append(document)
    return items if len(items) > 1 else document, end


def _walk(value: Any, line: int, depth: int, found: SavedOutput, rows: Report | None = None) -> None:
    if depth > MAX_DEPTH or len(found.reports) > MAX_REPORTS:
        return
    try:
        if isinstance(value, str):
            _embedded(value, line, depth, found)
        elif isinstance(value, dict):
            _mapping(value, line, depth, found, rows)
        elif not isinstance(value, list) or not value:
            return
        elif all(map(replies.is_raw_result, value)):
            found.reports.extend(replies.read_raw_results(value, line))
        elif all(isinstance(item, str) for item in value):  # a public report and its secret one, or lines
            _embedded("\n".join(value), line, depth, found)
        else:
            for item in value:
                _walk(item, line, depth + 1, found)
    except UserError as error:
        found.flaws.append(Flaw(line, error.cause))


def _embedded(text: str, line: int, depth: int, found: SavedOutput) -> None:
    """A terminal capture inside JSON. Its own line numbers would mean nothing in the file."""
    if may_hold_results(text):
        inner = read_saved_output(text.replace("\r\n", "\n").replace("\r", "\n"), depth + 4)
        for report in inner.reports:
            report.line = line
        found.reports.extend(inner.reports)
        found.flaws.extend(flaw._replace(line=line) for flaw in inner.flaws)


def _mapping(value: dict[str, Any], line: int, depth: int, found: SavedOutput, rows: Report | None) -> None:
    first = len(found.reports)
    if replies.is_receipt(value):
        found.reports.append(replies.read_receipt(value, rows or Report(line)))
    elif replies.is_raw_result(value):
        found.reports.extend(replies.read_raw_results([value], line))
    elif replies.is_log(value):
        mode: Mode = "test" if "test.0.spec" in value else "benchmark"
        report = Report(line, guessed_modes={mode} - {"test"})
        replies.read_log(value, mode, report)
        found.reports.append(report)
    elif isinstance(results := value.get("results"), list) and any(map(replies.is_raw_result, results)):
        # The server's `reports` repeat these results, rounded. Only they name the GPU as KernelBot does.
        _walk(results, line, depth + 1, found)
        if title := TITLE.search(str(value.get("reports"))):
            for report in found.reports[first:]:
                report.gpu = title[1]
    else:
        for item in value.values():
            _walk(item, line, depth + 1, found)
    for report in found.reports[first:]:
        _fill_from_wrapper(report, value)


def _fill_from_wrapper(report: Report, wrapper: replies.Json) -> None:
    """A home-made receipt often says what the output inside it does not."""
    report.gpu = report.gpu or replies.text_of(wrapper, "gpu")
    report.leaderboard = report.leaderboard or replies.text_of(wrapper, "leaderboard")
    report.file_name = report.file_name or replies.text_of(wrapper, *_FILE_KEYS)
    report.submission_id = report.submission_id or replies.identifier(wrapper.get("submission_id"))
    replies.read_time(replies.text_of(wrapper, "timestamp", "time"), report)
    if replies.text_of(wrapper, "mode").lower() == "benchmark":
        report.guessed_modes.discard("benchmark")
