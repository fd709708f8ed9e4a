"""What its author wrote about a variant, which outlives the file in the store's copy of it."""

import contextlib
import re
from typing import Literal, NamedTuple

from harness.errors import UserError
from harness.files import read_text
from harness.results.index import ResultsIndex
from harness.results.rows import Row
from harness.source_text import PYTHON_TOKEN
from harness.variants.header import Header, parse_header
from harness.variants.variant import Variant

File = Literal["present", "unreadable", "deleted", "unlinked"]
_GAP = re.compile(r"""\s*+(?:[rRuU](?=["']))?""")


class Notes(NamedTuple):
    file: File
    header: Header
    docstring: str
    is_retired: bool = False

    @property
    def technique(self) -> str:
        """Most files in the wild have no header, but a docstring that opens with the idea."""
        return self.header.get("technique") or self.docstring.partition("\n")[0]


def notes_of(index: ResultsIndex, variant: Variant) -> Notes:
    return Notes("present", variant.header, _docstring(variant.source), index.retirements.covers(variant))


def former_words(index: ResultsIndex, name: str) -> str:
    """The headers and docstrings of its measured versions, in lower case."""
    texts = filter(None, map(index.store.source, index.versions_of(name)))
    parts = (
        part
        for text in texts
        for part in (*(one.value for one in parse_header(text).fields), _docstring(text))
    )
    return "\n".join(parts).lower()


def notes_on(index: ResultsIndex, name: str, has_file: bool) -> Notes:
    if variant := index.registry.get(name):
        return notes_of(index, variant)
    rows, text = ResultsIndex.of_variant(index, name), ""  # of any date
    if has_file:
        with contextlib.suppress(UserError):
            text = read_text(index.registry.paths[name])
    text = text or _last_source(index, rows)
    file: File = "unreadable" if has_file else "deleted" if any(row.code for row in rows) else "unlinked"
    return Notes(file, parse_header(text), _docstring(text))


def _last_source(index: ResultsIndex, rows: list[Row]) -> str:
    return next(filter(None, (index.store.source_of(row) for row in reversed(rows) if row.code)), "")


def _docstring(text: str) -> str:
    position = 0
    while (gap := _GAP.match(text, position)) and (token := PYTHON_TOKEN.match(text, gap.end())):
        if not token["comment"]:
            return token["body"].strip()
        position = token.end()
    return ""
