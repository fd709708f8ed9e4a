"""The cells of a CSV file, or of the tables in a Markdown file, each row with its line."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.token import Token

from harness.errors import UserError
from harness.importer.outcomes import failure_in

CSV_SUFFIXES, MARKDOWN_SUFFIXES = (".csv", ".tsv"), (".md", ".markdown")
_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 20
_HAS_TABLE = re.compile(r"-:?[ \t]*+\||\|[ \t]*+:?-")
_STRIKE_TAG = re.compile(r"<(/?)(?:s|del|strike)\b", re.IGNORECASE)
_DASHES = re.compile(r"(?=[^|]*+\|)(?=[^-]*+-)[-|: \t]++")


class Sheet(NamedTuple):
    line: int  # of its headings
    headings: list[str]
    rows: dict[int, list[str]]  # by line
    dot_is_decimal: bool = True  # where semicolons part the cells, dots may group thousands
    title: str = ""
    context: str = ""  # its text, with the title and the prose next to it

    def column(self, number: int) -> list[str]:
        return [text for row in self.rows.values() for text in row[number : number + 1] if text]


def csv_sheets(text: str, recognised: Callable[[Sequence[str]], int]) -> list[Sheet]:
    """One, or none if it is empty. Its headings are the early row of which most are `recognised`."""
    choices = []
    for delimiter in _DELIMITERS:
        with suppress(UserError):  # it may be the wrong delimiter
            for line, row in islice(_csv_rows(text, delimiter), _MOST_TITLE_ROWS):
                choices.append(((recognised(row), len(row)), delimiter, line, row))
    if not choices:
        return []
    _, delimiter, first, headings = max(choices, key=lambda choice: choice[0])
    # The headings come again where two files are joined.
    rows = {line: row for line, row in _csv_rows(text, delimiter) if line > first and row != headings}
    return [Sheet(first, headings, rows, dot_is_decimal=delimiter != ";", context=text)]


def _csv_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for row in reader:
            if any(texts := list(map(_tidy, row))):
                yield line, texts
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"is not CSV: {error}", line=line) from None


def markdown_sheets(text: str) -> Iterator[Sheet]:
    rows: dict[int, list[str]] = {}
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text) if _HAS_TABLE.search(text) else []
    title, lines, start = "", text.split("\n"), 0
    captions = {before for before, token in enumerate(tokens[3:]) if token.type == "table_open"}
    for number, (token, following) in enumerate(zip(tokens, [*tokens[1:], *tokens[-1:]], strict=True), 1):
        if token.type == "tr_open" and token.map:
            written, row = lines[token.map[0]], rows.setdefault(token.map[0] + 1, [])
        elif token.type == "tr_close":  # the parser drops cells that have no heading
            row.extend(filter(failure_in, escapedSplit(written.strip(" \t|>"))[len(row) :]))
        elif token.type == "heading_open" and token.map:
            title, start = _words(following), token.map[0]
        elif token.type == "inline" and rows:
            row.append(_words(token))
        elif token.type == "table_close":
            first, headings = next(iter(rows.items()))
            body = {line: row for line, row in rows.items() if any(row) and row != headings}
            is_footnote = following.type == "paragraph_open" and number not in captions
            end = following.map[1] if is_footnote and following.map else max(rows) + 1
            yield Sheet(first, headings, body, title=title, context="\n".join(lines[start:end]))
            rows, start = {}, end


def _words(cell: Token) -> str:
    """Without emphasis, links, or what is struck out. If that is all of it, it stays, between `~~`."""
    kept, struck, depth = "", "", 0
    for child in cell.children or ():
        if child.type == "html_inline" and (tag := _STRIKE_TAG.match(child.content)):
            depth += -1 if tag[1] else 1
        depth += child.nesting if child.tag == "s" else 0
        words = child.content if child.type in ("text", "code_inline", "image") else ""
        words = " " if child.content.startswith("<br") else words
        kept, struck = (kept, struck + words) if depth else (kept + words, struck)
    return _tidy(kept) or (struck and f"~~{struck}~~")


def stray_rules(text: str, sheets: list[Sheet]) -> list[int]:
    """The lines that look like the one under a table's headings, and are in no table."""
    within = {line for sheet in sheets for line in range(sheet.line, max([sheet.line, *sheet.rows]) + 2)}
    lines = enumerate(text.split("\n"), 1)
    return [number for number, line in lines if number not in within and _DASHES.fullmatch(line)]


def _tidy(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return re.sub(r"^'(?=\s*+[-+=@])", "", cell).strip()
