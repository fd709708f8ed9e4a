"""Knobs: literals marked `# tune:` in Python, or `// tune:` in C-family text."""

import ast
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.errors import UserError
from harness.files import line_at
from harness.records import Value
from harness.source_text import C_TOKEN, PYTHON_TOKEN, embedded_c

Language = Literal["python", "c"]
MAX_RANGE = 2**62

_NUMBER = r"0[xX][0-9a-fA-F_]+|0[bB][01_]+|(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_BOOLEAN = r"(?:[Tt]rue|[Ff]alse)\b"
_LITERAL = re.compile(
    rf"(?<![\w.])(?:(?P<text>{_STRING}|{_BOOLEAN})|(?P<number>{_NUMBER})[uUlLfF]{{0,3}}(?![\w.]))"
)
_ITEM = re.compile(
    rf"""\s*(?: (?P<low>[+-]?\d+)\s*\.\.\s*(?P<high>[+-]?\d+)
              | (?P<text>{_STRING}|{_BOOLEAN}) | (?P<number>[+-]?(?:{_NUMBER}))[uUlLfF]{{0,3}} )
         \s*(?:,|$|(?=\#|//))""",
    re.VERBOSE,
)
_MARK = re.compile(
    r"(?:#|//)\s*(?i:tune)(?:\s+(?P<shape>[Ss]\d+)\b)?(?:\s+(?P<name>[^\W\d]\w*))?\s*:(?P<values>.*)"
)
_MARK_WITHOUT_COLON = re.compile(r"(?:#|//)\s*tune(?:\s+S\d+)?\s*=?\s+-?\d+\s*(?:,|\.\.)")
_NAME_BEFORE = {
    "python": re.compile(
        r"""(?:(?:^|[(,;])\s*(?:\w+\.)*(\w+)\s*(?::[^=,()]+)?=|["'](\w+)["']\s*(?::|\]\s*=))\s*(?:[\w.]*constexpr\()?$"""
    ),
    "c": re.compile(r"(?:#\s*define\s+(\w+)\s+\(?|(\w+)\s*=)\s*$"),
}
_ONLY_CLOSERS = re.compile(r"[uUlLfF]{0,3}[\s,;:)\]}]*")


@dataclass(frozen=True)
class Knob:
    name: str
    values: Sequence[Value]  # the default among them
    default: Value
    shape: str | None  # the one shape it applies to, if it is tied
    language: Language
    path: Path
    line: int
    start: int  # where its literal stands in the file's text
    written: str

    def spell(self, value: Value) -> str:
        """The value as a literal of the knob's language."""
        if isinstance(value, str) or (isinstance(value, bool) and self.language == "c"):
            return json.dumps(value, ensure_ascii=False)
        if self.language == "c" and isinstance(self.default, float):
            return repr(float(value))  # `2f` would not compile
        return repr(value)


def find_knobs(text: str, path: Path, language: Language) -> list[Knob]:
    """The knobs of one file, in order. Those of Python text include its embedded C."""
    if not re.search("(?i)tune", text):
        return []
    knobs = list(_scan(text, path, language, 0, len(text)))
    if language == "python":
        for string in embedded_c(text):
            knobs += _scan(text, path, "c", *string.span("body"))
    return sorted(knobs, key=lambda knob: knob.start)


def _scan(text: str, path: Path, language: Language, start: int, end: int) -> Iterator[Knob]:
    for token in (PYTHON_TOKEN if language == "python" else C_TOKEN).finditer(text, start, end):
        comment = token["comment"] or ""
        if "tune" not in comment.lower() or comment.startswith("/*"):
            continue
        line_start = max(text.rfind("\n", 0, token.start()) + 1, start)
        code, line = text[line_start : token.start()], line_at(text, token.start())
        try:
            if mark := _mark(code, comment):
                column, written, name = _marked_literal(code, mark["name"], language)
                default = _parse_literal(written)
                values = _parse_values(mark["values"], default, language)
                shape = mark["shape"] and mark["shape"].upper()
                yield Knob(name, values, default, shape, language, path, line, line_start + column, written)
        except ValueError as error:
            raise UserError(f"malformed knob: {error}", path, line) from None


def _mark(code: str, comment: str) -> re.Match[str] | None:
    mark = _MARK.search(comment)
    if code.strip():
        if not mark and _MARK_WITHOUT_COLON.search(comment):
            raise ValueError("a colon must follow `tune`, as in `tune: 16, 32`")
        return mark
    if mark and mark.start() == 0 and _ITEM.match(mark["values"]):
        raise ValueError("the mark must stand on the same line as its literal")
    return None  # prose, or a knob that was commented out


def _marked_literal(code: str, given_name: str | None, language: Language) -> tuple[int, str, str]:
    """The column, text and name of the last literal in a line's code."""
    literals = list(_LITERAL.finditer(code))
    if not literals:
        raise ValueError("no number, boolean or string stands before the mark, as in `TILE = 16`")
    start, end = literals[-1].span("number" if literals[-1]["number"] else "text")
    if sign := re.search(r"(?:^|[=(,:\[{]|define\s+\w+\s)\s*(-)$", code[:start]):
        start = sign.start(1)
    if given_name:
        return start, code[start:end], given_name
    named = _NAME_BEFORE[language].search(code[:start])
    if not named or not _ONLY_CLOSERS.fullmatch(code[end:]):
        raise ValueError(
            f"`{code[start:end]}` is not the whole value of a name; "
            "write `NAME = literal`, or name it in the mark, as in `tune NAME: 1, 2`"
        )
    return start, code[start:end], named[1] or named[2]


def _parse_literal(text: str) -> Value:
    try:
        value: Value = ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    except (SyntaxError, ValueError):
        raise ValueError(f"`{text}` is not a number, boolean or quoted string") from None
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"`{text}` is not a finite number")
    return value


def _parse_values(text: str, default: Value, language: Language) -> Sequence[Value]:
    parts: list[Sequence[Value]] = []
    position = 0
    while (rest := text[position:].strip()) and not rest.startswith(("#", "//")):
        item = _ITEM.match(text, position)
        if not item:
            raise ValueError(
                f"cannot read `{rest}`; list numbers, booleans or quoted strings "
                "with commas (`16, 32`), or give a range of integers (`1..8`)"
            )
        position = item.end()
        if item["low"] is None:
            parts.append([_parse_literal(item["text"] or item["number"])])
        elif not 0 <= int(item["high"]) - int(item["low"]) < MAX_RANGE:
            raise ValueError(f"the range {item['low']}..{item['high']} is empty or too long; write low..high")
        else:
            parts.append(range(int(item["low"]), int(item["high"]) + 1))
    if not parts:
        raise ValueError("no values follow `tune:`; list some, as in `tune: 16, 32`")
    if len(parts) == 1 and isinstance(parts[0], range) and type(default) is int and default in parts[0]:
        return parts[0]
    if sum(map(len, parts)) > 100_000:
        raise ValueError("a range of over 100,000 values must stand alone and hold the written value")
    values = [value for part in parts for value in part]
    if language == "c" and any(
        isinstance(value, str) and re.search(r"""["'\\\n]""", value) for value in values
    ):
        raise ValueError("a string value in C-family text cannot hold quotes or backslashes")
    # `1`, `1.0` and `True` are one value to Python, and the written spelling stands for them all.
    return tuple(dict.fromkeys(default if value == default else value for value in [*values, default]))
