"""Knobs: literals marked `# tune:` in Python, or `// tune:` in C-family text."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.errors import UserError
from harness.records import Value
from harness.source_text import C_TOKEN, PYTHON_TOKEN, holds_c

Language = Literal["python", "c"]
MAX_RANGE = 2**62
MAX_LISTED = 100_000  # of one knob; a range that stands alone is never listed
MAX_LISTED_IN_VARIANT = 1_000_000
MAX_MARKS = 10_000
_NAME_REACH = 200  # how far before its literal a name is looked for

_NUMBER = r"0[xX][0-9a-fA-F_]++|0[bB][01_]++|(?:\d[\d_]*+\.?+\d*+|\.\d++)(?:[eE][+-]?\d++)?"
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,30})?")
_INTEGER = r"[+-]?\d[\d_]*+"
_STRING = r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?"""
_BOOLEAN = r"(?:[Tt]rue|[Ff]alse)\b"
_LITERAL = re.compile(
    rf"(?<![\w.])(?:(?P<text>{_STRING}|{_BOOLEAN})|(?P<number>{_NUMBER})[uUlLfF]{{0,3}}(?![\w.]))"
)
# A minus is a subtraction only after an operand.
_ENDS_IN_OPERAND = re.compile(r"""[\w)\]}"'.] ?$""")
_ENDS_IN_KEYWORD = re.compile(
    r"(?:define \w+ |pragma(?: \w+)+ |\b(?:return|yield|case|else|elif|if|while|in|is|not|and|or) ?)$"
)
_TIGHT_DIGITS = re.compile(r"(?<![\w.])(?<!\d,)\d++(?:,\d++)++(?![\w.])")
_HEX = re.compile(r"-?0[xX]")
_ITEM = re.compile(
    rf"""\s*+(?: (?P<low>{_INTEGER})\s*+\.\.\s*+(?P<high>{_INTEGER})
               | (?P<text>{_STRING}|{_BOOLEAN}) | (?P<number>[+-]?(?:{_NUMBER}))[uUlLfF]{{0,3}} )
         \s*+(?:,|$|(?=\#|//))""",
    re.VERBOSE,
)
_END_OF_LIST = re.compile(r"\s*+(?:$|#|//)")
MARK = re.compile(
    r"(?:#|//)\s*+(?P<word>(?i:tune))(?:\s++(?P<shape>[Ss]\d++)\b)?"
    r"(?:\s++(?P<name>[^\W\d]\w*+))?\s*+:(?P<values>.*)"
)
_PROSE = re.compile(r"\s*+(?![Tt]rue\b|[Ff]alse\b)[^\W\d]\w*+\s++\w")  # as in `tune later: try 128`
_NEAR_MISSES = {
    re.compile(r"(?:#|//)\s*+tune(?:\s++S\d++)?[\s=]++-?\d++\s*+(?:,|\.\.)"): (
        "a colon must follow `tune`, as in `tune: 16, 32`"
    ),
    re.compile(r"(?:#|//)\s*+tune\s++S\d++[\s,/+.-]++S\d"): (
        "a knob is tied to one shape; give each shape its own line, or drop the shapes to tune it on all"
    ),
    re.compile(r"^/\*\s*+tune\b[\w\s]{0,80}:"): "write the mark as a line comment, as in `// tune: 16, 32`",
}
# These two read code whose spacing is already single spaces.
_NAME_BEFORE = {
    "python": re.compile(
        r"""(?: (?:^|[(,;])\ ?(?:\w++\.)*+(\w++)\ ?(?::[^=,()]++)?= | ["'](\w++)["']\ ?(?::|\]\ ?=) )
            \ ?(?:[\w.]*constexpr\ ?\(\ ?)?$""",
        re.VERBOSE,
    ),
    "c": re.compile(r"(?:# ?define (\w++) \(?|\b(\w++) ?[={]) ?$"),
}
_KEY = re.compile(
    r"""\#\s*+define\s++(?P<macro>\w++) | ["'](?P<quoted>\w++)["']\s*+(?::|\]\s*+=(?!=))
      | \b(?P<typed>[^\W\d]\w*+)\s*+:\s*+[\w.]++\s*+=(?!=)
      | \b(?P<assigned>[^\W\d]\w*+)\s*+(?:=(?!=)|(?=\{))""",
    re.VERBOSE,
)
_PUNCTUATION = re.compile(rf"{_STRING}|[][(){{}},;]")
_ONLY_CLOSERS = re.compile(r"[uUlLfF]{0,3}[\s,;:)\]}>]*+")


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
    in_hex: Sequence[str] = ()  # the values that the mark writes so
    needs_brackets: bool = False  # around a negative value, as in `n - (-1)` or `(-2) ** n`
    lists_default: bool = True  # or else the default is a value only because it is written

    def spell(self, value: Value) -> str:
        """The value as a literal of the knob's language."""
        text = self._plain(value)
        if type(value) is int and (self.in_hex or _HEX.match(self.written)):
            listed = (
                one for one in (self.written, *self.in_hex) if _HEX.match(one) and int(one, 16) == value
            )
            text = next(listed, text)
        return f"({text})" if self.needs_brackets and text.startswith("-") else text

    def meaning(self, value: Value) -> str:
        """The same text for every spelling that means the same. In C, a large hex literal is unsigned."""
        if self.language == "c" and type(value) is int and abs(value) >= 2**31:
            return self.spell(value).lower()
        return self._plain(value)

    def _plain(self, value: Value) -> str:
        if self.language == "c" and self.written.startswith("'"):
            return f"'{value}'"
        if type(value) is type(self.default) is int:  # the usual case, at a fraction of the cost
            return repr(value)
        if isinstance(value, str) or (isinstance(value, bool) and self.language == "c"):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(self.default, float) and not isinstance(value, bool):
            return repr(float(value))  # in C, `2f` would not compile
        return repr(value)


def find_knobs(text: str, path: Path, language: Language, earlier: Sequence[Knob] = ()) -> list[Knob]:
    """The knobs of one file, in order. Those of Python text include its embedded C.

    `earlier` are the knobs of the variant's other files, which count towards the limits.
    """
    knobs: list[Knob] = []
    line, counted, listed = 1, 0, sum(_listed(knob.values) for knob in earlier)
    for token, inner, start in _comments_on_tuning(text, language):
        line, counted = line + text.count("\n", counted, token.start()), token.start()
        line_start = max(text.rfind("\n", start, token.start()) + 1, start)
        code = text[line_start : token.start()]
        if inner == "c" and "/*" in code:
            code = C_TOKEN.sub(lambda part: " " * len(part[0]) if part["comment"] else part[0], code)
        try:
            if not (mark := _mark(code, token["comment"])):
                continue
            column, written, name = _marked_literal(code, mark["name"], inner)
            default = _parse_literal(written)
            values, in_hex, lists_default = _parse_values(mark["values"], default, inner)
            _refuse_lost_sign(code[:column], written, mark["values"])
        except ValueError as error:
            raise UserError(f"malformed knob: {error}", path, line) from None
        listed += _listed(values)
        if listed > MAX_LISTED_IN_VARIANT:
            cause = f"lists more than the limit of {MAX_LISTED_IN_VARIANT:,} values; shorten the lists"
            raise UserError(cause, path, line)
        if len(earlier) + len(knobs) >= MAX_MARKS:
            raise UserError(f"has more than the limit of {MAX_MARKS:,} knobs; tune fewer at once", path, line)
        shape = mark["shape"] and mark["shape"].upper()
        after = code[column + len(written) :].lstrip()
        needs_brackets = code[:column].endswith("-") or (after.startswith("**") and written[0] != "-")
        place = path, line, line_start + column
        knobs.append(
            Knob(name, values, default, shape, inner, *place, written, in_hex, needs_brackets, lists_default)
        )
    return knobs


def _listed(values: Sequence[Value]) -> int:
    return 0 if isinstance(values, range) else len(values)


def _comments_on_tuning(text: str, language: Language) -> Iterator[tuple[re.Match[str], Language, int]]:
    """Each comment that holds "tune", its language, and the earliest place its code can start."""
    # Knobs tend to stand at the top, so the rest of a file need not be read.
    last = text.encode("ascii", "replace").lower().rfind(b"tune")

    def scan(inner: Language, start: int, end: int) -> Iterator[tuple[re.Match[str], Language, int]]:
        for token in (PYTHON_TOKEN if inner == "python" else C_TOKEN).finditer(text, start, end):
            if token.start() > last:
                return
            if "tune" not in token[0].lower():
                continue
            if token["comment"]:
                yield token, inner, start
                start = token.end()
            elif inner == "python" and holds_c(token):
                yield from scan("c", *token.span("body"))

    return scan(language, 0, len(text)) if last >= 0 else iter(())


def _mark(code: str, comment: str) -> re.Match[str] | None:
    mark = None if comment.startswith("/*") else MARK.search(comment)
    if not code.strip():
        if mark and mark.start() == 0 and _ITEM.match(mark["values"]):
            raise ValueError("the mark must stand on the same line as its literal")
        return None  # prose, or a knob that was commented out
    for pattern, remedy in _NEAR_MISSES.items():
        if pattern.search(comment, 0, mark.start("values") if mark else len(comment)):
            raise ValueError(remedy)
    return None if mark and mark["name"] and not mark["shape"] and _PROSE.match(mark["values"]) else mark


def _marked_literal(code: str, given_name: str | None, language: Language) -> tuple[int, str, str]:
    """The column, text and name of the literal that a mark means: the value of its name, else the last."""
    literals = list(_LITERAL.finditer(code))
    if not literals:
        raise ValueError("no number, boolean or string stands before the mark, as in `TILE = 16`")
    literal = (given_name and _value_of(given_name, code, literals)) or literals[-1]
    start, end = _signed_span(code, literal)
    # What is joined to a literal would join its placeholder too, and `2u` would pass for valid Python.
    if language == "python" and (joined := re.match(r"\w++", code[end:])):
        raise ValueError(f"`{joined[0]:.80}` is joined to the literal; remove it, or put a space before it")
    if given_name:
        return start, code[start:end], given_name
    named = _NAME_BEFORE[language].search(re.sub(r"\s+", " ", code[:start])[-_NAME_REACH:])
    if not named or not _ONLY_CLOSERS.fullmatch(code[end:]):
        raise ValueError(
            f"`{code[start:end]:.80}` is not the whole value of a name; "
            "write `NAME = literal`, or name it in the mark, as in `tune NAME: 1, 2`"
        )
    return start, code[start:end], named[1] or named[2]


def _value_of(name: str, code: str, literals: list[re.Match[str]]) -> re.Match[str] | None:
    """The last literal in what the line gives to this name. `BM_2` and `bm` also find `BM`."""
    keys = list(_KEY.finditer(code))
    plain = re.sub(r"_\d+$", "", name).lower()
    named = [key for key in keys if _name_of(key) == name] or [
        key for key in keys if _name_of(key).lower() in (name.lower(), plain)
    ]
    if not named:
        return None
    if len(named) > 1:
        raise ValueError(f"this line sets {name} more than once; give the one to tune a line of its own")
    start = named[0].end()
    end = _end_of_value(code, start)
    if not (within := [literal for literal in literals if start <= literal.start() < end]):
        raise ValueError(f"{name} is set to `{code[start:end].strip():.80}`, which holds no literal to tune")
    return within[-1]


def _name_of(key: re.Match[str]) -> str:
    return key["macro"] or key["quoted"] or key["typed"] or key["assigned"]


def _end_of_value(code: str, start: int) -> int:
    depth = 0
    for token in _PUNCTUATION.finditer(code, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0 or (depth == 0 and token[0] in ",;"):
            return token.start()
    return len(code)


def _signed_span(code: str, literal: re.Match[str]) -> tuple[int, int]:
    if not literal["number"]:
        return literal.span("text")
    start, end = literal.span("number")
    if (head := code[:start].rstrip()).endswith("-"):
        before = re.sub(r"\s+", " ", head[:-1])[-_NAME_REACH:]
        if not _ENDS_IN_OPERAND.search(before) or _ENDS_IN_KEYWORD.search(before):
            return len(head) - 1, end
    return start, end


def _refuse_lost_sign(before: str, written: str, listed: str) -> None:
    """In `(int)-16` or `n -16`, the minus may be the value's own, as a mark of negative values suggests."""
    items = re.split("#|//", listed, maxsplit=1)[0].strip(", \t").split(",")
    if before.rstrip().endswith("-") and written[0] != "-" and all(one.strip()[:1] == "-" for one in items):
        cause = f"the minus before {written:.80} may be a sign or a subtraction"
        raise ValueError(f"{cause}; write `(-{written:.80})` for a sign, or list {written:.80} too")


def _refuse_commas_in_numbers(text: str, default: Value) -> None:
    """`1,000` and `0,5` are how many people write one number, while `64,128` is two."""
    if isinstance(default, str):
        return
    listed = re.split("#|//", text, maxsplit=1)[0]
    is_spaced = bool(re.search(r",\s+\S", listed))
    for run in _TIGHT_DIGITS.finditer(listed):
        parts = run[0].split(",")
        if len(run[0]) > 30:
            continue
        is_thousands = len(parts[0]) <= 3 and all(len(part) == 3 for part in parts[1:])
        may_be_decimal = isinstance(default, float) and len(parts) == 2
        joined = float(("" if is_thousands else ".").join(parts)) if is_thousands or may_be_decimal else 0

        def distance(number: float) -> float:
            return abs(math.log((number + 0.1) / (abs(default) + 0.1)))

        is_nearer = distance(joined) < max(distance(int(part)) for part in parts) and default not in [
            *map(int, parts)
        ]
        if joined and (is_spaced or is_nearer or any(len(part) > 1 and part[0] == "0" for part in parts)):
            raise ValueError(
                f"`{run[0]}` may be one number or several; write `{joined:.15g}` or `{', '.join(parts)}`"
            )


def _parse_literal(text: str) -> Value:
    text = re.sub(r"^-\s+", "-", text)
    if _PLAIN_NUMBER.fullmatch(text):  # the usual case, at a fraction of the cost
        return float(text) if "." in text else int(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            value: Value = ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
        if isinstance(value, str):
            value.encode()
    except (SyntaxError, ValueError):
        raise ValueError(f"`{text:.80}` is not a number, boolean or quoted string") from None
    if not isinstance(value, str) and not abs(value) < (math.inf if isinstance(value, float) else 2**64):
        raise ValueError(f"`{text:.80}` is too large; use a number that fits 64 bits")
    return value


def _parse_values(
    text: str, default: Value, language: Language
) -> tuple[Sequence[Value], tuple[str, ...], bool]:
    """The values, the text of those that are written in hex, and whether the default is listed."""
    _refuse_commas_in_numbers(text, default)
    parts: list[Sequence[Value]] = []
    in_hex: list[str] = []
    position = 0
    while not _END_OF_LIST.match(text, position):
        item = _ITEM.match(text, position)
        if not item:
            raise ValueError(
                f"cannot read `{text[position:].strip():.80}`; list numbers, booleans or quoted strings "
                "with commas (`16, 32`), or give a range of integers (`1..8`)"
            )
        if len(parts) >= MAX_LISTED:
            raise ValueError(f"it lists more than the limit of {MAX_LISTED:,} values; give a range instead")
        position = item.end()
        if item["low"] is None:
            parts.append([_parse_literal(item["text"] or item["number"])])
            in_hex += [item["number"]] if _HEX.match(item["number"] or "") else []
            continue
        low, high = int(_parse_literal(item["low"])), int(_parse_literal(item["high"]))
        if not 0 <= high - low < MAX_RANGE:
            raise ValueError(f"the range {low}..{high} is empty or too long; write low..high")
        parts.append(range(low, high + 1))
    if not parts:
        raise ValueError("no values follow `tune:`; list some, as in `tune: 16, 32`")
    if len(parts) == 1 and isinstance(parts[0], range) and type(default) is int and default in parts[0]:
        return parts[0], (), True
    if sum(map(len, parts)) > MAX_LISTED:
        raise ValueError(f"a range of over {MAX_LISTED:,} values must stand alone and hold the written value")
    values = [value for part in parts for value in part]
    strings = [value for value in values if isinstance(value, str)]
    if language == "c" and any(re.search(r"""["'\\{}\x00-\x1f]""", value) for value in strings):
        raise ValueError("a string value in C-family text cannot hold quotes, braces or backslashes")
    if isinstance(default, str) and not strings:
        raise ValueError(
            f"the last literal on the line is {default!r:.80}, but no value is a string; quote them"
        )
    if isinstance(default, float):  # or a value's spelling, and so its hash, would move with the default
        values = [float(value) if type(value) is int else value for value in values]
    # `1`, `1.0` and `True` are one value to Python, and the written spelling stands for them all.
    distinct = dict.fromkeys(default if value == default else value for value in [*values, default])
    return tuple(distinct), tuple(in_hex), default in values
