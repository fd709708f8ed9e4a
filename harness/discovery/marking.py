"""Writing marks into a text. Each is a comment at the end of a line, so no code or line number changes."""

import bisect
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.discovery.sites import Site
from harness.source.text import C_TOKEN, PYTHON_TOKEN, Edit, apply_edits, without_c_comments
from harness.variants.literals import Setting, marked_literal, number_of, sets

_SHORTEST_RANGE = 4


class MarkableLine(NamedTuple):
    start: int
    code: str
    end: int  # where a mark goes


class NewMark(NamedTuple):
    site: Site
    name: str
    shapes: Sequence[str]  # none, for all of them
    values: str


class MarkableText:
    def __init__(self, text: str, is_python: bool) -> None:
        self.text = text
        self._tokens = list(PYTHON_TOKEN.finditer(text)) if is_python else []
        self._starts = [token.start() for token in self._tokens]
        self._c_tokens: dict[int, list[re.Match[str]]] = {}

    def line_of(self, site: Site) -> MarkableLine | None:
        """None if no comment can end the line: it is continued, or ends inside a string or a comment."""
        text, (low, high), tokens = self.text, (0, len(self.text)), self._tokens
        start, end = text.rfind("\n", 0, site.start) + 1, text.find("\n", site.start)
        end = len(text) if end < 0 else end
        if site.language == "c":
            if self._tokens:
                low, high = self._tokens[bisect.bisect(self._starts, site.start) - 1].span("body")
                start = max(start, low)
                # Whatever is joined to the string's last line would become part of the comment.
                if end >= high:
                    if text.find("\\n", start, high) != (end := high - 2):
                        return None
                elif "\\n" in text[start:end]:
                    return None
            if low not in self._c_tokens:
                self._c_tokens[low] = list(C_TOKEN.finditer(text, low, high))
            tokens = self._c_tokens[low]
        index = bisect.bisect_left(tokens, end, key=lambda token: token.start()) - 1
        last = tokens[index] if index >= 0 and tokens[index].end() > start else None
        if (last and last.end() > end) or text[start:end].rstrip().endswith("\\"):
            return None
        is_remark = last and last["comment"] and not last[0].startswith("/*")
        code = text[start : last.start() if last and is_remark else end]
        if re.search(r"(?i)(?:#|//|/\*)\s*tune\b", text[start:end]):
            return None  # it has a mark, or prose that would hide one
        line = MarkableLine(start, without_c_comments(code) if site.language == "c" else code, end)
        is_plain = site.is_added or number_of(line.code, site.start - start, site.name, site.language)
        return line if is_plain else None

    def with_marks(self, clauses: Sequence[NewMark], ending: str) -> str:
        by_line: dict[MarkableLine, list[NewMark]] = {}
        for clause in sorted(
            clauses, key=lambda mark: (bool(mark.shapes), mark.site.is_added, mark.site.start)
        ):
            line = self.line_of(clause.site)
            assert line
            by_line.setdefault(line, []).append(clause)
        edits = []
        for line, own in by_line.items():
            parts, shapes = [], own[0].shapes[:0]
            for clause in own:
                label = [",".join(clause.shapes) * (clause.shapes != shapes), _address(clause, line, own)]
                parts.append(f"{' '.join(filter(None, label))}: {clause.values}")
                shapes = clause.shapes
            opening = "//" if own[0].site.language == "c" else "#"
            mark = f"  {opening} tune {'; '.join(parts)}".replace("tune :", "tune:")
            end = len(self.text[: line.end].rstrip())
            edits.append(Edit(end, end, mark + ending))
        return apply_edits(self.text, edits)


def listed(values: Sequence[Setting]) -> str:
    low, high = values[0], values[-1]
    if type(low) is type(high) is int and len(values) >= _SHORTEST_RANGE and len(values) == high - low + 1:
        return f"{low}..{high}"
    return ", ".join(json.dumps(value) if isinstance(value, str) else repr(value) for value in values)


def _address(clause: NewMark, line: MarkableLine, on_line: Sequence[NewMark]) -> str:
    """The shortest label that the reader of marks takes to mean this literal."""
    site, name = clause.site, clause.name
    if site.is_added:
        return f"+{name}"
    column = site.start - line.start
    grows = any(other.site.is_added for other in on_line)  # its last literal is another once it is rendered
    for label in ([None] if len(on_line) == 1 else []) + (
        [name] if sets(line.code, name) or not grows else []
    ):
        try:
            values = site.values or [site.default]
            (start, _), found = marked_literal(line.code, label, None, values, site.language)
        except ValueError:
            continue
        if start == column and (found == name or clause.values.startswith("=")):
            return label or ""
    return f"{name}@{number_of(line.code, column, name, site.language)}"
