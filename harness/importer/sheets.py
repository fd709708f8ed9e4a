"""The cells of a CSV file, or of the tables in a Markdown file, each row with its line."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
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


class Cells(NamedTuple):
    line: int
    texts: list[str]


class Sheet(NamedTuple):
    headings: Cells
    rows: list[Cells]
    dot_is_decimal: bool  # a spreadsheet that parts cells with semicolons may group thousands with dots
    title: str = ""


def csv_sheet(text: str, path: Path, recognised: Callable[[Sequence[str]], int]) -> Sheet | None:
    """Its headings are the early row of which most are `recognised`, under any delimiter."""
    choices = []
    for delimiter in _DELIMITERS:
        early = zip(range(_MOST_TITLE_ROWS), _csv_rows(text, path, delimiter, strict=False), strict=False)
        choices += [((recognised(row.texts), len(row.texts)), delimiter, row) for _, row in early]
    if not choices:
        return None
    _, delimiter, headings = max(choices, key=lambda choice: choice[0])
    rows = [row for row in _csv_rows(text, path, delimiter, strict=True) if row.line > headings.line]
    return Sheet(headings, rows, dot_is_decimal=delimiter != ";")


def _csv_rows(text: str, path: Path, delimiter: str, strict: bool) -> Iterator[Cells]:
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for row in reader:
            if any(texts := list(map(_tidy, row))):
                yield Cells(line, texts)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise UserError(f"is not CSV: {error}", path, line) from None


def markdown_sheets(text: str) -> Iterator[Sheet]:
    rows: list[Cells] = []
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text) if _HAS_TABLE.search(text) else []
    title, lines = "", text.split("\n")
    for token, following in zip(tokens, [*tokens[1:], *tokens[:1]], strict=True):
        if token.type == "tr_open" and token.map:
            rows.append(Cells(token.map[0] + 1, []))
        elif token.type == "tr_close":  # the parser drops cells that have no heading
            beyond = escapedSplit(lines[rows[-1].line - 1].strip(" \t|>"))[len(rows[-1].texts) :]
            rows[-1].texts.extend(filter(failure_in, beyond))
        elif token.type == "heading_open":
            title = _words(following)
        elif token.type == "inline" and rows:
            rows[-1].texts.append(_words(token))
        elif token.type == "table_close":
            yield Sheet(
                rows[0], [row for row in rows[1:] if any(row.texts)], dot_is_decimal=True, title=title
            )
            rows = []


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


def lines_of_dashes(text: str) -> list[int]:
    """The lines that look like the one under a table's headings."""
    return [number for number, line in enumerate(text.split("\n"), 1) if _DASHES.fullmatch(line)]


def _tidy(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return re.sub(r"^'(?=\s*+[-+=@])", "", cell).strip()
