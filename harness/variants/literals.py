"""Literals as text: reading one, and finding the one on a line that a mark means."""

import ast
import contextlib
import math
import re
import warnings
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from harness.records import Value

Language = Literal["python", "c"]
Span = tuple[int, int]
# What a knob can be set to. A configuration holds None and tuples as their text, so that it stays flat JSON.
Setting = Value | tuple[Value | None, ...] | None
NONE = "None"
_NAME_REACH = 200  # how far before its literal a name is looked for
_MOST_SETTINGS = 200  # of one name on one line

NUMBER = r"0[xX][0-9a-fA-F_]++|0[bB][01_]++|(?:\d[\d_]*+\.?+\d*+|\.\d++)(?:[eE][+-]?\d++)?"
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,30})?")
STRING = r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?"""
BOOLEAN = r"(?:[Tt]rue|[Ff]alse)\b"
_LITERAL = re.compile(
    rf"(?<![\w.])(?:(?P<text>{STRING}|{BOOLEAN})|(?P<number>{NUMBER})[uUlLfF]{{0,3}}(?![\w.]))"
)
_LITERAL_OR_NONE = re.compile(_LITERAL.pattern.replace("(?P<text>", r"(?P<text>None\b|"))
_CUTE_INTEGER = re.compile(r"\b_(?P<number>\d+)\b")  # as in `Shape<_128, _64>`
_PART = rf"\s*+(?:{STRING}|{BOOLEAN}|None\b|-?(?:{NUMBER}))\s*+"
TUPLE = rf"[(\[{{](?:{_PART},)++(?:{_PART})?\s*+[)\]}}]"
_TUPLE_OR_STRING = re.compile(rf"(?P<tuple>{TUPLE})|{STRING}")
# A minus is a subtraction only after an operand.
_ENDS_IN_OPERAND = re.compile(r"""[\w)\]}"'.] ?$""")
_ENDS_IN_KEYWORD = re.compile(
    r"(?:define \w+ |pragma(?: \w+)+ |\b(?:return|yield|case|else|elif|if|while|in|is|not|and|or) ?)$"
)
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
_UNPACKING = re.compile(r"(?:[^:]*+:)?\s*+(?P<names>\w++(?:\s*+,\s*+\w++)++)\s*+=(?!=)")
_PUNCTUATION = re.compile(rf"{STRING}|[][(){{}},;]")
_ONLY_CLOSERS = re.compile(r"[uUlLfF]{0,3}[\s,;:)\]}>]*+")


def parse_literal(text: str) -> Setting:
    if text[0] in "([{":
        return tuple(_parse_scalar(part.strip()) for part in re.findall(_PART, text[1:-1]))
    return _parse_scalar(text)


def _parse_scalar(text: str) -> Value | None:
    if text == NONE:
        return None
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


def as_value(setting: Setting) -> Value:
    return repr(setting) if setting is None or isinstance(setting, tuple) else setting


@lru_cache(1_024)
def as_setting(text: str) -> Setting:
    """The reverse of `as_value`. Any other text is the string that it is."""
    try:
        return parse_literal(text) if text == NONE or re.fullmatch(TUPLE, text) else text
    except ValueError:
        return text


def plain_name(name: str) -> str:
    """Without the number that tells two knobs of one name apart."""
    return re.sub(r"_\d+$", "", name)


def marked_literal(
    code: str, name: str | None, nth: int | None, listed: Sequence[Setting], language: Language
) -> tuple[Span, str]:
    """The place and name of the literal that a mark means: the value of its name, else the last.

    `listed` says whether to look for a tuple, and whether a `None` on the line is likely to be meant.
    """
    tuples = _tuples(code)
    if tuples and any(isinstance(setting, tuple) for setting in listed):
        return _choose(code, tuples, name, nth, language)
    # The written value need not be listed, so it may be of a kind that no listed value is.
    kinds = [_scalars(code, language), tuples if None in listed else []]
    if not nth and None not in listed:
        kinds.insert(0, _spans(code, _LITERAL))
    for literals in kinds:
        with contextlib.suppress(ValueError):
            return _choose(code, literals, name, nth, language)
    return _choose(code, kinds[0], name, nth, language)


def number_of(code: str, column: int, name: str, language: Language) -> int | None:
    """The N with which `tune NAME@N` means the literal at this column, if there is one."""
    literals = _tuples(code) if code[column : column + 1] == "[" else _scalars(code, language)
    starts = [start for start, _ in _candidates(name, code, literals)]
    return starts.index(column) + 1 if column in starts else None


def sets(code: str, name: str) -> bool:
    return bool(_values_of(name, code))


def _scalars(code: str, language: Language) -> list[Span]:
    if language == "python":
        return _spans(code, _LITERAL_OR_NONE)
    return _spans(code, _LITERAL) or _spans(code, _CUTE_INTEGER)


def _tuples(code: str) -> list[Span]:
    return [found.span() for found in _TUPLE_OR_STRING.finditer(code) if found["tuple"]]


@lru_cache(16)  # a long line may have a hundred clauses
def _spans(code: str, pattern: re.Pattern[str]) -> list[Span]:
    return [found.span("number" if found["number"] else "text") for found in pattern.finditer(code)]


def _choose(
    code: str, literals: list[Span], name: str | None, nth: int | None, language: Language
) -> tuple[Span, str]:
    if not literals:
        raise ValueError("no number, boolean or string stands before the mark, as in `TILE = 16`")
    if name and not nth and len(_values_of(name, code)) > 1:
        raise ValueError(f"this line sets {name} more than once; say which, as in `tune {name}@2: ...`")
    literals = _candidates(name, code, literals) if name else literals
    if not literals:
        value = code[slice(*_values_of(name or "", code)[0])].strip()
        raise ValueError(f"{name} is set to `{value:.80}`, which holds no literal to tune")
    if nth and nth > len(literals):
        raise ValueError(f"`{name}@{nth}` counts past the last literal, which is `{name}@{len(literals)}`")
    start, end = _with_sign(code, *literals[(nth or 0) - 1])
    # What is joined to a literal would join its placeholder too, and `2u` would pass for valid Python.
    if language == "python" and (joined := re.match(r"\w++", code[end:])):
        raise ValueError(f"`{joined[0]:.80}` is joined to the literal; remove it, or put a space before it")
    if language == "python" and code[start] in "([" and re.search(r"[\w)\]]$", code[:start]):
        raise ValueError(f"`{code[start:end]:.80}` belongs to a call or an index; assign the tuple to a name")
    if name:
        return (start, end), name
    before = re.sub(r"\s+", " ", code[:start])[-_NAME_REACH:]
    # As in `dim3 b(8, 8)`.
    is_constructed = language == "c" and code[start] in "({" and re.search(r"\w \w+ ?$", before)
    named = _NAME_BEFORE[language].search(f"{before}=" if is_constructed else before)
    if not named or not _ONLY_CLOSERS.fullmatch(code[end:]):
        raise ValueError(
            f"`{code[start:end]:.80}` is not the whole value of a name; "
            "write `NAME = literal`, or name it in the mark, as in `tune NAME: 1, 2`"
        )
    return (start, end), named[1] or named[2]


def _candidates(name: str, code: str, literals: list[Span]) -> list[Span]:
    """Those in what the line gives to this name, or all of them if it does not set the name."""
    values = _values_of(name, code)
    within = (
        literals[bisect_left(literals, (start, 0)) : bisect_left(literals, (end, 0))] for start, end in values
    )
    return sorted({span for part in within for span in part}) if values else literals


@lru_cache(64)
def _values_of(name: str, code: str) -> list[Span]:
    """What the line sets the name to. `BM_2` and `bm` also find `BM`."""
    settings = _unpacked(code) or [(_name_of(key), key.end()) for key in _KEY.finditer(code)]
    alike = name.lower(), plain_name(name).lower()
    starts = [start for key, start in settings if key == name]
    starts = starts or [start for key, start in settings if key.lower() in alike]
    return [(start, _end_of_value(code, start)) for start in starts[:_MOST_SETTINGS]]


def _unpacked(code: str) -> list[tuple[str, int]]:
    """Each name of `BM, BN = 16, 32`, with the start of its own value."""
    found, settings = _UNPACKING.match(code), []
    if not found or _KEY.search(code, found.end()):  # as in the arguments `x, BM=16, BN=32`
        return []
    start = found.end()
    for name in re.findall(r"\w+", found["names"]):
        if not code[start:].strip(" \t)"):
            return []
        settings.append((name, start))
        start = _end_of_value(code, start) + 1
    return settings


def _name_of(key: re.Match[str]) -> str:
    return key["macro"] or key["quoted"] or key["typed"] or key["assigned"]


def _end_of_value(code: str, start: int) -> int:
    depth = 0
    for token in _PUNCTUATION.finditer(code, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0 or (depth == 0 and token[0] in ",;"):
            return token.start()
    return len(code)


def _with_sign(code: str, start: int, end: int) -> Span:
    if code[start] in "0123456789." and (head := code[:start].rstrip()).endswith("-"):
        before = re.sub(r"\s+", " ", head[:-1])[-_NAME_REACH:]
        if not _ENDS_IN_OPERAND.search(before) or _ENDS_IN_KEYWORD.search(before):
            return len(head) - 1, end
    return start, end
